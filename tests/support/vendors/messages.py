import re
from typing import ClassVar

from tests.support.vendors.tools import declare, require_answers, signature, split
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

MEDIA_TYPES = {"image": ("image/jpeg", "image/png", "image/gif", "image/webp"), "document": ("application/pdf",)}


def event(kind: str, **fields: object) -> bytes:
    return sse({"type": kind, **fields}, named=True)


def error(kind: str, message: str, **more: object) -> Json:
    return {"type": "error", "error": {"type": kind, "message": message, **more}}


def block(index: int, start: Json, *deltas: Json) -> list[bytes]:
    return [
        event("content_block_start", index=index, content_block=start),
        *(event("content_block_delta", index=index, delta=delta) for delta in deltas),
        event("content_block_stop", index=index),
    ]


def of_type(kind: str, message: Json) -> list[Json]:
    return [each for each in message["content"] if isinstance(each, dict) and each["type"] == kind]


def prefix(body: Json, end: int) -> str:
    return signature(body.get("system"), body.get("tools"), body["messages"][:end])


class Claude(Vendor):
    key_env = "ANTHROPIC_API_KEY"
    key_header = ("x-api-key", KEY)
    route = "/v1/messages"
    models = ("claude-sonnet-5-6", "claude-haiku-4-5")
    error_in_200 = sse(error("overloaded_error", "Overloaded"), named=True)
    refusals: ClassVar = {
        Fault.RATE_LIMIT: refusal(429, error("rate_limit_error", "Slow down"), wait=True),
        Fault.QUOTA: refusal(
            429, error("rate_limit_error", "No", details={"error_code": "enforced_spend_limit_reached"})
        ),
        Fault.BAD_KEY: refusal(401, error("authentication_error", f"invalid x-api-key {KEY}")),
        Fault.OVERFLOW: refusal(400, error("invalid_request_error", "prompt is too long: 300000 tokens")),
        Fault.SAFETY: Raw([event("message_delta", delta={"stop_reason": "refusal"}), event("message_stop")]),
    }

    def read(self, call: Call) -> None:
        body = call.body
        only(body, "model messages max_tokens stream system thinking output_config tools")
        for tool in body.get("tools", ()):
            declare(call, tool["name"], tool["input_schema"], r"[A-Za-z0-9_-]{1,128}")
        messages, _ = split(body["messages"], lambda each: of_type("tool_use", each))
        self._read_steps(call, len(messages))
        require(call.headers.get("anthropic-version") in ("2023-06-01", "2026-10-21"), "anthropic-version is required")
        require(body["stream"] is True and 0 < body["max_tokens"] <= 64_000, "bad stream or max_tokens")
        call.model, call.system = body["model"], body.get("system", "")
        if isinstance(call.system, list):
            call.system = self._text({"role": "user", "content": call.system}, call)
        self._check_marks(body | {"messages": messages})
        call.effort = body.get("output_config", {}).get("effort")
        require(call.effort in (None, "low", "medium", "high", "xhigh", "max"), "bad effort")
        require(body.get("thinking", {"type": "adaptive"})["type"] == "adaptive", "bad thinking")
        require("-4-5" not in call.model or not (call.effort or "thinking" in body), "no adaptive thinking")
        call.messages = [(message["role"], self._text(message, call)) for message in messages]
        require(call.messages[0][0] == call.messages[-1][0] == "user", "the user must be first and last")

    def _read_steps(self, call: Call, first: int) -> None:
        messages, ids = [*call.body["messages"], {"role": "user", "content": []}], []
        for place in range(first, len(messages) - 1, 2):
            said, answer = messages[place : place + 2]
            require((said["role"], answer["role"]) == ("assistant", "user"), "roles must alternate")
            uses, results = of_type("tool_use", said), of_type("tool_result", answer)
            leading = answer["content"][: len(results)]
            require_answers([use["id"] for use in uses], [each.get("tool_use_id") for each in leading])
            require(all(each["text"].strip() for each in of_type("text", said)), "text blocks must not be blank")
            require(not any("cache_control" in each for each in said["content"]), "the marks must not move")
            for use in uses:
                require(re.fullmatch(r"[\w-]+", use["id"], re.ASCII) and use["id"] not in ids, "bad or repeated id")
                require(isinstance(use["input"], dict), "input must be an object")
                ids.append(use["id"])
            if issued := self.issued.get(uses[0]["id"]):
                require(said["content"][:2] == issued["blocks"], "a thinking block or its signature is lost")
                require(prefix(call.body, place) == issued["prefix"], "thinking is bound to a different conversation")
            require(not any({"status", "is_error"} <= each.keys() for each in results), "both status and is_error")
            call.results += [each["content"] for each in results]

    def _check_marks(self, body: Json) -> None:
        """Stricter than Claude, which bills for a mark that no later prompt can reach, and says nothing."""
        contents = [body.get("system", ""), *(message["content"] for message in body["messages"])]
        marks = [block for each in contents if isinstance(each, list) for block in each if "cache_control" in block]
        require(all(block["cache_control"] == {"type": "ephemeral"} for block in marks), "bad cache_control")
        ends = [each[-1] for each in (contents[0], *contents[1:-1][-1:]) if each]
        require(not marks or marks == ends, "marks belong at the end of the system prompt and of the history")

    def _text(self, message: Json, call: Call) -> str:
        content, text = message["content"], ""
        require(message["role"] in ("user", "assistant") and content, "bad role or empty content")
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            if block["type"] == "text":
                require(block["text"].strip(), "text blocks must not be blank")
                text += block["text"]
            else:
                require(message["role"] == "user" and block["source"]["type"] == "base64", "bad source")
                require(block["source"]["media_type"] in MEDIA_TYPES[block["type"]], "bad media_type")
                call.attach(block["source"]["data"])
        return text

    def opening(self, reply: Reply, model: str) -> list[bytes]:
        usage = {"input_tokens": INPUT_TOKENS - 10, "cache_read_input_tokens": 10, "output_tokens": 1}
        chunks = [event("message_start", message={"model": model, "usage": usage}), event("ping")]
        for index, (kind, text) in enumerate([("thinking", reply.reasoning), ("text", reply.text)]):
            chunks.append(event("content_block_start", index=index, content_block={"type": kind, kind: ""}))
            for piece in pieces(text):
                chunks.append(event("content_block_delta", index=index, delta={"type": f"{kind}_delta", kind: piece}))
            chunks.append(event("content_block_stop", index=index))
        return chunks

    def calling(self, reply: Reply, call: Call) -> list[bytes]:
        before = prefix(call.body, len(call.body["messages"]))
        thinking = {"type": "thinking", "thinking": reply.reasoning, "signature": signature(before, reply.reasoning)}
        redacted = {"type": "redacted_thinking", "data": signature(before)}
        chunks = [
            *self.opening(reply, call.model)[:2],
            *block(
                0,
                {"type": "thinking", "thinking": "", "signature": ""},
                *({"type": "thinking_delta", "thinking": piece} for piece in pieces(reply.reasoning)),
                {"type": "signature_delta", "signature": thinking["signature"]},
            ),
            *block(1, redacted),
            *block(
                2, {"type": "text", "text": ""}, *({"type": "text_delta", "text": each} for each in pieces(reply.text))
            ),
        ]
        for index, asked in enumerate(reply.calls, 3):
            self.issued[own_id := f"toolu_{next(self.numbers)}"] = {"blocks": [thinking, redacted], "prefix": before}
            start = {
                "type": "tool_use",
                "id": own_id if asked.id is None else asked.id,
                "name": asked.name,
                "input": {},
            }
            deltas = ({"type": "input_json_delta", "partial_json": piece} for piece in ["", *pieces(asked.text)])
            chunks += block(index, start, *deltas)
        return chunks

    def ending(self, reply: Reply, call: Call) -> list[bytes]:
        delta = {"stop_reason": "max_tokens" if reply.truncated else "tool_use" if reply.calls else "end_turn"}
        usage = {"input_tokens": None, "output_tokens": OUTPUT_TOKENS}
        return [event("message_delta", delta=delta, usage=usage), event("message_stop")]

    def look_up(self, path: str, body: Json) -> Json | None:
        return super().look_up(path.removeprefix("/v1"), body)
