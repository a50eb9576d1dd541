"""The shell: one tool, which runs a command under the guard and, unless told otherwise, in a sandbox."""

import asyncio
import math
import os
import shutil
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from bus.roster import SourceCard
from schemas.brains import Tool
from schemas.journal import Ending, Offer
from schemas.requests import first_line
from schemas.settings import Settings
from workers.commands.running import InterruptedRunError, Order, Outcome, run_guarded
from workers.tools.sandbox import Sandbox
from workers.tools.shell_result import ending_of
from workers.tools.source import ToolSource, must_ask

NAME = "shell"
PARAMETERS = {
    "type": "object",
    "properties": {"command": {"type": "string", "description": "The command line or script to run."}},
    "required": ["command"],
    "additionalProperties": False,
}
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin"
# The command comes in a variable, since every user of a machine can read a process's arguments.
RUN_COMMAND = 'script=$COMMAND; unset COMMAND; eval " $script"'
COMMAND_BYTES = 120 * 1024  # Linux takes 128 KiB in one variable
TRIAL_SECONDS = 5
RETRY_SECONDS = 30

UNCONFINE = "or set shell.confine = false, which lets a command do all that this user can."
INTERRUPTED = Ending("unknown", "The command was killed before its end. Check what it did before you repeat it.")


class UnusableError(Exception):
    """Why no command can run, with the fix."""


class ShellSource(ToolSource):
    group = NAME

    def __init__(self, settings: Settings) -> None:
        assert settings.shell
        self._table, self._most_bytes = settings.shell, settings.limits.tool_result_bytes
        folder = os.path.expanduser(self._table.folder)  # noqa: PTH111 (pathlib raises for an unknown ~name)
        self._folder = Path(os.path.realpath(settings.config_dir / folder))
        self._sandbox = Sandbox(settings, self._folder) if self._table.confine else None
        self._program = shutil.which("bash", path=SYSTEM_PATH) or "/bin/sh"
        self._environment = {
            "PATH": SYSTEM_PATH if self._sandbox else os.environ.get("PATH", SYSTEM_PATH),
            "HOME": str(self._folder),
            "LANG": "C.UTF-8",
            "TERM": "dumb",
        }
        if zone := settings.household.timezone or os.environ.get("TZ"):
            self._environment["TZ"] = zone
        self._card, self._first_trial = SourceCard(state="starting"), asyncio.Lock()

    async def run(self) -> None:
        await self.offers()
        while self._card.state == "failed":
            await asyncio.sleep(RETRY_SECONDS)
            await self._try_out()

    def card(self) -> SourceCard:
        return self._card

    async def offers(self) -> Sequence[Offer]:
        async with self._first_trial:
            if self._card.state == "starting":
                await self._try_out()
        if self._card.state != "ready":
            return []
        description = (
            f"Runs a {Path(self._program).name} command in {self._folder}, with no input, and returns what it prints. "
            f"It is killed after {self._table.timeout_seconds:g} seconds, and nothing stays running after it. "
            "Each call starts a new shell."
        )
        if self._sandbox:
            description += " There is no network, and only files in that folder are kept."
        asks = must_ask(self._table, NAME, is_write=True)
        return [Offer(tool=Tool(NAME, description, PARAMETERS), group=self.group, is_write=True, asks=asks)]

    async def call(self, name: str, arguments: Mapping[str, Any]) -> Ending:
        command = arguments["command"]
        if "\0" in command:
            return Ending("error", "Not run: a command cannot hold a NUL character.")
        if len(command.encode(errors="replace")) > COMMAND_BYTES:
            return Ending("error", f"Not run: a command can be at most {COMMAND_BYTES // 1024} KiB. Split it.")
        try:
            outcome = await self._execute(command, self._table.timeout_seconds)
        except InterruptedRunError:
            return INTERRUPTED
        except UnusableError as error:  # a turn that was offered it by another worker may go on here
            return Ending("error", f"Not run: {error}")
        return ending_of(outcome, self._table.timeout_seconds, self._most_bytes)

    async def _try_out(self) -> None:
        problem = await self._problem()
        self._card = SourceCard(state="failed", problem=problem) if problem else SourceCard(state="ready", tools=1)

    async def _problem(self) -> str | None:
        """Only a real command shows whether bubblewrap works: the system may forbid its namespaces."""
        try:
            outcome = await self._execute("true", TRIAL_SECONDS)
        except InterruptedRunError:
            outcome = Outcome()
        except UnusableError as error:
            return f"Not offered: {error}"
        if outcome.status == 0:
            return None
        why = outcome.not_started or first_line(outcome.errors) or "a trial command did not succeed"
        if self._sandbox and not outcome.not_started:
            return f"Not offered: bubblewrap does not work here ({why}). Allow it user namespaces, {UNCONFINE}"
        return f"Not offered: no command starts in shell.folder ({why}). Check that this user may run one there."

    async def _execute(self, command: str, timeout: float) -> Outcome:
        try:
            confinement = self._confinement()
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise UnusableError(f"{error.filename}: {error.strerror}. Set shell.folder to another folder.") from None
        program = [*confinement, self._program, "-c", RUN_COMMAND]
        environment = self._environment | {"COMMAND": command}
        order = Order(program, timeout, math.inf, self._most_bytes, environment=environment)
        return await run_guarded(order, self._folder, _endless_lease())

    def _confinement(self) -> list[str]:
        if not self._sandbox:
            return []
        if not (bubblewrap := shutil.which("bwrap")):
            raise UnusableError(f"bubblewrap is not installed. Install it (Linux only), {UNCONFINE}")
        if what := self._sandbox.objection():
            raise UnusableError(f'shell.folder is {what}. Give the shell a folder of its own, such as "workspace".')
        return [str(Path(bubblewrap).absolute()), *self._sandbox.arguments()]


async def _endless_lease() -> AsyncIterator[float]:
    """A worker that loses its turn cancels the call. Renewals still wake a guard that something has stopped."""
    while True:
        await asyncio.sleep(1)
        yield math.inf
