"""Commands that go through the door: say, report, history and quiet."""

import sys
from collections.abc import Awaitable, Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar
from urllib.parse import quote

import typer

from chiefbus.cli.common import Config, fail, group, load_settings, printable, run

if TYPE_CHECKING:
    from chiefbus.runtime.remote import Remote

T = TypeVar("T")

app = group()


class Switch(StrEnum):
    ON = "on"
    OFF = "off"


def _through_door(config: Path | None, command: Callable[["Remote"], Awaitable[T]]) -> T:
    from chiefbus.runtime.remote import Remote

    async def main(door: Remote) -> T:
        async with door:
            return await command(door)

    try:
        return run(main(Remote.of(load_settings(config))))
    except UnicodeEncodeError:
        fail("That is not UTF-8 text")


@app.command()
def say(
    text: Annotated[str, typer.Argument(metavar="TEXT", help="The message, or - to read it from standard input.")],
    conversation: Annotated[str, typer.Option(metavar="ID", help="Where to say it.")] = "chief",
    brain: Annotated[str | None, typer.Option(metavar="NAME", help="Another brain than the default.")] = None,
    config: Config = None,
) -> None:
    """Speak in the room, and print the reply as it comes."""
    path = f"/api/{quote(brain, safe='')}/chat" if brain else "/api/chat"
    turn = {"message": sys.stdin.read() if text == "-" else text, "conversation_id": conversation}

    async def listen(door: "Remote") -> str | None:
        is_mid_line = False
        async for name, data in door.chat(path, turn):
            if name == "text":
                print(printable(data["text"]), end="", flush=True)
                is_mid_line = True
            elif is_mid_line and name in ("reset", "done", "error"):
                print(flush=True)
                is_mid_line = False
            if name == "reset":
                print("(the reply starts again)", file=sys.stderr)
            elif name == "done" and (status := data["message"]["status"]) != "complete":
                print(f"(the reply was {status})", file=sys.stderr)
            elif name == "error":
                return f"{data['detail']} ({data['code']})"
        return None

    if problem := _through_door(config, listen):
        fail(problem)


@app.command()
def report(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="The job or app that reports.")],
    line: Annotated[str, typer.Argument(metavar="LINE", help="One line of up to 280 characters.")],
    failed: Annotated[bool, typer.Option("--failed", help="Report a failure.")] = False,
    key: Annotated[str | None, typer.Option(help="Sending the same key again adds nothing.")] = None,
    conversation: Annotated[str | None, typer.Option(metavar="ID", help="Where the full text is.")] = None,
    config: Config = None,
) -> None:
    """Leave one line in the room. It wakes no brain."""
    from chiefbus.cli.transcript import line_of

    status = "failed" if failed else "ok"
    body = {"source": source, "line": line, "status": status, "key": key, "conversation_id": conversation}
    row = _through_door(config, lambda door: door.ask("POST", "/api/reports", json=body))
    print(printable(line_of(row)) if "id" in row else "Queued: it enters the room when an admission worker runs.")


@app.command()
def history(
    conversation: Annotated[str, typer.Argument(metavar="[ID]", help="A conversation.")] = "chief",
    limit: Annotated[int, typer.Option(min=1, max=1000, metavar="N", help="How many of the latest rows.")] = 100,
    config: Config = None,
) -> None:
    """Print the room, or another conversation."""
    from chiefbus.cli.transcript import line_of

    path = f"/api/conversations/{quote(conversation, safe='')}"

    async def read(door: "Remote") -> tuple[Any, Any]:
        return await door.ask("GET", path), await door.ask("GET", f"{path}/messages", params={"limit": limit})

    about, page = _through_door(config, read)
    for row in page["messages"]:
        print(printable(line_of(row, person=about["owner_user_id"], soul=about["soul_id"])))
    if not page["messages"]:
        print("Nothing has been said here yet.")


@app.command()
def quiet(
    switch: Annotated[Switch | None, typer.Argument(metavar="[on|off]", case_sensitive=False)] = None,
    config: Config = None,
) -> None:
    """Switch Quiet Mode, for when others can see the screen."""
    method, body = ("PUT", {"on": switch is Switch.ON}) if switch else ("GET", None)
    state = _through_door(config, lambda door: door.ask(method, "/api/quiet", json=body))
    print(f"Quiet Mode is {'on' if state['on'] else 'off'}.")
