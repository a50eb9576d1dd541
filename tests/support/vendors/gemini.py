from itertools import pairwise
from typing import ClassVar

from tests.support.vendors.tools import declare, require_answers, require_of_schemas, signature, split
from tests.support.vendors.vendor import (
    INPUT_TOKENS,
    KEY,
    OUTPUT_TOKENS,
    WAIT_SECONDS,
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
    sse,
)

MEDIA_TYPES = ("image/jpeg", "image/png", "image/webp", "image/heic", "image/heif", "application/pdf")
UNKNOWN_KEYWORDS = {"$schema", "title", "examples", "discriminator", "format", "exclusiveMinimum", "const"}
RETRY = {"retryDelay": f"{WAIT_SECONDS}s"}
EXCEEDED = "You exceeded your current quota, please check your plan and billing details."


def event(**fields: object) -> bytes:
    return sse(fields, newline=b"\r\n")


def part(**fields: object) -> bytes:
    return event(candidates=[{"content": {"role": "model", "parts": [fields]}}])


def error(code: int, status: str, message: str, *details: Json) -> Raw:
    return refusal(code, {"error": {"code": code, "status": status, "message": message, "details": details}})


def each_of(kind: str, content: Json) -> list[Json]:
    return [each for each in content["parts"] if kind in each]


class Gemini(Vendor):
    key_env = "GEMINI_API_KEY"
    key_header = ("x-goog-api-key", KEY)
    root = "/v1beta"
    route = r"/models/[^/]+:streamGenerateContent\?alt=sse"
    models = ("gemini-flash-latest", "gemini-2.5-flash")
    error_in_200 = encode({"error": {"code": 503, "status": "UNAVAILABLE", "message": "Later"}}, indent=2)
    refusals: ClassVar = {
        Fault.RATE_LIMIT: error(429, "RESOURCE_EXHAUSTED", EXCEEDED, {"violations": [{"quotaId": "PerMinute"}]}, RETRY),
        Fault.QUOTA: error(429, "RESOURCE_EXHAUSTED", EXCEEDED, {"violations": [{"quotaId": "RequestsPerDay"}]}, RETRY),
        Fault.BAD_KEY: error(400, "INVALID_ARGUMENT", f"{KEY} is not valid", {"reason": "API_KEY_INVALID"}),
        Fault.OVERFLOW: error(400, "INVALID_ARGUMENT", "The input token count is too high"),
        Fault.SAFETY: Raw([event(promptFeedback={"blockReason": "PROHIBITED_CONTENT"})]),
    }

    def read(self, call: Call) -> None:
        body = call.body
        only(body, "contents systemInstruction generationConfig store tools")
        for tool in (each for group in body.get("tools", ()) for each in group["functionDeclarations"]):
            only(tool, "name description parametersJsonSchema")
            declare(call, tool["name"], tool["parametersJsonSchema"], r"[A-Za-z_][A-Za-z0-9_.:-]{0,127}")
        require_of_schemas(call, lambda node: not UNKNOWN_KEYWORDS & node.keys(), "an unknown keyword")
        only(body["generationConfig"], "maxOutputTokens thinkingConfig temperature")
        call.model = call.path.removeprefix("/models/").partition(":")[0]
        if thinking := body["generationConfig"].get("thinkingConfig"):
            call.effort = thinking["thinkingBudget" if "2.5" in call.model else "thinkingLevel"]
            require(isinstance(call.effort, int) or call.effort in ("LOW", "MEDIUM", "HIGH"), "bad thinking level")
        if "systemInstruction" in body:
            call.system = self._text(body["systemInstruction"], call)
        roles = [{"user": "user", "model": "assistant"}[content["role"]] for content in body["contents"]]
        require(roles[-1] == "user" and all(a != b for a, b in pairwise(roles)), "roles must alternate")
        contents, steps = split(body["contents"], lambda content: each_of("functionCall", content))
        call.messages = [(role, self._text(content, call)) for role, content in zip(roles, contents, strict=False)]
        for said, answer in zip(steps[::2], steps[1::2], strict=True):
            self._read_step(call, said, answer)

    def _read_step(self, call: Call, said: Json, answer: Json) -> None:
        parts = each_of("functionCall", said)
        asked = [each["functionCall"] for each in parts]
        responses = [each["functionResponse"] for each in each_of("functionResponse", answer)]
        require_answers(*([(each["name"], each.get("id")) for each in side] for side in (asked, responses)))
        signed = parts[0].get("thoughtSignature")
        require(signed == "skip_thought_signature_validator" or signed in self.issued, "a thought_signature is lost")
        require(self.issued.get(signed, len(parts)) == len(parts), "a step's calls must be in one content")
        require(all(isinstance(each.get("args", {}), dict) for each in asked), "args must be an object")
        require(all(isinstance(each["response"], dict) for each in responses), "response must be an object")
        call.results += [each["response"].get("output") or each["response"]["error"] for each in responses]

    def _text(self, content: Json, call: Call) -> str:
        require(content["parts"], "parts must not be empty")
        for each in content["parts"]:
            if inline := each.get("inlineData"):
                require(inline["mimeType"] in MEDIA_TYPES, "unsupported MIME type")
                call.attach(inline["data"])
            else:
                require(each["text"], "text must not be empty")
        return "".join(each.get("text", "") for each in content["parts"])

    def opening(self, reply: Reply, model: str) -> list[bytes]:
        return [
            event(modelVersion=model, usageMetadata={"promptTokenCount": INPUT_TOKENS}),
            *(part(text=piece, thought=True) for piece in pieces(reply.reasoning)),
            *(part(text=piece) for piece in pieces(reply.text)),
        ]

    def calling(self, reply: Reply, call: Call) -> list[bytes]:
        self.issued[signed := signature(next(self.numbers))] = len(reply.calls)
        chunks = self.opening(reply, call.model)
        for place, asked in enumerate(reply.calls):
            function = {"name": asked.name, "args": asked.arguments} | ({"id": asked.id} if asked.id else {})
            chunks.append(part(functionCall=function, **({} if place else {"thoughtSignature": signed})))
        return [*chunks, part(text="")]

    def ending(self, reply: Reply, call: Call) -> list[bytes]:
        usage = {"promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS - 2, "thoughtsTokenCount": 2}
        return [event(candidates=[{"finishReason": "MAX_TOKENS" if reply.truncated else "STOP"}], usageMetadata=usage)]

    def look_up(self, path: str, body: Json) -> Json | None:
        return {"name": path[1:]} if path.removeprefix("/models/") in self.models else None
