"""Mends the end of the append-only file, where a power cut or a full disk can leave part of a write.

Redis answers only after a write is whole on the disk, so a torn one was never acknowledged.
"""

import mmap
import os
import re
import shlex
import shutil
import tempfile
import time
from pathlib import Path

import structlog

from chiefbus.runtime.data_folder import StartError

MANIFEST = "appendonlydir/appendonly.aof.manifest"
CUT_PREFIX = "cut-"
INCREMENT = re.compile(rb"^file (\S+) seq \d+ type i", re.MULTILINE)
COUNT = re.compile(rb"\*([1-9]\d{0,9})\r\n")
LENGTH = re.compile(rb"\$(\d{1,12})\r\n")
COMMAND = re.compile(rb"\*\d{1,10}\r\n\$\d{1,2}\r\n([A-Za-z]{1,99})\r\n")

log = structlog.get_logger()


def ends_badly(folder: Path) -> bool:
    """Redis does not look at a command's last two bytes, so it would load one whose end is zeros."""
    if not (file := _latest(folder)):
        return False
    with file.open("rb") as data:
        data.seek(max(file.stat().st_size - 2, 0))
        return data.read() != b"\r\n"


def mend(folder: Path, server: str) -> bool:
    """Whether a torn end was cut off. Damage with commands after it is for the owner to judge, and raises."""
    if not (file := _latest(folder)):
        return False
    with file.open("r+b") as opened:
        with mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as data:
            size, (whole, fault) = len(data), _read(data)
            if COMMAND.search(data, fault + 1):
                raise StartError(
                    f"{file} is damaged at byte {fault:,} of {size:,}, and was left as it is. Restore a backup, or "
                    f"keep a copy and drop all that was written after the damage: "
                    f"`{shlex.join(['cp', '-a', str(folder / 'appendonlydir'), str(folder / 'damaged')])} && "
                    f"{check_command(server, '--fix', str(file))}`"
                )
            if whole == size:
                return False
            copy = _keep(folder, data[whole:])
        opened.truncate(whole)
        os.fsync(opened)
    log.warning("cut a torn write off the append-only file", bytes=size - whole, copy=str(copy))
    return True


def check_command(server: str, *arguments: str) -> str:
    name = Path(server).name.replace("-server", "-check-aof")
    return shlex.join([shutil.which(name, path=Path(server).parent) or name, *arguments])


def _latest(folder: Path) -> Path | None:
    """The file that Redis last appended to, unless it is empty."""
    try:
        names = INCREMENT.findall((folder / MANIFEST).read_bytes())
        file = (folder / MANIFEST).with_name(os.fsdecode(names[-1])) if names else None
        return file if file and file.stat().st_size else None
    except FileNotFoundError:
        return None


def _read(data: mmap.mmap) -> tuple[int, int]:
    """Where the last whole write ends, and where the last whole command does. A transaction is one write."""
    whole, position, in_transaction = 0, 0, False
    while end := _end_of_command(data, position):
        if (name := COMMAND.match(data, position)) and name[1].upper() in (b"MULTI", b"EXEC"):
            in_transaction = name[1].upper() == b"MULTI"
        position = end
        if not in_transaction:
            whole = end
    return whole, position


def _end_of_command(data: mmap.mmap, position: int) -> int | None:
    if not (count := COUNT.match(data, position)):
        return None
    position = count.end()
    for _ in range(int(count[1])):
        if not (length := LENGTH.match(data, position)):
            return None
        position = length.end() + int(length[1]) + 2
        if data[position - 2 : position] != b"\r\n":
            return None
    return position


def _keep(folder: Path, cut: bytes) -> Path:
    descriptor, name = tempfile.mkstemp(".aof", time.strftime(f"{CUT_PREFIX}%Y%m%d-%H%M%S-"), folder)
    try:
        with os.fdopen(descriptor, "wb") as copy:
            copy.write(cut)
            copy.flush()
            os.fsync(copy)
    except OSError:
        Path(name).unlink()
        raise
    return Path(name)
