"""Commands for the calls that wait for a person's yes or no."""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Literal
from urllib.parse import quote

import typer

from chiefbus.cli.calls import arguments_of, request_of, visible
from chiefbus.cli.common import Config, fail, group, print_table, through_door

if TYPE_CHECKING:
    from chiefbus.runtime.remote import Remote

TurnId = Annotated[str, typer.Argument(metavar="TURN_ID")]
CallId = Annotated[str | None, typer.Argument(metavar="[CALL_ID]", help="Needed if several of its calls wait.")]

app = group()
approvals = group("List, approve or deny the calls that wait for a yes.")
app.add_typer(approvals, name="approvals")


@approvals.command("list")
def list_approvals(config: Config = None) -> None:
    """Oldest first, each with its exact arguments."""
    rows = []
    for each in through_door(config, lambda door: door.approvals()):
        until = datetime.fromisoformat(each["expires_at"]).astimezone().strftime("%b %d %H:%M")
        rows.append(
            (each["turn_id"], each["call_id"], each["person"], until, visible(each["name"]), arguments_of(each))
        )
    print_table(("turn", "call", "person", "until", "tool", "arguments"), rows, "No call waits for an approval.")


@approvals.command()
def approve(turn_id: TurnId, call_id: CallId = None, config: Config = None) -> None:
    """Let a call run."""
    print(f"Approved {through_door(config, lambda door: _answer(door, turn_id, call_id, 'approve'))}")


@approvals.command()
def deny(turn_id: TurnId, call_id: CallId = None, config: Config = None) -> None:
    """Refuse a call. The model is told, and the turn goes on."""
    print(f"Denied {through_door(config, lambda door: _answer(door, turn_id, call_id, 'deny'))}")


async def _answer(door: "Remote", turn_id: str, call_id: str | None, action: Literal["approve", "deny"]) -> str:
    """Returns what was answered."""
    turn_id = (await door.ask("GET", f"/api/turns/{quote(turn_id, safe='')}"))["turn_id"]  # a resend's id is an alias
    waiting = {each["call_id"]: each for each in await door.approvals() if each["turn_id"] == turn_id}
    if call_id is None:
        if not waiting:
            fail("No call of that turn waits for an approval. See `chiefbus approvals list`.")
        if len(waiting) > 1:
            choices = "".join(f"\n  {each['call_id']}  {request_of(each)}" for each in waiting.values())
            fail(f"Several calls of that turn wait. Name one:{choices}")
        (call_id,) = waiting
    await door.answer(turn_id, call_id, action)
    return f"{call_id}: {request_of(waiting[call_id])}" if call_id in waiting else f"{call_id} already."
