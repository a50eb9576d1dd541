"""A built-in brain with `repeatable = false` is never sent again what it may have acted on."""

import pytest

from schemas.brains import BrainError, Tool
from tests.support.vendors import Raw
from tests.support.vendors.brains import ask, connected, text_of
from tests.support.vendors.vendor import refusal, sse

TURN = {"tools": [Tool("weather", "", {})], "reasoning_effort": "low"}
OBJECTIONS = ["Unknown field: stream_options", "Bad reasoning effort", "Bad schema", "It does not support tools"]


def error(words):
    return {"error": {"type": "invalid_request_error", "message": words}}


async def test_it_never_uses_a_connection_again():
    async with connected("kimi", repeatable=False) as (provider, brain):
        await ask(brain)
        provider.script(refusal(408, {}))
        with pytest.raises(BrainError):
            await ask(brain)

    assert (len(provider.calls), provider.connections) == (2, 2)


@pytest.mark.parametrize(
    "answer",
    [
        *(pytest.param(Raw([sse(error(words))]), id=f"in a 200: {words}") for words in OBJECTIONS),
        pytest.param(refusal(500, error("It does not support tools")), id="500"),
        pytest.param(refusal(408, error("It does not support tools")), id="408"),
        pytest.param(refusal(400, error("Nope.")), id="no field named"),
        pytest.param(refusal(400, error("Its summary failed.")), id="a field that was not sent"),
    ],
)
async def test_a_failure_that_may_follow_an_act_is_final(answer):
    async with connected("kimi", repeatable=False) as (provider, brain):
        provider.script(answer)
        with pytest.raises(BrainError):
            await ask(brain, **TURN)

    assert len(provider.calls) == 1


@pytest.mark.parametrize("words", OBJECTIONS)
async def test_a_request_that_is_turned_away_over_a_field_goes_again(words):
    async with connected("kimi", repeatable=False) as (provider, brain):
        provider.script(refusal(400, error(words)))
        assert text_of(await ask(brain, **TURN)) == "Hello there."


@pytest.mark.parametrize(("repeatable", "messages"), [(True, 1), (False, 0)])
async def test_a_check_sends_it_no_message(repeatable, messages):
    async with connected("glm", repeatable=repeatable) as (provider, brain):
        await brain.check()

    assert len(provider.calls) == messages
