"""Workers that die or freeze while their turns act. They are real processes, and the MCP server counts the effects."""

import asyncio
import shutil
import signal

import pytest

from tests.chaos.proxy import Proxy
from tests.support import ordering_brain
from tests.support.harness import ScriptedBrain, eventually, text_of
from tests.support.shop_server import CONNECTED, ShopServer
from tests.support.tools import answer, approvals

pytestmark = pytest.mark.slow

BEGUN_MARK = b'"call_id":"1-1"}'  # the end of a `BeginCall`
ORDERING = 'brains.acting.factory = "ordering_brain:Ordering"\n'
AGENT = '[brains.acting]\nfactory = "ordering_brain:Agent"\nrepeatable = false\nfallback = ["echo"]\n'
# Each turn's message names the point at which its worker is struck. With the status that its call must end in.
POINTS = {
    "pay while-parked": "ok",
    "order in-the-last-step": "ok",
    "order during-the-call": "unknown",
    "order after-its-result": "unknown",
    "order before-begun": "ok",
}


@pytest.fixture
def shop():
    with ShopServer() as shop:
        yield shop


@pytest.fixture
def deploy(start, new_redis, cli):
    """Starts a household with no worker for the brain `acting`, and points `cli` at it."""

    async def deploy(tables, lease_seconds, serve=None):
        redis = new_redis()
        shutil.copy(ordering_brain.__file__, cli.folder)
        (cli.folder / "calls.txt").touch()
        cli.configure(f"workers.lease_seconds = {lease_seconds}\n{tables}")
        cli.env["CHIEFBUS_REDIS_URL"] = redis.url
        workers = {"lease_seconds": lease_seconds}
        return await start(redis=redis, serve=serve or {}, default_brain="acting", workers=workers), redis

    return deploy


def model_calls(cli):
    return (cli.folder / "calls.txt").read_text().splitlines()


def release(cli, worker):
    (cli.folder / f"release-{worker.popen.pid}").touch()


def items(shop):
    return sorted(effect.item for effect in shop.effects)


async def start_worker(cli, **env):
    return await cli.spawn("worker", "brain", "acting", env=env).says(CONNECTED)


async def send(house, message):
    return await house.send(message, conversation_id=await house.conversation(), **request_of(message))


def request_of(message):
    return {"source": "test", "external_request_id": message}


async def bring_to_each_point(house, cli, shop, proxy):
    """One worker holds all the turns, so that one blow strikes them all. Returns their ids by message."""
    parked, last_step, during, after, before = POINTS
    turns = {parked: await send(house, parked)}
    await approvals(house)
    turns[last_step] = await send(house, last_step)
    await eventually(lambda: model_calls(cli)[-1].endswith(f" 2 {last_step}"))
    shop.hold("during-the-call")
    result = shop.hold("after-its-result")
    turns |= {during: await send(house, during), after: await send(house, after)}
    await eventually(lambda: len(shop.effects) == 3)

    proxy.stalls_at = BEGUN_MARK
    turns[before] = await send(house, before)
    await eventually(lambda: proxy.is_stalled)
    result.set()  # it goes to the worker, which cannot store it
    await eventually(lambda: "after-its-result" in shop.answered)
    assert items(shop) == ["after-its-result", "during-the-call", "in-the-last-step"]
    return turns


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
async def test_wherever_a_worker_is_struck_each_effect_happens_once(deploy, cli, shop, blow):
    house, redis = await deploy(ORDERING + shop.table, lease_seconds=4)
    async with Proxy(redis.port) as proxy:
        first, second = await asyncio.gather(start_worker(cli, CHIEFBUS_REDIS_URL=proxy.url), start_worker(cli))
        second.send_signal(signal.SIGSTOP)  # so that it takes none of the turns yet
        turns = await bring_to_each_point(house, cli, shop, proxy)
        first.send_signal(blow)

        second.send_signal(signal.SIGCONT)
        [waiting] = await approvals(house)
        assert (await answer(house, waiting, "approve")).status_code == 200
        last_steps = {f"{second.popen.pid} 2 {message}" for message in POINTS}
        await eventually(lambda: last_steps <= set(model_calls(cli)))

        # All that the first one was in the middle of goes on, while the turns still run elsewhere.
        proxy.resume()
        shop.hold("during-the-call").set()
        if blow == signal.SIGSTOP:
            release(cli, first)
            first.send_signal(signal.SIGCONT)
            await eventually(lambda: first.output.count('"outcome":"lost"') == len(POINTS) - 1)
        release(cli, second)

        for message, status in POINTS.items():
            events, turn = await house.events(turns[message]), await house.turn(turns[message])
            _, reply = await house.rows(turn["conversation_id"])
            assert text_of(events) == reply["text"] == f"On it. {second.popen.pid} {status}", message
            assert [call["status"] for call in reply["calls"]] == [status]
            told = [event.name for event in events if event.name.startswith("tool_")]
            assert told == ["tool_call", "tool_result"]
            assert [call for call in model_calls(cli) if call.endswith(f" 1 {message}")] == [
                f"{first.popen.pid} 1 {message}"
            ]
    assert items(shop) == sorted(message.split()[1] for message in POINTS)


async def assert_stored_as_crashed(house, turn_id, message, text):
    """Returns its reply."""
    events, turn = await house.events(turn_id), await house.turn(turn_id)
    again = await house.ask(message, conversation_id=turn["conversation_id"], **request_of(message))
    _, reply = await house.rows(turn["conversation_id"])
    assert (turn["state"], events[-1].name) == ("done", "done")
    assert (reply["status"], reply["error"]["code"]) == ("truncated", "worker_crashed")
    assert text_of(events) == reply["text"]
    assert reply["text"].startswith(text)
    assert again["message"] == reply
    assert await house.bus.dead.latest() == []
    return reply


async def test_a_turn_that_kills_five_workers_after_a_write_is_stored(deploy, cli, shop):
    house, _ = await deploy(ORDERING + shop.table, lease_seconds=2)
    worker = await start_worker(cli)
    turn = await send(house, "order poison")
    for _ in range(4):
        assert await worker.exit_status() == -signal.SIGKILL
        worker = cli.spawn("worker", "brain", "acting")

    reply = await assert_stored_as_crashed(house, turn, "order poison", "On it. ")
    assert [call["status"] for call in reply["calls"]] == ["ok"]
    assert [call.split()[1] for call in model_calls(cli)] == ["1", *"22222"]
    assert items(shop) == ["poison"]


async def test_a_brain_that_is_not_repeatable_is_not_run_again_after_kill_9(deploy, cli):
    spare = ScriptedBrain()
    house, _ = await deploy(AGENT, lease_seconds=1.5, serve={"echo": spare})
    worker = await cli.start("worker", "brain", "acting")
    turn = await send(house, "pizza")
    await house.spoke(turn)
    await house.add_brains({"acting": spare})
    await worker.stop(signal.SIGKILL)

    await assert_stored_as_crashed(house, turn, "pizza", "Ordered.")
    assert (len(model_calls(cli)), spare.prompts) == (1, [])
