"""A key that is deleted or spoilt costs the turn that it belongs to, and no other."""

import asyncio
import json

import pytest

from bus.claims import Wanted
from tests.support.harness import HeldBrain, ScriptedBrain, eventually, refusal
from workers.jobs.worker import JobsWorker

PREFIX = "chiefbus:{home}:"
QUICK = {"lease_seconds": 0.9}


async def delete(redis, key):
    await redis.delete(key)


async def garble(redis, key):
    await redis.set(key, "{not json")


async def hollow(redis, key):
    await redis.set(key, json.dumps({"id": key.rpartition(":")[2]}))


async def retype(redis, key):
    await redis.delete(key)
    await redis.sadd(key, "another type")


async def add_unknown_field(redis, key):
    envelope = json.loads(await redis.get(key))
    envelope["body"]["from_the_future"] = True
    await redis.set(key, json.dumps(envelope))


@pytest.fixture
async def idle(start):
    """A household whose turns are admitted, and then wait for a brain worker."""
    house = await start(workers=QUICK)
    await house.brain_worker.stop()
    return house


async def states(house, turns):
    return [(await house.reaches(turn))["state"] for turn in turns]


@pytest.mark.parametrize("position", [0, 1], ids=["head", "behind"])
@pytest.mark.parametrize(
    ("kind", "spoil", "code"),
    [
        ("turn", delete, "internal_error"),
        ("turn", garble, "internal_error"),
        ("turn", retype, "internal_error"),
        ("events", retype, "internal_error"),
        ("envelope", delete, "invalid_envelope"),
        ("envelope", garble, "invalid_envelope"),
        ("envelope", add_unknown_field, "invalid_envelope"),
    ],
)
async def test_a_damaged_waiting_turn_fails_alone(idle, kind, spoil, code, position):
    thread = await idle.conversation()
    lane = [await idle.send(f"m{n}", conversation_id=thread) for n in range(3)]
    innocent = await idle.send("innocent", conversation_id="chief")
    damaged = lane.pop(position)
    await spoil(idle.redis, f"{PREFIX}{kind}:{damaged}")
    assert (await idle.http.get("/api/status")).status_code == 200

    await idle.add_brains()
    assert await states(idle, [innocent, *lane]) == ["done"] * 3
    assert (await idle.turn(damaged))["error"]["code"] == code
    assert [(letter.id, letter.code) for letter in await idle.bus.dead.latest()] == [(damaged, code)]
    assert (await idle.texts(thread))[::2] == [f"m{n}" for n in range(3) if n != position]
    assert not [
        key for kind in ("lane", "waiting", "ready", "envelope") for key in await idle.redis.keys(f"*:{kind}:*")
    ]


@pytest.mark.parametrize("redis", [None, "memory"])
@pytest.mark.parametrize("spoil", [delete, hollow])
async def test_the_words_of_a_turn_that_lost_its_record_can_be_retried(start, redis, spoil):
    house = await start(redis=redis, workers=QUICK)
    await house.brain_worker.stop()
    turn = await house.send("Feed the cat", conversation_id="chief", external_request_id="r1")
    await spoil(house.redis, f"{PREFIX}turn:{turn}")
    await house.add_brains()
    await eventually(house.bus.dead.latest)

    retried = (await house.http.post(f"/api/dead/{turn}/retry")).json()["turn_id"]
    assert (await house.reaches(retried))["message"]["text"] == "echo: Feed the cat"


async def test_a_private_turn_that_lost_its_record_leaves_no_words(idle):
    turn = await idle.send("a secret", private=True)
    await delete(idle.redis, f"{PREFIX}turn:{turn}")
    assert (await idle.reaches(turn))["state"] == "failed"
    assert await idle.keys_holding("a secret") == []


async def test_a_lane_moves_on_when_every_key_of_its_head_is_gone(idle):
    gone, behind = [await idle.send(conversation_id="chief") for _ in range(2)]
    await idle.redis.delete(*await idle.redis.keys(f"*:{gone}"))
    await idle.add_brains()
    assert await states(idle, [behind]) == ["done"]


