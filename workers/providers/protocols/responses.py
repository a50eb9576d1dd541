"""The responses protocol: Codex and Grok."""

from schemas.brains import Attachment, Message, Prompt
from workers.providers.http.failures import Cause, Failure
from workers.providers.http.framing import Json
from workers.providers.presets import PDF, matches
from workers.providers.protocols.base import HttpBrain
from workers.providers.protocols.history import data_url, messages_of
from workers.providers.protocols.reader import Pieces, Reader


class ResponsesReader(Reader):
    reply_fields = ("output",)
    _has_deltas = False

    def read(self, event: Json) -> Pieces:
        match event.get("type"):
            case "response.output_text.delta" if event["delta"]:
                self._has_deltas = True
                yield from self.text(event["delta"])
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" if event["delta"]:
                yield self.reasoning(event["delta"])
            case "response.refusal.delta":
                raise Failure(Cause.SAFETY)
            case "response.completed" | "response.incomplete" | "response.done" | "response.failed" as kind:
                response = event.get("response") or {}
                if not self._has_deltas:
                    yield from self._answer(response)
                self._end(response, {kind.removeprefix("response."), response.get("status")})
            case "error" | None if event.get("type") or event.get("error"):
                raise Failure.in_stream(event.get("error") or event)  # nested in practice, flat in the schema

    def read_whole(self, reply: Json) -> Pieces:
        for part in _parts(reply, "reasoning"):
            if text := part.get("text"):
                yield self.reasoning(text)
        yield from self._answer(reply)
        self._end(reply, {reply.get("status")})

    def _answer(self, response: Json) -> Pieces:
        for part in _parts(response, "message"):
            if part.get("refusal"):
                raise Failure(Cause.SAFETY)
            yield from self.text(part.get("text") or "")

    def _end(self, response: Json, states: set[str | None]) -> None:
        if "failed" in states or response.get("error"):
            raise Failure.in_stream(response.get("error"))
        reason = (response.get("incomplete_details") or {}).get("reason")
        for word in reason, *(states - {"completed", "incomplete", "done"}):
            self.stops_for(word)
        usage = response.get("usage") or {}
        self.input_tokens, self.output_tokens = usage.get("input_tokens"), usage.get("output_tokens")
        self.cached_tokens = (usage.get("input_tokens_details") or {}).get("cached_tokens")
        self.note_cost(usage)
        self.cap = response.get("max_output_tokens") or self.cap  # Ollama calls a reply complete though the cap cut it
        self.truncated |= "incomplete" in states
        self.ended, self.model = True, response.get("model")


def _parts(response: Json, kind: str) -> list[Json]:
    items = [item for item in response.get("output") or () if item.get("type") == kind]
    return [part for item in items for part in item.get("content") or item.get("summary") or ()]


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
            await self.send_short_request(model)


def _item(message: Message) -> Json:
    if not message.attachments:
        return {"role": message.role, "content": message.text}
    text = [{"type": "input_text", "text": message.text}] if message.text else []
    return {"role": message.role, "content": [*map(_part, message.attachments), *text]}


def _part(file: Attachment) -> Json:
    if file.media_type == PDF:
        return {"type": "input_file", "filename": file.name, "file_data": data_url(file)}
    return {"type": "input_image", "image_url": data_url(file), "detail": "auto"}
