"""What each brain sends, and what it makes of a good reply."""

import asyncio
from contextlib import aclosing

import pytest

from schemas.brains import Attachment, Finish, Message, PermanentError, Prompt, Reasoning, Text
from tests.support.vendors import VENDORS, Raw, Reply
from tests.support.vendors.brains import ask, connected, text_of
from tests.support.vendors.chat_completions import DONE, chunk

every_vendor = pytest.mark.parametrize("name", VENDORS)

PHOTO = Attachment("cat.png", "image/png", b"\x89PNG cat")
GIF = Attachment("wave.gif", "image/gif", b"GIF89a wave")
PDF = Attachment("bill.pdf", "application/pdf", b"%PDF bill")
AWKWARD = "줄\u2028바꿈\u2029\x85 👩‍👩‍👧 \r\ndata: [DONE]\n\n\ufeffend"


@every_vendor
async def test_a_reply_brings_its_reasoning_text_usage_and_model(name):
    async with connected(name) as (provider, brain):
        provider.script(Reply("Good morning, Dad.", reasoning="He is up early."))
        events = await ask(
            brain, "Morning", system="Be Pippa.", history=[Message("user", "A"), Message("assistant", "B")]
        )

    assert text_of(events) == "Good morning, Dad."
    assert text_of(events, Reasoning) == "He is up early."
    cached = 10 if name == "claude" else None
    assert events[-1] == Finish(input_tokens=12, output_tokens=7, model=brain.config.model, cached_tokens=cached)
    [call] = provider.calls
    assert (call.system, call.effort) == ("Be Pippa.", None)
    assert call.messages == [("user", "A"), ("assistant", "B"), ("user", "Morning")]


@every_vendor
async def test_a_reply_survives_a_split_at_every_byte(name):
    async with connected(name) as (provider, brain):
        provider.script(Reply(AWKWARD, reasoning="생각 🤔", bytewise=True))
        events = await ask(brain, AWKWARD)

    assert (text_of(events), text_of(events, Reasoning)) == (AWKWARD, "생각 🤔")
    assert provider.calls[0].messages == [("user", AWKWARD)]


@every_vendor
async def test_a_reply_that_meets_the_output_cap_says_so(name):
    async with connected(name) as (provider, brain):
        provider.script(Reply(truncated=True))
        assert (await ask(brain))[-1].truncated


@every_vendor
async def test_blank_and_misplaced_messages_never_reach_a_provider(name):
    history = [("assistant", "Stray"), ("user", "One"), ("assistant", " \n"), ("user", "Two"), ("assistant", "Both")]
    async with connected(name) as (provider, brain):
        await ask(brain, " ", system=" ", history=[Message(*message) for message in history])

    assert provider.calls[0].messages == [("user", "One\n\nTwo"), ("assistant", "Both"), ("user", "(blank message)")]


@pytest.mark.parametrize(
    ("name", "model", "sent"),
    [
        ("claude", None, ["low", "low", "medium", "max"]),
        ("claude", "claude-haiku-4-5", [None] * 4),
        ("codex", None, ["low", "low", "medium", "max"]),
        ("codex", "gpt-5.5", ["none", "low", "medium", "xhigh"]),
        ("kimi", None, ["low", "low", "high", "max"]),
        ("kimi", "kimi-k2.6", ["disabled", "enabled", "enabled", "enabled"]),
        ("grok", None, ["low", "low", "medium", "xhigh"]),
        ("grok", "grok-4.3", ["none", "low", "medium", "high"]),
        ("glm", None, ["low", "low", "high", "max"]),
        ("glm", "glm-4.7", ["disabled", "enabled", "enabled", "enabled"]),
        ("gemini", None, ["LOW", "LOW", "MEDIUM", "HIGH"]),
        ("gemini", "gemini-2.5-flash", [1024, 1024, 8192, 24576]),
        ("ollama", None, [False, True, True, True]),
        ("ollama", "gpt-oss", ["low", "low", "medium", "high"]),
    ],
)
async def test_an_effort_becomes_the_nearest_that_the_model_takes(name, model, sent):
    async with connected(name) as (provider, brain):
        for effort in "none", "minimal", "medium", "max":
            await ask(brain, model=model, reasoning_effort=effort)

    assert [call.effort for call in provider.calls] == sent


async def test_a_model_that_turns_down_the_effort_is_asked_without_it():
    async with connected("ollama") as (provider, brain):
        assert text_of(await ask(brain, model="smol", reasoning_effort="high")) == "Hello there."

    assert [call.effort for call in provider.calls] == [True, None]


@pytest.mark.parametrize(
    ("name", "model", "taken"),
    [
        ("claude", None, [PHOTO, GIF, PDF]),
        ("codex", None, [PHOTO, GIF, PDF]),
        ("kimi", None, [PHOTO, GIF]),
        ("grok", None, [PHOTO]),
        ("glm", None, []),
        ("glm", "glm-5v-turbo", [PHOTO]),
        ("gemini", None, [PHOTO, PDF]),
        ("ollama", None, [PHOTO]),
    ],
)
async def test_a_brain_delivers_exactly_the_attachments_that_it_accepts(name, model, taken):
    async with connected(name) as (provider, brain):
        assert [file for file in (PHOTO, GIF, PDF) if brain.accepts(file.media_type, model)] == taken
        assert not brain.accepts("text/plain", model)
        history = [Message("user", "Look", taken), Message("assistant", "Seen")]
        await ask(brain, "", model=model, attachments=taken, history=history)

    [call] = provider.calls
    assert call.files == [file.data for file in taken] * 2


