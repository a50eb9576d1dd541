"""Resuming a stream that has nothing more to give."""

import pytest

from chiefbus.runtime.remote import Remote
from tests.client.wire import Wire
from tests.support.harness import MOM, HeldBrain, eventually, refusal


def resume(house, turn_id, after, headers=None):
    return house.http.get(f"/api/turns/{turn_id}/events", headers={"Last-Event-ID": str(after)} | (headers or {}))


@pytest.mark.parametrize("have_events_expired", [False, True])
@pytest.mark.parametrize("ending", ["done", "cancelled"])
async def test_an_ended_turn_has_no_content_from_its_last_event_on(start, ending, have_events_expired):
    house = await start(serve={"echo": (brain := HeldBrain())})
    turn_id = await house.send(conversation_id="chief")
    if ending == "cancelled":
        turn_id = await house.send(conversation_id="chief")
        await house.http.post(f"/api/turns/{turn_id}/cancel")
    brain.release.set()
    last = int((await house.events(turn_id))[-1].id)
    if have_events_expired:
        assert await house.redis.delete(f"chiefbus:{{home}}:events:{turn_id}")

    statuses = [(await resume(house, turn_id, after)).status_code for after in (last - 1, last, last + 50)]
    assert statuses == [200, 204, 204]
    assert refusal(await resume(house, turn_id, last, MOM)) == (404, "turn_not_found")


async def test_an_open_turn_is_waited_for_at_its_latest_event(start):
    house = await start(serve={"echo": (brain := HeldBrain())})
    await house.spoke(turn_id := await house.send())
    async with house.following(turn_id, {"Last-Event-ID": "3"}) as events:
        brain.release.set()
        assert [event.name async for event in events][-1] == "done"


async def test_the_command_line_gets_the_reply_though_it_resumes_past_the_end(start, monkeypatch):
    house = await start(serve={"echo": (brain := HeldBrain())})
    async with Wire(house.url) as wire, Remote(wire.url) as remote:
        exchange = remote._exchange

        def far_ahead(method, path, **options):
            if "headers" in options:
                options["headers"] = {"Last-Event-ID": "50"}
            return exchange(method, path, **options)

        monkeypatch.setattr(remote, "_exchange", far_ahead)
        wire.cut_at(b"last", once=lambda: eventually(house.rows))
        async for name, data in remote.chat("/api/chat", {"message": "Hello", "conversation_id": "chief"}):
            brain.release.set()
            last = name, data
    assert (last[0], last[1]["message"]["text"], wire.count("/events")) == ("done", "first last", 1)
