"""A prompt's messages, in the shape that every provider takes."""

from base64 import b64encode
from dataclasses import replace

from schemas.brains import Attachment, Message, Prompt


def messages_of(prompt: Prompt) -> list[Message]:
    """History and message, with none blank, the roles alternating, and the user first and last."""
    # Something must stand for a blank last message, or the assistant's own reply would be read as one to continue.
    text = prompt.message if prompt.message.strip() or prompt.attachments else "(blank message)"
    messages: list[Message] = []
    for message in (*prompt.history, Message("user", text, prompt.attachments)):
        text = message.text if message.text.strip() else ""
        if not (text or message.attachments):
            continue
        if messages and messages[-1].role == message.role:
            last = messages[-1]
            last.text = paragraphs(last.text, text)
            last.attachments = (*last.attachments, *message.attachments)
        elif messages or message.role == "user":
            messages.append(Message(message.role, text, message.attachments))
    return messages


def remembers_attachments(prompt: Prompt) -> bool:
    return any(message.attachments for message in prompt.history)


def with_notes_for_attachments(prompt: Prompt) -> Prompt:
    """The history's attachments give way to their names. The turn's own stay."""
    history = [
        Message(each.role, paragraphs(each.text, *(note(file.name) for file in each.attachments)))
        for each in prompt.history
    ]
    return replace(prompt, history=history)


def base64(attachment: Attachment) -> str:
    return b64encode(attachment.data).decode()


def data_url(attachment: Attachment) -> str:
    return f"data:{attachment.media_type};base64,{base64(attachment)}"


def note(name: str) -> str:
    return f"[Attached earlier, not shown here: {name}]"


def paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