async def test_an_ollama_model_without_vision_is_never_sent_an_image():
    async with connected("ollama", model="smol") as (provider, brain):
        with pytest.raises(PermanentError, match="cannot take images with the model smol"):
            await ask(brain, attachments=[PHOTO])
        await ask(brain, history=[Message("user", "", [PHOTO]), Message("assistant", "Seen")])

    [call] = provider.calls
    assert (call.messages[0], call.files) == (("user", "[Attached earlier, not shown here: cat.png]"), [])


async def test_ollama_is_told_its_context_and_not_to_cut():
    options = {"keep_alive": "1h", "options": {"temperature": 0}}
    async with connected("ollama", context_tokens=4096, options=options) as (provider, brain):
        await ask(brain)

    body = provider.calls[0].body
    assert body["options"] == {"num_ctx": 4096, "num_predict": 1024, "temperature": 0}
    assert (body["truncate"], body["shift"], body["keep_alive"]) == (False, False, "1h")


@pytest.mark.parametrize("name", ["codex", "grok", "gemini"])
async def test_a_provider_that_would_store_the_turn_is_told_not_to(name):
    async with connected(name) as (provider, brain):
        await ask(brain)

    assert provider.calls[0].body["store"] is False


@pytest.mark.parametrize(
    ("name", "ordinary", "private"),
    [
        ("codex", {"prompt_cache_key": "chief"}, {"prompt_cache_options": {"mode": "explicit"}}),
        ("grok", {"prompt_cache_key": "chief"}, {}),
        ("kimi", {"prompt_cache_key": "chief"}, {}),
    ],
)
async def test_caching_is_asked_for_unless_the_turn_is_private(name, ordinary, private):
    async with connected(name) as (provider, brain):
        await ask(brain, conversation_id="chief")
        await ask(brain, conversation_id="chief", private=True)

    asked = [{field: value for field, value in call.body.items() if "cache" in field} for call in provider.calls]
    assert asked == [ordinary, private]


async def test_claude_is_asked_to_cache_up_to_the_end_of_the_history_unless_the_turn_is_private():
    history = [Message(role, text) for role, text in zip(["user", "assistant"] * 2, "ABCD", strict=True)]
    async with connected("claude") as (provider, brain):
        for pairs, private in (1, False), (2, False), (2, True):
            await ask(brain, system="Be Pippa.", history=history[: pairs * 2], private=private)

    first, second, private = (call.body for call in provider.calls)
    mark = {"type": "ephemeral"}
    assert first["system"] == second["system"] == [{"type": "text", "text": "Be Pippa.", "cache_control": mark}]
    assert first["messages"][1]["content"][0].pop("cache_control") == mark
    assert first["messages"][:2] == second["messages"][:2]
    assert second["messages"][3]["content"][0]["cache_control"] == mark
    assert "cache_control" not in str(private)


async def test_surrogate_halves_are_rejoined_or_replaced():
    halves = [rb"a\ud83d", rb"\ude00b", rb"\udc00c\ud83d", rb"d"]
    events = [b'data: {"choices": [{"delta": {"content": "%s"}}]}\n\n' % half for half in halves]
    async with connected("kimi") as (provider, brain):
        provider.script(Raw([*events, chunk(finish_reason="stop")]))
        assert text_of(await ask(brain)) == "a😀b\ufffdc\ufffdd"


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
async def test_every_legal_spelling_of_an_event_stream_is_read(newline):
    lines = [
        b'\xef\xbb\xbfdata:{"choices": [{"delta":',
        b'data: {"content": "Hi"}}]}',
        b"",
        b"data:",
        b"",
        b'data: {"choices": [{"finish_reason": "stop", "usage": {"prompt_tokens": 3}}]}',
    ]
    async with connected("kimi") as (provider, brain):
        provider.script(Raw([bytes([byte]) for byte in newline.join(lines)]))
        assert await ask(brain) == [Text("Hi"), Finish(input_tokens=3)]


@pytest.mark.parametrize("then", ["drop", "hang"])
async def test_a_reply_is_whole_once_its_end_marker_has_come(then):
    async with connected("kimi") as (provider, brain):
        provider.script(Raw([chunk(content="Hi"), chunk(finish_reason="stop"), DONE], then=then))
        assert await ask(brain) == [Text("Hi"), Finish()]
        assert text_of(await ask(brain)) == "Hello there."


async def test_replies_at_once_get_a_connection_each_and_later_ones_reuse_them():
    async with connected("kimi") as (provider, brain):
        for _ in range(3):
            replies = await asyncio.gather(*(ask(brain) for _ in range(20)))
            assert [text_of(events) for events in replies] == ["Hello there."] * 20

    assert provider.connections == 20


async def test_leaving_a_reply_hangs_up_on_the_provider():
    async with connected("kimi") as (provider, brain):
        provider.script(Raw([chunk(content="Once upon")], then="hang"))
        async with aclosing(brain.reply(Prompt(message="A story"))) as events:
            assert await anext(events) == Text("Once upon")
        await asyncio.wait_for(provider.client_left.wait(), 5)
        assert text_of(await ask(brain)) == "Hello there."


@every_vendor
async def test_a_check_generates_nothing_where_the_vendor_describes_its_models(name):
    async with connected(name) as (provider, brain):
        await brain.check()

    assert [call.body["max_tokens"] for call in provider.calls] == ([16] if name == "glm" else [])
