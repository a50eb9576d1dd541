"""A terminal that closes, and output that cannot be written."""

import contextlib
import fcntl
import os
import pty
import signal
import subprocess
import sys
import termios
from pathlib import Path

import pytest

from tests.support import careful
from tests.support.harness import eventually
from tests.support.held_brain import Holder

app = careful.app
slow = pytest.mark.slow

NOISY = """
from chiefbus import Brain, Text

class Noisy(Brain):
    async def reply(self, prompt):
        for _ in range(6000):
            print("x" * 999)
        yield Text("done")
"""


@pytest.fixture
def launch(cli):
    """Starts `chiefbus` with streams of the test's choice. `shell` goes before the command."""
    started = []

    def launch(*arguments, shell="exec", **options):
        command = ["sh", "-c", f'{shell} "$@"', "sh", Path(sys.executable).with_name("chiefbus"), *arguments]
        env = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"} | cli.env
        started.append(process := subprocess.Popen(command, cwd=cli.folder, env=env, **options))
        return process

    yield launch
    for process in started:
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(15)
        process.kill()
        process.wait()


async def exit_status(process):
    await eventually(lambda: process.poll() is not None)
    return process.returncode


async def test_a_closed_terminal_drains_and_stops_redis(cli, app, embedded, launch):
    Holder(cli)
    terminal, line = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), line)
    up = launch("up", start_new_session=True, preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0), **streams)
    os.close(line)
    await cli.until_ready()
    async with app.following(await app.send("one")) as events:
        while (await anext(events)).name != "text":
            pass
        os.close(terminal)
        for number in (signal.SIGHUP, signal.SIGTERM, signal.SIGHUP):  # as the shell and the session's manager do
            up.send_signal(number)
        (cli.folder / f"release-{up.pid}").touch()
        assert [event.name async for event in events][-1] == "done"
    assert await exit_status(up) == 0
    assert not embedded.processes()


@pytest.mark.parametrize("role", ["up", pytest.param("door", marks=slow), pytest.param("worker jobs", marks=slow)])
async def test_sighup_is_a_clean_stop(cli, embedded, role):
    if role != "up":
        await embedded.start_unlocked()
    process = await cli.start(*role.split())
    assert await process.stop(signal.SIGHUP) == 0
    assert '"signal":"SIGHUP","event":"stopping"' in process.output
    assert bool(embedded.processes()) == (role != "up")


@slow
async def test_under_nohup_sighup_is_ignored(cli, app, launch, embedded):
    up = launch("up", shell="exec nohup >log 2>&1")
    await cli.until_ready()
    up.send_signal(signal.SIGHUP)
    assert (await app.ask())["state"] == "done"
    assert "stopping" not in (cli.folder / "log").read_text()


@pytest.mark.parametrize(
    "shell", ["exec", pytest.param("exec >/dev/full 2>&1", marks=slow), pytest.param("exec <&- >&- 2>&-", marks=slow)]
)
async def test_output_that_cannot_be_written_stops_nothing(cli, app, embedded, launch, shell):
    up = launch("up", shell=shell, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    up.stdout.close()
    await cli.until_ready()
    await app.report()
    assert (await app.ask())["state"] == "done"
    up.terminate()
    assert await exit_status(up) == 0


@slow
@pytest.mark.parametrize("role", ["up", "door", "worker admission"])
async def test_a_failed_start_keeps_its_exit_status(cli, embedded, launch, role):
    cli.configure("not toml")
    assert await exit_status(launch(*role.split(), shell="exec 2>/dev/full")) == 1


@slow
@pytest.mark.parametrize("reader", ["never reads", "catches up"])
async def test_a_reader_that_stalls_holds_up_neither_turns_nor_the_stop(cli, app, embedded, launch, reader):
    (cli.folder / "noisy.py").write_text(NOISY)
    cli.configure('default_brain = "noisy"\nbrains.noisy.factory = "noisy:Noisy"')
    up = launch("up", stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    with up.stdout:
        await cli.until_ready()
        assert (await app.ask())["state"] == "done"
        if reader == "catches up":
            assert any(b"output was dropped" in line for line in up.stdout)
        up.terminate()
        assert await exit_status(up) == 0
