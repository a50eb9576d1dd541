"""An operator's commands for the scheduled jobs."""

from datetime import datetime, tzinfo
from typing import TYPE_CHECKING, Annotated

import typer

from chiefbus.cli.common import Config, fail, group, operate, print_table, printable

if TYPE_CHECKING:
    from bus.bus import Bus
    from schemas.jobs import JobOutcome, JobStatus

app = group()
jobs = group("List or run the scheduled jobs.")
app.add_typer(jobs, name="jobs")


@jobs.command("list")
def list_jobs(config: Config = None) -> None:
    """Each job's next run and last outcome, in its own time zone."""
    from workers.jobs import control

    async def command(bus: "Bus") -> None:
        statuses = await control.list_jobs(bus)
        heads = ("job", "cron", "timezone", "next run", "state", "last outcome", "last success")
        print_table(heads, map(_row, statuses), "No job is set up. Add a [jobs.NAME] table to chiefbus.toml.")
        if statuses and not (await bus.roster.read()).in_role("jobs"):
            typer.echo(control.NO_WORKER.detail, err=True)

    operate(config, command)


def _row(job: "JobStatus") -> tuple[str | None, ...]:
    zone, last = job.next_run.tzinfo, job.last_outcome
    outcome = f"{_verdict(last)} at {_time(last.at, zone)}" if last else None
    state = "running" if job.running else "idle"
    return job.name, job.cron, job.timezone, _time(job.next_run, zone), state, outcome, _time(job.last_success, zone)


def _time(moment: datetime | None, zone: tzinfo | None) -> str | None:
    return f"{moment.astimezone(zone):%Y-%m-%d %H:%M}" if moment else None


def _verdict(outcome: "JobOutcome") -> str:
    return f"failed ({outcome.code})" if outcome.code else "ok"


@jobs.command()
def run(name: Annotated[str, typer.Argument(metavar="NAME")], config: Config = None) -> None:
    """Run a job now, wait for it and show its report. Ctrl-C leaves it running."""
    from workers.jobs import control

    async def command(bus: "Bus") -> tuple["JobOutcome", str | None]:
        run_id = await control.run_now(bus, name)
        print(f"Started {name}.", flush=True)
        outcome = await control.follow(bus, name, run_id)
        return outcome, await control.report_line(bus, name, outcome)

    outcome, line = operate(config, command, start=False)
    said = f"{name} {_verdict(outcome)}" + (f": {line}" if line else "")
    if outcome.status == "failed":
        fail(said)
    print(printable(said))
    if outcome.conversation_id:
        print(f"Full text: chiefbus history {outcome.conversation_id}")
