"""Turns with tools, from the door to each vendor's socket and back."""

from contextlib import AsyncExitStack

import pytest

from tests.support.tools import Shop, add_worker, answer, approvals
from tests.support.vendors import Asked, Fault, Reply
from tests.support.vendors.brains import connected

PROTOCOLS = ["claude", "codex", "kimi", "gemini", "ollama"]
ROOM = {"conversation_id": "chief"}


def step(text, *actions):
    return Reply(text, "Hm.", calls=[Asked(f"shop__{action}", {"item": "milk"}) for action in actions])


@pytest.fixture
async def shopping(start):
    """Starts a household with a shop, on the first of these vendors. The others are its fallbacks."""
    async with AsyncExitStack() as stack:

        async def shopping(first, *others, **table):
            providers, brains = {}, {}
            for name in first, *others:
                providers[name], brains[name] = await stack.enter_async_context(connected(name, **table))
            tables = {name: provider.table | table for name, provider in providers.items()}
            tables[first]["fallback"] = list(others)
            house = await start(serve={}, brains=tables, mcp={"shop": {"command": "unused"}})
            house.shop = Shop()
            house.brain_worker = await add_worker(house, brains, house.shop)
            return house, *providers.values()

        yield shopping


@pytest.mark.parametrize("name", PROTOCOLS)
async def test_a_turn_of_parallel_steps_is_parked_and_another_worker_finishes_it(name, shopping):
    house, provider = await shopping(name)
    provider.script(Reply("Earlier."), step("Looking.", "look", "order"), step("", "pay", "steal"), Reply("Done."))
    await house.ask(brain=name, **ROOM)
    turn = await house.send(brain=name, **ROOM)
    (asked,) = await approvals(house)
    await house.brain_worker.stop()
    await house.report("A new report")

    async with connected(name, **provider.table) as (_, later):
        await add_worker(house, {name: later}, house.shop)
        await answer(house, asked, "approve")
        reply = (await house.reaches(turn))["message"]

    assert (reply["text"].split(), [call["status"] for call in reply["calls"]]) == (
        ["Looking.", "Done."],
        ["ok"] * 3 + ["error"],
    )
    assert (provider.rejections, len(provider.calls)) == ([], 4)
    assert provider.calls[-1].results[:3] == [f"did {each}" for each in house.shop.ran]


@pytest.mark.parametrize(("first", "second"), list(zip(PROTOCOLS, [*PROTOCOLS[1:], PROTOCOLS[0]], strict=True)))
async def test_a_fallback_in_mid_turn_is_told_the_calls_and_makes_its_own(first, second, shopping):
    house, failing, fallback = await shopping(first, second)
    failing.script(step("", "order"), Fault.QUOTA)
    fallback.script(step("", "look"), Reply("Done."))

    reply = (await house.ask(brain=first))["message"]

    assert (reply["brain"], reply["text"], house.shop.ran) == (second, "Done.", ["order milk", "look milk"])
    assert (failing.rejections, fallback.rejections) == ([], [])
    assert "did order milk" in fallback.calls[-1].messages[-1][1]
    assert fallback.calls[-1].results == ["did look milk"]


async def test_a_household_whose_model_takes_no_tools_still_gets_its_answers(shopping):
    house, provider = await shopping("ollama", model="smol")

    assert [(await house.ask(brain="ollama"))["message"]["text"] for _ in range(2)] == ["Hello there."] * 2
    assert ["tools" in call.body for call in provider.calls] == [True, False, False]
