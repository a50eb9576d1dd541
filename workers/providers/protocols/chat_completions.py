"""The chat-completions protocol: Kimi, GLM and most compatible servers."""

from collections.abc import Iterator

from schemas.brains import Message, Prompt, Reasoning, Text
from workers.providers.http.failures import Cause, Failure
from workers.providers.http.framing import Json
from workers.providers.presets import matches
from workers.providers.protocols.base import HttpBrain
from workers.providers.protocols.history import base64, data_url, messages_of
from workers.providers.protocols.reader import Reader

FAILED = {
    "content_filter": Cause.SAFETY,
    "sensitive": Cause.SAFETY,
    "model_context_window_exceeded": Cause.OVERFLOW,
    "network_error": Cause.BUSY,
    "error": Cause.BUSY,
}


class ChatCompletionsReader(Reader):
    def read(self, event: Json) -> Iterator[Text | Reasoning]:
        if error := event.get("error"):
            raise Failure.in_stream(error)
        choice = (event.get("choices") or [{}])[0]
        if delta := choice.get("delta"):
            if reasoning := delta.get("reasoning_content") or delta.get("reasoning"):
                yield self.reasoning(reasoning)
            if text := delta.get("content"):
                yield self.text(text)
            if delta.get("refusal"):
                raise Failure(Cause.SAFETY)
        if usage := event.get("usage") or choice.get("usage"):
            self.input_tokens, self.output_tokens = usage.get("prompt_tokens"), usage.get("completion_tokens")
        if reason := choice.get("finish_reason"):
            if reason in FAILED:
                raise Failure(FAILED[reason])
            self.ended, self.truncated, self.model = True, reason == "length", event.get("model")


class ChatCompletionsBrain(HttpBrain):
    reader = ChatCompletionsReader
    model_list = "/models"

    def request(self, prompt: Prompt, model: str) -> tuple[str, Json]:
        system = [{"role": "system", "content": prompt.system}] if prompt.system.strip() else []
        body: Json = {
            "model": model,
            "messages": [*system, *map(self._message, messages_of(prompt))],
            "stream": True,
            self.dialect.output_cap: self.config.max_output_tokens,
        }
        if not self.dialect.usage_unasked:
            body["stream_options"] = {"include_usage": True}
        if prompt.reasoning_effort and matches(model, *self.dialect.thinking_switch):
            body["thinking"] = {"type": "disabled" if prompt.reasoning_effort == "none" else "enabled"}
        elif effort := self.dialect.nearest_effort(prompt.reasoning_effort, model):
            body["reasoning_effort"] = effort
        if self.dialect.caches and prompt.conversation_id and not prompt.private:
            body["prompt_cache_key"] = prompt.conversation_id
        return "/chat/completions", body

    async def probe(self, model: str) -> None:
        if not await self.is_listed(self.model_list, model):
            await self.send_short_request(model, **{self.dialect.output_cap: 16})

    def _message(self, message: Message) -> Json:
        if not message.attachments:
            return {"role": message.role, "content": message.text}
        encode = base64 if self.dialect.bare_images else data_url
        parts: list[Json] = [{"type": "image_url", "image_url": {"url": encode(file)}} for file in message.attachments]
        if message.text:
            parts.append({"type": "text", "text": message.text})
        return {"role": message.role, "content": parts}
