"""A host tool's effect happens at most once, whatever befalls the connection or the app."""

import asyncio
import contextlib

import pytest

from chiefbus import ToolCall as Calls
from chiefbus_client import ToolCall
from tests.client.wire import EVENTS_BEGIN, Wire
from tests.support.harness import eventually
from tests.support.tools import answer

TAKEN = b'","call_id":'  # only in the answer to a claim or a result
SAME_REQUEST = {"external_request_id": "one"}


class CrashError(Exception):
    pass


class Till:
    """Counts effects at the tool's own end. An order of a `slow` item ends once `is_open` is set."""

    def __init__(self, slow=()):
        self.orders, self.slow, self.is_open = [], slow, asyncio.Event()

    async def order(self, item: str):
        self.orders.append(item)
        if item in self.slow:
            await self.is_open.wait()
        return f"Ordered {item}"


def order(item):
    return Calls("order", {"item": item})


@pytest.mark.parametrize(
    ("markers", "claims"),
    [
        pytest.param([EVENTS_BEGIN], 1, id="before the answer"),
        pytest.param([b'"host":true'], 1, id="within the call's event"),
        pytest.param([TAKEN], 2, id="the claim's answer"),
        pytest.param([b"event: tool_result"], 1, id="after the result"),
        pytest.param([b'"host":true', TAKEN, TAKEN, b"event: tool_result", b"event: done"], 3, id="again and again"),
    ],
)
async def test_a_cut_connection_repeats_no_call(calling, connect, markers, claims):
    house, till = await calling([order("milk")]), Till()
    async with Wire(house.url) as wire:
        for marker in markers:
            wire.cut_at(marker)
        reply = await connect(wire).thread("kitchen").ask("Milk", tools=[till.order])
    assert (reply.text, till.orders, wire.cuts, wire.count("/claim")) == ("ok", ["milk"], [], claims)


async def test_a_result_whose_answer_is_lost_is_sent_again_and_not_made_again(calling, connect):
    may_reply = asyncio.Event()
    house, till = await calling([order("milk")], [may_reply, order("eggs")]), Till(slow=["milk"])
    async with Wire(house.url) as wire, connect(wire).stream("Milk", tools=[till.order]) as stream:
        await eventually(lambda: till.orders)
        wire.cut_at(TAKEN)
        till.is_open.set()
        await eventually(lambda: wire.count("/result") == 2)
        may_reply.set()
        assert ((await stream.reply()).text, till.orders) == ("ok ok", ["milk", "eggs"])


async def test_a_restarted_app_runs_only_the_calls_that_nobody_has_claimed(calling, connect):
    house = await calling([order("ended")], [order("claimed")], [order("new")])
    till = Till(slow=["claimed"])
    with contextlib.suppress(CrashError):
        async with connect(house).thread("kitchen").stream("Shop", tools=[till.order], **SAME_REQUEST):
            await eventually(lambda: "claimed" in till.orders)
            raise CrashError

    till.is_open.set()
    async with Wire(house.url) as wire:
        thread = connect(wire).thread("kitchen")
        async with thread.stream("Shop", tools=[till.order], **SAME_REQUEST) as stream:
            _, claimed = [await next_call(stream) for _ in range(2)]
        assert wire.count(f"/{claimed.call_id}/claim") == 1  # leaving the block has waited for the door's no
        await answer(house, {"turn_id": stream.turn_id, "call_id": claimed.call_id}, "result", content="By hand")

        reply = await thread.ask("Shop", tools=[till.order], **SAME_REQUEST)
        assert await thread.ask("Shop", tools=[till.order], **SAME_REQUEST) == await thread.find("one") == reply
    assert [call.result for call in reply.calls] == ["Ordered ended", "By hand", "Ordered new"]
    assert till.orders == ["ended", "claimed", "new"]


async def next_call(stream):
    while not isinstance(event := await anext(stream), ToolCall):
        pass
    return event


@pytest.mark.parametrize("clients", [1, 2], ids=["one client", "two clients"])
async def test_of_two_listeners_one_runs_each_call(calling, connect, clients):
    items = ["eggs", "leeks", "milk"]
    house, till = await calling([order(item) for item in items]), Till(slow=items)
    async with Wire(house.url) as wire:
        apps = [connect(wire) for _ in range(clients)]
        asks = [app.thread("kitchen").ask("Shop", tools=[till.order], **SAME_REQUEST) for app in (apps[0], apps[-1])]
        replies = asyncio.gather(*asks)
        await eventually(lambda: wire.count("/claim") == 6 and len(till.orders) >= 3)
        till.is_open.set()
        first, second = await replies
    assert (first.text, second, sorted(till.orders)) == ("ok ok ok", first, items)


async def test_a_call_is_not_run_unless_its_claim_is_known_to_have_won(calling, connect, caplog):
    house, till = await calling([order("milk")]), Till()
    async with Wire(house.url) as wire:
        wire.cut_at(TAKEN)
        async with connect(wire, retry_seconds=0).stream("Milk", tools=[till.order]) as stream:
            await eventually(lambda: "was not answered" in caplog.text)
            await stream.cancel()
            assert ((await stream.reply()).calls[0].status, till.orders) == ("unknown", [])
    assert "milk" not in caplog.text.lower()
