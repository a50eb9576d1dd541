"""Turns over a connection that may be cut anywhere."""

import asyncio

import httpx
import pytest

from chiefbus import Reasoning as Thought
from chiefbus import RetryError, SafetyError
from chiefbus import Text as Words
from chiefbus_client import (
    Done,
    Reasoning,
    Reset,
    Started,
    Text,
    TurnFailedError,
    UnavailableError,
    UnreachableError,
)
from tests.client.wire import EVENTS_BEGIN, Wire
from tests.support.harness import eventually


async def until_text(stream):
    while not isinstance(await anext(stream), Text):
        pass


async def test_a_stream_yields_typed_events_and_ends_with_the_stored_reply(house, client, brain):
    async def script(prompt):
        yield Thought("hm")
        yield Words("[emotion:happy] Butter.\u2028Salt.\n\n버터")

    brain.script = script
    thread = client.thread("kitchen")
    async with thread.stream("leeks?", pippa_avatar_preset="chef") as stream:
        events = [event async for event in stream]
        reply = await stream.reply()

    assert (type(events[0]), events[0].brain) == (Started, "echo")
    assert events[1:] == [Reasoning(text="hm"), Text(text="Butter.\u2028Salt.\n\n버터"), Done(message=reply)]
    assert (reply.emotion, reply.source, reply.text) == ("happy", "sizzle", stream.text)
    assert (reply.turn_id, reply.external_request_id) == (stream.turn_id, stream.external_request_id)
    assert (await house.rows(stream.conversation_id))[-1]["id"] == reply.id


@pytest.mark.parametrize(
    ("markers", "sends", "resumes"),
    [
        pytest.param([EVENTS_BEGIN], 2, 0, id="before the answer"),
        pytest.param([b'"conversation_id"'], 2, 0, id="within the first event"),
        pytest.param([b'"last"'], 1, 1, id="mid-stream"),
        pytest.param([b"event: done"], 1, 1, id="after the commit"),
        pytest.param([EVENTS_BEGIN, b'"first "', EVENTS_BEGIN, b'"last"', b'"role"'], 2, 4, id="again and again"),
    ],
)
async def test_a_cut_connection_gives_the_same_stored_reply_from_one_model_call(
    client, wire, brain, markers, sends, resumes
):
    async def script(prompt):
        yield Words("first ")
        yield Thought("keeps the two pieces apart")
        yield Words("last")

    brain.script, thread = script, client.thread("kitchen")
    for marker in markers:
        wire.cut_at(marker)

    reply = await thread.ask("leeks?")

    assert (wire.cuts, wire.count("/chat"), wire.count("/events")) == ([], sends, resumes)
    assert [(row.text, row == reply) for row in await thread.history()] == [("leeks?", False), ("first last", True)]
    assert len(brain.prompts) == 1


async def test_a_stream_cut_while_the_model_writes_repeats_and_loses_no_event(client, wire, held):
    async def release_once_resumed():
        await eventually(lambda: wire.count("/events"))
        held.release.set()

    wire.cut_at(b'"first "')
    async with asyncio.TaskGroup() as tasks, client.stream("leeks?", brain="held") as stream:
        tasks.create_task(release_once_resumed())
        events = [event async for event in stream]

    assert [type(event) for event in events] == [Started, Text, Text, Done]
    assert stream.text == "first last"
    assert len(held.prompts) == 1


@pytest.mark.parametrize("marker", [EVENTS_BEGIN, b"event: text"], ids=["resent", "resumed"])
async def test_a_reply_whose_events_expired_during_the_cut_still_arrives_as_text(house, client, wire, brain, marker):
    async def reply_is_all_that_is_left():
        await eventually(lambda: house.rows(conversation_id))
        [events] = await house.redis.keys("*:events:*")
        await house.redis.expire(events, 0)

    conversation_id = await house.conversation()
    wire.cut_at(marker, once=reply_is_all_that_is_left)
    async with client.stream("leeks?", conversation_id=conversation_id) as stream:
        *_, text, done = [event async for event in stream]

    assert text.text == done.message.text == stream.text == "echo: leeks?"
    assert (stream.turn_id, stream.conversation_id) == (done.message.turn_id, conversation_id)
    assert (wire.cuts, len(brain.prompts)) == ([], 1)


async def test_a_reset_drops_the_text_so_far(client, brain):
    heard = asyncio.Event()

    async def script(prompt):
        if len(brain.prompts) == 1:
            yield Words("a false start")
            await heard.wait()
            raise RetryError("overloaded")
        yield Words("the answer")

    brain.script, shown = script, []
    async with client.stream("leeks?") as stream:
        async for event in stream:
            if isinstance(event, Text | Reset):
                shown.append(stream.text)
                heard.set()

    assert shown == ["a false start", "", "the answer"]


