"""One connection that sends all that was asked in one tick of the event loop as one write.

Python's time per round trip is what limits the bus, so calls to the same script also become one run of it.
"""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass
from time import monotonic
from typing import Any

import hiredis
from redis import exceptions
from redis.asyncio.connection import AbstractConnection

from bus.errors import BusAccessError, BusError, BusFullError, BusUnavailableError
from bus.scripts import Script

CALLS_PER_RUN = 256  # bounds how long one run holds Redis
IDLE_SECONDS = 0.1

Argument = bytes | str | int | float
Reply = asyncio.Future[Any]


@dataclass(slots=True)
class _Request:
    command: tuple[Argument, ...]
    replies: list[Reply]
    script: Script | None = None

    def answer(self, result: Any) -> None:
        if isinstance(result, exceptions.ResponseError):
            return self.fail(_translate(result))
        for reply, value in zip(self.replies, result if self.script else [result], strict=True):
            if not reply.done():
                reply.set_result(value)
        return None

    def fail(self, error: BusError) -> None:
        for reply in self.replies:
            if not reply.done():
                reply.set_exception(type(error)(*error.args))


class TickPipeline:
    def __init__(self, connection: AbstractConnection, slot_key: str, timeout: float) -> None:
        self._connection = connection
        self._slot_key = slot_key
        self._timeout = timeout
        self._commands: list[_Request] = []
        self._calls: dict[Script, list[tuple[bytes, Reply]]] = {}
        self._sender: asyncio.Task[None] | None = None
        self._last_used = 0.0

    def send(self, *command: Argument) -> Reply:
        """The command's raw reply. Only replies that are awaited one after another are ordered."""
        reply = self._expect()
        self._commands.append(_Request(command, [reply]))
        return reply

    def call(self, script: Script, argument: bytes) -> Reply:
        reply = self._expect()
        self._calls.setdefault(script, []).append((argument, reply))
        return reply

    async def close(self) -> None:
        if sender := self._sender:
            sender.cancel()
            await asyncio.wait([sender])
        await self._connection.disconnect(nowait=True)

    def _expect(self) -> Reply:
        loop = asyncio.get_running_loop()
        if self._sender is None:
            self._sender = loop.create_task(self._send_all())
        return loop.create_future()

    def _take(self) -> Iterator[_Request]:
        commands, calls, self._commands, self._calls = self._commands, self._calls, [], {}
        for script, waiting in calls.items():
            for start in range(0, len(waiting), CALLS_PER_RUN):
                arguments, replies = zip(*waiting[start : start + CALLS_PER_RUN], strict=True)
                yield _Request(("EVALSHA", script.sha, 1, self._slot_key, *arguments), list(replies), script)
        yield from commands

    async def _send_all(self) -> None:
        try:
            while requests := list(self._take()):
                try:
                    async with asyncio.timeout(self._timeout):
                        await self._exchange(requests)
                except Exception as error:  # not only OSError: uvloop raises RuntimeError on a reset connection
                    await self._connection.disconnect(nowait=True)
                    # Those that queued up meanwhile fail too, rather than wait out a second timeout.
                    for request in (*requests, *self._take()):
                        request.fail(_translate(error))
        finally:
            self._sender = None

    async def _exchange(self, requests: list[_Request]) -> None:
        connection = self._connection
        if monotonic() - self._last_used > IDLE_SECONDS:
            await self._drop_if_closed()
        packed = [hiredis.pack_command(request.command) for request in requests]  # type: ignore[arg-type]
        await connection.send_packed_command(packed, check_health=False)
        uncached = []
        for request in requests:
            try:
                request.answer(await connection.read_response())
            except exceptions.NoScriptError:
                assert request.script
                request.command = ("EVAL", request.script.source, *request.command[2:])
                uncached.append(request)
            except exceptions.ResponseError as error:
                request.answer(error)
        self._last_used = monotonic()
        if uncached:
            await self._exchange(uncached)

    async def _drop_if_closed(self) -> None:
        """A Redis that restarted while this connection was idle should not cost the next caller an error."""
        try:
            if self._connection.is_connected:
                await self._connection.can_read_destructive()  # type: ignore[no-untyped-call]
        except exceptions.ConnectionError:
            await self._connection.disconnect(nowait=True)


_PASSING_FAULTS = ("BUSY", "LOADING", "MASTERDOWN", "MISCONF", "NOREPLICAS", "READONLY", "TRYAGAIN", "UNBLOCKED")


def _translate(error: Exception) -> BusError:
    text = str(error)
    if isinstance(error, exceptions.AuthenticationError):
        return BusAccessError("Redis turned down the user name or password: check redis_url")
    if not isinstance(error, exceptions.ResponseError):
        reason = text if isinstance(error, exceptions.RedisError) else "timed out or hung up"
        return BusUnavailableError(f"Redis does not answer: {reason}")
    if "maxmemory" in text:
        return BusFullError("Redis is full and takes no new work: free some memory or raise maxmemory")
    if isinstance(error, exceptions.ReadOnlyError) or any(fault in text for fault in _PASSING_FAULTS):
        return BusUnavailableError(f"Redis cannot serve now: {text.split('.')[0]}")
    # An unknown command's error goes on to quote its arguments.
    return BusError(f"Redis refused a command: {text.split(', with args')[0]}")