async def test_a_running_turn_that_lost_its_record_is_stopped_and_its_lane_moves_on(start):
    house = await start(serve={"echo": (brain := HeldBrain())}, workers=QUICK)
    running, behind = [await house.send(conversation_id="chief") for _ in range(2)]
    await house.spoke(running)
    await delete(house.redis, f"{PREFIX}turn:{running}")
    await eventually(lambda: len(brain.prompts) == 2 and brain.interrupted)
    brain.release.set()
    assert (await states(house, [running, behind]), brain.interrupted) == (["failed", "done"], 1)


@pytest.mark.parametrize(("kind", "spoil"), [("rows", retype), ("pairs", retype), ("conversation", garble)])
async def test_a_commit_that_fails_spares_those_in_the_same_run(start, logs, kind, spoil):
    house = await start(serve={"echo": (brain := HeldBrain())}, workers=QUICK)
    threads = [await house.conversation() for _ in range(3)]
    turns = [await house.send(conversation_id=thread) for thread in threads]
    await asyncio.gather(*map(house.spoke, turns))
    await spoil(house.redis, f"{PREFIX}{kind}:{threads[1]}")
    brain.release.set()

    assert await states(house, turns[::2]) == ["done", "done"]
    assert [letter.id for letter in await eventually(house.bus.dead.latest)] == [turns[1]]
    assert len(brain.prompts) == 3
    (entry, *_) = [entry for entry in logs if entry["event"] == "script failed"]
    assert (entry["turn"], entry["script"]) == (turns[1], "commit")
    assert "commit.lua:" in entry["reason"]
    assert not await house.redis.keys("*:lane:*")


async def test_a_verdict_that_fails_spares_the_rest_of_its_batch(start):
    house = await start(admission=False)
    spoilt = await house.conversation()
    await retype(house.redis, f"{PREFIX}lane:{spoilt}")
    turns = [await house.xadd({"message": "hi", "conversation_id": id}) for id in ("chief", spoilt, "chief")]
    await house.add_admission()
    assert await states(house, turns) == ["done", "refused", "done"]
    assert [(letter.id, letter.retryable) for letter in await house.bus.dead.latest()] == [(turns[1], True)]


async def test_a_conversation_that_does_not_parse_is_missing_and_admission_lives(house):
    await garble(house.redis, f"{PREFIX}conversation:{(spoilt := await house.conversation())}")
    assert refusal(await house.post(conversation_id=spoilt)) == (404, "conversation_not_found")
    assert [each["id"] for each in (await house.http.get("/api/conversations")).json()["conversations"]] == ["chief"]
    assert (await house.ask())["state"] == "done"


async def test_a_damaged_row_is_left_out_of_pages_and_prompts(house):
    for message in ("one", "two"):
        await house.ask(message, conversation_id="chief")
    await house.redis.hset(f"{PREFIX}rows:chief", "2", "{not json")
    await house.brain_worker.stop()
    await house.add_brains({"echo": (brain := ScriptedBrain())})
    await house.ask("three", conversation_id="chief")
    assert [message.text for message in brain.prompts[0].history] == ["two", "echo: two"]
    assert (await house.texts())[:2] == ["one", "two"]


async def test_a_letter_that_this_version_cannot_read_is_kept_and_says_so(idle):
    turn = await idle.send()
    await add_unknown_field(idle.redis, f"{PREFIX}envelope:{turn}")
    await idle.add_brains()
    assert "from_the_future: unknown field" in (await idle.reaches(turn))["error"]["detail"]
    assert refusal(await idle.http.post(f"/api/dead/{turn}/retry")) == (409, "not_retryable")
    assert await idle.bus.dead.count() == 1


async def test_deleting_a_conversation_with_a_damaged_turn_leaves_no_words(idle):
    turns = [await idle.send("a secret", conversation_id="chief") for _ in range(3)]
    await delete(idle.redis, f"{PREFIX}turn:{turns[1]}")
    assert (await idle.http.delete("/api/conversations/chief")).status_code == 200
    await idle.add_brains()
    assert (await idle.ask(conversation_id="chief"))["state"] == "done"
    assert await idle.keys_holding("a secret") == []


