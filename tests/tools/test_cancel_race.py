"""A cancel that reaches Redis just before a step does, and its worker only afterwards."""

import asyncio

from chiefbus import Text
from tests.support.harness import text_of
from tests.support.tools import CallingBrain, Shop, add_worker, shop


async def test_a_cancel_just_ahead_of_the_first_step_keeps_what_was_said(start, monkeypatch):
    house, source, go_on = await start(serve={}), Shop(), asyncio.Event()
    worker = await add_worker(house, CallingBrain([Text("On it."), go_on, shop("order")]), source)
    record_step = worker.bus.journals.record_step

    async def after_a_cancel(turn, *arguments, **options):
        return (await asyncio.gather(worker.bus.turns.cancel(turn.id), record_step(turn, *arguments, **options)))[1]

    monkeypatch.setattr(worker.bus.journals, "record_step", after_a_cancel)
    turn = await house.send("milk", master_chief=True)
    await house.spoke(turn)
    go_on.set()

    events = await house.events(turn)
    assert (await house.turn(turn))["state"] == "cancelled"
    assert await house.texts() == ["milk", text_of(events)] == ["milk", "On it."]
    assert source.ran == []
    assert await house.keys_holding(":journal:") == []
