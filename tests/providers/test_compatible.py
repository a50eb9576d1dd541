"""What compatible servers send in place of the vendors' own streams, and what they will not be sent."""

import pytest

from schemas.brains import (
    BrainError,
    ContextOverflowError,
    Finish,
    PermanentError,
    Reasoning,
    RetryError,
    ServerError,
    SetupError,
    Text,
)
from tests.support.vendors import Raw
from tests.support.vendors.brains import ask, connected, text_of
from tests.support.vendors.chat_completions import DONE, chunk
from tests.support.vendors.responses import event
from tests.support.vendors.vendor import encode, refusal, sse

PROTOCOLS = ("kimi", "claude", "codex", "gemini", "ollama")
every_protocol = pytest.mark.parametrize("name", PROTOCOLS)


async def play(name, *chunks, **table):
    async with connected(name, **table) as (provider, brain):
        provider.script(Raw(chunks))
        return await ask(brain)


def stream(name, text, reason):
    """Some text, then the protocol's end marker with this reason."""
    status = "completed" if reason == "stop" else "incomplete"
    return {
        "kimi": [chunk(content=text), chunk(finish_reason=reason), DONE],
        "claude": [
            event("content_block_delta", delta={"text": text}),
            event("message_delta", delta={"stop_reason": reason}),
            event("message_stop"),
        ],
        "codex": [
            event("response.output_text.delta", delta=text),
            event(f"response.{status}", response={"incomplete_details": {"reason": reason}}),
        ],
        "gemini": [sse({"candidates": [{"content": {"parts": [{"text": text}]}, "finishReason": reason.upper()}]})],
        "ollama": [encode({"message": {"content": text}, "done": True, "done_reason": reason})],
    }[name]


def whole(name, reason="stop"):
    """A reply that is not streamed."""
    counts = {"input_tokens": 3, "output_tokens": 2}
    return {
        "kimi": {
            "choices": [{"message": {"content": "Monday.", "reasoning_content": "Hm"}, "finish_reason": reason}],
            "usage": {"prompt_tokens": 3, "completion_tokens": 2},
        },
        "claude": {"content": [{"thinking": "Hm"}, {"text": "Monday."}], "stop_reason": reason, "usage": counts},
        "codex": {
            "status": "completed" if reason == "stop" else reason,
            "output": [
                {"type": "reasoning", "summary": [{"text": "Hm"}]},
                {"type": "message", "content": [{"type": "output_text", "text": "Monday."}]},
            ],
            "usage": counts,
        },
        "gemini": {
            "candidates": [
                {"content": {"parts": [{"text": "Hm", "thought": True}, {"text": "Monday."}]}, "finishReason": reason}
            ],
            "usageMetadata": {"promptTokenCount": 3, "candidatesTokenCount": 2},
        },
        "ollama": {
            "message": {"thinking": "Hm", "content": "Monday."},
            "done": True,
            "done_reason": reason,
            "prompt_eval_count": 3,
            "eval_count": 2,
        },
    }[name]


@pytest.mark.parametrize(
    ("content", "reasoning", "text"),
    [
        ("<think>A day.</think>Monday.", "A day.", "Monday."),
        ("\n <THINKING>a </b < c</Thinking>\n\nMonday.", "a </b < c", "Monday."),
        ("[THINK]A[/THINK] ◁think▷B◁/think▷Monday.", "AB", "Monday."),
        ("<think>A</think>Write <think>B</think>.", "A", "Write <think>B</think>."),
        ("\n</think>\n\nMonday.", "", "Monday."),
        ("<think>Never closed</thi", "Never closed</thi", ""),
        ("End it with </think>.", "", "End it with </think>."),
        (" <thinker> ", "", " <thinker> "),
        ("[emotion:happy] Hi", "", "[emotion:happy] Hi"),
        ("<th", "", "<th"),
    ],
)
async def test_leading_think_tags_hold_reasoning_wherever_the_stream_splits(content, reasoning, text):
    splits = [list(content), *([content[:at], content[at:]] for at in range(len(content)))]
    async with connected("kimi") as (provider, brain):
        for pieces in splits:
            provider.script(Raw([*(chunk(content=piece) for piece in pieces), chunk(finish_reason="stop")]))
            events = await ask(brain)
            assert (text_of(events, Reasoning), text_of(events)) == (reasoning, text)


@every_protocol
async def test_think_tags_are_read_on_every_protocol(name):
    events = await play(name, *stream(name, "<think>Hm</think>Monday.", "stop"))
    assert events == [Reasoning("Hm"), Text("Monday."), Finish()]


async def test_content_may_be_a_list_of_parts():
    thinking = [
        {"type": "thinking", "thinking": [{"type": "text", "text": "H"}]},
        {"type": "thinking", "thinking": "m"},
    ]
    parts = [*thinking, {"type": "reference", "reference_ids": [1]}, {"type": "text", "text": "Monday."}]
    events = await play("kimi", chunk(content=parts), chunk(finish_reason="stop"))
    assert (text_of(events, Reasoning), text_of(events)) == ("Hm", "Monday.")