async def test_one_sweep_erases_no_more_than_its_budget(start, new_redis):
    house = await start(redis=new_redis(), serve={}, admission=False)
    async with house.redis.pipeline() as writes:
        for chain in range(5):
            for number in range(1000):
                record = {"id": f"{chain}-{number}", "conversation": f"c{chain}", "last_event": 1}
                writes.set(f"{PREFIX}turn:{record['id']}", json.dumps(record | {"previous": f"{chain}-{number + 1}"}))
            writes.zadd(f"{PREFIX}timers", {f"erase:c{chain} {chain}-0": 0})
        await writes.execute()

    left = []
    while await house.redis.zcard(f"{PREFIX}timers"):
        await house.bus.roster.sweep({})
        left.append(len(await house.redis.keys("*:turn:*")))
    assert [round(count, -2) for count in left] == [3000, 1000, 0]


async def test_a_renewal_that_fails_is_logged_once(start, new_redis, logs):
    house = await start(redis=(server := new_redis()), serve={"echo": HeldBrain()}, workers=QUICK)
    await house.spoke(await house.send())
    server.kill()
    await eventually(lambda: any(entry["event"] == "leases not renewed" for entry in logs))
    server.start()
    await eventually(lambda: any(entry["event"] == "Redis is back" for entry in logs))
    assert [entry["turns"] for entry in logs if entry["event"] == "leases not renewed"] == [1]


async def test_leases_lapse_though_they_were_given_while_redis_clock_ran_a_day_ahead(idle):
    turn = await idle.send()
    await idle.admission.stop()
    await idle.bus.claims.claim("echo", Wanted(slots=1, automated=0, suspect=False))
    roster = json.loads(await idle.redis.get(f"{PREFIX}roster"))
    roster["swept_at"] = roster["grace_until"] = tomorrow = int(await idle.bus.link.now() + 86_400) * 1000
    await idle.redis.set(f"{PREFIX}roster", json.dumps(roster))
    await idle.redis.zadd(f"{PREFIX}timers", {f"lease:{turn}": tomorrow + 900})

    await idle.add_brains()
    assert await states(idle, [turn]) == ["done"]


async def test_turns_expire_though_an_entry_was_queued_while_the_clock_ran_a_day_ahead(start):
    house = await start(workers=QUICK, limits={"wait_seconds": 0.2})
    await house.brain_worker.stop()
    await house.redis.xadd(f"{PREFIX}inbox", {"message": "{}"}, id=f"{int(await house.bus.link.now()) + 86_400}000-0")
    assert await states(house, [await house.send()]) == ["expired"]


@pytest.mark.parametrize("is_written_off", [False, True])
async def test_a_lost_record_does_not_keep_earlier_turns_from_a_delete(start, is_written_off):
    house = await start(workers=QUICK)
    await house.ask("a secret", conversation_id="chief")
    await house.brain_worker.stop()
    await delete(house.redis, f"{PREFIX}turn:{await house.send('a secret', conversation_id='chief')}")
    if is_written_off:
        await eventually(house.bus.dead.latest)
    await house.http.delete("/api/conversations/chief")
    assert await house.keys_holding("a secret") == []


async def test_a_fault_after_the_rows_are_stored_leaves_the_turn_done(start):
    house = await start(serve={"echo": (brain := HeldBrain())}, workers=QUICK)
    await house.spoke(turn := await house.send("pay", conversation_id="chief"))
    await retype(house.redis, f"{PREFIX}lane:chief")
    brain.release.set()
    assert (await house.reaches(turn))["message"]["text"] == "first last"
    assert (await house.texts(), await house.bus.dead.count()) == (["pay", "first last"], 0)


async def test_a_turn_that_could_not_be_admitted_does_not_stay_in_its_lane(house):
    await retype(house.redis, f"{PREFIX}ready:echo:people")
    assert refusal(await house.post(conversation_id="chief")) == (500, "internal_error")
    await delete(house.redis, f"{PREFIX}ready:echo:people")
    assert (await house.ask(conversation_id="chief"))["state"] == "done"


@pytest.mark.parametrize(("key", "value"), [("job:a", "{bad"), ("job:a", '{"run":7}'), ("roster", '{"brains":{}}')])
async def test_no_worker_ends_over_a_damaged_job_or_roster(start, key, value):
    house = await start(workers=QUICK, jobs={"a": {"cron": "0 0 1 1 *", "command": ["true"]}})
    await house.redis.set(PREFIX + key, value)
    await house.add(bus := house.new_bus(), [JobsWorker(bus)])

    async def is_mended():
        return await house.redis.get(PREFIX + key) != value.encode() and (await house.bus.roster.read()).serving("echo")

    await eventually(is_mended)
    assert (await house.ask())["state"] == "done"
