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

DONE = b"data: [DONE]\n\n"
USAGE = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}


def chunk(model: str = "", finish_reason: str | None = None, usage: Json | None = None, **delta: object) -> bytes:
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return sse({"model": model, "choices": [choice], "usage": usage})


class Kimi(Vendor):
    key_env = "MOONSHOT_API_KEY"
    root = "/v1"
    route = "/chat/completions"
    models = ("kimi-k3", "kimi-k2.6")
    fields = "model messages stream stream_options max_completion_tokens reasoning_effort thinking prompt_cache_key"
    switched = ("kimi-k2.6",)
    error_in_200 = sse({"error": {"type": "engine_overloaded_error", "message": "Later"}})
    refusals: ClassVar = {
        Fault.RATE_LIMIT: refusal(429, {"error": {"type": "rate_limit_reached_error", "message": "No"}}, wait=True),
        Fault.QUOTA: refusal(429, {"error": {"type": "exceeded_current_quota_error", "message": "No"}}),
        Fault.BAD_KEY: refusal(401, {"error": {"type": "invalid_authentication_error", "message": KEY}}),
        Fault.OVERFLOW: refusal(
            400, {"error": {"type": "invalid_request_error", "message": "exceeded model token limit"}}
        ),
        Fault.SAFETY: refusal(400, {"error": {"type": "content_filter", "message": "High risk"}}),
    }

    def read(self, call: Call) -> None:
        body = call.body
        only(body, self.fields)
        require(body["stream"] is True, "not a stream")
        call.model = body["model"]
        if call.model in self.switched:
            call.effort = body.get("thinking", {}).get("type")
            require("reasoning_effort" not in body and call.effort in (None, "enabled", "disabled"), "bad thinking")
        else:
            call.effort = body.get("reasoning_effort")
            require("thinking" not in body and call.effort in (None, "low", "high", "max"), "bad reasoning_effort")
        for message in body["messages"]:
            require(message["role"] in ("system", "user", "assistant") and message["content"], "must not be empty")
            if message["role"] == "system":
                call.system += message["content"]
            else:
                call.messages.append((message["role"], self._text(message["content"], call)))
        require(any(role == "user" for role, _ in call.messages), "no user message")

    def _text(self, content: str | list[Json], call: Call) -> str:
        if isinstance(content, str):
            return content
        for part in content:
            if part["type"] == "image_url":
                self.read_image(part["image_url"]["url"], call)
            else:
                require(part["type"] == "text" and part["text"], "bad part")
        return "".join(part.get("text", "") for part in content)

    def read_image(self, url: str, call: Call) -> None:
        call.attach(url, ("image/jpeg", "image/png", "image/gif", "image/webp"))

    def opening(self, reply: Reply, model: str) -> list[bytes]:
        return [
            chunk(model, role="assistant", content=""),
            b": keep-alive\n\n",
            *(chunk(model, reasoning_content=piece, content=None) for piece in pieces(reply.reasoning)),
            *(chunk(model, content=piece) for piece in pieces(reply.text)),
        ]

    def ending(self, reply: Reply, call: Call) -> list[bytes]:
        usage = [sse({"choices": [], "usage": USAGE})] if call.body.get("stream_options") else []
        return [chunk(call.model, "length" if reply.truncated else "stop"), *usage, DONE]


class Glm(Kimi):
    key_env = "ZAI_API_KEY"
    root = "/api/paas/v4"
    models = ("glm-5.3", "glm-4.7", "glm-5v-turbo")
    fields = "model messages stream max_tokens reasoning_effort thinking"
    switched = ("glm-4.7", "glm-5v-turbo")
    error_in_200 = chunk(finish_reason="network_error") + DONE
    refusals: ClassVar = {
        Fault.RATE_LIMIT: refusal(429, {"error": {"code": "1302", "message": "Rate limit"}}, wait=True),
        Fault.QUOTA: refusal(429, {"error": {"code": "1113", "message": "Recharge"}}),
        Fault.BAD_KEY: refusal(401, {"error": {"code": "1000", "message": KEY}}),
        Fault.OVERFLOW: refusal(400, {"error": {"code": "1261", "message": "Too long"}}),
        Fault.SAFETY: Raw([chunk(finish_reason="sensitive"), DONE]),
    }

    def read_image(self, url: str, call: Call) -> None:
        require(call.model == "glm-5v-turbo", "text models take string content")
        call.attach(url)

    def ending(self, reply: Reply, call: Call) -> list[bytes]:
        return [chunk(call.model, "length" if reply.truncated else "stop", USAGE), DONE]

    def look_up(self, path: str, body: Json) -> None:
        return None
