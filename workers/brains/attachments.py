"""A prompt's uploads, in the form that its brain takes."""

from collections.abc import Mapping, Sequence

from bus.bus import Bus
from bus.errors import persistently
from bus.history import Pair
from schemas.brains import Attachment, Brain, Message, UnsupportedAttachmentError
from schemas.records import Upload
from workers.brains.containment import accepts
from workers.brains.sizes import file_size, message_size
from workers.providers.protocols.history import note, paragraphs

REMEMBERED_BYTES = 12 * 2**20  # providers also cap a request's bytes


class Attachments:
    """One for each brain worker."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus

    async def add(
        self, text: str, ids: Sequence[str], pairs: Sequence[Pair], brain: Brain, model: str | None, room: int
    ) -> tuple[Message, list[Message]]:
        """The turn's message and two for each of the pairs, with as many of the latest files as `room` holds."""
        wanted = {*ids, *(id for pair in pairs for id in pair.attachments)}
        files = _Files(await persistently(lambda: self._bus.uploads.records(wanted)), brain, model, self._bus)
        message = await files.attach(text, ids)
        return message, await files.remember(pairs, room - message_size(message))


class _Files:
    """The uploads of one prompt, in the form that its brain takes."""

    def __init__(self, uploads: Mapping[str, Upload], brain: Brain, model: str | None, bus: Bus) -> None:
        self._uploads = uploads
        self._brain = brain
        self._model = model
        self._bus = bus

    async def attach(self, text: str, ids: Sequence[str]) -> Message:
        message = Message("user", text)
        for id in ids:
            upload = self._uploads.get(id)
            if upload and not self._can_take(upload):
                raise UnsupportedAttachmentError(
                    f"The brain {self._brain.config.name} cannot read {upload.media_type} attachments. "
                    "Send the turn without it, or to another brain or model."
                )
            if not (upload and await self._add(message, upload)):
                raise UnsupportedAttachmentError("An attachment is gone. Upload it again.")
        return message

    async def remember(self, pairs: Sequence[Pair], room: int) -> list[Message]:
        """The history, with the latest attachments that fit and a note for each of the others."""
        history, bytes_left = list[Message](), REMEMBERED_BYTES
        for pair in reversed(pairs):
            message, reply = Message("user", pair.message), Message("assistant", pair.reply)
            room -= message_size(message) + message_size(reply)
            for id in pair.attachments:
                upload = self._uploads.get(id)
                size = file_size(upload.media_type, upload.size) if upload else 0
                fits = upload and size <= room and upload.size <= bytes_left and self._can_take(upload)
                if upload and fits and await self._add(message, upload):
                    room, bytes_left = room - size, bytes_left - upload.size
                else:
                    message.text = paragraphs(message.text, note(upload.name if upload else "a file"))
            history += (reply, message)
        return history[::-1]

    def _can_take(self, upload: Upload) -> bool:
        return upload.media_type.startswith("text/") or accepts(self._brain, upload.media_type, self._model)

    async def _add(self, message: Message, upload: Upload) -> bool:
        data = await persistently(lambda: self._bus.uploads.data(upload.id))
        if data is None:
            return False
        if accepts(self._brain, upload.media_type, self._model):
            message.attachments = (*message.attachments, Attachment(upload.name, upload.media_type, data))
        else:
            message.text = paragraphs(message.text, f"[Attached file: {upload.name}]\n{data.decode('utf-8-sig')}")
        return True
