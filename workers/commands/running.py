"""The worker's side of the guard: it gives the order, renews the lease and hears how the command ended."""

import asyncio
import contextlib
import json
import os
import signal
import sys
from collections.abc import AsyncIterator
from dataclasses import asdict, dataclass
from pathlib import Path

GUARD = Path(__file__).with_name("guard.py")


class InterruptedRunError(Exception):
    """The command was killed before its end, because its lease ran out or its guard died."""


@dataclass(slots=True)
class Order:
    command: list[str]
    timeout: float
    lease_ends: float  # on the guard's `lease_clock`
    most: int  # bytes to keep of the output, and of the errors' end
    from_end: bool = False  # keep the output's end, not its start
    environment: dict[str, str] | None = None  # None: the worker's


@dataclass(slots=True)
class Outcome:
    not_started: str | None = None
    status: int | None = None  # None: it timed out
    output: str = ""
    is_cut: bool = False
    errors: str = ""

    def failure(self) -> str:
        assert self.status
        return f"exited with status {self.status}" if self.status > 0 else f"was killed by signal {-self.status}"


async def run_guarded(order: Order, folder: Path, renewals: AsyncIterator[float]) -> Outcome:
    """Each renewal is a new `lease_ends`. However this ends, the command's process group is dead by then."""
    try:
        return await _guarded(json.dumps(asdict(order)).encode(), folder, renewals)
    except OSError as error:
        return Outcome(not_started=error.strerror)


async def _guarded(order: bytes, folder: Path, renewals: AsyncIterator[float]) -> Outcome:
    pipe, program = asyncio.subprocess.PIPE, [sys.executable, "-I", "-S", str(GUARD), str(len(order))]
    guard = await asyncio.create_subprocess_exec(*program, stdin=pipe, stdout=pipe, cwd=folder, start_new_session=True)
    assert guard.stdin and guard.stdout
    renewing = asyncio.create_task(_pass_on(renewals, guard))
    try:
        if not guard.stdin.is_closing():
            guard.stdin.write(order)
        printed = await guard.stdout.read()
    finally:
        renewing.cancel()
        guard.stdin.close()
        _wake(guard)
        await guard.communicate()  # its output stays open until the command has been killed
    if not printed.endswith(b"\n"):
        raise InterruptedRunError
    return Outcome(**json.loads(printed))


async def _pass_on(renewals: AsyncIterator[float], guard: asyncio.subprocess.Process) -> None:
    assert guard.stdin
    async for lease_ends in renewals:
        if not guard.stdin.is_closing():
            guard.stdin.write(b"%f\n" % lease_ends)
        _wake(guard)
    guard.stdin.close()


def _wake(guard: asyncio.subprocess.Process) -> None:
    """In case something stopped it."""
    if guard.returncode is None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(guard.pid, signal.SIGCONT)
