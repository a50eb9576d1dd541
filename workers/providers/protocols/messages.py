"""The messages protocol: Claude."""

from collections.abc import Iterator

from schemas.brains import Attachment, Message, Prompt, Reasoning, Text
from workers.providers.http.failures import Cause, Failure
from workers.providers.http.framing import Json
from workers.providers.presets import PDF
from workers.providers.protocols.base import HttpBrain
from workers.providers.protocols.history import base64, messages_of
from workers.providers.protocols.reader import Reader, total

VERSION = "2026-10-21"
FAILED = {"refusal": Cause.SAFETY, "model_context_window_exceeded": Cause.OVERFLOW}
INPUT_COUNTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


class MessagesReader(Reader):
    def __init__(self) -> None:
        super().__init__()
        self._usage: Json = {}

    def read(self, event: Json) -> Iterator[Text | Reasoning]:
        match event.get("type"):
            case "content_block_delta":
                if text := event["delta"].get("text"):
                    yield self.text(text)
                elif reasoning := event["delta"].get("thinking"):
                    yield self.reasoning(reasoning)
            case "message_start":
                message = event.get("message") or {}
                self.model = message.get("model")
                self._count(message.get("usage") or {})
            case "message_delta":
                reason = event["delta"].get("stop_reason")
                if reason in FAILED:
                    raise Failure(FAILED[reason])
                self.truncated |= reason in ("max_tokens", "pause_turn")
                self._count(event.get("usage") or {})
            case "message_stop":
                self.ended = True
            case "error":
                raise Failure.in_stream(event.get("error"))

    def _count(self, usage: Json) -> None:
        """Counts are cumulative, and a later event may leave some out."""
        self._usage |= {name: usage[name] for name in (*INPUT_COUNTS, "output_tokens") if usage.get(name) is not None}
        self.input_tokens, self.output_tokens = total(self._usage, *INPUT_COUNTS), self._usage.get("output_tokens")


class MessagesBrain(HttpBrain):
    reader = MessagesReader
    model_list = "/v1/models?limit=1000"

    def base_url(self) -> str:
        return super().base_url().rstrip("/").removesuffix("/v1")  # written both ways in the wild

    def headers(self) -> dict[str, str]:
        return {"anthropic-version": VERSION} | ({"x-api-key": self.config.api_key} if self.config.api_key else {})

    def request(self, prompt: Prompt, model: str) -> tuple[str, Json]:
        body: Json = {
            "model": model,
            "messages": [_message(message) for message in messages_of(prompt)],
            "max_tokens": self.config.max_output_tokens,
            "stream": True,
        }
        if prompt.system.strip():
            body["system"] = prompt.system
        if effort := self.dialect.nearest_effort(prompt.reasoning_effort, model):
            body["output_config"] = {"effort": effort}
            if prompt.reasoning_effort != "none":  # several models reject `disabled`
                body["thinking"] = {"type": "adaptive", "display": "summarized"}
        if self.dialect.caches and not prompt.private:
            body["cache_control"] = {"type": "ephemeral"}
        return "/v1/messages", body

    async def probe(self, model: str) -> None:
        if not await self.is_listed(self.model_list, model):
            await self.send_short_request(model, max_tokens=16)


def _message(message: Message) -> Json:
    if not message.attachments:
        return {"role": message.role, "content": message.text}
    text = [{"type": "text", "text": message.text}] if message.text else []
    return {"role": message.role, "content": [*map(_block, message.attachments), *text]}


def _block(file: Attachment) -> Json:
    return {
        "type": "document" if file.media_type == PDF else "image",
        "source": {"type": "base64", "media_type": file.media_type, "data": base64(file)},
    }
