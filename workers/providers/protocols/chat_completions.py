"""The chat-completions protocol: Kimi, GLM and most compatible servers."""

from typing import Any

from schemas.brains import Message, Prompt
from workers.providers.http.failures import Cause, Failure
from workers.providers.http.framing import DONE, Json
from workers.providers.presets import matches
from workers.providers.protocols.base import HttpBrain
from workers.providers.protocols.history import base64, data_url, messages_of
from workers.providers.protocols.reader import Pieces, Reader


class ChatCompletionsReader(Reader):
    reply_fields = ("choices",)
    needs_a_reason = True

    def read(self, event: Json) -> Pieces:
        choice = (event.get("choices") or [{}])[0]
        if error := event.get("error") or choice.get("error"):
            raise Failure.in_stream(error)
        if "error" in (event.get("object"), event.get("type")):
            raise Failure.in_stream(event)
        if delta := choice.get("delta"):
            yield from self._say(delta)
        elif "delta" not in choice and choice.get("finish_reason") and not self.has_text:
            yield from self._say(choice.get("message") or {})  # a whole reply, sent as one event
        if usage := event.get("usage") or choice.get("usage") or (event.get("x_groq") or {}).get("usage"):
            self._count(usage)
        self.model = event.get("model") or self.model
        self.has_strays |= not choice and any(map(event.get, ("message", "detail", "code")))
        self.ended |= self.stops_for(choice.get("finish_reason")) or event is DONE

    def read_whole(self, reply: Json) -> Pieces:
        choice = (reply["choices"] or [{}])[0]
        yield from self.read(reply | {"choices": [choice | {"delta": choice.get("message") or choice.get("delta")}]})
        self.ended |= "message" in choice

    def _say(self, delta: Json) -> Pieces:
        if reasoning := delta.get("reasoning_content") or delta.get("reasoning"):
            yield self.reasoning(_words(reasoning))
        content = delta.get("content") or ()
        for part in [content] if isinstance(content, str | dict) else content:
            match "text" if isinstance(part, str) else part.get("type", "text"):
                case "text" | "output_text":
                    yield from self.text(_words(part))
                case "thinking" | "reasoning":
                    yield self.reasoning(_words(part))
                case "refusal":
                    raise Failure(Cause.SAFETY)
        if delta.get("refusal"):
            raise Failure(Cause.SAFETY)

    def _count(self, usage: Json) -> None:
        self.input_tokens, self.output_tokens = usage.get("prompt_tokens"), usage.get("completion_tokens")
        counts = usage | (usage.get("prompt_tokens_details") or {})
        self.cached_tokens = counts.get("cached_tokens", counts.get("prompt_cache_hit_tokens"))
        self.note_cost(usage)


def _words(part: Any) -> str:
    """The text in a part, which may hold a list of further parts."""
    if isinstance(part, str):
        return part
    if isinstance(part, list):
        return "".join(map(_words, part))
    return _words(next(filter(None, map(part.get, ("text", "thinking", "reasoning", "summary"))), ""))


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
            await self.send_short_request(model)

    def _message(self, message: Message) -> Json:
        if not message.attachments:
            return {"role": message.role, "content": message.text}
        encode = base64 if self.dialect.bare_images else data_url
        parts: list[Json] = [{"type": "image_url", "image_url": {"url": encode(file)}} for file in message.attachments]
        if message.text:
            parts.append({"type": "text", "text": message.text})
        return {"role": message.role, "content": parts}
