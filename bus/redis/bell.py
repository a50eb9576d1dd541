"""Wakes those who wait, so that nothing polls. A bell carries names, never words, and may be missed."""

import asyncio
import contextlib
from weakref import WeakValueDictionary

from redis.asyncio.connection import AbstractConnection
from redis.exceptions import RedisError

from bus.redis.link import ANSWER_SECONDS, Link

EVERYONE = "*"
PING_SECONDS = 10


class Bell:
    """One subscription to one channel, shared by the whole process and opened when it is first expected to ring."""

    def __init__(self, link: Link, channel: str) -> None:
        self._link = link
        self._channel = channel
        self._expected: WeakValueDictionary[str, asyncio.Event] = WeakValueDictionary()
        self._listener: asyncio.Task[None] | None = None

    def expect(self, name: str) -> asyncio.Event:
        """Set at the next ring for this name. Ask before you read, and wait after, to miss nothing in between."""
        if self._listener is None:
            self._listener = asyncio.create_task(self._listen())
        if (rung := self._expected.get(name)) is None:
            rung = self._expected[name] = asyncio.Event()
        return rung

    def ring(self, name: str) -> None:
        """Rings in this process only."""
        for each in list(self._expected) if name == EVERYONE else (name,):
            if rung := self._expected.pop(each, None):
                rung.set()

    async def wait(self, name: str, rung: asyncio.Event, seconds: float) -> None:
        """Waits for the ring, but no longer than `seconds`."""
        if not rung.is_set():
            timer = asyncio.get_running_loop().call_later(seconds, self.ring, name)
            try:
                await rung.wait()
            finally:
                timer.cancel()

    async def close(self) -> None:
        if self._listener:
            self._listener.cancel()
            await asyncio.wait([self._listener])

    async def _listen(self) -> None:
        connection = self._link.pools().make_connection()  # type: ignore[no-untyped-call]
        while True:
            try:
                with contextlib.suppress(RedisError, OSError, RuntimeError):  # the last is uvloop's, on a reset
                    await self._relay(connection)
            finally:
                await connection.disconnect(nowait=True)
            await asyncio.sleep(0.2)

    async def _relay(self, connection: AbstractConnection) -> None:
        async with asyncio.timeout(ANSWER_SECONDS):
            await connection.send_command("SUBSCRIBE", self._channel)
            await connection.read_response()
        self.ring(EVERYONE)  # for what rang while nobody was listening
        while True:
            message = await connection.read_response(timeout=PING_SECONDS)
            if message is None:
                async with asyncio.timeout(ANSWER_SECONDS):
                    await connection.send_command("PING")
                    message = await connection.read_response()
            if message[0] == b"message":
                for name in message[2].decode().split():
                    self.ring(name)
