"""What an operator can ask of the jobs, from any process."""

from bus.bus import Bus
from bus.jobs import Jobs
from schemas.jobs import JobStatus, Run
from schemas.refusals import Refusal, RefusedError
from workers.jobs.schedule import Schedule

JOB_NOT_FOUND = Refusal(404, "job_not_found", "No job has that name: see [jobs] in the settings")
JOB_RUNNING = Refusal(409, "job_running", "That job is already running, and its runs never overlap")
NO_WORKER = Refusal(503, "jobs_unavailable", "No jobs worker is running: start `chiefbus up` or `chiefbus worker jobs`")


async def list_jobs(bus: Bus) -> list[JobStatus]:
    """The jobs in this process's settings. `next_run` is in the job's time zone."""
    statuses = []
    for seen in (await Jobs(bus.link).look(bus.settings.jobs))[0]:
        job, record = bus.settings.jobs[seen.name], seen.record
        schedule = Schedule(job)
        statuses.append(
            JobStatus(
                name=seen.name,
                cron=job.cron,
                timezone=str(schedule.zone),
                next_run=schedule.after(seen.now).astimezone(schedule.zone),
                running=record.run is not None,
                last_outcome=record.last_outcome,
                last_success=record.last_success,
            )
        )
    return statuses


async def run_now(bus: Bus, name: str) -> str:
    """Begins a run outside the schedule, which it leaves as it is. Returns the run's id."""
    if name not in bus.settings.jobs:
        raise RefusedError(JOB_NOT_FOUND)
    if not (await bus.roster.read()).in_role("jobs"):
        raise RefusedError(NO_WORKER)
    jobs = Jobs(bus.link)
    while not (seen := await jobs.get(name)).record.run:
        run = Run(lease_ends=seen.now + jobs.lease)
        if await jobs.change(seen, seen.record.but(run=run)):
            return run.id
    raise RefusedError(JOB_RUNNING)
