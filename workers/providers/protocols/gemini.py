"""The gemini protocol."""

from urllib.parse import quote

from schemas.brains import Message, Prompt
from workers.providers.http.failures import Cause, Failure
from workers.providers.http.framing import Json
from workers.providers.presets import matches
from workers.providers.protocols.base import HttpBrain
from workers.providers.protocols.endings import DECLINED
from workers.providers.protocols.history import base64, messages_of
from workers.providers.protocols.reader import Pieces, Reader, total

THINKING_BUDGETS = {"low": 1_024, "medium": 8_192, "high": 24_576}  # 2.5 has no levels


class GeminiReader(Reader):
    reply_fields = ("candidates", "promptFeedback")

    def read(self, event: Json) -> Pieces:
        if error := event.get("error"):
            raise Failure.in_stream(error)
        if (event.get("promptFeedback") or {}).get("blockReason"):
            raise Failure(Cause.SAFETY)
        candidate = (event.get("candidates") or [{}])[0]
        reason = candidate.get("finishReason")
        if str(reason).lower() in DECLINED:  # before its text can be shown
            raise Failure(Cause.SAFETY)
        for part in (candidate.get("content") or {}).get("parts") or ():
            if text := part.get("text"):
                yield from [self.reasoning(text)] if part.get("thought") else self.text(text)
        if usage := event.get("usageMetadata"):
            self.input_tokens = usage.get("promptTokenCount")
            self.output_tokens = total(usage, "candidatesTokenCount", "thoughtsTokenCount")
            self.cached_tokens = usage.get("cachedContentTokenCount")
        self.model = event.get("modelVersion", self.model)
        self.ended |= self.stops_for(reason)


class GeminiBrain(HttpBrain):
    reader = GeminiReader

    def headers(self) -> dict[str, str]:
        return {"x-goog-api-key": self.config.api_key} if self.config.api_key else {}

    def request(self, prompt: Prompt, model: str) -> tuple[str, Json]:
        generation: Json = {"maxOutputTokens": self.config.max_output_tokens}
        if effort := self.dialect.nearest_effort(prompt.reasoning_effort, model):
            generation["thinkingConfig"] = {"includeThoughts": True} | (
                {"thinkingBudget": THINKING_BUDGETS[effort]}
                if matches(model, "*gemini-2.5*")
                else {"thinkingLevel": effort.upper()}
            )
        body: Json = {
            "contents": [_content(message) for message in messages_of(prompt)],
            "generationConfig": generation,
            "store": False,
        }
        if prompt.system.strip():
            body["systemInstruction"] = {"parts": [{"text": prompt.system}]}
        return f"{_path(model)}:streamGenerateContent?alt=sse", body

    async def probe(self, model: str) -> None:
        await self.look_up(_path(model))


def _path(model: str) -> str:
    """A turn chooses the model, which must not thereby choose the route that the key is sent to."""
    return "/models/" + quote(model.removeprefix("models/"), safe="")


def _content(message: Message) -> Json:
    parts: list[Json] = [{"inlineData": {"mimeType": f.media_type, "data": base64(f)}} for f in message.attachments]
    if message.text:
        parts.append({"text": message.text})
    return {"role": "user" if message.role == "user" else "model", "parts": parts}
