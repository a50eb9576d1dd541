"""Builds what a brain is handed, fitted to its context."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from bus.bus import Bus
from bus.errors import persistently
from bus.history import Pair
from bus.lanes import AdmittedTurn
from schemas.brains import Attachment, Brain, BrainConfig, Message, Prompt, UnsupportedAttachmentError
from schemas.records import Upload
from workers.brains.containment import accepts
from workers.brains.souls import system_prompt
from workers.providers.protocols.history import note, paragraphs, with_notes_for_attachments

# Sizes are in bytes of text. No tokenizer is shared by every model; three bytes a token errs on the safe side.
BYTES_PER_TOKEN = 3
MESSAGE_SIZE = 8 * BYTES_PER_TOKEN
IMAGE_SIZE = 1_600 * BYTES_PER_TOKEN
PDF_BYTES_PER_SIZE = 10
REMEMBERED_BYTES = 12 * 2**20  # providers also cap a request's bytes


def prompt_budget(config: BrainConfig) -> int:
    reserved = min(config.max_output_tokens, config.context_tokens // 2)
    return (config.context_tokens - reserved) * BYTES_PER_TOKEN


def asked_model(turn: AdmittedTurn) -> str | None:
    """The turn's own model. It is one of the brain that the turn asked for, and a fallback would not know it."""
    return turn.envelope.body.model if turn.envelope.brain == turn.brain else None


async def build_prompt(turn: AdmittedTurn, pairs: Sequence[Pair], brain: Brain, bus: Bus) -> Prompt:
    body = turn.envelope.body
    system, model = system_prompt(turn, bus.settings), asked_model(turn) or brain.config.model
    room = prompt_budget(brain.config) - _size(system)

    if ids := {*body.attachments, *(id for pair in pairs for id in pair.attachments)}:
        files = _Files(await persistently(lambda: bus.uploads.records(ids)), brain, model, bus)
        message = await files.attach(body.message, body.attachments)
        room -= _message_size(message)
        history = await files.remember(pairs, room)
    else:
        message = Message("user", body.message)
        room -= _message_size(message)
        history = [each for pair in pairs for each in (Message("user", pair.message), Message("assistant", pair.reply))]

    return Prompt(
        system=system,
        history=_fit(history, room, step=prompt_budget(brain.config) // 4),
        message=message.text,
        attachments=message.attachments,
        model=model,
        reasoning_effort=body.reasoning_effort,
        tools_enabled=body.tools_enabled,
        bash_enabled=body.bash_enabled,
        conversation_id=turn.conversation.id,
        origin_conversation_id=turn.record.origin,
        private=turn.record.private,
        host_context=body.host_context,
    )


def with_half_the_history(prompt: Prompt) -> Prompt:
    """At most the later half, by size."""
    history = with_notes_for_attachments(prompt).history
    return replace(prompt, history=_fit(history, sum(map(_message_size, prompt.history)) // 2, step=1))


def _fit(history: Sequence[Message], room: int, step: int) -> Sequence[Message]:
    """Drops the oldest pairs, a `step` of them at a time, so that the next turn is likely to start at the same one."""
    sizes = [_message_size(message) for message in history]
    excess = sum(sizes) - room
    if excess <= 0:
        return history
    excess, start = -(-excess // step) * step, 0
    while excess > 0 and start < len(history) - 2:
        excess -= sizes[start] + sizes[start + 1]
        start += 2
    return history[start:] if sum(sizes[start:]) <= room else []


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
            room -= _message_size(message) + _message_size(reply)
            for id in pair.attachments:
                upload = self._uploads.get(id)
                size = _file_size(upload.media_type, upload.size) if upload else 0
                fits = upload and size <= room and upload.size <= bytes_left and self._can_take(upload)
                if upload and fits and await self._add(message, upload):
                    room, bytes_left = room - size, bytes_left - upload.size
                else:
                    message.text = paragraphs(message.text, note(upload.name if upload else "a file"))
            history += (reply, message)
        return history[::-1]

    def _can_take(self, upload: Upload) -> bool:
        return _is_text(upload.media_type) or accepts(self._brain, upload.media_type, self._model)

    async def _add(self, message: Message, upload: Upload) -> bool:
        data = await persistently(lambda: self._bus.uploads.data(upload.id))
        if data is None:
            return False
        if accepts(self._brain, upload.media_type, self._model):
            message.attachments = (*message.attachments, Attachment(upload.name, upload.media_type, data))
        else:
            message.text = paragraphs(message.text, f"[Attached file: {upload.name}]\n{data.decode('utf-8-sig')}")
        return True


def _is_text(media_type: str) -> bool:
    return media_type.startswith("text/")


def _size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())


def _file_size(media_type: str, size: int) -> int:
    if _is_text(media_type):
        return size + 100 * BYTES_PER_TOKEN  # with its label
    return max(IMAGE_SIZE, size // PDF_BYTES_PER_SIZE) if media_type == "application/pdf" else IMAGE_SIZE


def _message_size(message: Message) -> int:
    size = MESSAGE_SIZE + _size(message.text)
    for file in message.attachments:
        size += _file_size(file.media_type, len(file.data))
    return size
