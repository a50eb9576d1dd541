"""Jobs workers as real processes, killed, frozen and cut off from Redis; and the commands that operate them."""

import json
import re
import signal
import sys
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.harness import ScriptedBrain, eventually
from workers.jobs.control import list_jobs, run_now

RARELY = "0 0 29 2 *"

# Notes each start with the worker that it runs under, and whether an earlier start still lives. Then it waits for "go".
CHORE = """
import fcntl, os, time
lock = open("lock", "w")
try:
    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    note = os.environ["WORKER"]
except BlockingIOError:
    note = "overlap"
with open("starts", "a") as starts:
    print(note, file=starts)
while not os.path.exists("go"):
    time.sleep(0.02)
print("Swept")
"""


class Crew:
    """Jobs workers in processes of their own, beside a household that runs the other roles."""

    def __init__(self, cli, redis, start):
        self.cli, self.redis, self._start, self.workers = cli, redis, start, []

    async def open(self, size, attempts=3):
        self.job = {"cron": RARELY, "timezone": "UTC", "command": [sys.executable, "-S", "-c", CHORE], "prompt": "Go"}
        self.brain, self._timing = ScriptedBrain(), {"lease_seconds": 2, "attempts": attempts}
        self.house = await self._start(
            redis=self.redis, serve={"echo": self.brain}, jobs={"chore": self.job}, workers=self._timing
        )
        await self.hire(size)

    async def hire(self, size, **job):
        tables = {"workers": self._timing, "jobs.chore": self.job | job}
        lines = [f'redis_url = "{self.redis.url}"']
        for name, table in tables.items():
            lines += [f"[{name}]", *(f"{key} = {json.dumps(value)}" for key, value in table.items())]
        self.cli.configure("\n".join(lines))
        for _ in range(size):
            self.workers.append(self.cli.spawn("worker", "jobs", env={"WORKER": str(len(self.workers))}))
        for worker in self.workers:
            await worker.says("ready")

    def starts(self):
        return path.read_text().split() if (path := self.cli.folder / "starts").exists() else []

    async def holder(self, start):
        """The worker that started the command for the nth time."""
        await eventually(lambda: len(self.starts()) >= start)
        assert "overlap" not in self.starts()
        return self.workers[int(self.starts()[start - 1])]

    async def finish(self, reports=1):
        """Lets the command end. Returns the room's rows, once the job is idle and arq has no key left."""
        (self.cli.folder / "go").touch()

        async def is_over():
            [job] = await list_jobs(self.house.bus)
            is_tidy = not await self.house.keys_holding("arq:", "job-queue")
            return not job.running and is_tidy and len(await self.house.rows()) >= reports

        await eventually(is_over)
        assert "overlap" not in self.starts()
        return [(row["status"], row["text"]) for row in await self.house.rows()]


@pytest.fixture
def crew(cli, new_redis, start):
    return Crew(cli, new_redis(appendonly="yes", appendfsync="always"), start)


@pytest.mark.slow
async def test_three_workers_with_one_killed_mid_run_give_one_turn_and_one_report_a_slot(crew):
    await crew.open(0)
    # A slot is made to come by setting back how far the job has counted, so that no real one comes meanwhile.
    now = datetime.now(UTC)
    await crew.hire(3, cron=f"{(now - timedelta(minutes=5)).minute} * * * *")
    key = "chiefbus:{home}:job:chore"

    async def a_slot_comes():
        record = json.loads(await eventually(lambda: crew.house.redis.get(key)))
        await crew.house.redis.set(key, json.dumps(record | {"through": (now - timedelta(hours=1)).isoformat()}))

    await a_slot_comes()
    killed = await crew.holder(1)
    await killed.stop(signal.SIGKILL)
    assert await crew.holder(2) is not killed
    assert await crew.finish() == [("ok", "echo: Go")]
    assert [prompt.message for prompt in crew.brain.prompts] == ["Go\n\nSwept"]

    await a_slot_comes()
    assert await crew.finish(reports=2) == [("ok", "echo: Go")] * 2
    assert (len(crew.brain.prompts), len(crew.starts())) == (2, 3)


@pytest.mark.slow
async def test_a_frozen_worker_loses_its_command_and_adds_nothing_when_it_wakes(crew):
    await crew.open(2)
    await run_now(crew.house.bus, "chore")
    frozen = await crew.holder(1)
    frozen.send_signal(signal.SIGSTOP)
    assert await crew.holder(2) is not frozen
    frozen.send_signal(signal.SIGCONT)
    await frozen.says("job interrupted")
    assert await crew.finish() == [("ok", "echo: Go")]
    assert len(crew.brain.prompts) == 1


@pytest.mark.slow
async def test_a_run_that_keeps_losing_its_worker_is_given_up(crew):
    await crew.open(2, attempts=1)
    await run_now(crew.house.bus, "chore")
    await (await crew.holder(1)).stop(signal.SIGKILL)
    assert await crew.finish() == [("failed", "The run was cut short once: its worker died or lost Redis")]
    assert (len(crew.starts()), crew.brain.prompts) == (1, [])


async def test_a_worker_outlasts_a_restart_of_redis(crew):
    await crew.open(1)
    await run_now(crew.house.bus, "chore")
    worker = await crew.holder(1)
    crew.redis.kill()
    await worker.says("job interrupted")
    crew.redis.start()
    await crew.holder(2)
    assert await crew.finish() == [("ok", "echo: Go")]
    assert await worker.stop() == 0
    assert "Traceback" not in worker.output


@pytest.mark.slow
async def test_the_operator_runs_and_lists_jobs(cli, real_redis):
    cli.configure(f"""
        [jobs.brief]
        cron = "{RARELY}"
        timezone = "Asia/Seoul"
        prompt = "Morning"
        [jobs.backup]
        cron = "{RARELY}"
        command = ["sh", "-c", "echo The disk is full >&2; exit 3"]
    """)
    up = await cli.start("up")
    said = (await cli.run("jobs", "run", "brief")).stdout
    assert re.fullmatch(r"Started brief.\nbrief ok: echo: Morning\nFull text: chiefbus history \w+\n", said)
    said = (await cli.run("jobs", "run", "backup", status=1)).stderr
    assert said == "chiefbus: backup failed (command_failed): The command exited with status 3: The disk is full\n"
    assert await up.stop() == 0

    listed = await cli.run("jobs", "list", env={"TZ": "Europe/Lisbon"})
    _, brief, backup = listed.stdout.splitlines()
    assert re.fullmatch(r"brief +0 0 29 2 \* +Asia/Seoul +\d+-02-29 00:00 +idle +ok at (.{16}) +\1", brief)
    assert re.fullmatch(r"backup .* Europe/Lisbon .* failed \(command_failed\) at .{16} +-", backup)
    assert "No jobs worker is running" in listed.stderr
