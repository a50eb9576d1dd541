"""Conversations as the lines of an export: read out of Redis, and put back without overwriting anything."""

from collections import Counter
from collections.abc import AsyncIterator, Sequence
from itertools import zip_longest
from typing import Any

from pydantic_core import from_json

from bus.conversations import Conversations
from bus.lanes import pair_weight
from bus.redis.link import Link, digest, present
from bus.uploads import Uploads
from schemas.archive import Content, ConversationLine, RowLine, UploadLine
from schemas.names import ROOM
from schemas.records import Upload

# How much one script reads or writes, and so how long it keeps live turns waiting.
STRETCH_ROWS = 500
STRETCH_BYTES = 2**20

_IDENTITY = ("owner_user_id", "soul_id", "client_id", "created_at")
_DELETED = "it was deleted during the import"


class ErasedError(Exception):
    """The conversation was deleted, or the room emptied, part of the way through its lines."""


class ConflictError(Exception):
    """What is stored disagrees with the export, and stays. The message holds ids only."""


class Exporter:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._uploads = Uploads(link)

    async def conversation_ids(self) -> list[str]:
        """All but the private ones. The room is last, so that it holds every row that a doorway points at."""
        # In one read, since a conversation that gets a turn moves in the list and would slip between pages.
        listed = await self._link.bulk.send("ZRANGE", self._link.keys.conversations, 0, -1)
        return sorted((id.decode() for id in listed), key=lambda id: id == ROOM)

    async def lines(self, conversation_id: str) -> AsyncIterator[Content]:
        """The conversation as it stands at the first read. A commit is atomic, so that is never inside a pair."""
        if not (found := await self._stretch(conversation_id)):
            return
        record, position, rows = found
        fields = {name: value for name, value in from_json(record).items() if name in ConversationLine.model_fields}
        yield (conversation := ConversationLine(position=int(float(position)), **fields))

        number, attached = conversation.first_row, set[str]()
        while True:
            for row in map(RowLine.model_validate_json, rows):
                attached.update(row.attachments or ())
                yield row
            if (number := number + len(rows)) > conversation.last_row:
                break
            rows = await self._rows(conversation_id, number, conversation.last_row)

        for upload in (await self._uploads.records(sorted(attached))).values():
            if (data := await self._uploads.data(upload.id)) is not None:
                yield UploadLine(data=data, **upload.model_dump(exclude={"conversations"}))
        if attached:  # uploads that were missing may have gone with the conversation
            await self._rows(conversation_id, conversation.last_row, conversation.last_row)

    async def _rows(self, conversation_id: str, first: int, last: int) -> Any:
        if not (found := await self._stretch(conversation_id, first=first, last=last)):
            raise ErasedError
        return found[2]

    async def _stretch(self, conversation_id: str, **span: int) -> Any:
        return await self._link.run(
            "export", via=self._link.bulk, id=conversation_id, most_rows=STRETCH_ROWS, most_bytes=STRETCH_BYTES, **span
        )


class Importer:
    """Every step is atomic and may be repeated. `added` counts what was new, by kind of line."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._conversations = Conversations(link)
        self._uploads = Uploads(link)
        self.added: Counter[str] = Counter()

    async def add_rows(self, conversation: ConversationLine, rows: Sequence[RowLine]) -> None:
        """Takes the conversation's next stretch of whole pairs. One with no rows has one empty stretch."""
        while not await self._try_rows(conversation, rows):
            pass  # a turn or another import wrote between the comparison and the write

    async def add_upload(self, conversation: ConversationLine, line: UploadLine) -> None:
        upload = Upload(**line.model_dump(exclude={"kind", "data"}))
        if not (stored := (await self._uploads.records([line.id])).get(line.id)):
            await self._uploads.put(upload, line.data)
            self.added["upload"] += 1
        elif (
            stored.model_copy(update={"conversations": {}}) != upload or await self._uploads.data(line.id) != line.data
        ):
            raise ConflictError(f"the stored upload {line.id} differs from the file's")
        if not await self._link.run("import_upload", upload=line.id, conversation=conversation.id):
            raise ConflictError(_DELETED)

    async def _try_rows(self, conversation: ConversationLine, rows: Sequence[RowLine]) -> bool:
        record = await self._link.bulk.send("GET", self._link.keys.conversation + conversation.id)
        stored = record and from_json(record)
        begins = not stored or _fills_room(stored, conversation)
        new = rows if begins else await self._beyond(stored, conversation, rows)
        if not (begins or new):
            return True
        if new and new[0].number != (conversation.first_row if begins else stored["last_row"] + 1):
            raise ConflictError(_DELETED)

        outcome, *holder = await self._link.run(
            "import_rows",
            via=self._link.bulk,
            conversation=conversation.model_dump(exclude={"kind", "position"}, exclude_none=True) | {"private": False},
            position=str(conversation.position),
            seen=stored and {name: stored[name] for name in ("first_row", "last_row")},
            begins=begins,
            rows=[_for_script(row, following) for row, following in zip_longest(new, new[1:])],
        )
        if outcome == b"claimed":
            raise ConflictError(f"its client id belongs to the stored conversation {holder[0].decode()}")
        if outcome == b"changed":
            return False
        self.added.update(conversation=int(begins), row=len(new))
        return True

    async def _beyond(
        self, stored: dict[str, Any], conversation: ConversationLine, rows: Sequence[RowLine]
    ) -> Sequence[RowLine]:
        """The rows that come after the stored ones, once the others have been found to be the same."""
        if conversation.id != ROOM and (
            stored.get("private") or any(stored.get(name) != getattr(conversation, name) for name in _IDENTITY)
        ):
            raise ConflictError("another conversation is stored under its id")
        if rows and stored["first_row"] != conversation.first_row:
            raise ConflictError(
                f"its stored rows start at {stored['first_row']}, and the file's at {conversation.first_row}"
            )
        shared = [row for row in rows if row.number <= stored["last_row"]]
        kept = await self._conversations.rows(conversation.id, (row.number for row in shared))
        for row, twin in zip_longest(shared, kept):
            if twin is None or twin.model_dump() != row.model_dump(exclude={"kind"}):
                raise ConflictError(f"the stored row {row.id} differs from the file's")
        return rows[len(shared) :]


def _fills_room(stored: dict[str, Any], room: ConversationLine) -> bool:
    """Every Redis has a room of its own making, which gives way to the exported one as long as it is empty."""
    if room.id != ROOM or stored["first_row"] <= stored["last_row"]:
        return False
    if room.first_row <= room.last_row:
        return True
    # With no rows on either side, only its times are taken, and its numbering unless that would go back.
    return bool(room.first_row >= stored["first_row"] and room.updated_at != stored["updated_at"])


def _for_script(row: RowLine, following: RowLine | None) -> dict[str, Any]:
    if row.role == "report":
        name = digest(row.source, row.key, row.status) if row.key else None
    else:
        name = digest(row.external_request_id) if row.external_request_id else None
    return present(
        json=row.model_dump_json(exclude={"kind"}, exclude_none=True),
        role=row.role,
        digest=name,
        weight=pair_weight(row.text, following.text) if following and row.role == "user" else None,
    )
