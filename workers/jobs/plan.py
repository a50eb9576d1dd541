"""What a job's record calls for at a given moment. No I/O: every worker comes to the same answer, and one stores it."""

from datetime import datetime, timedelta
from typing import NamedTuple

from schemas.envelopes import Envelope, ReportEnvelope
from schemas.jobs import JobOutcome, JobRecord, Run
from schemas.names import new_id
from schemas.requests import Report, first_line
from schemas.settings import Workers
from workers.jobs.schedule import Schedule

CATCH_UP_HOURS = 6
CATCH_UP = timedelta(hours=CATCH_UP_HOURS)


class Step(NamedTuple):
    record: JobRecord
    envelope: Envelope | None = None


def next_step(name: str, record: JobRecord, now: datetime, schedule: Schedule, workers: Workers) -> Step | None:
    lease_ends = now + timedelta(seconds=workers.lease_seconds)
    if run := record.run:
        # A slot that comes meanwhile waits, and is then treated as any other missed slot.
        if run.stage == "turn" or now < run.lease_ends:
            return None
        interruptions = run.interruptions + (run.stage == "command")
        if now - run.lease_ends >= CATCH_UP:
            return report(name, record, now, f"The run was cut short over {CATCH_UP_HOURS} hours ago", "interrupted")
        if interruptions >= workers.attempts:
            times = "once" if interruptions == 1 else f"{interruptions} times"
            line = f"The run was cut short {times}: its worker died or lost Redis"
            return report(name, record, now, line, "interrupted")
        return Step(offered_again(record, lease_ends).with_run(interruptions=interruptions))

    if not (slot := schedule.latest(record.through, now)):
        return None
    record = record.but(through=slot, run=Run(lease_ends=lease_ends))
    if now - slot < CATCH_UP:
        return Step(record)
    when = f"{slot.astimezone(schedule.zone):%Y-%m-%d %H:%M %Z}"
    line = f"Missed the run of {when}, which could not start within {CATCH_UP_HOURS} hours"
    return report(name, record, now, line, "missed")


def offered_again(record: JobRecord, lease_ends: datetime) -> JobRecord:
    return record.with_run(stage="offered", attempt=new_id(), lease_ends=lease_ends)


def report(name: str, record: JobRecord, now: datetime, line: str, code: str | None = None) -> Step:
    """Ends the run with a report of its own, in place of a turn's. With a `code`, it failed."""
    assert record.run
    outcome = JobOutcome(run_id=record.run.id, at=now, status="failed" if code else "ok", code=code)
    body = Report(source=name, line=first_line(line), status=outcome.status, key=outcome.run_id)
    return Step(record.ended(outcome), ReportEnvelope(v=1, kind="report", outcome=True, body=body))
