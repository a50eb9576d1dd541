import json

import pytest

from chiefbus import PermanentError, RetryError, Text
from tests.support.harness import INBOX, HeldBrain, ScriptedBrain, eventually


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"message": "marzipan"}, "Invalid JSON"),
        ({"body": "marzipan"}, "no field named message"),
        ({"message": '{"v":1,"kind":"marzipan","body":{}}'}, "kind: must be turn or report"),
        ({"message": '{"v":2,"kind":"turn","body":{"message":"marzipan"}}'}, "v: "),
        ({"message": '{"v":1,"kind":"turn","id":"short","body":{"message":"marzipan"}}'}, "id: "),
        ({"message": '{"v":1,"kind":"turn","body":{"message":"marzipan","automted":true}}'}, "automted"),
        ({"message": '{"v":1,"kind":"turn","body":{"message":"hi","two marzipan cakes":1}}'}, "unknown field"),
        ({"message": '{"v":1,"kind":"turn","body":{"message":"%s"}}' % ("marzipan" * 600_000)}, "limits.body_bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_an_invalid_entry_is_a_dead_letter_with_none_of_its_words(house, logs, fields, reason):
    await house.redis.xadd(INBOX, fields)
    assert (await house.ask())["state"] == "done"
    (letter,) = await house.bus.dead.latest()
    assert (reason in letter.detail, letter.retryable) == (True, False)
    assert (await house.keys_holding("marzipan"), "marzipan" in json.dumps(logs)) == ([], False)


async def test_a_bare_envelope_is_the_owners_turn_for_the_default_brain(house):
    await house.redis.xadd(INBOX, {"message": '{"v":1,"kind":"turn","body":{"message":"raw","master_chief":true}}'})
    await house.ask("next", conversation_id="chief")
    assert await house.texts() == ["raw", "echo: raw", "next", "echo: next"]


async def test_an_id_in_use_never_overwrites_or_reruns_its_turn(start):
    brain = HeldBrain()
    house = await start(serve={"echo": brain})
    turn_id = await house.xadd({"message": "first", "master_chief": True})
    for _ in ("while it runs", "after it ended"):
        for body in ({"message": "second"}, {"message": "refused", "master_chief": True, "private": True}, {}):
            await house.xadd(body, id=turn_id)
        await house.inbox_drained()
        brain.release.set()
        assert (await house.reaches(turn_id))["state"] == "done"
    assert [prompt.message for prompt in brain.prompts] == ["first"]


async def test_dead_letters_are_capped_and_the_oldest_go(start):
    house = await start(limits={"dead_letters": 3})
    for n in range(5):
        await house.xadd({"message": "hi", f"field{n}": 1})
        await house.ask()
    assert [letter.detail.split(".")[-1][:6] for letter in await house.bus.dead.latest()] == [
        "field4",
        "field3",
        "field2",
    ]
    assert len(await house.redis.keys("*:letter:*")) == 3


@pytest.mark.slow
async def test_the_operators_commands(start, cli, real_redis):
    async def script(prompt):
        if not mended:
            raise RetryError("Overloaded")
        yield Text("at last")

    mended, brain, held = False, ScriptedBrain(script), HeldBrain()
    house = await start(serve={"echo": brain, "ollama": held})
    cli.env["CHIEFBUS_REDIS_URL"] = house.settings.redis_url
    first, second, third = [(await house.ask("\x1b[2Jhi", conversation_id="chief"))["turn_id"] for _ in range(3)]
    assert len(brain.prompts) == 9

    listing = (await cli.run("dead", "list")).stdout.splitlines()
    assert [line.split()[0] for line in listing] == ["ID", third, second, first]
    assert listing[1].split()[2:] == ["echo", "brain_failed", "Overloaded"]
    assert json.loads((await cli.run("dead", "show", first)).stdout)["envelope"]["body"]["message"] == "\x1b[2Jhi"

    mended = True
    retried = (await cli.run("dead", "retry", first)).stdout.split()[-1].rstrip(".")
    assert (await house.reaches(retried))["message"]["text"] == "at last"
    await house.quiet()
    assert "closed in Quiet Mode" in (await cli.run("dead", "retry", second, status=1)).stderr
    await house.quiet(False)
    assert (await cli.run("dead", "purge")).stdout == "Purged 2 dead letters.\n"

    running, waiting = [await house.send(conversation_id="chief", brain="ollama") for _ in range(2)]
    await house.spoke(running)
    listing = (await cli.run("turns", "list")).stdout.splitlines()
    assert [line.split()[:2] for line in listing[1:]] == [[running, "running"], [waiting, "admitted"]]
    await cli.run("turns", "cancel", waiting)
    assert (await house.turn(waiting))["state"] == "cancelled"
    await cli.run("turns", "cancel", "nothing", status=1)


async def test_a_retry_keeps_its_letter_until_it_is_admitted_and_stands_for_the_failed_turn(start):
    async def fails_once(prompt):
        if len(brain.prompts) == 1:
            raise PermanentError("No")
        yield Text("yes")

    brain = ScriptedBrain(fails_once)
    house = await start(serve={"echo": brain})
    failed, dead = await house.ask("secret plan", external_request_id="r1"), house.bus.dead

    await house.quiet()
    assert (await house.reaches(await dead.retry(failed["turn_id"])))["state"] == "refused"
    assert "secret" not in (await house.http.get("/api/conversations")).text
    await house.quiet(False)

    await house.admission.stop()
    twice = [await dead.retry(failed["turn_id"]) for _ in range(2)]
    await house.add_admission()
    assert [(await house.reaches(id))["state"] for id in twice] == ["done", "refused"]
    assert (await house.texts(failed["conversation_id"]), await dead.latest()) == (["secret plan", "yes"], [])
    assert (await house.ask("secret plan", external_request_id="r1"))["turn_id"] == twice[0]


@pytest.mark.parametrize("redis", [None, "memory"])
async def test_an_expired_turn_leaves_a_letter_to_retry_unless_it_is_private(start, redis):
    house = await start(limits={"wait_seconds": 0.5}, workers={"lease_seconds": 1}, redis=redis)
    await house.brain_worker.stop()
    late, private = await house.send("too late", master_chief=True), await house.send("marzipan", private=True)
    assert [(await house.reaches(id))["state"] for id in (late, private)] == ["expired", "expired"]
    assert [(each.id, each.code, each.retryable) for each in await house.bus.dead.latest()] == [(late, "expired", True)]
    assert await house.keys_holding("marzipan") == []

    await house.add_brains()
    await house.reaches(await house.bus.dead.retry(late))
    assert (await house.texts(), await house.bus.dead.latest()) == (["too late", "echo: too late"], [])


async def test_deleting_a_conversation_spares_a_turn_that_reused_one_of_its_expired_ids(start):
    held = HeldBrain()
    house = await start(serve={"echo": ScriptedBrain(), "ollama": held}, lifetimes={"turn_seconds": 1})
    old = await house.ask()

    async def has_expired():
        return "code" in await house.turn(old["turn_id"])

    await eventually(has_expired)
    await house.xadd({"message": "again", "master_chief": True}, id=old["turn_id"], brain="ollama")
    await eventually(lambda: held.prompts)
    await house.http.delete(f"/api/conversations/{old['conversation_id']}")
    held.release.set()
    assert await eventually(house.texts) == ["again", "first last"]


async def test_many_letters_are_retried_in_order_or_purged_and_only_those_named_and_seen(start):
    async def fails(prompt):
        raise PermanentError("No")
        yield

    async def act(verb, ids):
        return (await house.http.post(f"/api/dead/{verb}", json={"ids": ids})).json()

    brain = ScriptedBrain(fails)
    house = await start(serve={"echo": brain}, limits={"lane_turns": 1})
    one, two, three, spared = [(await house.ask(word, master_chief=True))["turn_id"] for word in "abcd"]
    await house.quiet()
    assert (await act("purge", [one]), await act("retry", [one])) == ({"purged": 0}, {"turn_ids": {}, "refused": {}})
    await house.quiet(False)
    assert (await act("purge", []), (await act("purge", "all"))["errors"][0]["field"]) == ({"purged": 0}, "ids")

    await house.brain_worker.stop()
    retried = await act("retry", [three, two, one, one, "gone"])
    assert list(retried["turn_ids"]) == [one]
    assert {id: why["code"] for id, why in retried["refused"].items()} == {two: "lane_full", three: "lane_full"}
    assert await act("purge", [one, two, three]) == {"purged": 2}
    assert [letter.id for letter in await house.bus.dead.latest()] == [spared]
