"""Watches the embedded Redis and its disk, and has it started again when nothing listens on its socket."""

import asyncio
from collections.abc import Awaitable, Callable
from time import monotonic

import structlog

from chiefbus.runtime import disk
from chiefbus.runtime.data_folder import DataFolder
from chiefbus.runtime.embedded.address import Address
from chiefbus.runtime.embedded.rewriting import Rewriter

WATCH_SECONDS = 1
LONGEST_PAUSE_SECONDS = 16  # between restarts; a server that lives for as long starts the count again

log = structlog.get_logger()


class Keeper:
    def __init__(self, data: DataFolder, address: Address, start: Callable[[], Awaitable[None]]) -> None:
        self._data = data
        self._address = address
        self._start = start
        self._pause = 0
        self._disk_state = "ok"
        self._complaint: str | None = None

    async def run(self) -> None:
        while True:
            began = monotonic()
            await self._tend()
            if monotonic() - began > LONGEST_PAUSE_SECONDS:
                self._pause = 0
            log.warning("the embedded Redis is down; starting it again", after_seconds=self._pause)
            await self._restart()

    async def _tend(self) -> None:
        """Returns once nothing listens on the socket."""
        rewriter = Rewriter(self._data, self._address)
        while True:
            await asyncio.sleep(WATCH_SECONDS)
            try:
                if not self._address.is_listening():
                    return
                self._watch_disk()
                await rewriter.tend()
            except Exception as error:  # of any kind: nothing else would start Redis again
                self._complain(error)

    async def _restart(self) -> None:
        while True:
            await asyncio.sleep(self._pause)
            self._pause = min(self._pause * 2 or 1, LONGEST_PAUSE_SECONDS)
            try:
                self._watch_disk()
                await self._start()
            except Exception as error:
                if self._disk_state == "full":
                    self._pause = WATCH_SECONDS  # a try starts no process, and room should be noticed soon
                self._complain(error)
            else:
                self._complaint = None
                return

    def _watch_disk(self) -> None:
        now = disk.measure(self._data)
        if now.state != self._disk_state:
            say, event = {
                "ok": (log.info, "the disk has room again"),
                "low": (log.warning, "the disk is nearly full"),
                "full": (log.error, "the disk is full"),
            }[now.state]
            say(event, folder=str(self._data.folder), free_bytes=now.free_bytes)
        self._disk_state = now.state

    def _complain(self, error: Exception) -> None:
        if str(error) != self._complaint:
            log.error("the embedded Redis is in trouble", reason=str(error))
        self._complaint = str(error)
