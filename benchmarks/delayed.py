"""A brain that takes a random time, so that a queue without order would show it."""

import asyncio
import random
from collections.abc import AsyncIterator

from benchmarks.workload import LONGEST_DELAY
from chiefbus import Brain, BrainEvent, Prompt, Text


class Delayed(Brain):
    async def reply(self, prompt: Prompt) -> AsyncIterator[BrainEvent]:
        await asyncio.sleep(random.uniform(0, LONGEST_DELAY))
        yield Text(prompt.message)
