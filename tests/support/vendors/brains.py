"""For tests that call a brain directly, with no bus."""

import os
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from schemas.brains import Brain, BrainEvent, Prompt, Text
from schemas.settings import Settings
from tests.support.vendors.server import Provider
from workers.providers import catalog


def settings_with(config_dir: Path = Path(), **fields: Any) -> Settings:
    return Settings(data_dir=config_dir, config_dir=config_dir, **fields)


@asynccontextmanager
async def connected(name: str, **table: Any) -> AsyncIterator[tuple[Provider, Brain]]:
    """A vendor's stand-in, and its preset pointed at it."""
    async with Provider(name) as provider:
        with patch.dict(os.environ, provider.environment):
            brain = catalog.create(name, settings_with(brains={name: provider.table | table}))
        try:
            yield provider, brain
        finally:
            await brain.close()


async def ask(brain: Brain, message: str = "Hi", **fields: Any) -> list[BrainEvent]:
    async with aclosing(brain.reply(Prompt(message=message, **fields))) as events:
        return [event async for event in events]


def text_of(events: list[BrainEvent], kind: type = Text) -> str:
    return "".join(event.text for event in events if isinstance(event, kind))
