"""What operators are shown, through the door and in the terminal, and what they can do about it."""

import json
import signal
from datetime import datetime, timedelta
from itertools import pairwise

import pytest

from chiefbus import PermanentError, QuotaError, RetryError, Text
from tests.support.harness import AUTOMATED, FROM_OUTSIDE, MOM, HeldBrain, ScriptedBrain, eventually, refusal, scrape
from workers.jobs.worker import JobsWorker

BRISK = {"lease_seconds": 3}  # a queue is explained once it has waited for a third of this
NIGHTLY = {"nightly": {"cron": "0 3 * * *", "prompt": "Tidy up."}}
SAMPLES = "chiefbus:{home}:samples"
MINUTE = 60_000


async def status(house):
    response = await house.http.get("/api/status")
    assert response.status_code == 200, response.text
    return response.json()


async def brain(house, name="echo"):
    return next(each for each in (await status(house))["brains"] if each["name"] == name)


async def stuck(house, name="echo"):
    async def reason():
        return (await brain(house, name))["queue"]["stuck"]

    return await eventually(reason)


async def letters(house):
    return [letter["id"] for letter in (await house.http.get("/api/dead")).json()["dead_letters"]]


def failing(error, times=1):
    errors = [error] * times

    async def script(_):
        if errors:
            raise errors.pop()
        yield Text("Better now")

    return ScriptedBrain(script)


@pytest.mark.parametrize("redis", [None, "memory"])
async def test_a_healthy_household(start, redis):
    house = await start(redis=redis, brains={"claude": {"fallback": ["kimi"]}})
    await house.ask()
    await house.post(master_chief=True, automated=True)
    await house.report()

    shown = await status(house)
    assert (shown["quiet"], shown["dead_letters"]) == (False, 0)
    assert shown["inbox"] == {"depth": 0, "oldest_wait_seconds": 0, "stuck": None}
    assert [(each["role"], each["brains"]) for each in shown["workers"]] == [("admission", []), ("brain", ["echo"])]
    assert [(each["name"], each["health"]) for each in shown["brains"][:4]] == [
        ("echo", "ready"),
        ("claude", "no_worker"),
        ("kimi", "no_worker"),
        ("codex", "unused"),
    ]
    assert shown["brains"][0]["advice"] is None
    assert shown["brains"][1]["advice"].startswith("Set ANTHROPIC_API_KEY")
    assert shown["totals"]["turns"] == {"done": 1, "failed": 0, "cancelled": 0, "expired": 0}
    assert shown["totals"]["refusals"] == {"automated_turn": 1}
    assert shown["totals"]["reports"] == {"ok": 1, "failed": 0}


async def test_a_queue_with_no_worker_says_how_to_start_one(house):
    await house.brain_worker.stop()
    await house.send()
    await house.admission.stop()
    await house.xadd({"message": "later"})

    for queue, command in [
        ((await status(house))["inbox"], "admission"),
        ((await brain(house))["queue"], "brain echo"),
    ]:
        assert (queue["depth"], queue["stuck"]["code"]) == (1, "no_worker")
        assert f"`chiefbus worker {command}`" in queue["stuck"]["fix"]


async def test_a_long_turn_is_named_only_to_one_who_may_see_it(start):
    house = await start(serve={"echo": HeldBrain(), "kimi": ScriptedBrain(), "glm": HeldBrain()}, workers=BRISK)
    head = await house.send(master_chief=True)
    await house.send(master_chief=True, brain="kimi")
    diary = await house.conversation(MOM, private=True)
    private = [await house.send(conversation_id=diary, brain="glm", headers=MOM) for _ in range(2)]

    reason = await stuck(house, "kimi")
    assert (reason["code"], reason["turn_id"]) == ("long_turn", head)
    assert "has run on echo" in reason["detail"]
    assert f"`chiefbus turns cancel {head}`" in reason["fix"]
    assert (await stuck(house, "glm"))["code"] == "long_turn"

    shown = json.dumps(await status(house))
    assert not any(id in shown for id in (diary, *private))
    await house.quiet()
    assert (await stuck(house, "kimi"))["code"] == "long_turn"
    assert head not in json.dumps(await status(house))


async def test_a_queue_behind_a_cooldown_says_why_the_brain_cools(start):
    house = await start(serve={"echo": failing(RetryError("Slow down", retry_after=100))}, workers=BRISK)
    for _ in range(2):
        await house.send(master_chief=True)

    reason, echo = await stuck(house), await brain(house)
    assert (reason["code"], reason["detail"]) == ("cooldown", "echo is cooling down: Slow down")
    assert (echo["health"], echo["cooldown"]["reason"]) == ("cooling", "Slow down")


