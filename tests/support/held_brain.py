"""A plug-in for worker processes, which a test steers through files in their folder."""

import asyncio
import os
import signal
from pathlib import Path

from chiefbus import Brain, Text


class HeldByFile(Brain):
    """Says its process id, and holds the turn until that process is released. Then it says the message.

    "poison" kills the process, and "brief" outlasts it without being held.
    """

    async def reply(self, prompt):
        with Path("calls.txt").open("a") as calls:
            calls.write(f"{os.getpid()} {prompt.message}\n")
        yield Text(f"{os.getpid()} ")
        if prompt.message == "poison":
            await asyncio.sleep(0.05)
            os.kill(os.getpid(), signal.SIGKILL)
        elif prompt.message == "brief":
            await asyncio.sleep(0.2)
        else:
            while not Path(f"release-{os.getpid()}").exists():
                await asyncio.sleep(0.02)
        yield Text(prompt.message)


class Holder:
    """The test's side: sets the brain up as the default for the processes of `cli`."""

    def __init__(self, cli):
        self._folder = cli.folder
        (cli.folder / "held_brain.py").write_text(Path(__file__).read_text())
        (cli.folder / "calls.txt").touch()
        cli.configure('default_brain = "held"\nbrains.held.factory = "held_brain:HeldByFile"')

    def release(self, process):
        (self._folder / f"release-{process.popen.pid}").touch()

    def calls(self):
        return (self._folder / "calls.txt").read_text().splitlines()


def said(process, message):
    """The reply that this process gives, which is also its line in `calls`."""
    return f"{process.popen.pid} {message}"
