from typing import ClassVar

from tests.support.vendors.vendor import (
    INPUT_TOKENS,
    KEY,
    OUTPUT_TOKENS,
    Call,
    Fault,
    Json,
    Raw,
    Reply,
    Vendor,
    only,
    pieces,
    refusal,
    require,
    sse,
)


def event(kind: str, **fields: object) -> bytes:
    return sse({"type": kind, **fields}, named=True)


def error(code: str, message: str) -> Json:
    return {"error": {"type": "invalid_request_error", "code": code, "message": message}}


class Codex(Vendor):
    key_env = "OPENAI_API_KEY"
    root = "/v1"
    route = "/responses"
    models = ("gpt-6.3-astra", "gpt-5.5")
    fields = "model input max_output_tokens stream store reasoning prompt_cache_key instructions prompt_cache_options"
    efforts: ClassVar = {"gpt-6.3-astra": "low medium high xhigh max", "gpt-5.5": "none low medium high xhigh"}
    images = ("image/jpeg", "image/png", "image/gif", "image/webp")
    files = ("application/pdf",)
    reasoning_event = "response.reasoning_summary_text.delta"
    error_in_200 = event("error", error={"type": "server_error", "code": "server_is_overloaded", "message": "Later"})
    refusals: ClassVar = {
        Fault.RATE_LIMIT: refusal(429, error("rate_limit_exceeded", "Slow down"), wait=True),
        Fault.QUOTA: refusal(429, error("insufficient_quota", "You exceeded your current quota")),
        Fault.BAD_KEY: refusal(401, error("invalid_api_key", f"Incorrect API key provided: {KEY}")),
        Fault.OVERFLOW: Raw([event("response.failed", response=error("context_length_exceeded", "Too long"))]),
        Fault.SAFETY: Raw(
            [event("response.incomplete", response={"incomplete_details": {"reason": "content_filter"}})]
        ),
    }

    def read(self, call: Call) -> None:
        body = call.body
        only(body, self.fields)
        require(body["stream"] is True and body.get("max_output_tokens", 16) >= 16, "bad stream or max_output_tokens")
        call.model, call.system = body["model"], body.get("instructions", "")
        call.effort = body.get("reasoning", {}).get("effort")
        require(not call.effort or call.effort in self.efforts[call.model].split(), "unsupported reasoning.effort")
        for item in body["input"]:
            require(item["role"] in ("system", "developer", "user", "assistant") and item["content"], "bad item")
            if item["role"] in ("system", "developer"):
                call.system += self._text(item, call)
            else:
                call.messages.append((item["role"], self._text(item, call)))

    def _text(self, item: Json, call: Call) -> str:
        if isinstance(item["content"], str):
            return item["content"]
        text = ""
        for part in item["content"]:
            if part["type"] == "input_image":
                call.attach(part["image_url"], self.images)
            elif part["type"] == "input_file":
                require(self.files and part["filename"], "inline files are not supported")
                call.attach(part["file_data"], self.files)
            else:
                require(part["type"] == ("output_text" if item["role"] == "assistant" else "input_text"), "bad part")
                text += part["text"]
        return text

    def opening(self, reply: Reply, model: str) -> list[bytes]:
        return [
            event("response.created", response={"model": model, "error": None}),
            *(event(self.reasoning_event, delta=piece) for piece in pieces(reply.reasoning)),
            *(event("response.output_text.delta", delta=piece) for piece in pieces(reply.text)),
            event("response.output_text.done", text=reply.text),
        ]

    def ending(self, reply: Reply, call: Call) -> list[bytes]:
        status = "incomplete" if reply.truncated else "completed"
        response = {
            "model": call.model,
            "status": status,
            "incomplete_details": {"reason": "max_output_tokens"} if reply.truncated else None,
            "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS},
        }
        return [event(f"response.{status}", response=response)]


class Grok(Codex):
    key_env = "XAI_API_KEY"
    models = ("grok-4.7", "grok-4.3")
    fields = "model input max_output_tokens stream store reasoning prompt_cache_key"
    efforts: ClassVar = {"grok-4.7": "low medium high xhigh", "grok-4.3": "none low medium high"}
    images = ("image/jpeg", "image/png")
    files = ()
    reasoning_event = "response.reasoning_text.delta"
    error_in_200 = event("error", code="server_error", message="Later")
    refusals: ClassVar = {
        Fault.RATE_LIMIT: refusal(429, {"code": "Resource exhausted", "error": "Too many requests"}, wait=True),
        Fault.QUOTA: refusal(403, {"code": "Denied", "error": "Your team has used all available credits"}),
        Fault.BAD_KEY: refusal(400, {"code": "Invalid argument", "error": f"Incorrect API key provided: {KEY}"}),
        Fault.OVERFLOW: refusal(400, {"code": "Invalid argument", "error": "The maximum prompt length is 256000"}),
        Fault.SAFETY: refusal(403, {"code": "Denied", "error": "Content violates usage guidelines"}),
    }
