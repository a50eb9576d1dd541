"""A reply on its way: what has been said, and the events that carry it to the bus."""

import asyncio
from collections.abc import Callable

from pydantic_core import to_json

from bus.errors import persistently
from bus.lanes import AdmittedTurn, Lanes
from workers.brains.faces import EmotionFilter

EVENT_CHARACTERS = 4096  # bounds what one read of a listener holds


class Reply:
    """One append is in flight at a time. What arrives meanwhile is merged, and goes with the next or the commit."""

    def __init__(self, turn: AdmittedTurn, lanes: Lanes, on_status: Callable[[str], None]) -> None:
        self.size = 0
        self._turn = turn
        self._lanes = lanes
        self._on_status = on_status
        self._filter = EmotionFilter()
        self._said: list[str] = []
        self._unsent: list[tuple[bytes, list[str]]] = []
        self._position = turn.position
        self._sender: asyncio.Task[None] | None = None
        self._sealed = False

    @property
    def text(self) -> str:
        return "".join(self._said)

    @property
    def emotion(self) -> str | None:
        return self._filter.emotion

    @property
    def position(self) -> int | None:
        """Where its appends have brought the turn's events, if there were any."""
        return self._position if self._position != self._turn.position else None

    def say(self, text: str) -> None:
        self._add_text(self._filter.feed(text))

    def reason(self, text: str) -> None:
        if text:
            self._add(b"reasoning", text)

    def end(self) -> None:
        self._add_text(self._filter.finish())

    def start_again(self) -> None:
        if self.size:
            self._add(b"reset", "")
        self.size, self._said, self._filter = 0, [], EmotionFilter()

    async def seal(self) -> tuple[list[bytes], bool]:
        """Stops sending. Returns the events that are left for the commit, and whether any is text."""
        self._sealed = True
        if self._sender:
            await self._sender
        del self._on_status  # it leads back to this reply, and a cycle would keep the whole turn for the collector
        return self._take()

    def _add_text(self, text: str) -> None:
        if text:
            self._add(b"text", text)
            self._said.append(text)

    def _add(self, name: bytes, text: str) -> None:
        self.size += len(text.encode())  # raises on a lone surrogate, while the brain can still be blamed
        if not self._unsent and not self._sender:
            # Not at once: a reply that ends within this tick needs no append at all.
            asyncio.get_running_loop().call_soon(self._start_sending)
        if self._unsent and self._unsent[-1][0] == name:
            self._unsent[-1][1].append(text)
        else:
            self._unsent.append((name, [text]))

    def _start_sending(self) -> None:
        if not (self._sealed or self._sender):
            self._sender = asyncio.create_task(self._send())

    async def _send(self) -> None:
        while self._unsent and not self._sealed:
            await self._append(*self._take())
        self._sender = None

    async def _append(self, events: list[bytes], speaks: bool) -> None:
        status = await persistently(lambda: self._lanes.append(self._turn, self._position, events, speaks))
        self._position += len(events)
        self._on_status(status)

    def _take(self) -> tuple[list[bytes], bool]:
        unsent, self._unsent = self._unsent, []
        events, speaks = [], False
        for name, pieces in unsent:
            if name == b"reset":
                events.append(b"reset {}")
            text, speaks = "".join(pieces), speaks or name == b"text"
            for start in range(0, len(text), EVENT_CHARACTERS):
                events.append(b'%b {"text":%b}' % (name, to_json(text[start : start + EVENT_CHARACTERS])))
        return events, speaks
