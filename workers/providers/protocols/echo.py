"""The brain for trying things out: it needs no model."""

from collections.abc import AsyncIterator

from schemas.brains import Brain, BrainEvent, Prompt, Text


class EchoBrain(Brain):
    async def reply(self, prompt: Prompt) -> AsyncIterator[BrainEvent]:
        yield Text(f"echo: {prompt.message}")

    def accepts(self, media_type: str, model: str | None) -> bool:
        return True