async def test_a_brain_with_every_slot_taken_says_so(start):
    house = await start(serve={"echo": HeldBrain(concurrency=1)}, workers=BRISK)
    for _ in range(2):
        await house.send()
    reason = await stuck(house)
    assert reason["code"] == "busy"
    assert "concurrency under [brains.echo]" in reason["fix"]


@pytest.mark.parametrize("span, count, step", [("hour", 60, 60), ("day", 96, 900)])
async def test_a_fresh_installs_first_turn_is_on_the_charts_at_once(house, span, count, step):
    await house.ask()
    await house.post(master_chief=True, private=True)

    charts = (await house.http.get("/api/charts", params={"span": span})).json()
    points = charts["points"]
    times = [datetime.fromisoformat(point["at"]) for point in points]
    assert (len(points), charts["step_seconds"]) == (count, step)
    assert {later - earlier for earlier, later in pairwise(times)} == {timedelta(seconds=step)}
    assert [sum(point[name] or 0 for point in points[-3:]) for name in ("done", "refusals", "failed")] == [1, 1, 0]
    assert {value for name, value in points[0].items() if name != "at"} == {None}


async def test_charts_show_an_outage_as_a_gap_and_lose_no_turn_to_it(start):
    house = await start(serve={}, admission=False)
    begin = (await house.redis.time())[0] // 60 * MINUTE - 30 * MINUTE
    early = {"turns:done": 20, "first_text:100": 18, "first_text:1000": 2, "refusals:lane_full": 2}
    late = early | {"turns:done": 21, "turns:failed": 3, "first_text:inf": 1}
    for minute, waiting, totals in [(0, 0, {}), (1, 7, early), (4, 0, late)]:
        sample = {"at": begin + minute * MINUTE + 500, "waiting": waiting, "totals": totals}
        await house.redis.rpush(SAMPLES, json.dumps(sample))

    points = (await house.http.get("/api/charts")).json()["points"]
    since = [
        tuple(each.values())[1:] for each in points if datetime.fromisoformat(each["at"]).timestamp() * 1000 >= begin
    ]
    assert since[:5] == [
        (20, 0, 0, 0, 2, 0, 0.0778, 0.75),
        (1, 3, 0, 0, 0, 7, 300, 300),
        (None,) * 8,
        (None,) * 8,
        (0, 0, 0, 0, 0, 0, None, None),
    ]
    assert (await house.http.get("/api/charts?span=year")).json()["errors"][0]["field"] == "span"


async def test_a_dead_letter_is_listed_without_its_words_and_retried_once(start):
    house = await start(serve={"echo": failing(PermanentError("Not today"))})
    failed = (await house.ask("the secret plan", master_chief=True))["turn_id"]
    listed = await house.http.get("/api/dead")
    assert [(each["id"], each["detail"]) for each in listed.json()["dead_letters"]] == [(failed, "Not today")]
    assert "secret" not in listed.text

    retried = await house.http.post(f"/api/dead/{failed}/retry")
    assert retried.status_code == 202
    await house.reaches(retried.json()["turn_id"], "done")
    assert await house.texts() == ["the secret plan", "Better now"]
    assert (await house.http.post(f"/api/dead/{failed}/retry")).status_code == 404
    assert await letters(house) == []


async def test_a_retry_that_the_gate_refuses_says_so(start):
    house = await start(serve={"echo": failing(PermanentError("Not today"))})
    origin = await house.conversation()
    failed = (await house.ask(master_chief=True, origin_conversation_id=origin))["turn_id"]
    await house.http.delete(f"/api/conversations/{origin}")

    refused = await house.http.post(f"/api/dead/{failed}/retry")
    assert refusal(refused) == (404, "origin_not_found")


async def test_an_invalid_entry_can_be_purged_but_not_retried(house):
    for _ in range(3):
        await house.xadd({"mesage": "hello"})
    await house.inbox_drained()
    first, *rest = await letters(house)

    refused = await house.http.post(f"/api/dead/{first}/retry")
    assert refusal(refused) == (409, "not_retryable")
    assert (await house.http.delete(f"/api/dead/{first}")).json() == {"purged": 1}
    assert await letters(house) == rest
    assert (await house.http.delete("/api/dead")).json() == {"purged": 2}
    assert (await status(house))["dead_letters"] == 0


