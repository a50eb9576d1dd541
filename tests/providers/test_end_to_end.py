"""The seven brains and an eighth, from the door to the provider's socket and back."""

import sys
import tomllib
from contextlib import AsyncExitStack
from pathlib import Path

import pytest

from tests.releases.pictures import png
from tests.support.harness import refusal, text_of
from tests.support.vendors import KEY, VENDORS, WAIT_SECONDS, Fault, Provider, Reply

EXAMPLE = Path(__file__).parents[2] / "examples" / "eighth_brain"
PNG = png(200, 120, 0)

every_protocol = pytest.mark.parametrize("name", ["claude", "codex", "kimi", "gemini", "ollama"])


@pytest.fixture
async def providers(monkeypatch):
    async with AsyncExitStack() as stack:
        providers = {name: await stack.enter_async_context(Provider(name)) for name in VENDORS}
        for provider in providers.values():
            monkeypatch.setenv(provider.vendor.key_env, KEY)
        yield providers
    assert [rejection for provider in providers.values() for rejection in provider.rejections] == []


@pytest.fixture
def start_seven(providers, start):
    """Starts a household whose presets all point at their stand-ins. Keywords add to the table of that name."""
    return lambda **tables: start(brains={name: each.table | tables.get(name, {}) for name, each in providers.items()})


async def test_one_conversation_rotates_through_all_seven_brains(providers, start_seven):
    house, said = await start_seven(), []
    for name, provider in providers.items():
        reply = f"{name} 여기\u2028👩‍👩‍👧 [not a tag]"
        provider.script(Reply(f"[emotion:happy] {reply}", reasoning="흠 🤔", bytewise=True))
        said.append(("user", f"Your turn,\u2028{name} 🎤"))

        events = await house.stream(said[-1][1], brain=name, master_chief=True)

        assert [call.messages for call in provider.calls] == [said]
        assert "You are pippa" in provider.calls[0].system
        assert text_of(events) == reply
        assert "".join(event.data["text"] for event in events if event.name == "reasoning") == "흠 🤔"
        said.append(("assistant", reply))

    rows = await house.rows()
    assert [(row["role"], row["text"]) for row in rows] == said
    assert [(row["brain"], row["model"], row["emotion"], row["usage"]) for row in rows[1::2]] == [
        (name, provider.vendor.models[0], "happy", {"input_tokens": 12, "output_tokens": 7})
        for name, provider in providers.items()
    ]


async def test_a_photo_follows_the_conversation_to_every_brain_that_can_see(providers, start_seven):
    house = await start_seven()
    photo = await house.upload("cat.png", PNG, "image/png")
    refused = await house.ask("Look", brain="glm", master_chief=True, attachments=[photo])
    await house.ask("Look", brain="echo", master_chief=True, attachments=[photo])
    for name in providers:
        assert (await house.ask("And you?", brain=name, master_chief=True))["state"] == "done"

    assert refused["error"]["code"] == "attachment_unsupported"
    assert [name for name, provider in providers.items() if provider.calls[0].files != [PNG]] == ["glm"]
    assert "cat.png" in providers["glm"].calls[0].messages[0][1]


@every_protocol
@pytest.mark.parametrize("fault", [Fault.ERROR_IN_200, Fault.CUT, Fault.DROPPED])
async def test_a_broken_stream_starts_again_and_stores_one_reply(name, fault, providers, start_seven):
    house = await start_seven()
    providers[name].script(fault, Reply("The whole reply."))

    events = await house.stream("Hi", brain=name, master_chief=True)

    assert [event.name for event in events if event.name in ("reset", "done", "error")] == ["reset", "done"]
    assert text_of(events) == "The whole reply."
    assert await house.texts() == ["Hi", "The whole reply."]


@every_protocol
async def test_a_rate_limit_is_waited_out(name, providers, start_seven):
    house = await start_seven()
    providers[name].script(Fault.RATE_LIMIT, Reply("Worth the wait."))

    await house.ask("Hi", brain=name, master_chief=True)

    first, second = providers[name].calls
    assert second.at - first.at >= WAIT_SECONDS
    assert await house.texts() == ["Hi", "Worth the wait."]


