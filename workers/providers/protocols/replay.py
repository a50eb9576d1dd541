"""What the protocols share in handing a turn's steps back to their provider."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from schemas.brains import CallResult, Step
from workers.providers.http.framing import Json

LONGEST_NAME = 64
STATEMENTS = {
    "error": "The call ended in an error.",
    "denied": "The call was denied.",
    "unknown": "The call's outcome is unknown.",
}


class CallIds:
    """Keeps a provider's id unless it is missing or taken. The same steps get the same ids in every request."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def take(self, given: Any) -> str:
        number = len(self._taken)
        while not (given and isinstance(given, str)) or given in self._taken:
            number += 1
            given = f"call{number:05}"  # Mistral takes nine letters and digits, and nothing else
        self._taken.add(given)
        return given


def output_of(step: Step, rebuild: Callable[[Step], list[Json]]) -> list[Json]:
    return list(step.raw["output"]) if step.raw else rebuild(step)


def paired(
    output: list[Json], step: Step, is_call: Callable[[Json], object]
) -> Iterator[tuple[Json, CallResult | None]]:
    """Each part of the output and, if it is a call, what came of it. They match by position, since ids may not."""
    calls = iter(step.calls)
    return ((part, next(calls) if is_call(part) else None) for part in output)


def portable_id(call: CallResult) -> str | None:
    """For a rebuilt step, whose ids may be another vendor's."""
    return call.id if re.fullmatch(r"[A-Za-z0-9_-]{1,64}", call.id or "") else None


def legal_name(call: CallResult, punctuation: str = "_-") -> str:
    """A model may make up a name that its own vendor does not take back."""
    name = re.sub(f"[^A-Za-z0-9{punctuation}]", "_", call.name)
    return (name if name[:1].isalpha() else f"tool_{name}")[:LONGEST_NAME]


def arguments_text(call: CallResult, written: Any = None) -> str:
    """As the model wrote them, unless they were malformed: servers parse them, and would reject the request."""
    if call.arguments and written and isinstance(written, str):
        return written
    return json.dumps(dict(call.arguments), ensure_ascii=False)


def result_text(call: CallResult) -> str:
    """States any status but `ok`, for which no protocol has more than one flag. Some servers reject a blank."""
    if call.status != "ok":
        return f"[{STATEMENTS[call.status]}] {call.result}".rstrip()
    return call.result if call.result.strip() else "(no output)"
