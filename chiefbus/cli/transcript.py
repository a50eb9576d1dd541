"""A row as a terminal shows it."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from chiefbus.cli.calls import outcome_of


def line_of(row: Mapping[str, Any], *, person: str = "", soul: str = "") -> str:
    time = datetime.fromisoformat(row["created_at"]).astimezone().strftime("%b %d %H:%M")
    speaker, text = speech_of(row, person=person, soul=soul)
    head = f"{time}  {speaker:<7} "
    # Further lines are indented, so that no text can pass for another row.
    return head + text.replace("\n", "\n" + " " * len(head))


def speech_of(row: Mapping[str, Any], *, person: str, soul: str) -> tuple[str, str]:
    """`person` is the speaker of a user row that names none and is not automated."""
    text = row["text"]
    match row["role"]:
        case "user":
            files = len(row.get("attachments", ()))
            speaker = row.get("person") or ("(auto)" if row.get("automated") else person)
            return speaker, f"{text} [{files} attached]".lstrip() if files else text
        case "assistant":
            return soul, " ".join(filter(None, [text, *(f"[{mark}]" for mark in _marks_of(row))]))
        case "report":
            return "report", f"{row['source']}{' failed' if row['status'] == 'failed' else ''}: {text}"
        case _:
            return "doorway", f"to the room, at {row['room_message_id']}"


def _marks_of(reply: Mapping[str, Any]) -> list[str]:
    marks = [outcome_of(call) for call in reply.get("calls", ())]
    if error := reply.get("error"):
        marks.append(f"{reply['status']}: {error['detail']} ({error['code']})")
    elif reply["status"] != "complete":
        marks.append(reply["status"])
    return marks
