"""Turns as their listeners and operators meet them: look, cancel, list."""

from collections.abc import AsyncIterator
from dataclasses import asdict, dataclass
from time import monotonic

from pydantic_core import to_json

from bus.conversations import Conversations
from bus.redis.bell import Bell
from bus.redis.link import Link
from schemas.records import Conversation, Row, TurnRecord, TurnView
from schemas.refusals import Refusal


@dataclass(slots=True)
class Snapshot:
    """A turn, and all that decides who may see it, as they stood at one epoch."""

    epoch: bytes
    quiet: bool
    turn: TurnRecord
    conversation: Conversation | None
    reply: bytes | None

    def view(self) -> TurnView:
        return self.turn.view(Row.model_validate_json(self.reply) if self.reply else None)

    def last_event(self) -> bytes:
        return b'done {"message":%b}' % self.reply if self.reply else b"error " + to_json(self.turn.error)


class Turns:
    def __init__(self, link: Link, bell: Bell, conversations: Conversations) -> None:
        self._link = link
        self._bell = bell
        self._conversations = conversations

    async def look(
        self, turn_id: str, *, after: int = 0, most: int = 0, epoch: bytes | None = None
    ) -> tuple[list[bytes], Snapshot | None]:
        """Events as "<name> <JSON>", and a snapshot unless there are events and `epoch` stands. Neither: it is gone."""
        found = await self._link.run("look", turn=turn_id, after=after, most=most, epoch=epoch)
        if not found:
            return [], None
        if len(found) == 1:
            return found[0], None
        events, now, quiet, turn, conversation, reply = found
        record = TurnRecord.model_validate_json(turn)
        return events, Snapshot(now, bool(quiet), record, self._conversations.parse(conversation), reply)

    async def get(self, turn_id: str) -> Snapshot | None:
        return (await self.look(turn_id))[1]

    async def refusal_of(self, turn_id: str) -> Refusal | None:
        """Waits for a queued turn's verdict. None if it was admitted, or has none in time."""
        deadline = monotonic() + self._link.settings.door.verdict_seconds
        while True:
            rung = self._bell.expect(turn_id)
            snapshot = await self.get(turn_id)
            if not snapshot or snapshot.turn.state != "queued" or monotonic() >= deadline:
                return snapshot.turn.refusal if snapshot else None
            await self._bell.wait(turn_id, rung, deadline - monotonic())

    async def cancel(self, turn_id: str) -> str | None:
        """The state that the turn was in. A running turn ends a moment later, when its worker hears."""
        state = await self._link.run("cancel", turn=turn_id)
        return state.decode() if state else None

    async def withdraw(self, turn_id: str, refusal: Refusal) -> None:
        """Takes a turn back out of the inbox, unless it has its verdict by now."""
        await self._link.run("cancel", turn=turn_id, refusal=asdict(refusal))

    async def in_lane(self, conversation_id: str) -> list[TurnRecord]:
        return await self._records(await self._link.send("LRANGE", self._link.keys.lane + conversation_id, 0, -1))

    async def open(self, brains: list[str]) -> AsyncIterator[TurnRecord]:
        """The running turns, then those that wait for each of these brains, oldest first."""
        keys, cursor = self._link.keys, b"0"
        while True:
            cursor, timers = await self._link.send("ZSCAN", keys.timers, cursor, "MATCH", "lease:*", "COUNT", 1000)
            for turn in await self._records([timer.removeprefix(b"lease:") for timer in timers[::2]]):
                yield turn
            if int(cursor) == 0:
                break
        for brain in brains:
            start = 0
            while ids := await self._link.send("ZRANGE", keys.waiting + brain, start, start + 999):
                start += len(ids)
                for turn in await self._records(ids):
                    yield turn

    async def _records(self, ids: list[bytes]) -> list[TurnRecord]:
        stored = await self._link.send("MGET", *(self._link.keys.turn + id.decode() for id in ids)) if ids else []
        turns = (TurnRecord.model_validate_json(turn) for turn in stored if turn)
        return [turn for turn in turns if not turn.ended]
