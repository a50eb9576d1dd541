"""An eighth brain. It has no model, but the gate, the lanes and the retries apply to it as to the other seven."""

import asyncio
from collections.abc import AsyncIterator

from chiefbus import Brain, BrainEvent, Finish, Prompt, Reasoning, SetupError, Text


class Oracle(Brain):
    """Gives the answers in its table, one after another."""

    async def reply(self, prompt: Prompt) -> AsyncIterator[BrainEvent]:
        await self.check()
        answers = self.config.options["answers"]
        exchanges = len(prompt.history) // 2
        yield Reasoning(f"This is question {exchanges + 1}.")
        for letter in answers[exchanges % len(answers)]:
            await asyncio.sleep(0.01)  # where a real brain awaits its model
            yield Text(letter)
        yield Finish(model="oracle-1")

    async def check(self) -> None:
        if not self.config.options.get("answers"):
            raise SetupError(f"Set options.answers under [brains.{self.config.name}].")