@pytest.mark.parametrize(("tokens", "truncated"), [(99, False), (100, True)])
async def test_done_ends_a_reply_that_has_no_finish_reason(tokens, truncated):
    events = await play("kimi", chunk(content="Hi", usage={"completion_tokens": tokens}), DONE, max_output_tokens=100)
    assert events == [Text("Hi"), Finish(truncated=truncated, output_tokens=tokens)]


@pytest.mark.parametrize(
    "error",
    [
        b'event: error\ndata: {"message": "Gone"}\n\n',
        b"event: error\ndata: Gone\n\n",
        b'error: {"code": 500, "message": "Gone"}\n\n',
        b'{"error": "Gone"}\n\n',
        sse({"object": "error", "message": "Gone"}),
        sse({"choices": [{"error": {"message": "Gone"}}]}),
    ],
)
async def test_done_does_not_make_a_reply_whole_after_an_error(error):
    with pytest.raises(ServerError):
        await play("kimi", chunk(content="Half"), error, DONE)


@every_protocol
@pytest.mark.parametrize("indent", [None, 2])
async def test_a_reply_may_come_whole_in_place_of_a_stream(name, indent):
    body = b"\xef\xbb\xbf\n" + encode(whole(name), indent=indent)
    assert await play(name, body) == [Reasoning("Hm"), Text("Monday."), Finish(input_tokens=3, output_tokens=2)]
    for cut in body[:-9], encode(whole(name, "cancelled"), indent=indent):
        with pytest.raises(RetryError, match="stopped before the end"):
            await play(name, cut)


async def test_geminis_events_may_come_as_one_array():
    first = {"candidates": [{"content": {"parts": [{"text": "On "}]}}]}
    assert text_of(await play("gemini", encode([first, whole("gemini")], indent=1))) == "On Monday."


async def test_a_response_without_deltas_is_read_from_its_last_event():
    assert text_of(await play("codex", event("response.completed", response=whole("codex")))) == "Monday."


@every_protocol
@pytest.mark.parametrize("reason", ["abort", "a_new_reason"])
async def test_an_unknown_reason_never_passes_as_whole(name, reason):
    with pytest.raises(RetryError, match="stopped before the end"):
        await play(name, *stream(name, "Half", reason))


@pytest.mark.parametrize("name", ["kimi", "claude", "gemini", "ollama"])
async def test_other_words_for_stop_are_whole(name):
    for reason in "eos", "eos_token", "end_turn", "STOP", "stop_sequence":
        assert await play(name, *stream(name, "Hi", reason)) == [Text("Hi"), Finish()]


@every_protocol
async def test_a_full_window_truncates_a_reply_that_has_begun(name):
    reason = "model_context_window_exceeded"
    assert await play(name, *stream(name, "Half", reason)) == [Text("Half"), Finish(truncated=True)]
    with pytest.raises(ContextOverflowError):
        await play(name, *stream(name, "", reason))


@pytest.mark.parametrize(
    ("name", "last", "cached", "dollars"),
    [
        ("kimi", {"x_groq": {"usage": {"prompt_tokens": 9}}}, None, None),
        ("kimi", {"usage": {"prompt_tokens": 9, "prompt_tokens_details": {"cached_tokens": 4}, "cost": 0.5}}, 4, 0.5),
        ("kimi", {"usage": {"prompt_tokens": 9, "cached_tokens": 4, "cost": {"total_cost": 2}}}, 4, 2),
        ("kimi", {"usage": {"prompt_tokens": 9, "prompt_cache_hit_tokens": 4, "cost": float("nan")}}, 4, None),
        ("gemini", {"usageMetadata": {"promptTokenCount": 9, "cachedContentTokenCount": 4}}, 4, None),
        (
            "codex",
            {
                "type": "response.completed",
                "response": {
                    "usage": {"input_tokens": 9, "input_tokens_details": {"cached_tokens": 4}, "cost_in_usd_ticks": 10}
                },
            },
            4,
            1e-9,
        ),
    ],
)
async def test_usage_is_found_where_each_server_puts_it(name, last, cached, dollars):
    events = await play(name, *stream(name, "Hi", "stop")[:2], sse(last))
    assert events[-1] == Finish(input_tokens=9, cached_tokens=cached, dollars=dollars)


