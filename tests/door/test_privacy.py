import asyncio
import json

from chiefbus import PermanentError, Text
from tests.support.harness import AUTOMATED, MOM, HeldBrain, ScriptedBrain, eventually, until_event


async def listed(house, headers=None):
    page = (await house.http.get("/api/conversations", headers=headers)).json()
    return {each["id"] for each in page["conversations"]}


async def test_two_people_at_once_never_meet_in_a_prompt(start):
    brain = ScriptedBrain()
    house = await start(serve={"echo": brain})
    await house.report("dad report")
    places = {"dad": "chief", "mom": await house.conversation(MOM)}

    async def talk(person):
        headers = {"X-Viewer": person}
        for n in range(10):
            note = await house.upload(data=f"{person} file".encode(), headers=headers)
            await house.ask(f"{person} {n}", conversation_id=places[person], attachments=[note], headers=headers)

    await asyncio.gather(talk("dad"), talk("mom"))
    for person, other in (("dad", "mom"), ("mom", "dad")):
        prompts = [prompt for prompt in brain.prompts if prompt.conversation_id == places[person]]
        words = " ".join(text for p in prompts for text in (p.system, p.message, *(m.text for m in p.history)))
        assert (len(prompts), f"{person} 0" in words, other in words) == (10, True, False)


async def test_a_private_turn_runs_apart_from_the_conversation_that_it_names(start):
    brain = ScriptedBrain()
    house = await start(serve={"echo": brain})
    named = (await house.ask("in the open"))["conversation_id"]

    private = (await house.ask("one", conversation_id=named, host_context={"incognito": True}))["conversation_id"]
    assert (await house.ask("two", conversation_id=private))["conversation_id"] == private

    assert await house.texts(named) == ["in the open", "echo: in the open"]
    assert [[each.text for each in prompt.history] for prompt in brain.prompts[1:]] == [[], ["one", "echo: one"]]
    assert [prompt.private for prompt in brain.prompts] == [False, True, True]
    assert await listed(house) == {"chief", named}


async def test_an_expired_private_conversation_leaves_no_word_in_redis_or_the_logs(start, logs):
    held = HeldBrain()

    async def fails(prompt):
        yield Text(prompt.message)
        raise PermanentError("No")

    brains = {"echo": ScriptedBrain(), "grok": ScriptedBrain(fails), "ollama": held}
    house = await start(serve=brains, lifetimes={"private_seconds": 1.5}, workers={"lease_seconds": 3})
    private = await house.conversation(private=True, title="marzipan", client_id="marzipan-thread")
    running = await house.send("marzipan", conversation_id=private, brain="ollama")
    idle = await house.conversation(private=True)

    async def is_gone(conversation_id):
        return (await house.http.get(f"/api/conversations/{conversation_id}")).status_code == 404

    await eventually(lambda: is_gone(idle))
    assert (await house.turn(running))["state"] == "running"

    upload = await house.upload("marzipan.txt", b"marzipan")
    turn = {"conversation_id": private, "attachments": [upload], "external_request_id": "marzipan"}
    ids = [running, await house.send("marzipan", **turn), await house.send("marzipan", brain="grok", **turn)]
    held.release.set()
    assert (await house.reaches(ids[-1]))["state"] == "failed"
    assert await house.bus.dead.latest() == []

    await eventually(lambda: is_gone(private))
    assert await house.keys_holding("marzipan", private, upload, *ids) == []
    assert ids[-1] in json.dumps(logs)
    assert "marzipan" not in json.dumps(logs)


async def test_in_quiet_mode_the_owner_sees_only_what_is_screen_safe(house):
    safe, hidden, moms = (
        await house.conversation(screen_safe=True),
        await house.conversation(),
        await house.conversation(MOM),
    )
    await house.quiet()
    started = {await house.conversation(), (await house.ask())["conversation_id"]}
    by_jobs = {await house.conversation(AUTOMATED), (await house.ask(automated=True))["conversation_id"]}

    assert await listed(house) == {safe, *started}
    assert await listed(house, AUTOMATED) == {safe, hidden, moms, *started, *by_jobs}
    assert await listed(house, MOM) == {moms}
    assert (await house.post(conversation_id=hidden)).json()["code"] == "conversation_not_found"
    assert (await house.ask(conversation_id=hidden, automated=True))["state"] == "done"
    await house.quiet(False)
    assert await listed(house) == {"chief", safe, hidden, moms, *started, *by_jobs}


