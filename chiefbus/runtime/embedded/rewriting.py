"""Takes deleted words off the disk: a daily rewrite, and the removal of stray copies."""

import os
import time
from pathlib import Path

import structlog

from chiefbus.runtime import disk
from chiefbus.runtime.data_folder import DataFolder
from chiefbus.runtime.embedded.address import Address
from chiefbus.runtime.embedded.append_only import CUT_PREFIX
from schemas.settings import DAY

FIRST_RETRY_SECONDS = 5
LONGEST_RETRY_SECONDS = 3600
CLOCK_SLACK_SECONDS = 60

log = structlog.get_logger()


def leftovers(folder: Path) -> list[Path]:
    """What a rewrite or a snapshot works in, and leaves behind if it is killed."""
    return [*folder.glob("temp-*.aof"), *folder.glob("temp-*.rdb")]


class Rewriter:
    """For one run of the server."""

    def __init__(self, data: DataFolder, address: Address) -> None:
        self._data = data
        self._address = address
        self._stamp = data.redis / "rewritten"
        self._replacing: set[Path] | None = None
        self._next_try = 0.0
        self._pause = FIRST_RETRY_SECONDS

    async def tend(self) -> None:
        await self._remove_strays()
        has_ended = self._replacing is not None and not self._bases() & self._replacing
        if has_ended or not self._stamp.exists():
            self._stamp.touch()
            os.utime(self._stamp, (time.time(),) * 2)  # by the clock that will judge it, not the file server's
            self._replacing, self._next_try, self._pause = None, 0.0, FIRST_RETRY_SECONDS
        elif _is_a_day_old(self._stamp) and time.monotonic() >= self._next_try:
            await self._begin()

    async def _begin(self) -> None:
        state = await self._address.ask("INFO", "memory", "persistence")
        if state["aof_rewrite_in_progress"]:
            return
        self._next_try = time.monotonic() + self._pause
        self._pause = min(self._pause * 2, LONGEST_RETRY_SECONDS)
        if disk.measure(self._data).free_bytes < state["used_memory_dataset"]:
            log.warning("the disk has no room for the daily rewrite", folder=str(self._data.folder))
            return
        bases = self._bases()
        await self._address.ask("BGREWRITEAOF")
        self._replacing = bases

    async def _remove_strays(self) -> None:
        strays = [copy for copy in self._data.redis.glob(f"{CUT_PREFIX}*.aof") if _is_a_day_old(copy)]
        if files := leftovers(self._data.redis):  # listed first, so that none belongs to a rewrite which begins later
            state = await self._address.ask("INFO", "persistence")
            if not (state["aof_rewrite_in_progress"] or state["rdb_bgsave_in_progress"]):
                strays += files
        for file in strays:
            file.unlink(missing_ok=True)

    def _bases(self) -> set[Path]:
        """A rewrite that succeeds replaces the base file with one of another name."""
        return set(self._data.redis.glob("appendonlydir/*.base.*"))


def _is_a_day_old(file: Path) -> bool:
    """A file from the future was written under a wrong clock, and may be of any age."""
    return not -CLOCK_SLACK_SECONDS <= time.time() - file.stat().st_mtime <= DAY
