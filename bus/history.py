"""A conversation's latest pairs, for its prompts. A worker remembers those that it has read or stored."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple, NotRequired

from pydantic import TypeAdapter, ValidationError
from typing_extensions import TypedDict

from bus.redis.link import Link
from bus.rows import Rows
from schemas.records import ConversationRecord

PAIR_WEIGHT = 256  # besides its text, so that a window of tiny pairs is also a short one
REMEMBERED_WEIGHT = 8 * 2**20


class Pair(NamedTuple):
    offset: int  # the weight of the pairs before it
    turn_id: str | None
    message: str
    attachments: tuple[str, ...]
    reply: str


@dataclass(frozen=True, slots=True)
class Window:
    """Every pair of a conversation that lies between two weights."""

    conversation_id: str
    start: int
    end: int
    pairs: list[Pair]


class _UserRow(TypedDict):
    role: Literal["user"]
    text: str
    turn_id: NotRequired[str]
    attachments: NotRequired[list[str]]


class _AssistantRow(TypedDict):
    role: Literal["assistant"]
    text: str


_PAIR = TypeAdapter(tuple[_UserRow, _AssistantRow]).validator


def pair_weight(message: str, reply: str) -> int:
    return len(message.encode()) + len(reply.encode()) + PAIR_WEIGHT


class History:
    """What it remembers is checked against the conversation's record at each read: its weight and last turn."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._rows = Rows(link)
        self._windows: dict[str, Window] = {}  # the least lately used first
        self._weight = 0

    async def read(self, conversation: ConversationRecord, budget: int) -> Window:
        """The start moves a quarter of the budget at a time, so that most prompts begin as the last one did."""
        step = -(-budget // 4)
        start = max(-((budget - conversation.weight) // step) * step, 0)
        remembered = self._windows.get(conversation.id)
        pairs = [pair for pair in remembered.pairs if pair.offset >= start] if remembered else []
        if not (remembered and remembered.start <= start and pairs):
            pairs = await self._read(conversation, start) or await self._last_if_it_fits(conversation, budget)
        elif (pairs[-1].turn_id, remembered.end) != (conversation.last_answered, conversation.weight):
            # Another worker has answered since. If the last pair known is still there, so are those before it.
            later = await self._read(conversation, pairs[-1].offset)
            pairs = pairs[:-1] + later if later[:1] == pairs[-1:] else await self._read(conversation, start)
        return Window(conversation.id, min(start, pairs[0].offset) if pairs else start, conversation.weight, pairs)

    def remember(self, window: Window, pair: Pair) -> None:
        """Once the pair that follows this window has been stored."""
        self._drop(window.conversation_id)
        end = pair.offset + pair_weight(pair.message, pair.reply)
        self._windows[window.conversation_id] = Window(window.conversation_id, window.start, end, [*window.pairs, pair])
        self._weight += end - window.start
        while self._weight > REMEMBERED_WEIGHT:
            self._drop(next(iter(self._windows)))

    def forget_all(self) -> None:
        self._windows.clear()
        self._weight = 0

    def _drop(self, conversation_id: str) -> None:
        if window := self._windows.pop(conversation_id, None):
            self._weight -= window.end - window.start

    async def _read(self, conversation: ConversationRecord, start: int) -> list[Pair]:
        if start >= conversation.weight:
            return []
        index = self._link.keys.pairs + conversation.id
        listed = await self._link.send("ZRANGEBYSCORE", index, start, f"({conversation.weight}", "WITHSCORES")
        offsets = [int(float(offset)) for offset in listed[1::2]]
        numbers = [number for user_row in map(int, listed[::2]) for number in (user_row, user_row + 1)]
        sizes = [size for offset, end in pairwise([*offsets, conversation.weight]) for size in (0, end - offset)]
        rows = [row async for stretch in self._rows.stored(conversation.id, numbers, sizes) for row in stretch]
        return [pair for pair in map(_parse, offsets, rows[::2], rows[1::2]) if pair]

    async def _last_if_it_fits(self, conversation: ConversationRecord, budget: int) -> list[Pair]:
        """For a last pair so large that it begins before the window does."""
        return (await self._read(conversation, max(conversation.weight - budget - PAIR_WEIGHT, 0)))[-1:]


def _parse(offset: int, user_row: bytes | None, assistant_row: bytes | None) -> Pair | None:
    """A pair that is gone or damaged is left out, or it would block its conversation for good."""
    try:
        user, assistant = _PAIR.validate_json(b"[%b,%b]" % (user_row or b"", assistant_row or b""))
    except ValidationError:
        return None
    return Pair(offset, user.get("turn_id"), user["text"], tuple(user.get("attachments", ())), assistant["text"])
