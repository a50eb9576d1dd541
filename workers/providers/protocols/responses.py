"""The responses protocol: Codex and Grok."""

from collections.abc import Iterator

from schemas.brains import Attachment, Message, Prompt, Reasoning, Text
from workers.providers.http.failures import Cause, Failure
from workers.providers.http.framing import Json
from workers.providers.presets import PDF, matches
from workers.providers.protocols.base import HttpBrain
from workers.providers.protocols.history import data_url, messages_of
from workers.providers.protocols.reader import Reader


class ResponsesReader(Reader):
    def read(self, event: Json) -> Iterator[Text | Reasoning]:
        match event.get("type"):
            case "response.output_text.delta" if event["delta"]:
                yield self.text(event["delta"])
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" if event["delta"]:
                yield self.reasoning(event["delta"])
            case "response.refusal.delta":
                raise Failure(Cause.SAFETY)
            case "response.completed" | "response.incomplete" | "response.done" | "response.failed" as kind:
                response = event.get("response") or {}
                self._end(response, {kind.removeprefix("response."), response.get("status")})
            case "error" | None if event.get("type") or event.get("error"):
                raise Failure.in_stream(event.get("error") or event)  # nested in practice, flat in the schema

    def _end(self, response: Json, states: set[str | None]) -> None:
        if "failed" in states:
            raise Failure.in_stream(response.get("error"))
        if (response.get("incomplete_details") or {}).get("reason") == "content_filter":
            raise Failure(Cause.SAFETY)
        usage = response.get("usage") or {}
        self.input_tokens, self.output_tokens = usage.get("input_tokens"), usage.get("output_tokens")
        # Ollama calls a reply complete even when the cap cut it.
        at_cap = self.output_tokens is not None and self.output_tokens == response.get("max_output_tokens")
        self.ended, self.truncated, self.model = True, at_cap or "incomplete" in states, response.get("model")


class ResponsesBrain(HttpBrain):
    reader = ResponsesReader
    model_list = "/models"

    def request(self, prompt: Prompt, model: str) -> tuple[str, Json]:
        body: Json = {
            "model": model,
            "input": [_item(message) for message in messages_of(prompt)],
            "max_output_tokens": self.config.max_output_tokens,
            "stream": True,
            "store": False,
        }
        if prompt.system.strip():
            if self.dialect.system_as_item:
                body["input"].insert(0, {"role": "system", "content": prompt.system})
            else:
                body["instructions"] = prompt.system
        if effort := self.dialect.nearest_effort(prompt.reasoning_effort, model):
            body["reasoning"] = {"effort": effort}
            if self.dialect.summarizes and effort != "none":
                body["reasoning"]["summary"] = "auto"
        if prompt.private:
            if matches(model, *self.dialect.cache_switch):
                body["prompt_cache_options"] = {"mode": "explicit"}  # and no breakpoints: nothing is cached
        elif self.dialect.caches and prompt.conversation_id:
            body["prompt_cache_key"] = prompt.conversation_id
        return "/responses", body

    async def probe(self, model: str) -> None:
        if not await self.is_listed(self.model_list, model):
            await self.send_short_request(model, max_output_tokens=16)


def _item(message: Message) -> Json:
    if not message.attachments:
        return {"role": message.role, "content": message.text}
    text = [{"type": "input_text", "text": message.text}] if message.text else []
    return {"role": message.role, "content": [*map(_part, message.attachments), *text]}


def _part(file: Attachment) -> Json:
    if file.media_type == PDF:
        return {"type": "input_file", "filename": file.name, "file_data": data_url(file)}
    return {"type": "input_image", "image_url": data_url(file), "detail": "auto"}
