"""Runs a brain's own code so that whatever it does costs one call: it may be a stranger's plug-in."""

import asyncio
import math
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

import structlog

from schemas.brains import Brain, BrainConfig, BrainError, RetryError
from schemas.requests import first_line
from workers.brains.consequences import KINDS, BrainBugError, CallTimeoutError
from workers.providers.secrets import hide_secrets
from workers.worker import describe

T = TypeVar("T")

CLEAN_UP_SECONDS = 0.5
DETAIL_CHARACTERS = 600

log = structlog.get_logger()

_abandoned: set[asyncio.Task[None]] = set()  # the event loop holds a task only weakly


async def contained(work: Coroutine[Any, Any, T], config: BrainConfig, seconds: float, turn_id: str | None = None) -> T:
    """Raises only a `BrainError` that is fit to show, or the caller's own cancellation.

    The work has a task of its own. So a cancellation that reaches it is never the caller's, and one that it swallows
    holds up no one.
    """
    loop = asyncio.get_running_loop()
    ended: asyncio.Future[T] = loop.create_future()

    async def run() -> None:
        try:
            result = await work
        except BaseException as error:
            if not ended.done():
                ended.set_exception(_as_brain_error(error, config, turn_id))
        else:
            if not ended.done():
                ended.set_result(result)

    def time_out() -> None:
        if not ended.done():
            ended.set_exception(CallTimeoutError(f"The brain {config.name} took over {seconds:g} seconds"))

    task, timer = loop.create_task(run()), loop.call_later(seconds, time_out)
    try:
        return await ended
    finally:
        timer.cancel()
        if not task.done():
            await _stop(task, config, turn_id)


def accepts(brain: Brain, media_type: str, model: str | None) -> bool:
    return _ask(brain, lambda: brain.accepts(media_type, model))


def takes_tools(brain: Brain, model: str | None) -> bool:
    return _ask(brain, lambda: brain.takes_tools(model))


def _ask(brain: Brain, question: Callable[[], object]) -> bool:
    try:
        return bool(question())
    except BaseException as error:
        raise _as_brain_error(error, brain.config, None) from None


def _as_brain_error(error: BaseException, config: BrainConfig, turn_id: str | None) -> BrainError:
    """A copy that holds no key and none of the plug-in's own code."""
    try:
        if isinstance(error, BrainError):
            return _copy(error, config)
    except Exception as flaw:
        error = flaw
    log.error("brain raised", **_about(config, turn_id), **describe(error))
    return BrainBugError(f"The brain {config.name} raised {type(error).__name__}. The log says where.")


def fit_to_show(text: str, config: BrainConfig) -> str:
    return first_line(hide_secrets(text, config).encode(errors="replace").decode(), DETAIL_CHARACTERS)


def _copy(error: BrainError, config: BrainConfig) -> BrainError:
    kind = next(kind for kind in type(error).__mro__ if kind in KINDS)
    copy: BrainError = kind(fit_to_show(str(error), config) or f"The brain {config.name} failed")
    if isinstance(copy, RetryError):
        wait = getattr(error, "retry_after", None)
        copy.retry_after = max(wait, 0) if isinstance(wait, int | float) and math.isfinite(wait) else None
    return copy


async def _stop(task: asyncio.Task[None], config: BrainConfig, turn_id: str | None) -> None:
    _abandoned.add(task)
    task.add_done_callback(_abandoned.discard)
    task.cancel()
    await asyncio.wait([task], timeout=CLEAN_UP_SECONDS)
    if not task.done():
        log.warning("brain goes on after it was stopped", **_about(config, turn_id))


def _about(config: BrainConfig, turn_id: str | None) -> dict[str, str]:
    return {"turn": turn_id, "brain": config.name} if turn_id else {"brain": config.name}
