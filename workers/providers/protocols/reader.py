"""What is kept while one reply streams in."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from schemas.brains import BrainEvent, Finish, Reasoning, Text
from workers.providers.http.failures import Cause, Failure
from workers.providers.http.framing import Json


class Reader(ABC):
    """Turns a protocol's events into a brain's. An event of an unexpected shape may raise whatever it happens to."""

    def __init__(self) -> None:
        self.ended = False  # the protocol's end marker has come
        self.truncated = False
        self.input_tokens: Any = None
        self.output_tokens: Any = None
        self.model: Any = None
        self._half_pair = ""

    @abstractmethod
    def read(self, event: Json) -> Iterator[Text | Reasoning]:
        """Yields the event's pieces, notes what it says of the ending, or raises a `Failure`."""

    def text(self, value: str) -> Text:
        return Text(self._whole_characters(value))

    def reasoning(self, value: str) -> Reasoning:
        return Reasoning(self._whole_characters(value))

    def read_last(self, events: Iterator[Json]) -> Iterator[BrainEvent]:
        """Reads what was left when the body ended, then finishes. Without the end marker, the reply was cut."""
        with suppress(ValueError):  # half an event
            for event in events:
                yield from self.read(event)
        if not self.ended:
            raise Failure(Cause.CUT)
        model = self.model if isinstance(self.model, str) and self.model.isprintable() else ""
        yield Finish(
            truncated=self.truncated,
            input_tokens=_count(self.input_tokens),
            output_tokens=_count(self.output_tokens),
            model=model[:200] or None,
        )

    def _whole_characters(self, value: str) -> str:
        """JSON may split an emoji's surrogate pair between events. Pairs are rejoined, and lone halves replaced."""
        text, self._half_pair = self._half_pair + value, ""
        if text.isascii():
            return text
        if "\ud800" <= text[-1] <= "\udbff":
            text, self._half_pair = text[:-1], text[-1]
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def total(usage: Json, *fields: str) -> int | None:
    """The sum of the counts that are there."""
    counts = [count for field in fields if (count := _count(usage.get(field))) is not None]
    return sum(counts) if counts else None


def _count(value: Any) -> int | None:
    return value if type(value) is int and 0 <= value < 2**31 else None
