"""For tests that call a brain directly, with no bus."""

import json
import os
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from schemas.brains import Brain, BrainEvent, CallResult, CallStatus, Prompt, Step, Text, ToolCall
from schemas.settings import Settings
from tests.support.vendors.server import Provider
from workers.providers import catalog
from workers.tools.arguments import parse_arguments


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


def step_of(events: list[BrainEvent], status: CallStatus = "ok", result: str = "Sun") -> Step:
    """As the worker would hand these events back, with this ending for every call."""
    calls = [
        CallResult(
            name=each.name, arguments=parse_arguments(each.arguments) or {}, id=each.id, status=status, result=result
        )
        for each in events
        if isinstance(each, ToolCall)
    ]
    return Step(text=text_of(events), calls=calls, raw=json.loads(json.dumps(events[-1].raw)))


def text_of(events: list[BrainEvent], kind: type = Text) -> str:
    return "".join(event.text for event in events if isinstance(event, kind))
