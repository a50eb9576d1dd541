"""A brain with a large context that answers at once, and counts the history that it was handed."""

from collections.abc import AsyncIterator

from chiefbus import Brain, BrainEvent, Finish, Prompt, Text

TABLE = '[brains.large]\nfactory = "benchmarks.full_room:Large"\ncontext_tokens = 200_000\n'
REPLY = ('Try the "quick" leek soup: sweat the leeks in butter, add stock and simmer.\n\n' * 11)[:800]


class Large(Brain):
    async def reply(self, prompt: Prompt) -> AsyncIterator[BrainEvent]:
        yield Text(REPLY)
        yield Finish(input_tokens=sum(len(past.text) for past in prompt.history))  # ASCII, so these are bytes
