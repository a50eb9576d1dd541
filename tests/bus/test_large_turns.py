"""Many large values at once travel in batches of bounded size.

A batch that is too large would outlast its timeout and be tried again for ever. In place of a clock, this Redis hangs
up on any answer over 8 MiB.
"""

import asyncio

import httpx
import pytest

from schemas.envelopes import TurnEnvelope
from schemas.names import new_id
from tests.support.harness import ScriptedBrain

MIB = 2**20
COUNT = 24
ROOM = "/api/conversations/chief"


@pytest.fixture
async def house(start, new_redis):
    house = await start(redis=new_redis(), serve={}, admission=False)
    await house.redis.config_set("client-output-buffer-limit", "normal 8mb 0 0")
    return house


@pytest.mark.parametrize("small_first", [0, 200])
@pytest.mark.parametrize("message", ["x" * MIB, '"' * (MIB // 2)], ids=["letters", "quotes"])
@pytest.mark.slow
async def test_a_backlog_of_large_turns_is_admitted_and_answered_in_order(house, message, small_first):
    await (await house.add_brains()).stop()  # so that turns are admitted for it, and pile up
    for _ in range(small_first):
        await house.xadd({"source": "job", "line": "small"}, kind="report")
    ids = [await house.xadd({"message": f"{n} {message}"}) for n in range(COUNT)]
    await house.add_admission()
    await house.inbox_drained()

    await house.add_brains({"echo": (brain := ScriptedBrain(concurrency=COUNT, context_tokens=MIB))})
    assert [(await house.reaches(id))["state"] for id in ids] == ["done"] * COUNT
    assert [prompt.message for prompt in brain.prompts] == [f"{n} {message}" for n in range(COUNT)]


async def test_many_listeners_each_get_a_large_reply(house):
    await house.add_brains()
    await house.add_admission()
    turn = await house.ask("x" * MIB)
    snapshots = await asyncio.gather(*(house.bus.turns.get(turn["turn_id"]) for _ in range(COUNT)))
    assert [snapshot.view().message.text for snapshot in snapshots] == [turn["message"]["text"]] * COUNT


async def test_large_turns_that_are_sent_together_do_not_share_one_script_run(house):
    await house.redis.config_set("slowlog-log-slower-than", 0)
    await house.redis.config_set("slowlog-max-len", 10_000)
    envelopes = [TurnEnvelope(v=1, kind="turn", id=new_id(), body={"message": "x" * MIB}) for _ in range(COUNT)]
    assert await asyncio.gather(*map(house.bus.inbox.submit_turn, envelopes)) == [True] * COUNT
    runs = [entry["command"] for entry in await house.redis.slowlog_get(10_000) if entry["command"].startswith(b"EVAL")]
    assert max(run.count(b'{"envelope"') for run in runs) == 2


@pytest.mark.slow
async def test_a_page_of_large_rows_comes_whole_though_no_answer_of_redis_could_hold_it(house):
    await house.add_brains()
    await house.add_admission()
    for number in range(8):
        await house.ask(f"{number}" * MIB, conversation_id="chief")
    pages = await asyncio.gather(*(house.texts() for _ in range(4)))
    assert pages == [[text for number in range(8) for text in (f"{number}" * MIB, "echo: " + f"{number}" * MIB)]] * 4


@pytest.mark.parametrize("between", [lambda house: house.quiet(), lambda house: house.http.delete(ROOM)])
async def test_a_large_page_is_cut_off_once_its_rows_are_hidden_or_deleted(house, between):
    await house.add_brains()
    await house.add_admission()
    for _ in range(8):
        await house.ask("x" * 2 * MIB, conversation_id="chief")
    async with house.http.stream("GET", f"{ROOM}/messages") as page:
        await between(house)
        with pytest.raises(httpx.RemoteProtocolError):
            await page.aread()
