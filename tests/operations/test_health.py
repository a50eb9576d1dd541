"""A brain that failed stays flagged, with its cause, until it answers or passes a check that could tell."""

import asyncio
import re

import pytest

from bus.roster import WorkerCard
from chiefbus import BrainError, ContextOverflowError, PermanentError, QuotaError, SafetyError, SetupError, Text
from chiefbus.operations.doctor.brains import check_brains
from chiefbus.operations.status import owners_status
from tests.operations.test_status import brain, failing, status
from tests.support.harness import ScriptedBrain, eventually, scrape
from tests.support.vendors import KEY, Fault, Provider, Raw, Reply
from workers.brains import checks

HASTY = {"cooldown_seconds": 0.01}


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(checks, "LONGEST_PAUSE_SECONDS", 0.01)


class Watched(Provider):
    """Counts the requests that cost nothing too."""

    requests, outage = 0, None

    def _answer(self, *request):
        self.requests += 1
        return self.outage or super()._answer(*request)

    async def gets_more_requests(self, count):
        wanted = self.requests + count
        await eventually(lambda: self.requests >= wanted)


class CheckedBrain(ScriptedBrain):
    def __init__(self, script=None, error=None):
        super().__init__(script)
        self.error, self.checks = error, 0

    async def check(self):
        self.checks += 1
        if self.error:
            raise self.error


@pytest.fixture
async def claude(monkeypatch):
    async with Watched("claude") as provider:
        monkeypatch.setenv(provider.vendor.key_env, KEY)
        yield provider


async def becomes(house, health, name="echo"):
    async def view():
        return shown if (shown := await brain(house, name))["health"] == health else None

    return await eventually(view)


async def restart(house, brains=None):
    await house.brain_worker.stop()
    house.brain_worker = await house.add_brains(brains)


@pytest.mark.parametrize("name", ["claude", "codex", "kimi", "gemini"])
async def test_a_wrong_key_is_flagged_before_any_turn_and_cleared_for_free(start, monkeypatch, name):
    async with Provider(name) as provider:
        monkeypatch.setenv(provider.vendor.key_env, "hunter2")
        house = await start(brains={name: provider.table})

        fault = (await becomes(house, "failing", name))["fault"]
        assert f"Set {provider.vendor.key_env} to a valid key" in fault["reason"]
        series = await scrape(house)
        assert [series[f"brain_failing brain={each}"] for each in (name, "echo")] == [1, 0]
        assert series[f"brain_fault brain={name} code=brain_misconfigured"] == 1

        monkeypatch.setenv(provider.vendor.key_env, KEY)
        await restart(house)
        assert (await becomes(house, "ready", name))["fault"] is None
        assert (await scrape(house))[f"brain_failing brain={name}"] == 0
        assert provider.calls == []


@pytest.mark.parametrize("fault", [Fault.QUOTA, Fault.BAD_KEY])
async def test_a_list_of_models_clears_nothing_that_it_did_not_see_and_paid_checks_end(
    start, claude, monkeypatch, fault
):
    monkeypatch.setattr(checks, "PAID_ROUNDS", (1, 3))
    claude.overrule = lambda call: fault
    house = await start(brains={"claude": claude.table | {"fallback": ["echo"]}}, workers=HASTY)
    assert (await house.ask(brain="claude"))["message"]["brain"] == "echo"

    await eventually(lambda: len(claude.calls) == 3)
    await claude.gets_more_requests(8)
    assert ((await brain(house, "claude"))["health"], len(claude.calls)) == ("failing", 3)

    claude.overrule = lambda call: None
    await restart(house)
    await becomes(house, "ready", "claude")
    assert len(claude.calls) == 4


async def test_the_end_of_an_outage_is_seen_for_free(start, claude, monkeypatch):
    monkeypatch.setattr(checks, "PAID_ROUNDS", ())
    claude.outage = Raw([b"Down"], 503)
    house = await start(brains={"claude": claude.table}, workers=HASTY)
    assert "HTTP 503" in (await becomes(house, "failing", "claude"))["fault"]["reason"]
    await claude.gets_more_requests(2)
    claude.outage = None
    await becomes(house, "ready", "claude")
    assert claude.calls == []


async def test_an_empty_reply_passes_no_check(start, claude):
    claude.overrule = lambda call: Reply("")
    house = await start(brains={"claude": claude.table}, workers=HASTY | {"attempts": 1})
    await house.ask(brain="claude")
    await eventually(lambda: len(claude.calls) >= 3)
    assert (await brain(house, "claude"))["health"] == "failing"


async def test_a_model_that_the_list_lacks_is_asked_for_a_reply(start, claude):
    house = await start(brains={"claude": claude.table | {"model": "retired"}}, workers=HASTY)
    assert "has no model retired" in (await becomes(house, "failing", "claude"))["fault"]["reason"]

    assert (await house.ask(brain="claude", model=claude.vendor.models[0]))["state"] == "done"
    assert (await brain(house, "claude"))["health"] == "failing"


async def test_a_healthy_brain_is_checked_once_and_one_that_the_settings_do_not_name_never(start):
    named, other = CheckedBrain(), CheckedBrain()
    house = await start(serve={"echo": named, "other": other}, workers=HASTY)
    for _ in range(5):
        await house.ask()
    assert (named.checks, other.checks) == (1, 0)


