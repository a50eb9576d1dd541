"""Tool calls on the wire: how they are read, how they go back, and what is tried when a server objects."""

import json
from dataclasses import replace

import pytest

from schemas.brains import CallResult, Message, PermanentError, Prompt, RetryError, Step, Tool, ToolCall
from tests.support.vendors import VENDORS, Asked, Raw, Reply, gemini, responses
from tests.support.vendors.brains import ask, connected, step_of, text_of
from tests.support.vendors.chat_completions import DONE, chunk
from tests.support.vendors.vendor import refusal
from workers.providers.protocols import tool_use

every_vendor = pytest.mark.parametrize("name", VENDORS)

CITY = {"type": "object", "properties": {"city": {"type": "string", "maxLength": 40}}}
TOOLS = [Tool("weather", "The weather in a city", CITY)]
TURN = {"system": "Be Pippa.", "history": [Message("user", "A"), Message("assistant", "B")], "tools": TOOLS}
OSLO, SEOUL = Asked("weather", {"city": "Oslo"}), Asked("weather", {"city": "서울 🌧"})


def calls_in(events):
    return [(event.name, event.arguments) for event in events if isinstance(event, ToolCall)]


async def take_steps(provider, brain, *replies, ending=(), **turn):
    """Then asks for the answer. No request may be rejected."""
    steps = []
    for reply in replies:
        provider.script(reply)
        steps.append(step_of(await ask(brain, **TURN | turn, steps=steps), *ending))
    await ask(brain, **TURN | turn, steps=steps)
    assert provider.rejections == []
    return steps


@every_vendor
async def test_parallel_calls_survive_a_split_at_every_byte_and_go_back_signed(name):
    async with connected(name) as (provider, brain):
        first = Reply("Looking.", "Two cities.", calls=[OSLO, SEOUL], bytewise=True)
        steps = await take_steps(provider, brain, first, Reply("", calls=[Asked("weather", {})]))

    assert [[call.arguments for call in step.calls] for step in steps] == [[OSLO.arguments, SEOUL.arguments], [{}]]
    assert [(call.tools, call.results) for call in provider.calls] == [
        ({"weather": CITY}, ["Sun"] * n) for n in (0, 2, 3)
    ]
    sent = json.dumps(provider.calls[-1].body)
    assert (sent.count("Looking."), "skip_thought" in sent) == (1, False)
    assert sent.count('encrypted_content":') == (2 if name in ("codex", "grok") else 0)


@every_vendor
async def test_each_request_of_a_turn_begins_as_the_one_before(name):
    async with connected(name) as (provider, brain):
        await take_steps(provider, brain, *[Reply("So.", "Hm.", calls=[OSLO])] * 2)

    first, second, third = (
        call.body.get("messages") or call.body.get("input") or call.body["contents"] for call in provider.calls
    )
    assert (second[: len(first)], third[: len(second)]) == (first, second)
    assert [json.dumps(call.body).count("cache_control") for call in provider.calls] == [2 * (name == "claude")] * 3


@every_vendor
@pytest.mark.parametrize("given", ["", "same"], ids=["missing", "repeated"])
async def test_odd_ids_names_and_arguments_are_answered_like_any_other(name, given):
    odd = [Asked("weather", '{"city": "Os', given), Asked("weather", "[1]", given), Asked("1 tool.use", {}, given)]
    async with connected(name) as (provider, brain):
        provider.script(Reply(calls=odd))
        assert calls_in(await ask(brain, **TURN)) == [
            ("weather", '{"city": "Os'),
            ("weather", "[1]"),
            ("1 tool.use", {}),
        ]
        await take_steps(provider, brain, *[Reply(calls=odd)] * 2, ending=("ok", ""))

    assert provider.calls[-1].results == ["(no output)"] * 6


@every_vendor
@pytest.mark.parametrize("status", ["error", "denied", "unknown"])
async def test_a_status_is_stated_in_words_even_for_a_tool_that_was_never_offered(name, status):
    async with connected(name) as (provider, brain):
        await take_steps(provider, brain, Reply(calls=[OSLO]), ending=(status, "Because."), tools=[])

    [result] = provider.calls[-1].results
    assert (status in result, result.endswith("Because."), "tools" in provider.calls[-1].body) == (True, True, False)


@every_vendor
@pytest.mark.parametrize("raw", [None, {"signed": 1}, {"protocol": "another", "calls": 2, "output": []}])
async def test_a_step_that_is_not_this_protocols_is_rebuilt(name, raw):
    call = CallResult(name="weather", arguments={"city": "Oslo"}, id="functions.weather:0", status="ok", result="Sun")
    steps = [Step(text=text, calls=[call, replace(call, id=None)], raw=raw) for text in ("Looking.", "")]
    async with connected(name) as (provider, brain):
        await ask(brain, **TURN, steps=steps)

    assert [call.results for call in provider.calls] == [["Sun"] * 4]


