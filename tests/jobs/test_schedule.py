"""Slots, on a fake clock."""

import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from schemas.jobs import JobOutcome, JobRecord, Run
from schemas.settings import Job, Workers
from tests.support.harness import eventually
from workers.jobs.control import list_jobs, run_now
from workers.jobs.plan import next_change
from workers.jobs.schedule import Schedule
from workers.jobs.worker import JobsWorker

NEW_YORK, LORD_HOWE = "America/New_York", "Australia/Lord_Howe"
CHANGES = [(NEW_YORK, "2027-03-14"), (NEW_YORK, "2027-11-07"), (LORD_HOWE, "2027-10-03"), (LORD_HOWE, "2027-04-04")]
MINUTE = timedelta(minutes=1)


def at(text, zone="UTC"):
    return datetime.fromisoformat(text).replace(tzinfo=ZoneInfo(zone)).astimezone(UTC)


def minutes_around(day, zone):
    """From the midnight before that day's eve to the one that ends the day after."""
    moment, last = (at(str(datetime.fromisoformat(day) + timedelta(days=days)), zone) for days in (-1, 2))
    while moment < last:
        yield moment
        moment += MINUTE


def runs(cron, zone, day):
    """When a worker that looks every minute begins a run, on that zone's clocks."""
    schedule = Schedule(Job(cron=cron, timezone=zone, prompt="Go"))
    moments = list(minutes_around(day, zone))
    record, begun = JobRecord(through=moments[0] - MINUTE), []
    for now in moments:
        assert schedule.after(now) > now
        if step := next_change("job", record, now, schedule, Workers()):
            record = step.record.but(run=None)
            begun.append(now.astimezone(ZoneInfo(zone)))
    return begun


@pytest.mark.parametrize(
    ("change", "cron", "times"),
    [
        (CHANGES[0], "30 2 * * *", ["02:30-0500", "03:00-0400", "02:30-0400"]),
        (CHANGES[0], "30 6 * * *", ["06:30-0500", "06:30-0400", "06:30-0400"]),
        (CHANGES[1], "30 1 * * *", ["01:30-0400", "01:30-0400", "01:30-0500"]),
        (CHANGES[1], "30 6 * * *", ["06:30-0400", "06:30-0500", "06:30-0500"]),
        (CHANGES[2], "15 2 * * *", ["02:15+1030", "02:30+1100", "02:15+1100"]),
        (CHANGES[2], "0 3 * * *", ["03:00+1030", "03:00+1100", "03:00+1100"]),
        (CHANGES[3], "45 1 * * *", ["01:45+1100", "01:45+1100", "01:45+1030"]),
        (CHANGES[3], "0 2 * * *", ["02:00+1100", "02:00+1030", "02:00+1030"]),
    ],
)
def test_a_daily_job_runs_once_on_the_day_that_the_clocks_change(change, cron, times):
    assert [f"{each:%H:%M%z}" for each in runs(cron, *change)] == times


@pytest.mark.parametrize(("zone", "day"), CHANGES)
@pytest.mark.parametrize(("cron", "every"), [("*/30 * * * *", 30), ("0 */2 * * *", 120), ("0 */3 * * *", 180)])
def test_a_repeating_job_runs_whenever_the_clocks_show_its_time(zone, day, cron, every):
    shown = (moment.astimezone(ZoneInfo(zone)) for moment in minutes_around(day, zone))
    expected = [each.isoformat() for each in shown if (each.hour * 60 + each.minute) % every == 0]
    assert [each.isoformat() for each in runs(cron, zone, day)] == expected


@pytest.mark.parametrize(
    ("cron", "latest"),
    [("* * * * * *", "2037-06-01 12:34:56"), ("* 3 * * *", "2037-06-01 03:59"), ("0 0 29 2 *", "2036-02-29 00:00")],
)
def test_the_latest_slot_is_found_after_ten_years_away(cron, latest):
    schedule = Schedule(Job(cron=cron, timezone=NEW_YORK, prompt="Go"))
    assert schedule.latest(at("2027-01-01"), at("2037-06-01 12:34:56.7", NEW_YORK)) == at(latest, NEW_YORK)


def test_a_run_that_was_cut_short_is_taken_up_for_six_hours():
    run = Run(stage="command", lease_ends=at("2027-01-01 06:31"))
    record, schedule = JobRecord(through=at("2027-01-01 06:30"), run=run), Schedule(Job(cron="30 6 * * *", prompt="Go"))
    soon, late = (
        next_change("job", record, at(f"2027-01-01 {now}"), schedule, Workers()) for now in ("12:30", "12:31")
    )
    assert (soon.record.run.id, soon.record.run.stage, soon.envelope) == (run.id, "offered", None)
    assert (late.record.run, late.envelope.body.line) == (None, "The run was cut short over 6 hours ago")


def runs_by(cron, *readings):
    """The clock's readings, on 2027-01-01 unless they say, at which a worker begins a run."""
    schedule = Schedule(Job(cron=cron, timezone="UTC", prompt="Go"))
    moments = [at(each if "-" in each else f"2027-01-01 {each}") for each in readings]
    record, begun = JobRecord(through=moments[0]), []
    for reading, now in zip(readings, moments, strict=True):
        while step := next_change("job", record, now, schedule, Workers()):
            begun += [reading] if step.record.run else []
            record = step.record.but(run=None)
    return begun


@pytest.mark.parametrize("ahead", ["2027-01-02 06:29", "2027-01-02 07:00", "2028-01-01 07:00", "10:00"])
@pytest.mark.parametrize("cron", ["30 6 * * *", "30 * * * *", "* * * * *"])
def test_the_schedule_goes_on_once_a_clock_that_was_ahead_is_put_right(cron, ahead):
    assert runs_by(cron, "06:29", ahead, "06:29:08", "06:30")[-1:] == ["06:30"]