async def test_quiet_mode_ends_the_streams_that_it_hides_and_their_turns_still_finish(start):
    brain = HeldBrain()
    house = await start(serve={"echo": brain})
    door = await house.add_door()
    places = ["chief", await house.conversation(), await house.conversation(screen_safe=True)]
    ids = [await house.send(conversation_id=place) for place in places]

    async with door.following(ids[0]) as room, door.following(ids[1]) as hidden, door.following(ids[2]) as safe:
        for events in (room, hidden, safe):
            await until_event(events, "text")
        await house.quiet()
        assert [event.data["code"] async for event in room] == ["quiet_mode"]
        assert [event.data["code"] async for event in hidden] == ["turn_not_found"]
        brain.release.set()
        assert [event.name async for event in safe] == ["text", "done"]
    await house.quiet(False)
    assert [(await house.reaches(id))["state"] for id in ids] == ["done"] * 3


async def test_the_sender_of_a_turn_for_another_viewer_may_follow_it_and_no_more(house):
    events = await house.stream(internal_viewer_override="mom", private=True)
    turn_id, conversation_id = events[0].data["turn_id"], events[0].data["conversation_id"]
    assert (events[-1].name, (await house.turn(turn_id))["state"]) == ("done", "done")
    assert (await house.http.get(f"/api/conversations/{conversation_id}")).status_code == 404
    assert await house.texts(conversation_id, headers=MOM) == ["hello", "echo: hello"]

    moms_own = await house.ask(conversation_id=conversation_id, headers=MOM)
    assert (await house.turn(moms_own["turn_id"]))["code"] == "turn_not_found"


async def test_a_fan_out_may_share_one_request_id_and_one_upload_among_its_viewers(start):
    house = await start(household={"people": ["mom", "kid"]})
    turn = {"private": True, "external_request_id": "r1", "attachments": [await house.upload()]}
    answers = [await house.ask(internal_viewer_override=person, **turn) for person in ("mom", "kid")]
    assert len({answer["conversation_id"] for answer in answers}) == 2


async def test_an_upload_that_only_a_deleted_conversation_stored_expires_again(start):
    async def fails(prompt):
        raise PermanentError("No")
        yield

    house = await start(serve={"echo": ScriptedBrain(), "grok": ScriptedBrain(fails)})
    upload = await house.upload()
    await house.ask(attachments=[upload], brain="grok")
    private = await house.ask(attachments=[upload], private=True)
    blob = f"chiefbus:{{home}}:blob:{upload}"
    assert await house.redis.ttl(blob) == -1
    await house.http.delete(f"/api/conversations/{private['conversation_id']}")
    assert 0 < await house.redis.ttl(blob) <= 86_400


async def test_a_turn_in_the_inbox_is_its_senders_alone(start):
    house = await start(admission=False, door={"verdict_seconds": 0.1})
    turn_id = await house.send(private=True, headers=MOM)
    assert (await house.http.post(f"/api/turns/{turn_id}/cancel")).status_code == 404
    assert (await house.turn(turn_id, MOM))["state"] == "queued"


async def test_a_caller_whom_quiet_mode_cuts_off_learns_that_its_turn_was_admitted(start):
    brain = HeldBrain()
    house = await start(serve={"echo": brain})
    waiting = asyncio.create_task(house.post(conversation_id="chief"))
    await eventually(lambda: brain.prompts)
    (turn,) = (await house.http.get("/api/conversations/chief")).json()["open_turns"]
    await house.spoke(turn["turn_id"])
    await house.quiet()
    answer = (await waiting).json()
    assert (answer["code"], answer["turn_id"]) == ("quiet_mode", turn["turn_id"])