@every_vendor
async def test_no_call_comes_of_a_reply_that_is_cut_or_truncated(name):
    seen = []
    async with connected(name) as (provider, brain):
        provider.script(Reply(calls=[OSLO], truncated=True))
        seen += await ask(brain, **TURN)
        provider.script(Raw(provider.vendor.calling(Reply(calls=[OSLO]), provider.calls[0])))
        with pytest.raises(RetryError):
            async for event in brain.reply(Prompt(message="Hi", **TURN)):
                seen.append(event)

    assert calls_in(seen) == []


def piece(name=None, arguments=None, **fields):
    return fields | {"function": {"name": name, "arguments": arguments}}


A, B = '{"a": 1}', '{"a": 2}'
STREAMS = {
    "no index": [piece("f", A[:3], id="x"), piece(None, A[3:]), piece("f", B, id="y")],
    "every index 0": [piece("f", A, id="x", index=0), piece("f", id="y", index=0), piece(None, B, index=0)],
    "no id": [piece("f", A, index=0), piece("f", B, index=1)],
    "neither": [piece("f", A), piece("f"), piece(None, B)],
    "one id and index": [piece("f", A, id="x", index=0), piece("f", B, id="x", index=0)],
    "interleaved": [
        piece("f", index=0),
        piece("f", B[:3], index=1),
        piece(None, A, index=0),
        piece(None, B[3:], index=1),
    ],
    "all repeated": [piece("f", text, id=text_id) for text_id, whole in (("x", A), ("y", B)) for text in (*whole, "")],
    "an id a piece": [piece("f", id="x", index=0), piece(None, A, id="y", index=0), piece("f", B, id="z", index=1)],
    "said again whole": [
        *(piece("f", text, id="x", index=0) for text in (A[:3], A[3:], A.replace(" ", ""))),
        *[piece("f", B, id="y", index=1)] * 2,
    ],
    "objects": [piece("f", {"a": 1}, index=0), piece("f", {"a": 2}, index=1)],
}


@pytest.mark.parametrize("style", STREAMS)
async def test_a_compatible_servers_pieces_join_into_the_right_calls(style):
    async with connected("kimi") as (provider, brain):
        provider.script(Raw([*(chunk(tool_calls=[each]) for each in STREAMS[style]), chunk("", "stop"), DONE]))
        assert calls_in(await ask(brain, **TURN)) == [("f", {"a": 1}), ("f", {"a": 2})]


@pytest.mark.parametrize("marks", [({"id": "x", "index": 0}, {"id": "x", "index": 1}), ({"index": 0}, {"index": 0})])
async def test_two_calls_may_be_alike(marks):
    async with connected("kimi") as (provider, brain):
        provider.script(Raw([chunk("", "tool_calls", tool_calls=[piece("f", A, **each) for each in marks])]))
        assert calls_in(await ask(brain, **TURN)) == [("f", {"a": 1})] * 2


async def test_a_gateways_signatures_go_back():
    extra, text = {"google": {"thought_signature": "s"}}, {"type": "reasoning.text", "index": 0}
    stream = [
        chunk(reasoning="H", reasoning_details=[text | {"text": "H"}]),
        chunk(reasoning="m", reasoning_details=[text | {"text": "m"}, text | {"signature": "t"}]),
        chunk("", "tool_calls", tool_calls=[piece("f", A, id="x", extra_content=extra)]),
    ]
    async with connected("glm") as (provider, brain):
        await take_steps(provider, brain, Raw(stream))

    said = provider.calls[-1].body["messages"][-2]
    assert (said["reasoning"], said["reasoning_details"]) == ("Hm", [text | {"text": "Hm", "signature": "t"}])
    assert said["tool_calls"][0]["extra_content"] == extra
    assert provider.calls[-1].body["thinking"] == {"clear_thinking": False}


ITEM = {"type": "function_call", "id": "fc_1", "call_id": "x", "name": "f", "arguments": A}
UNSTORED = {"type": "reasoning", "id": "rs_1", "summary": []}


