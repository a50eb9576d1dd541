from typing import ClassVar

from tests.support.vendors.tools import declare, require_answers, require_of_schemas, split
from tests.support.vendors.vendor import (
    INPUT_TOKENS,
    OUTPUT_TOKENS,
    Call,
    Fault,
    Json,
    Raw,
    Reply,
    Vendor,
    encode,
    only,
    pieces,
    refusal,
    require,
)

CAPABILITIES = {"gemma4": ["vision", "thinking", "tools"], "gpt-oss": ["thinking", "tools"], "smol": []}


def line(model: str, **fields: object) -> bytes:
    return encode({"model": model, "message": {"role": "assistant", "content": ""}, "done": False} | fields) + b"\n"


class Ollama(Vendor):
    key_env = "OLLAMA_API_KEY"
    key_header = None
    route = "/api/chat"
    content_type = "application/x-ndjson"
    models = tuple(CAPABILITIES)
    error_in_200 = encode({"error": "an error was encountered while running the model"}) + b"\n"
    refusals: ClassVar = {  # the first three come from its cloud models only
        Fault.RATE_LIMIT: refusal(429, {"error": "too many requests"}, wait=True),
        Fault.QUOTA: refusal(429, {"error": "you have reached your weekly usage limit"}),
        Fault.BAD_KEY: refusal(401, {"error": "unauthorized"}),
        Fault.OVERFLOW: refusal(400, {"error": "the input length exceeds the context length"}),
    }

    def read(self, call: Call) -> None:
        body = call.body
        only(body, "model messages stream options think truncate shift keep_alive tools")
        call.model, call.effort = body["model"], body.get("think")
        require(not call.effort or "thinking" in CAPABILITIES[call.model], f'"{call.model}" does not support thinking')
        require(
            call.effort in (None, *(("low", "medium", "high") if call.model == "gpt-oss" else (True, False))),
            "bad think value",
        )
        for tool in body.get("tools", ()):
            require("tools" in CAPABILITIES[call.model], f"library/{call.model}:latest does not support tools")
            declare(call, tool["function"]["name"], tool["function"]["parameters"])
        require_of_schemas(call, lambda node: "$ref" not in node, "a reference would vanish")
        messages, steps = split(body["messages"], lambda message: "tool_calls" in message)
        self._read_steps(call, steps)
        for message in messages:
            require(isinstance(message["content"], str), "content must be a string")
            for image in message.get("images", ()):
                call.attach(image)
            if message["role"] == "system":
                call.system += message["content"]
            else:
                call.messages.append((message["role"], message["content"]))

    def _read_steps(self, call: Call, messages: list[Json]) -> None:
        """Stricter than Ollama, whose templates render whatever they are given."""
        while messages:
            said, asked = messages[0], messages[0]["tool_calls"]
            answers, messages = split(messages[1:], lambda message: message["role"] != "tool")
            require_answers(
                [(each["function"]["name"], each.get("id")) for each in asked],
                [(answer["tool_name"], answer.get("tool_call_id")) for answer in answers],
            )
            require(all(isinstance(each["function"]["arguments"], dict) for each in asked), "must be an object")
            require(self.issued.get(asked[0].get("id")) in (None, said.get("thinking", "")), "thinking is lost")
            call.results += [answer["content"] for answer in answers]

    def opening(self, reply: Reply, model: str) -> list[bytes]:
        return [
            *(line(model, message={"content": "", "thinking": piece}) for piece in pieces(reply.reasoning)),
            *(line(model, message={"content": piece}) for piece in pieces(reply.text)),
        ]

    def calling(self, reply: Reply, call: Call) -> list[bytes]:
        chunks = self.opening(reply, call.model)
        for index, asked in enumerate(reply.calls):
            self.issued[own_id := f"call_{next(self.numbers)}"] = reply.reasoning
            function = {"index": index, "name": asked.name, "arguments": asked.arguments}
            whole = {"function": function} | ({} if asked.id == "" else {"id": asked.id or own_id})
            chunks.append(line(call.model, message={"content": "", "tool_calls": [whole]}))
        return chunks

    def ending(self, reply: Reply, call: Call) -> list[bytes]:
        reason = "length" if reply.truncated else "stop"
        return [
            line(call.model, done=True, done_reason=reason, prompt_eval_count=INPUT_TOKENS, eval_count=OUTPUT_TOKENS)
        ]

    def error(self, status: int, message: str) -> Raw:
        return refusal(status, {"error": message})

    def look_up(self, path: str, body: Json) -> Json | None:
        if path == "/api/show" and body["model"] in CAPABILITIES:
            return {"capabilities": ["completion", *CAPABILITIES[body["model"]]]}
        return None
