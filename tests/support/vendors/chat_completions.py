import json
import re
from typing import ClassVar

from tests.support.vendors.tools import NAME, declare, require_answers, require_of_schemas, split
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


def reason_for(reply: Reply) -> str:
    return "length" if reply.truncated else "tool_calls" if reply.calls else "stop"


class Kimi(Vendor):
    key_env = "MOONSHOT_API_KEY"
    root = "/v1"
    route = "/chat/completions"
    models = ("kimi-k3", "kimi-k2.6")
    fields = "model messages stream stream_options max_completion_tokens reasoning_effort thinking prompt_cache_key"
    switched = ("kimi-k2.6",)
    other_thinking = (None,)  # what the models with no switch take
    needs_reasoning = True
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
        only(body, f"{self.fields} tools")
        self.read_tools(call)
        messages, steps = split(body["messages"], lambda message: "tool_calls" in message)
        self._read_steps(call, steps)
        require(body["stream"] is True, "not a stream")
        call.model = body["model"]
        if call.model in self.switched:
            call.effort = body.get("thinking", {}).get("type")
            require("reasoning_effort" not in body and call.effort in (None, "enabled", "disabled"), "bad thinking")
        else:
            call.effort = body.get("reasoning_effort")
            require(body.get("thinking") in self.other_thinking, "bad thinking")
            require(call.effort in (None, "low", "high", "max"), "bad reasoning_effort")
        for message in messages:
            require(message["role"] in ("system", "user", "assistant") and message["content"], "must not be empty")
            if message["role"] == "system":
                call.system += message["content"]
            else:
                call.messages.append((message["role"], self._text(message["content"], call)))
        require(any(role == "user" for role, _ in call.messages), "no user message")

    def read_tools(self, call: Call) -> None:
        for tool in call.body.get("tools", ()):
            declare(call, tool["function"]["name"], tool["function"]["parameters"], r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
        require_of_schemas(call, lambda node: "$ref" not in node, "a reference")
        require_of_schemas(call, lambda node: ("type" in node) != ("anyOf" in node), "needs one of type and anyOf")

    def _read_steps(self, call: Call, messages: list[Json]) -> None:
        while messages:
            said, asked = messages[0], messages[0]["tool_calls"]
            answers, messages = split(messages[1:], lambda message: message["role"] != "tool")
            ids = [each["id"] for each in asked]
            require_answers(ids, [answer["tool_call_id"] for answer in answers])
            require(all(ids) and len(set(ids)) == len(ids), "bad or repeated id")
            require(said.get("content", "absent") and all(each["content"] for each in answers), "must not be empty")
            reasoning = said.get("reasoning_content")
            require(reasoning or not self.needs_reasoning, "reasoning_content is missing")
            require(self.issued.get(ids[0]) in (None, "", reasoning), "reasoning_content is lost")
            for function in (each["function"] for each in asked):
                require(re.fullmatch(NAME, function["name"]), "bad call")
                require(isinstance(json.loads(function["arguments"]), dict), "arguments must be an object")
            call.results += [answer["content"] for answer in answers]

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

    def calling(self, reply: Reply, call: Call) -> list[bytes]:
        chunks = self.opening(reply, call.model)
        for index, asked in enumerate(reply.calls):
            self.issued[own_id := f"functions.{asked.name}:{next(self.numbers)}"] = reply.reasoning
            first = {
                "id": own_id if asked.id is None else asked.id,
                "type": "function",
                "function": {"name": asked.name},
            }
            rest = [{"function": {"arguments": piece}} for piece in pieces(asked.text)]
            chunks += [chunk(call.model, tool_calls=[{"index": index} | piece]) for piece in (first, *rest)]
        return chunks

    def ending(self, reply: Reply, call: Call) -> list[bytes]:
        usage = [sse({"choices": [], "usage": USAGE})] if call.body.get("stream_options") else []
        return [chunk(call.model, reason_for(reply)), *usage, DONE]


class Glm(Kimi):
    key_env = "ZAI_API_KEY"
    root = "/api/paas/v4"
    models = ("glm-5.3", "glm-4.7", "glm-5v-turbo")
    fields = "model messages stream max_tokens reasoning_effort thinking"
    switched = ("glm-4.7", "glm-5v-turbo")
    other_thinking = (None, {"clear_thinking": False})
    needs_reasoning = False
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
        return [chunk(call.model, reason_for(reply), USAGE), DONE]

    def look_up(self, path: str, body: Json) -> None:
        return None
