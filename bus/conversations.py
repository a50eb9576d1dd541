"""Conversations, their rows, and Quiet Mode, which decides who sees them."""

from collections.abc import AsyncIterator, Collection, Iterable
from dataclasses import dataclass

from pydantic_core import from_json

from bus.redis.link import Link, digest
from schemas.names import ROOM
from schemas.records import Conversation, Row

LISTED_AT_ONCE = 200


@dataclass(slots=True)
class Facts:
    """What the gate may know: never a row."""

    epoch: str
    quiet: bool
    conversations: dict[str, Conversation]


class Conversations:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._keys = link.keys
        household = link.settings.household
        self._room = Conversation(
            id=ROOM, owner_user_id=household.owner, soul_id=household.soul, title=household.room_name
        )

    def parse(self, stored: bytes | None) -> Conversation | None:
        if stored is None:
            return None
        record = from_json(stored)
        return Conversation.model_validate(self._room.model_dump() | record if record["id"] == ROOM else record)

    async def facts(self, ids: Collection[str]) -> Facts:
        names = (self._keys.conversation + id for id in ids)
        epoch, quiet, *stored = await self._link.send("MGET", self._keys.epoch, self._keys.quiet, *names)
        found = {each.id: each for each in map(self.parse, stored) if each}
        return Facts(epoch.decode() if epoch else "0", bool(quiet), {ROOM: self._room} | found)

    async def get(self, conversation_id: str) -> Conversation | None:
        return (await self.facts([conversation_id])).conversations.get(conversation_id)

    async def latest(self, before: int | None = None) -> AsyncIterator[tuple[int, Conversation]]:
        """All but the private ones, latest first, each with the cursor that goes on after it."""
        while True:
            newest = "+inf" if before is None else f"({before}"
            listed = await self._link.send(
                "ZREVRANGEBYSCORE", self._keys.conversations, newest, "-inf", "WITHSCORES", "LIMIT", 0, LISTED_AT_ONCE
            )
            if not listed:
                return
            ids = [id.decode() for id in listed[::2]]
            found = (await self.facts(ids)).conversations
            for id, score in zip(ids, listed[1::2], strict=True):
                before = int(float(score))
                if id in found:
                    yield before, found[id]

    async def create_or_return(self, conversation: Conversation, *, watched: bool) -> tuple[Conversation, bool]:
        """The holder of the client id, whoever may see it, and whether Quiet Mode is on."""
        record = conversation.model_dump(exclude_none=True)
        holder, quiet = await self._link.run("create", conversation=record, watched=watched)
        return Conversation.model_validate_json(holder), bool(quiet)

    async def edit(self, conversation_id: str, *, title: str | None, screen_safe: bool | None) -> Conversation | None:
        return self.parse(await self._link.run("edit", id=conversation_id, title=title, screen_safe=screen_safe))

    async def delete(self, conversation_id: str) -> None:
        await self._link.run("delete", id=conversation_id)

    async def row_numbers(self, conversation_id: str) -> range:
        stored = await self._link.send("GET", self._keys.conversation + conversation_id)
        if stored is None:
            return range(0)
        record = from_json(stored)
        return range(int(record["first_row"]), int(record["last_row"]) + 1)

    async def rows(self, conversation_id: str, numbers: Iterable[int]) -> list[Row]:
        wanted = list(numbers)
        stored = await self._link.bulk.send("HMGET", self._keys.rows + conversation_id, *wanted) if wanted else []
        return [Row.model_validate_json(row) for row in stored if row]

    async def of_request(self, conversation_id: str, request_id: str) -> tuple[list[int], str | None]:
        """The numbers of the rows that an external request id made here, and the id of its latest turn."""
        name = digest(request_id)
        numbers, turn = await self._link.send(
            "HMGET", self._keys.index + conversation_id, f"rows:{name}", f"turn:{name}"
        )
        return [int(number) for number in (numbers or b"").split()], turn and turn.decode()

    async def is_quiet(self) -> bool:
        return bool(await self._link.send("EXISTS", self._keys.quiet))

    async def set_quiet(self, on: bool) -> None:
        await self._link.run("quiet", on=on)


def row_number(conversation_id: str, row_id: str) -> int | None:
    """None if this is not the id of one of that conversation's rows."""
    owner, _, number = row_id.rpartition(".")
    return int(number) if owner == conversation_id and number.isdecimal() and len(number) < 16 else None