def test_a_frequent_job_does_not_wait_out_an_hour_that_the_clock_was_ahead():
    assert runs_by("* * * * *", "06:00", "07:00", "06:00:08", "06:01") == ["07:00", "06:01"]


@pytest.mark.parametrize(
    ("cron", "back_to"),
    [("30 6 * * *", "06:29:59"), ("30 6 * * *", "03:31"), ("30 * * * *", "05:31"), ("* * * * * *", "06:26")],
)
def test_a_small_step_back_repeats_no_slot(cron, back_to):
    assert runs_by(cron, "06:29:59", "06:30", back_to, "06:29:59", "06:30") == ["06:30"]


@pytest.fixture
def set_clock(monkeypatch):
    """Sets the time, in Seoul, of this process and so of its fakeredis."""
    real = time.time

    def set_clock(text):
        ahead = at(text, "Asia/Seoul").timestamp() - real()
        monkeypatch.setattr(time, "time", lambda: real() + ahead)

    return set_clock


@pytest.fixture
async def daily(start, set_clock):
    """A household whose new 06:30 job was first seen at 07:00 on 1 May, by a worker that has stopped since."""
    set_clock("2040-05-01 07:00")
    job = {"cron": "30 6 * * *", "timezone": "Asia/Seoul", "prompt": "Morning"}
    house = await start(redis="memory", jobs={"brief": job}, workers={"lease_seconds": 1})
    await (await add_worker(house)).stop()
    return house


async def add_worker(house, **changes):
    """Returns once the worker has taken up the job's schedule."""
    bus = house.new_bus()
    job = bus.settings.jobs["brief"].model_copy(update=changes)
    bus.settings = bus.settings.model_copy(update={"jobs": {"brief": job}})
    role = await house.add(bus, [JobsWorker(bus)])
    await eventually(lambda: house.keys_holding(job.cron))
    return role


async def only_report(house):
    [row] = await eventually(house.rows)
    return row["status"], row["text"]


async def test_a_new_job_starts_with_its_next_slot(daily, set_clock):
    [job] = await list_jobs(daily.bus)
    assert (job.next_run.isoformat(), job.running, job.last_outcome) == ("2040-05-02T06:30:00+09:00", False, None)
    await add_worker(daily)
    set_clock("2040-05-02 06:29:59.8")
    [row] = await eventually(daily.rows)
    assert (row["text"], row["created_at"][:16]) == ("echo: Morning", "2040-05-01T21:30")


async def test_after_downtime_only_the_latest_slot_runs_though_its_brain_comes_back_last(daily, set_clock, logs):
    await daily.brain_worker.stop()
    set_clock("2040-05-05 12:29")
    await add_worker(daily)
    await eventually(lambda: any(each["event"] == "job started" for each in logs))
    await daily.add_brains()
    assert await only_report(daily) == ("ok", "echo: Morning")
    [job] = await list_jobs(daily.bus)
    assert (job.running, job.last_outcome.status) == (False, "ok")


async def test_a_slot_over_six_hours_old_is_reported_as_missed(daily, set_clock):
    set_clock("2040-05-05 12:31")
    await add_worker(daily)
    await add_worker(daily)
    line = "Missed the run of 2040-05-05 06:30 KST, which could not start within 6 hours"
    assert await only_report(daily) == ("failed", line)
    [job] = await list_jobs(daily.bus)
    assert (job.running, job.last_outcome.code, job.last_success) == (False, "missed", None)


async def test_a_changed_schedule_does_not_make_up_for_slots_it_never_had(daily, set_clock):
    set_clock("2040-05-01 09:00")
    await add_worker(daily, cron="0 8 * * *")
    set_clock("2040-05-02 08:00")
    [row] = await eventually(daily.rows)
    assert row["created_at"][:16] == "2040-05-01T23:00"


@pytest.mark.parametrize("stage", ["offered", "command"])
async def test_a_record_from_a_clock_that_was_a_year_ahead_is_put_right(start, logs, stage):
    job = {"cron": "* * * * * *", "command": ["echo", "Ran"]}
    house = await start(jobs={"brief": job}, workers={"lease_seconds": 1})
    ahead = datetime.now(UTC) + timedelta(days=365)
    run = Run(stage=stage, lease_ends=ahead)
    record = JobRecord(schedule=str(Schedule(Job(**job))), through=ahead, run=run, last_success=ahead)
    await house.redis.set("chiefbus:{home}:job:brief", record.model_dump_json())
    await add_worker(house)

    async def two_reports():
        rows = await house.rows()
        return rows[1:] and rows

    rows = await eventually(two_reports)
    assert (rows[0]["key"], {row["text"] for row in rows}) == (run.id, {"Ran"})
    assert [each["job"] for each in logs if each["event"] == "clock went back"] == ["brief"]


def test_no_success_stays_in_the_future():
    now, schedule = at("2027-01-01"), Schedule(Job(cron="30 6 * * *", prompt="Go"))
    record = JobRecord(through=now).ended(JobOutcome(run_id="run", at=at("2028-01-01"), status="ok"))
    corrected = next_change("job", record, now, schedule, Workers()).record
    assert (corrected.last_success, corrected.last_outcome.at) == (now, now)


async def test_an_offer_starts_though_the_clock_steps_back_after_it_was_queued(start, monkeypatch):
    monkeypatch.setattr("arq.worker.timestamp_ms", lambda: round((time.time() - 86_400) * 1000))
    house = await start(jobs={"brief": {"cron": "0 0 29 2 *", "command": ["echo", "Ran"]}})
    await add_worker(house)
    await run_now(house.bus, "brief")
    assert await only_report(house) == ("ok", "Ran")
