"""Runs a job's command under its guard, and words how it ended."""

import asyncio
import contextlib
import json
import os
import signal
import sys
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

from schemas.requests import first_line
from schemas.settings import Job

OUTPUT_BYTES = 64 * 1024
CUT = f"\n[The output was cut at {OUTPUT_BYTES // 1024} KiB.]"
GUARD = Path(__file__).with_name("guard.py")


class RunFailedError(Exception):
    """`line` is for the report alone, since it may quote the command."""

    def __init__(self, code: str, line: str) -> None:
        super().__init__(code)
        self.code, self.line = code, line


class InterruptedRunError(Exception):
    """This worker no longer holds the run, and its command is dead. The run will be offered again."""


@dataclass(slots=True)
class Ending:
    not_started: str | None = None
    status: int | None = None  # None: it timed out
    output: str = ""
    is_cut: bool = False
    errors: str = ""


async def run_command(job: Job, folder: Path, lease_ends: float, renewals: AsyncIterator[float]) -> str:
    """Its output. It runs only until `lease_ends`, a time on the guard's `lease_clock` that each renewal moves on."""
    assert job.command
    order = {"command": job.command, "timeout": job.timeout_seconds, "lease_ends": lease_ends}
    order |= {"most": OUTPUT_BYTES, "from_end": not job.prompt}  # with no prompt, only the last line counts
    try:
        ending = await _guarded(json.dumps(order), folder, renewals)
    except OSError as error:
        ending = Ending(not_started=error.strerror)

    if ending.status == 0:
        return ending.output + CUT if ending.is_cut and job.prompt else ending.output
    if ending.not_started:
        raise RunFailedError("command_not_started", f"Could not start {job.command[0]}: {ending.not_started}")
    if ending.status is None:
        raise RunFailedError("command_timeout", f"The command timed out after {job.timeout_seconds:g} seconds")
    how = f"exited with status {ending.status}" if ending.status > 0 else f"was killed by signal {-ending.status}"
    said = last_line(ending.errors) or last_line(ending.output)
    raise RunFailedError("command_failed", f"The command {how}" + (f": {said}" if said else ""))


async def _guarded(order: str, folder: Path, renewals: AsyncIterator[float]) -> Ending:
    pipe = asyncio.subprocess.PIPE
    guard = await asyncio.create_subprocess_exec(
        sys.executable, "-I", "-S", str(GUARD), order, stdin=pipe, stdout=pipe, cwd=folder, start_new_session=True
    )
    assert guard.stdin and guard.stdout
    renewing = asyncio.create_task(_pass_on(renewals, guard))
    try:
        printed = await guard.stdout.read()
    finally:
        renewing.cancel()
        guard.stdin.close()
        _wake(guard)
        await guard.communicate()  # its output stays open until the command has been killed
    if not printed.endswith(b"\n"):
        raise InterruptedRunError
    return Ending(**json.loads(printed))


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


def last_line(text: str) -> str:
    return first_line("\n".join(reversed(text.splitlines())))