@every_protocol
@pytest.mark.parametrize(
    ("fault", "calls", "code", "advice"),
    [
        (Fault.ERROR_IN_200, 3, "brain_failed", "Try again later"),
        (Fault.CUT, 3, "brain_failed", "stopped before the end"),
        (Fault.QUOTA, 1, "quota_exhausted", "Add credit"),
        (Fault.BAD_KEY, 1, "brain_misconfigured", "_API_KEY to a valid key"),
    ],
)
async def test_a_lasting_failure_is_one_clear_error_and_the_lane_moves_on(
    name, fault, calls, code, advice, providers, start_seven, logs
):
    house = await start_seven()
    providers[name].script(*[fault] * calls)

    failing, following = [await house.send(text, brain=name, master_chief=True) for text in ("First", "Second")]
    await house.reaches(following)

    [ending] = [event for event in await house.events(failing) if event.name in ("done", "error")]
    assert (ending.name, ending.data["code"]) == ("error", code)
    assert advice in ending.data["detail"]
    assert [call.messages for call in providers[name].calls] == [[("user", "First")]] * calls + [[("user", "Second")]]
    assert await house.texts() == ["Second", "Hello there."]
    assert KEY not in repr(logs)
    assert await house.keys_holding(KEY) == []


async def test_an_overflow_is_tried_again_with_less_history(providers, start_seven):
    house = await start_seven()
    for number in range(4):
        await house.ask(f"Question {number}", master_chief=True)
    providers["claude"].script(Fault.OVERFLOW)

    assert (await house.ask("And now?", brain="claude", master_chief=True))["state"] == "done"

    first, second = providers["claude"].calls
    assert (len(first.messages), second.messages) == (9, first.messages[4:])


async def test_an_ordinary_turn_falls_back_and_its_row_names_who_answered(providers, start_seven):
    house = await start_seven(claude={"fallback": ["ollama"]})
    providers["claude"].script(Fault.QUOTA)

    turns = [await house.ask("Hi", brain="claude") for _ in range(2)]

    assert [(turn["message"]["brain"], turn["message"]["model"]) for turn in turns] == [("ollama", "gemma4")] * 2
    assert len(providers["claude"].calls) == 1  # the second turn met it cooling down


@pytest.mark.parametrize("privacy", ["flag", "incognito", "conversation"])
@pytest.mark.parametrize("faults", [[Fault.QUOTA], [Fault.CUT] * 3], ids=["at once", "after retries"])
async def test_a_private_turn_whose_brain_fails_goes_to_no_other(privacy, faults, providers, start_seven):
    house = await start_seven(claude={"fallback": [name for name in VENDORS if name != "claude"]})
    providers["claude"].script(*faults * 2)
    private = {
        "flag": {"private": True},
        "incognito": {"host_context": {"incognito": True}},
        "conversation": {"conversation_id": await house.conversation(private=True)},
    }[privacy]

    # The second finds its brain cooling down, which would divert an ordinary turn.
    turns = [await house.ask("A secret", brain="claude", **private) for _ in range(2)]

    assert [(turn["state"], turn["brain"]) for turn in turns] == [("failed", "claude")] * 2
    assert [name for name, provider in providers.items() if provider.calls] == ["claude"]


async def test_the_example_brain_answers_behind_the_gate(start, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    house = await start(config_dir=EXAMPLE, **tomllib.loads((EXAMPLE / "chiefbus.toml").read_text()))

    await house.ask("Will it snow?", master_chief=True)
    refused = await house.post("Will it rain?", master_chief=True, automated=True)
    turn = await house.ask("Are you sure?", master_chief=True)

    assert refusal(refused) == (409, "automated_turn")
    assert (turn["message"]["brain"], turn["message"]["model"]) == ("oracle", "oracle-1")
    assert await house.texts() == ["Will it snow?", "Without a doubt.", "Are you sure?", "Ask again after breakfast."]
