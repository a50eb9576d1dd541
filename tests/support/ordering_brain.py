"""Plug-ins that act, for worker processes. A test steers them through files in their folder."""

import asyncio
import os
import signal
from pathlib import Path

from chiefbus import Brain, Text, ToolCall


def _note(prompt):
    with Path("calls.txt").open("a") as calls:
        calls.write(f"{os.getpid()} {len(prompt.steps) + 1} {prompt.message}\n")


async def _released():
    while not Path(f"release-{os.getpid()}").exists():
        await asyncio.sleep(0.02)


class Ordering(Brain):
    """Calls the shop as "<tool> <item>" says. Its last step says its process id, is held, and says the call's status.

    The item "poison" kills the process in that step.
    """

    def takes_tools(self, model):
        return True

    async def reply(self, prompt):
        _note(prompt)
        tool, item = prompt.message.split()
        if not prompt.steps:
            yield Text("On it. ")
            yield ToolCall(f"shop__{tool}", {"item": item})
            return
        yield Text(f"{os.getpid()} ")
        if item == "poison":
            await asyncio.sleep(0.05)
            os.kill(os.getpid(), signal.SIGKILL)
        await _released()
        yield Text(prompt.steps[0].calls[0].status)


class Agent(Brain):
    """Acts by itself, as soon as it is called."""

    async def reply(self, prompt):
        _note(prompt)
        yield Text("Ordered.")
        await _released()