async def test_in_quiet_mode_a_hidden_dead_letter_is_a_missing_one(start):
    house = await start(serve={"echo": failing(PermanentError("Not today"), times=3)})
    hidden = [(await house.ask(master_chief=room))["turn_id"] for room in (True, False)]
    safe = (await house.ask(conversation_id=await house.conversation(screen_safe=True)))["turn_id"]
    await house.quiet()

    async def answers(id):
        responses = [await house.http.post(f"/api/dead/{id}/retry"), await house.http.delete(f"/api/dead/{id}")]
        return [(each.status_code, each.content, each.headers.keys()) for each in responses]

    assert await letters(house) == [safe]
    assert (await status(house))["dead_letters"] == 1
    assert [await answers(id) for id in hidden] == [await answers("0" * 24)] * 2
    assert (await house.http.delete("/api/dead")).json() == {"purged": 1}
    await house.quiet(False)
    assert sorted(await letters(house)) == sorted(hidden)


async def test_a_job_is_run_now_and_quiet_mode_hides_where_its_text_is(start):
    house = await start(jobs=NIGHTLY)
    assert (await house.http.post("/api/jobs/nightly/run")).json()["code"] == "jobs_unavailable"
    await house.add(bus := house.new_bus(), [JobsWorker(bus)])
    assert (await house.http.post("/api/jobs/weekly/run")).json()["code"] == "job_not_found"
    started = await house.http.post("/api/jobs/nightly/run")
    assert started.status_code == 202

    async def last_outcome():
        return (await status(house))["jobs"][0]["last_outcome"]

    outcome = await eventually(last_outcome)
    assert (outcome["status"], outcome["run_id"]) == ("ok", started.json()["run_id"])
    assert (await house.texts(outcome["conversation_id"]))[0] == "Tidy up."
    succeeded = (await scrape(house))["job_last_success_timestamp_seconds job_name=nightly"]
    assert succeeded == datetime.fromisoformat(outcome["at"]).timestamp()

    await house.quiet()
    assert await last_outcome() == outcome | {"conversation_id": None, "run_id": ""}


async def test_only_the_owner_in_person_operates(house):
    routes = ["GET /api/status", "GET /api/charts", "GET /api/dead", "DELETE /api/dead", "DELETE /api/dead/x"]
    for route in [*routes, "POST /api/dead/x/retry", "POST /api/jobs/x/run"]:
        responses = [await house.http.request(*route.split(), headers=who) for who in (MOM, AUTOMATED, FROM_OUTSIDE)]
        assert [each.json()["code"] for each in responses] == ["not_owner", "automated_request", "pin_required"]


async def test_the_command_shows_the_same_and_keeps_a_brains_words_as_text(start, cli, real_redis):
    house = await start(serve={"echo": failing(QuotaError("[bold]No credit[/x]"))}, workers={"cooldown_seconds": 600})
    await house.ask()
    cli.configure(f'redis_url = "{house.settings.redis_url}"\n[jobs.nightly]\ncron = "0 3 * * *"\nprompt = "Tidy up."')

    lines = [" ".join(line.split()) for line in (await cli.run("status")).stdout.splitlines()]
    assert "inbox ready 0 -" in lines
    assert any(line.startswith("echo (default) cooling 0") for line in lines)
    assert any(line.startswith("echo Failing for") and "[bold]No credit[/x]. See to" in line for line in lines)
    assert "jobs No worker is running. Run `chiefbus worker jobs`, or restart `chiefbus up`." in lines
    assert "dead letters 1: see `chiefbus dead list`" in lines

    printed, served = json.loads((await cli.run("status", "--json")).stdout), await status(house)
    assert printed.keys() == served.keys()
    assert printed["totals"] == served["totals"]


async def test_watching_outlasts_an_outage_of_redis(cli, new_redis):
    redis = new_redis()
    watching = await cli.spawn("status", "--watch", "--json", env={"CHIEFBUS_REDIS_URL": redis.url}).says("}\n")
    assert json.loads(watching.output.splitlines()[0])["workers"] == []
    redis.kill()
    await watching.says("Still watching")
    redis.start()
    await eventually(lambda: watching.output.endswith("}\n"))
    assert await watching.stop(signal.SIGINT) == 130
    assert "Traceback" not in watching.output


async def test_the_command_starts_no_redis(cli):
    assert "Start `chiefbus up`" in (await cli.run("status", status=1)).stderr
    assert not cli.data.exists()