async def test_a_turn_outlives_its_door(house, client, wire, held):
    async with client.stream("leeks?", brain="held") as stream:
        await until_text(stream)
        second_door = await house.add_door()
        await house.door.stop()
        wire.door_url = second_door.url
        held.release.set()
        assert (await stream.reply()).text == stream.text == "first last"
    assert (wire.count("/chat"), len(held.prompts)) == (1, 1)


async def test_a_turn_is_resent_until_admission_is_back(start, connect, brain):
    house = await start(serve={"echo": brain}, admission=False, door={"verdict_seconds": 0.05})
    async with Wire(house.url) as wire:
        with pytest.raises(UnavailableError, match="admission_unavailable"):
            await connect(house, retry_seconds=0).ask("impatient")
        asking = asyncio.create_task(connect(wire).ask("patient"))
        await eventually(lambda: wire.count("/chat") > 1)
        await house.add_admission()
        assert (await asking).text == "echo: patient"
    assert [prompt.message for prompt in brain.prompts] == ["patient"]


async def test_a_turn_waits_out_a_restart_of_redis(start, connect, new_redis, brain):
    redis = new_redis(appendonly="yes", appendfsync="always")
    house = await start(serve={"echo": brain}, redis=redis)
    async with Wire(house.url) as wire:
        redis.kill()
        asking = asyncio.create_task(connect(wire).ask("leeks?"))
        await eventually(lambda: wire.count("/chat") > 1)
        redis.start()
        assert (await asking).text == "echo: leeks?"
    assert len(brain.prompts) == 1


async def test_when_the_retries_run_out_the_error_names_the_request_to_look_for(house, wire, connect, held):
    thread = connect(wire, retry_seconds=0).thread("kitchen")
    wire.cut_at(b'"first "')
    with pytest.raises(UnreachableError) as caught:
        await thread.ask("leeks?", brain="held")

    held.release.set()
    assert (await thread.find(caught.value.external_request_id)).text == "first last"


async def test_a_failed_turn_raises_its_code_and_stores_no_reply(client, brain):
    async def script(prompt):
        yield Words("Well")
        raise SafetyError("The model declined.")

    brain.script, thread = script, client.thread("kitchen")
    with pytest.raises(TurnFailedError) as caught:
        await thread.ask("leeks?")

    assert (caught.value.code, caught.value.detail) == ("safety_refusal", "The model declined.")
    assert await thread.find(caught.value.external_request_id) is None
    assert (await client.cancel(caught.value.turn_id)).state == "failed"


async def test_cancelling_keeps_a_running_turns_text_and_nothing_of_a_waiting_one(client):
    thread = client.thread("kitchen")
    async with thread.stream("one", brain="held") as running, thread.stream("two") as waiting:
        await until_text(running)
        assert (await waiting.cancel()).state == (await running.cancel()).state == "cancelled"
        with pytest.raises(TurnFailedError, match="cancelled"):
            await waiting.reply()
        reply = await running.reply()

    assert (reply.text, reply.status) == ("first ", "cancelled")
    assert len(await thread.history()) == 2


async def test_a_timeout_on_one_event_does_not_end_the_stream(client, held):
    async with client.stream("leeks?", brain="held") as stream:
        await until_text(stream)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(stream), 0.01)
        held.release.set()
        assert (await stream.reply()).text == stream.text == "first last"


async def test_a_stream_used_outside_its_block_says_so(client):
    stream = client.stream("leeks?")
    with pytest.raises(RuntimeError, match="async with"):
        await anext(stream)
    async with stream:
        pass
    with pytest.raises(RuntimeError, match="left before its end"):
        await stream.reply()


async def test_a_stream_that_is_resumed_past_its_end_still_gives_the_reply(house, wire, connect, held):
    statuses = []

    class FarAhead(httpx.AsyncHTTPTransport):
        async def handle_async_request(self, request):
            if "last-event-id" in request.headers:
                request.headers["last-event-id"] = "50"
            response = await super().handle_async_request(request)
            statuses.append(response.status_code)
            if response.status_code == 204:
                del response.headers["content-type"]  # as a proxy may
            return response

    wire.cut_at(b"last", once=lambda: eventually(house.rows))
    client = connect(wire, transport=FarAhead(verify=False))
    async with client.stream("Hello", conversation_id="chief", brain="held") as stream:
        held.release.set()
        assert ((await stream.reply()).text, stream.text) == ("first last", "first last")
    assert 204 in statuses
