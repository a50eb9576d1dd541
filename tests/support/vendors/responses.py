import re
from typing import ClassVar

from tests.support.vendors.tools import NAME, declare, require_answers, require_of_schemas, signature, split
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
        only(body, f"{self.fields} tools include")
        self.read_tools(call)
        items, steps = split(body["input"], lambda item: "type" in item)
        self._read_steps(call, steps)
        if steps and items[-1]["role"] == "assistant":  # the text of a rebuilt step
            items.pop()
        require(body["stream"] is True and body.get("max_output_tokens", 16) >= 16, "bad stream or max_output_tokens")
        call.model, call.system = body["model"], body.get("instructions", "")
        call.effort = body.get("reasoning", {}).get("effort")
        require(not call.effort or call.effort in self.efforts[call.model].split(), "unsupported reasoning.effort")
        for item in items:
            require(item["role"] in ("system", "developer", "user", "assistant") and item["content"], "bad item")
            if item["role"] in ("system", "developer"):
                call.system += self._text(item, call)
            else:
                call.messages.append((item["role"], self._text(item, call)))

    def read_tools(self, call: Call) -> None:
        for tool in call.body.get("tools", ()):
            require(tool["type"] == "function" and tool.get("strict") is False, "strict would fill optional arguments")
            declare(call, tool["name"], tool["parameters"])
        require_of_schemas(call, lambda node: node.get("type") != "array" or "items" in node, "an array needs items")

    def _read_steps(self, call: Call, items: list[Json]) -> None:
        asked, answered, reasoning = [], [], None
        for item, following in zip(items, [*items[1:], {}], strict=False):
            match item.get("type"):
                case "reasoning":
                    require(item.get("encrypted_content"), "no item with this id is stored")
                    require(item["encrypted_content"] == signature(item["id"]), "encrypted content is not valid")
                    require(following.get("id"), "reasoning lacks the item that followed it")
                    reasoning = item["id"]
                case "function_call":
                    require(0 < len(item["call_id"]) <= 64 and item["call_id"] not in asked, "bad or repeated id")
                    require(re.fullmatch(NAME, item["name"]) and isinstance(item["arguments"], str), "bad call")
                    require("id" not in item or self.issued[item["id"]] == reasoning, "a call's reasoning is lost")
                    asked.append(item["call_id"])
                case "function_call_output":
                    only(item, "type call_id output")
                    answered.append(item["call_id"])
                    call.results.append(item["output"])
        if items:
            require_answers(asked, answered)

    def encrypts(self, call: Call) -> bool:
        return True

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

    def calling(self, reply: Reply, call: Call) -> list[bytes]:
        created, *said = self.opening(reply, call.model)
        reasoning = {"type": "reasoning", "id": f"rs_{next(self.numbers)}", "summary": [], "status": None}
        encrypted = {"encrypted_content": signature(reasoning["id"])} if self.encrypts(call) else {}
        content = [{"type": "output_text", "text": reply.text}]
        message = {"type": "message", "id": "msg_1", "role": "assistant", "phase": "commentary", "content": content}
        chunks = [
            created,
            event("response.output_item.added", output_index=0, item=reasoning | {"encrypted_content": "partial"}),
            event("response.output_item.done", output_index=0, item=reasoning | encrypted),
            *said,
            *([event("response.output_item.done", output_index=1, item=message)] if reply.text else []),
        ]
        for index, asked in enumerate(reply.calls, 2):
            self.issued[item_id := f"fc_{next(self.numbers)}"] = reasoning["id"]
            call_id = f"call_{item_id}" if asked.id is None else asked.id
            item = {"type": "function_call", "id": item_id, "call_id": call_id, "name": asked.name, "arguments": ""}
            chunks += [
                event("response.output_item.added", output_index=index, item=item),
                *(
                    event("response.function_call_arguments.delta", output_index=index, item_id=item_id, delta=piece)
                    for piece in pieces(asked.text)
                ),
                event("response.output_item.done", output_index=index, item=item | {"arguments": asked.text}),
            ]
        return chunks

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

    def read_tools(self, call: Call) -> None:
        super().read_tools(call)
        require(len(call.tools) <= 200, "maximum tools limit reached")
        require_of_schemas(call, lambda node: None not in node.get("enum", ()), "null in an enum")

    def encrypts(self, call: Call) -> bool:
        return call.body.get("include") == ["reasoning.encrypted_content"]
