"""What `say` makes of a turn's events: the reply on standard output, and its calls and questions beside it."""

import asyncio
import contextlib
import shlex
import sys
from collections.abc import AsyncIterator, Sequence
from typing import Any

from chiefbus.cli.calls import outcome_of, request_of, visible
from chiefbus.cli.common import printable
from chiefbus.cli.terminal import Terminal
from chiefbus.runtime.data_folder import StartError
from chiefbus.runtime.remote import Remote
from schemas.refusals import RefusedError

CHECK_SECONDS = 1
PAUSE_SECONDS = 1  # after a question has gone unanswered, so that a yes meant for it does not land on the next


class Listener:
    def __init__(self, door: Remote, options: Sequence[str]) -> None:
        """`options` are those that another command needs to reach the same door."""
        self._door, self._options = door, options
        self._turn_id = ""
        self._names: dict[str, str] = {}
        self._questions: dict[str, asyncio.Task[None]] = {}
        self._one_at_a_time = asyncio.Lock()
        self._is_pause_due = False
        self._terminal: Terminal | None = None
        self._shown = ""  # the call that the terminal last asked about
        self._has_text = self._is_mid_line = False

    async def hear(self, events: AsyncIterator[tuple[str, Any]]) -> str | None:
        """Returns why the turn failed, if it did."""
        try:
            async for name, data in events:
                self._turn_id = self._turn_id or data.get("turn_id", "")
                if problem := self._take(name, data):
                    return f"{problem['detail']} ({problem['code']})"
            return None
        finally:
            if unanswered := [question for question in self._questions.values() if question.cancel()]:
                await asyncio.wait(unanswered)

    def _take(self, name: str, data: Any) -> Any:
        match name:
            case "text":
                print(printable(data["text"]), end="", flush=True)
                self._has_text = self._is_mid_line = True
            case "reset":
                self._end_text()
                self._note("(the reply starts again)")
            case "tool_call":
                self._names[data["call_id"]] = data["name"]
            case "approval":
                self._questions[data["call_id"]] = asyncio.create_task(self._settle(data))
            case "tool_result":
                if question := self._questions.get(data["call_id"]):
                    question.cancel()
                if self._terminal and data["call_id"] == self._shown:
                    self._terminal.withdraw_question()  # at once, or the next text would be erased along with it
                call = data | {"name": self._names.get(data["call_id"], "")}
                self._note(f"({call['call_id']} {outcome_of(call)})")
            case "done":
                self._end_text()
                if (status := data["message"]["status"]) != "complete":
                    self._note(f"(the reply was {status})")
                return data["message"].get("error")
            case "error":
                self._end_text()
                return data
        return None

    async def _settle(self, call: Any) -> None:
        async with self._one_at_a_time:
            try:
                if not (await self._door.ask("GET", "/api/me")).get("approves"):
                    self._note(f"Waiting for someone who may approve: {request_of(call)}")
                elif terminal := Terminal.find():
                    await self._ask(terminal, call)
                else:
                    self._tell_commands(call)
            except (RefusedError, StartError) as error:
                self._note(f"({printable(error.refusal.detail if isinstance(error, RefusedError) else str(error))})")
                if isinstance(error, StartError) or error.refusal.code != "call_ended":
                    self._tell_commands(call)

    async def _ask(self, terminal: Terminal, call: Any) -> None:
        if self._is_pause_due:
            await asyncio.sleep(PAUSE_SECONDS)
        self._break_line()
        self._terminal, self._shown, self._is_pause_due = terminal, call["call_id"], True
        about, question = f"Call {call['call_id']}: {request_of(call)}", f"Run {call['call_id']}, {call['name']}?"
        answer = asyncio.create_task(terminal.confirm(about, visible(question)))
        try:
            # Approved elsewhere, a call has no event until it has run.
            while not (await asyncio.wait([answer], timeout=CHECK_SECONDS))[0]:
                if not await self._is_waiting(call):
                    answer.cancel()
        finally:
            answer.cancel()
        if answer.cancelled():
            self._note(f"({call['call_id']} no longer waits)")
        else:
            self._is_pause_due = False
            await self._door.answer(self._turn_id, call["call_id"], "approve" if answer.result() else "deny")

    async def _is_waiting(self, call: Any) -> bool:
        with contextlib.suppress(RefusedError, StartError):  # the stream finds out if the door stays away
            waiting = await self._door.approvals()
            return any((each["turn_id"], each["call_id"]) == (self._turn_id, call["call_id"]) for each in waiting)
        return True

    def _tell_commands(self, call: Any) -> None:
        self._note(f"Waiting for an approval: {request_of(call)}")
        for action in ("approve", "deny"):
            command = ["chiefbus", "approvals", action, self._turn_id, call["call_id"], *self._options]
            self._note(f"  {printable(shlex.join(command))}")

    def _note(self, line: str) -> None:
        self._break_line()
        if self._terminal:
            self._terminal.hide_question()
        print(line, file=sys.stderr, flush=True)
        if self._terminal:
            self._terminal.show_question()

    def _break_line(self) -> None:
        """Not on standard output, which holds the reply alone."""
        if self._is_mid_line:
            print(file=sys.stderr, flush=True)
        self._is_mid_line = False

    def _end_text(self) -> None:
        if self._has_text:
            print(flush=True)
        self._has_text = self._is_mid_line = False