@pytest.mark.parametrize(
    ("name", "field", "message", "instead"),
    [
        ("glm", "max_tokens", "Use 'max_completion_tokens' instead.", "max_completion_tokens"),
        ("kimi", "max_completion_tokens", "max_completion_tokens: Extra inputs are not permitted", "max_tokens"),
        ("kimi", "stream_options", "Unknown parameter: 'stream_options'.", "stream"),
    ],
)
@pytest.mark.parametrize("status", [400, 422, 200])
async def test_a_field_that_a_server_turns_down_costs_one_call_once(name, field, message, instead, status):
    async with connected(name) as (provider, brain):
        provider.vendor.fields += f" {instead}"
        no = refusal(status, {"error": {"type": "invalid_request_error", "message": message}})
        provider.overrule = lambda call: field in call.body and no
        assert [text_of(await ask(brain)) for _ in range(2)] == ["Hello there."] * 2

    assert [field in call.body for call in provider.calls] == [True, False, False]
    assert instead in provider.calls[-1].body


async def test_a_check_also_finds_the_caps_other_name():
    async with connected("glm") as (provider, brain):
        provider.vendor.fields += " max_completion_tokens"
        provider.script(refusal(400, {"error": "Unsupported parameter: max_tokens"}))
        await brain.check()

    assert provider.calls[-1].body["max_completion_tokens"] == 16


@pytest.mark.parametrize(("message", "calls"), [("max_tokens is too large", 1), ("max_tokens is unsupported", 2)])
async def test_a_change_that_does_not_help_is_not_kept(message, calls):
    async with connected("glm") as (provider, brain):
        provider.script(refusal(400, {"error": message}))
        with pytest.raises(PermanentError, match="rejected"):
            await ask(brain)
        await ask(brain)

    assert len(provider.calls) == calls + 1
    assert "max_tokens" in provider.calls[-1].body


async def test_a_refused_summary_leaves_the_effort():
    async with connected("codex") as (provider, brain):
        provider.script(refusal(400, {"error": {"param": "reasoning.summary", "code": "unsupported_value"}}))
        for _ in range(2):
            await ask(brain, reasoning_effort="high")

    assert [call.body["reasoning"] for call in provider.calls[1:]] == [{"effort": "high"}] * 2


async def test_options_can_omit_a_field_at_any_depth():
    options = {"max_output_tokens": "<omit>", "reasoning": {"summary": "<omit>"}}
    async with connected("codex", options=options) as (provider, brain):
        await ask(brain, reasoning_effort="high")
        await ask(brain)

    assert [call.body.get("reasoning") for call in provider.calls] == [{"effort": "high"}, None]
    assert "max_output_tokens" not in provider.calls[0].body


@every_protocol
@pytest.mark.parametrize("body", [b'{"error": "Who knows"}', b"<!doctype html>\n<p>Hello"])
async def test_a_200_at_any_path_points_at_base_url(name, body):
    async with connected(name) as (provider, brain):
        provider.everywhere = Raw([body])
        for attempt in lambda: ask(brain), brain.check:
            with pytest.raises(SetupError, match="Check base_url"):
                await attempt()


@every_protocol
async def test_an_error_under_a_200_at_the_right_address_is_no_fault_of_the_setup(name):
    async with connected(name) as (provider, brain):
        for body, kind in [
            (b'{"error": "Too many words"}', ServerError),
            (b"Too many words", ServerError),
            (b'{"error": "Context size has been exceeded."}', ContextOverflowError),
        ]:
            provider.script(Raw([body]))
            with pytest.raises(BrainError) as caught:
                await ask(brain)
            assert type(caught.value) is kind


async def test_a_check_passes_a_model_that_is_slow_to_begin(monkeypatch):
    monkeypatch.setattr("workers.providers.protocols.base.GLANCE_SECONDS", 0.05)
    async with connected("glm") as (provider, brain):
        provider.script(Raw([b": wait\n\n"], then="hang"))
        await brain.check()
        assert text_of(await ask(brain)) == "Hello there."


@pytest.mark.parametrize(
    "error",
    [
        sse({"code": 500, "message": "upstream died"}),
        sse({"detail": "Internal Server Error"}),
        b"Internal Server Error\n\n",
        b'{"object": "error", "message": "died"}\n\n',
        b'{"error": "died"}\n{"error": "died"}\n\n',
    ],
)
async def test_done_after_an_unfamiliar_error_does_not_pass_half_a_reply_as_whole(error):
    with pytest.raises(RetryError):
        await play("kimi", chunk(content="Half a"), error, DONE)


@pytest.mark.parametrize("delta", [None, {"role": "assistant", "content": ""}])
async def test_a_whole_completion_is_read_though_it_also_has_a_delta(delta):
    choice = {"message": {"content": "Monday."}, "delta": delta, "finish_reason": "stop"}
    assert text_of(await play("kimi", encode({"choices": [choice]}))) == "Monday."


async def test_words_that_keep_a_stream_alive_are_passed_over():
    chunks = b"data: ping\n\n", chunk(content="Monday."), chunk(finish_reason="stop"), b"data: [done]\n\n"
    assert text_of(await play("kimi", *chunks)) == "Monday."
