"""How a command ended, in words for the model."""

from schemas.brains import CallStatus
from schemas.journal import Ending
from workers.commands.running import Outcome

NOTES_BYTES = 400  # kept free for the lines in brackets


def ending_of(outcome: Outcome, timeout: float, most_bytes: int) -> Ending:
    """How it ended comes first, so that it survives when the context has room for only a result's start."""
    if outcome.not_started:
        return Ending("error", f"Not run: {outcome.not_started}.")
    parts = _printed(outcome, max(most_bytes - NOTES_BYTES, most_bytes // 2))
    status: CallStatus = "ok"
    if outcome.status is None:
        status = "unknown"
        killed = f"The command was killed after {timeout:g} seconds (shell.timeout_seconds)"
        parts.insert(0, f"[{killed}. Check what it did before you repeat it.]")
    elif outcome.status:
        status = "error"
        parts.insert(0, f"[The command {outcome.failure()}.]")
    *earlier, last = parts or ["[The command printed nothing.]"]
    return Ending(status, "".join(part.removesuffix("\n") + "\n" for part in earlier) + last)


def _printed(outcome: Outcome, room: int) -> list[str]:
    """The output's start and the errors' end. When both are long, the errors get a quarter of the room."""
    output, errors = (text.replace("\0", "\ufffd").encode() for text in (outcome.output, outcome.errors))
    errors_room = min(len(errors), max(room // 4, room - len(output)))
    output_room = room - errors_room
    parts = [output[:output_room].decode(errors="ignore")]
    if outcome.is_cut or len(output) > output_room:
        parts.append(f"[The output was cut here, after {output_room} bytes (limits.tool_result_bytes).]")
    if errors:
        is_cut = len(errors) > errors_room
        parts.append(f"[Standard error, cut to its last {errors_room} bytes:]" if is_cut else "[Standard error:]")
        parts.append(errors[len(errors) - errors_room :].decode(errors="ignore"))
    return [part for part in parts if part]