@pytest.mark.parametrize(
    "stream",
    [
        [responses.event("response.completed", response={"output": [UNSTORED, ITEM]})],
        [json.dumps({"status": "completed", "output": [UNSTORED, ITEM]}).encode()],
        [
            responses.event("response.output_item.added", output_index=0, item=ITEM | {"arguments": ""}),
            responses.event("response.function_call_arguments.delta", output_index=0, delta=A),
            responses.event("response.completed"),
        ],
    ],
    ids=["at the end", "not streamed", "never closed"],
)
async def test_a_call_whose_reasoning_cannot_go_back_goes_without_its_item_id(stream):
    async with connected("codex") as (provider, brain):
        await take_steps(provider, brain, Raw(stream))

    assert provider.calls[-1].body["input"][-2] == {name: ITEM[name] for name in ITEM if name != "id"}


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("gemini", Raw([gemini.event(candidates=[{"finishReason": "MALFORMED_FUNCTION_CALL"}])])),
        ("kimi", refusal(400, {"error": {"code": "tool_use_failed"}})),
        ("ollama", refusal(500, {"error": "error parsing tool call"})),
    ],
)
async def test_a_call_that_its_own_server_cannot_read_may_be_tried_again(name, answer):
    async with connected(name) as (provider, brain):
        provider.script(answer)
        with pytest.raises(RetryError, match="tool call"):
            await ask(brain, **TURN)
        assert brain.takes_tools(None)


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (400, "library/smol:latest does not support tools"),
        (400, '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set'),
        (500, "tools param requires --jinja flag"),
        (500, "Unsupported param: tools"),
        (404, "No endpoints found that support tool use."),
        (400, "`tool calling` is not supported with this model"),
        (400, "Function calling is not enabled for models/gemma"),
        (422, "Nope."),
    ],
)
async def test_a_model_that_takes_no_tools_costs_one_call_an_hour(status, words, monkeypatch):
    async with connected("kimi") as (provider, brain):
        provider.overrule = lambda call: call.tools and refusal(status, {"error": {"message": words}})
        assert [text_of(await ask(brain, **TURN)) for _ in range(2)] == ["Hello there."] * 2
        assert [bool(call.tools) for call in provider.calls] == [True, False, False]
        assert (brain.takes_tools(None), brain.takes_tools("kimi-k2.6")) == (False, True)

        later = tool_use.monotonic() + tool_use.REFUSAL_SECONDS
        monkeypatch.setattr(tool_use, "monotonic", lambda: later)
        assert brain.takes_tools(None)


async def test_a_model_that_takes_no_tools_is_told_the_steps():
    call = CallResult(name="weather", arguments={}, id=None, status="ok", result="Sun")
    async with connected("ollama", model="smol") as (provider, brain):
        await ask(brain, **TURN, steps=[Step(text="", calls=[call])])

    _, second = provider.calls
    assert 'weather {} -> ok: "Sun"' in second.messages[-1][1]


async def test_a_rejection_that_has_another_cause_takes_no_tools_away():
    nope = refusal(400, {"error": "Nope."})
    async with connected("kimi") as (provider, brain):
        provider.script(nope, nope)
        with pytest.raises(PermanentError):
            await ask(brain, **TURN)
        await ask(brain, **TURN)
        provider.script(nope, nope)  # it has taken tools by now
        await ask(brain, **TURN)
        assert (provider.calls[-1].tools, brain.takes_tools(None)) == ({}, True)


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (400, "Invalid 'tools': array too long. Expected an array with maximum length 128."),
        (400, "'tools' : maximum number of items is 128"),
        (413, "Request Entity Too Large"),
    ],
)
async def test_one_turn_with_too_much_takes_no_tools_from_the_next(status, words):
    async with connected("kimi") as (provider, brain):
        provider.overrule = lambda call: call.tools and refusal(status, {"error": {"message": words}})
        assert (text_of(await ask(brain, **TURN)), brain.takes_tools(None)) == ("Hello there.", True)


async def test_a_schema_that_is_rejected_goes_plainer_for_the_rest_of_the_turn():
    async with connected("claude") as (provider, brain):
        bad = provider.vendor.error(400, "tools.0.input_schema is invalid")
        provider.overrule = lambda call: "maxLength" in str(call.tools) and bad
        await take_steps(provider, brain, Reply(calls=[OSLO]))

    plain = {"weather": {"type": "object", "properties": {"city": {"type": "string"}}}}
    assert [call.tools for call in provider.calls] == [{"weather": CITY}, plain, plain]


async def test_steps_that_are_rejected_are_retold_once_and_the_turn_keeps_its_tools():
    async with connected("claude") as (provider, brain):
        provider.script(*[Reply(calls=[OSLO])] * 2)
        steps, changed = [step_of(await ask(brain, **TURN))], TURN | {"system": "Another."}
        steps.append(step_of(await ask(brain, **changed, steps=steps), "ok", "Rain"))
        await ask(brain, **changed, steps=steps)

    last = provider.calls[-1]
    assert (len(provider.rejections), last.results, list(last.tools)) == (1, ["Rain"], ["weather"])
    assert '"Sun"' in last.messages[-1][1]


async def test_the_tools_in_a_tables_options_join_the_turns_own():
    search = {"type": "function", "function": {"name": "search", "parameters": CITY}}
    async with connected("kimi", options={"tools": [search]}) as (provider, brain):
        await ask(brain, **TURN)
        await ask(brain)

    assert [list(call.tools) for call in provider.calls] == [["weather", "search"], ["search"]]


async def test_grok_is_sent_no_more_tools_than_it_takes():
    async with connected("grok") as (provider, brain):
        await ask(brain, tools=[Tool(f"t{number}", "", CITY) for number in range(201)])

    assert [len(call.tools) for call in provider.calls] == [200]
