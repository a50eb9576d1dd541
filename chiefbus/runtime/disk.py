"""How much room the embedded Redis has on its disk."""

import contextlib
import os

from chiefbus.runtime.data_folder import DataFolder
from schemas.settings import MIB, Settings
from schemas.status import Disk

FULL_BYTES = MIB // 4
LOW_BYTES = 500 * MIB
LOW_SHARE = 0.25  # of a disk too small for LOW_BYTES to mean anything


def measure(data: DataFolder) -> Disk:
    disk = os.statvfs(data.folder)
    free = disk.f_frsize * (disk.f_bavail if os.geteuid() else disk.f_bfree)  # root may use the reserved blocks
    if free < FULL_BYTES or (disk.f_files and not disk.f_ffree):
        return Disk(state="full", free_bytes=free)
    # A rewrite needs room for a second copy of the data.
    wanted = max(min(LOW_BYTES, disk.f_frsize * disk.f_blocks * LOW_SHARE), _stored_bytes(data))
    return Disk(state="low" if free < wanted else "ok", free_bytes=free)


def is_full(data: DataFolder) -> bool:
    try:
        return measure(data).state == "full"
    except OSError:
        return False


def embedded_disk(settings: Settings) -> Disk | None:
    """None if the data is in memory or in another Redis, whose disk cannot be seen from here."""
    data = DataFolder(settings.data_dir)
    with contextlib.suppress(OSError):
        if not settings.redis_url and data.redis.exists():
            return measure(data)
    return None


def _stored_bytes(data: DataFolder) -> int:
    size = 0
    for file in data.redis.glob("appendonlydir/*"):
        with contextlib.suppress(FileNotFoundError):  # a rewrite has just ended
            size += file.stat().st_size
    return size