async def test_a_check_that_hangs_holds_up_no_turn_and_no_stop(start):
    class Hanging(ScriptedBrain):
        async def check(self):
            await asyncio.Event().wait()

    house = await start(serve={"echo": Hanging()})
    assert (await house.ask())["state"] == "done"
    await asyncio.wait_for(house.brain_worker.stop(), checks.CHECK_SECONDS / 2)


@pytest.mark.parametrize("redis", [None, "memory"])
@pytest.mark.parametrize("error", [SetupError("No key"), SystemExit(2)])
async def test_a_plug_ins_own_check_flags_it_and_clears_it(start, redis, error):
    plug_in = CheckedBrain(error=error)
    house = await start(serve={"echo": plug_in}, workers=HASTY, redis=redis)
    await becomes(house, "failing")
    plug_in.error = None
    await becomes(house, "ready")
    assert plug_in.prompts == []


@pytest.mark.parametrize(
    "error, turns",
    [(ValueError(), 1), (QuotaError("No"), 1)]
    + [(kind("No"), 3) for kind in (BrainError, PermanentError, SafetyError, ContextOverflowError)],
)
async def test_a_plug_in_that_fails_every_turn_is_flagged_across_restarts_until_it_answers(start, error, turns):
    house = await start(serve={"echo": failing(error, 100)}, workers=HASTY)
    for _ in range(turns):
        assert (await brain(house))["fault"] is None
        code = (await house.ask())["error"]["code"]
    fault = (await becomes(house, "failing"))["fault"]
    assert fault["code"] == code

    await restart(house, {"echo": (mended := CheckedBrain())})
    await eventually(lambda: mended.checks)
    assert (await brain(house))["fault"] == fault
    await house.ask()
    assert ((await brain(house))["health"], mended.checks) == ("ready", 1)


async def test_refusals_between_answers_and_a_turns_own_model_flag_nothing(start):
    async def choosy(prompt):
        if prompt.model or prompt.message == "no":
            raise SetupError("No such model") if prompt.model else SafetyError("Declined")
        yield Text("Yes")

    house = await start(serve={"echo": ScriptedBrain(choosy)})
    for turn in [{"message": word} for word in ("no", "no", "yes", "no", "no")] + [{"model": "typo"}] * 3:
        await house.ask(**turn)
        assert (await brain(house))["health"] == "ready"


async def test_a_flag_keeps_nothing_that_a_plug_in_said_of_a_private_turn(start):
    house = await start(serve={"echo": failing(SafetyError("Not about marzipan"), 3)})
    for _ in range(3):
        await house.ask("marzipan", private=True)
    assert "marzipan" not in str(await becomes(house, "failing"))


async def test_a_server_that_takes_less_than_the_settings_say_gets_advice(start):
    async def small(prompt):
        if sum(len(message.text) for message in prompt.history) > 12_000:
            raise ContextOverflowError("Too long")
        yield Text("Yes")

    house = await start(serve={"echo": ScriptedBrain(small)}, workers={"lease_seconds": 1})
    assert (await brain(house))["context_advice"] is None
    for _ in range(5):
        await house.ask("word " * 800, master_chief=True)

    async def advice():
        return (await brain(house))["context_advice"]

    assert re.search(r"`context_tokens = \d+` under \[brains.echo\]", await eventually(advice))
    shown = await owners_status(house.bus)
    assert [each.level for each in await check_brains(house.settings, shown) if "context_tokens" in each.detail] == [
        "warning"
    ]


async def test_a_stopped_worker_that_alone_had_the_key_is_to_be_started_again(start):
    house = await start(serve={"claude": ScriptedBrain()}, default_brain="claude")
    await house.brain_worker.stop()
    await house.send()
    shown = await brain(house, "claude")
    assert shown["advice"] == shown["queue"]["stuck"]["fix"]
    assert shown["advice"].startswith("Its worker has stopped.")


async def test_an_inbox_that_backs_up_is_not_told_to_add_a_worker(start):
    house = await start(admission=False, workers={"lease_seconds": 1})
    await house.xadd({"message": "hello"})

    async def reason():
        await house.bus.roster.sweep({"slow": WorkerCard(role="admission", host="here", pid=1)})
        stuck = (await status(house))["inbox"]["stuck"]
        return stuck if stuck and stuck["code"] == "busy" else None

    fix = (await eventually(reason))["fix"]
    assert "stop the app that floods it" in fix
    assert "chiefbus worker admission" not in fix


async def test_a_spent_account_is_flagged_though_every_turn_names_a_model_and_keeps_no_words(start):
    async def spent(prompt):
        raise QuotaError(f"No credit for: {prompt.message}")
        yield

    house = await start(serve={"echo": ScriptedBrain(spent)})
    for _ in range(3):
        await house.http.delete(
            f"/api/conversations/{(await house.ask('my secret', model='other'))['conversation_id']}"
        )
    assert (await house.bus.roster.read()).brains["echo"].fault.code == "quota_exhausted"
    assert await house.keys_holding("my secret") == []


async def test_a_turn_that_names_the_brains_own_model_clears_its_fault(start):
    async def wrong_key_once(prompt):
        if len(brain.prompts) == 1:
            raise SetupError("Wrong key")
        yield Text("ok")

    house = await start(serve={"echo": (brain := ScriptedBrain(wrong_key_once, model="own"))})
    for is_flagged in (True, False):
        await house.ask(model="own")
        assert bool((await house.bus.roster.read()).brains["echo"].fault) is is_flagged
