"""The stand-ins prove something only if they can say no. Each case spoils one thing in a request that passed."""

from copy import deepcopy
from functools import reduce
from operator import getitem

import pytest

from schemas.brains import Tool
from tests.support.vendors import Asked, Call, Reply
from tests.support.vendors.brains import ask, connected, step_of
from tests.support.vendors.vendor import Rejected

GONE = object()
TURN = {"system": "Be Pippa.", "tools": [Tool("weather", "", {"properties": {"city": {"type": "string"}}})]}
DECLARATION = "tools 0 functionDeclarations 0"
FUNCTION = {"type": "function", "parameters": {"type": "object"}, "strict": False}
UNANSWERED, ROOT, NAME = "must be answered", "root must be one object", "tool name"

CHAT_COMPLETIONS = [
    ("messages 2 reasoning_content", "Another", "reasoning_content is lost"),
    ("messages 2 content", "", "must not be empty"),
    ("messages 2 tool_calls 0 function name", "a.b", "bad call"),
    ("messages 2 tool_calls 0 function arguments", "[]", "must be an object"),
    ("messages 3 tool_call_id", "another", UNANSWERED),
    ("messages 4", GONE, UNANSWERED),
    ("tools 0 function name", "1st", NAME),
    ("tools 0 function parameters anyOf", [], ROOT),
    ("tools 0 function parameters properties city type", GONE, "type and anyOf"),
    ("tools 0 function parameters properties city anyOf", [], "type and anyOf"),
    ("tools 0 function parameters properties city $ref", "#/a", "a reference"),
]
RESPONSES = [
    ("input -6", GONE, "reasoning is lost"),
    ("input -6 encrypted_content", GONE, "no item with this id"),
    ("input -6 encrypted_content", "partial", "not valid"),
    ("input -5 id", GONE, "the item that followed"),
    ("input -4 call_id", "x" * 65, "repeated id"),
    ("input -4 name", "a.b", "bad call"),
    ("input -1", GONE, UNANSWERED),
    ("input -1 is_error", True, "unknown fields"),
    ("tools 0 strict", GONE, "strict"),
    ("tools 0 name", "a.b", NAME),
    ("tools 0 parameters oneOf", [], ROOT),
    ("tools 0 parameters properties city type", "array", "needs items"),
]
CASES = {
    "claude": [
        ("messages 1 content 0 signature", GONE, "signature is lost"),
        ("messages 1 content 0 thinking", "Edited", "signature is lost"),
        ("messages 1 content 1", GONE, "signature is lost"),
        ("system 0 text", "A new report", "different conversation"),
        ("tools 0 description", "Changed", "different conversation"),
        ("messages 0 content", "A new clock", "different conversation"),
        ("messages 1 content 2 text", "", "blank"),
        ("messages 1 content 3 input", "{", "must be an object"),
        ("messages 1 content 4 cache_control", {"type": "ephemeral"}, "must not move"),
        ("messages 2 content 1", GONE, UNANSWERED),
        ("messages 2 content 1 tool_use_id", "toolu_0", UNANSWERED),
        ("messages 2 content 0", {"type": "text", "text": "First"}, UNANSWERED),
        ("messages 2 content 0 status", "error", "both status"),
        ("tools 0 name", "a.b", NAME),
        ("tools 0 input_schema allOf", [], ROOT),
    ],
    "codex": RESPONSES,
    "grok": [
        *RESPONSES,
        ("tools 0 parameters properties city enum", [None], "null in an enum"),
        ("tools", [FUNCTION | {"name": f"t{number}"} for number in range(201)], "maximum tools"),
    ],
    "kimi": [*CHAT_COMPLETIONS, ("messages 2 reasoning_content", GONE, "is missing")],
    "glm": CHAT_COMPLETIONS,
    "gemini": [
        ("contents 1 parts 2 thoughtSignature", GONE, "thought_signature is lost"),
        ("contents 1 parts 2 functionCall args", "{", "must be an object"),
        ("contents 2 parts 1", GONE, UNANSWERED),
        ("contents 2 parts 0 functionResponse id", "made up", UNANSWERED),
        ("contents 2 parts 0 functionResponse response", "Sun", "must be an object"),
        ("contents 2 role", "model", "alternate"),
        (f"{DECLARATION} name", "1st", NAME),
        (f"{DECLARATION} parameters", {}, "unknown fields"),
        (f"{DECLARATION} parametersJsonSchema $schema", "draft-07", "unknown keyword"),
    ],
    "ollama": [
        ("model", "smol", "does not support tools"),
        ("messages 2 thinking", GONE, "thinking is lost"),
        ("messages 2 tool_calls 0 function arguments", "{}", "must be an object"),
        ("messages 4", GONE, UNANSWERED),
        ("tools 0 function name", "a b", NAME),
        ("tools 0 function parameters properties city $ref", "#/a", "reference"),
    ],
}


def spoilt(body, path, value):
    body = deepcopy(body)
    *parents, last = (int(part) if part.lstrip("-").isdigit() else part for part in path.split())
    parent = reduce(getitem, parents, body)
    if value is GONE:
        del parent[last]
    else:
        parent[last] = value
    return body


@pytest.mark.parametrize("name", CASES)
async def test_each_rejection_can_fire(name):
    async with connected(name) as (provider, brain):
        provider.script(Reply("Looking.", "Hm.", calls=[Asked("weather", {"city": city}) for city in ("Oslo", "Lima")]))
        await ask(brain, **TURN, steps=[step_of(await ask(brain, **TURN), "error")])

    _, good = provider.calls
    for path, value, complaint in CASES[name]:
        with pytest.raises(Rejected, match=complaint):
            provider.vendor.read(Call(good.path, good.headers, spoilt(good.body, path, value), good.at))


async def test_gemini_rejects_a_step_that_is_split_between_contents():
    async with connected("gemini") as (provider, brain):
        provider.script(Reply("", calls=[Asked("weather", {"city": city}) for city in ("Oslo", "Lima")]))
        await ask(brain, **TURN, steps=[step_of(await ask(brain, **TURN))])

    _, good = provider.calls
    message, *step = good.body["contents"]
    halves = [content | {"parts": [content["parts"][place]]} for place in (0, 1) for content in step]
    with pytest.raises(Rejected, match="in one content"):
        provider.vendor.read(Call(good.path, good.headers, good.body | {"contents": [message, *halves]}, good.at))


async def test_claude_rejects_an_id_of_kimis():
    async with connected("claude") as (provider, brain):
        provider.script(Reply(calls=[Asked("weather", {}, "functions.weather:0")]))
        await ask(brain, **TURN, steps=[step_of(await ask(brain, **TURN))])

    assert provider.rejections == ["Rejected('bad or repeated id')"]
