"""Calls a brain until it gives a whole reply, or there is no point in trying again."""

import asyncio
import random

import structlog

from bus.bus import Bus
from bus.errors import persistently
from bus.lanes import AdmittedTurn
from schemas.brains import (
    Brain,
    BrainError,
    ContextOverflowError,
    Finish,
    PermanentError,
    Prompt,
    Reasoning,
    RetryError,
    SetupError,
    Text,
)
from workers.brains.consequences import BrainBugError, CallTimeoutError, EmptyReplyError
from workers.brains.prompt import asked_model, build_prompt, with_half_the_history
from workers.brains.reply import Reply
from workers.providers.protocols.history import remembers_attachments, with_notes_for_attachments
from workers.worker import describe

LONGEST_WAIT_SECONDS = 120
LONGEST_WAIT_WITH_FALLBACK_SECONDS = 10

log = structlog.get_logger()


async def think(turn: AdmittedTurn, brain: Brain, reply: Reply, bus: Bus) -> Finish:
    """Fills `reply`, or raises a `BrainError`."""
    try:
        return await _try_until_done(turn, brain, reply, bus)
    except BrainError:
        raise
    except Exception as error:
        log.error("brain raised", turn=turn.id, brain=turn.brain, **describe(error))
        raise BrainBugError(
            f"The brain {turn.brain} raised {type(error).__name__}. Its worker's log says where."
        ) from None


async def _try_until_done(turn: AdmittedTurn, brain: Brain, reply: Reply, bus: Bus) -> Finish:
    prompt, failures, lightened = await build_prompt(turn, brain, bus), 0, False
    while True:
        try:
            return await _call(brain, prompt, reply, bus.settings.limits.reply_bytes)
        except RetryError as error:
            failures += 1
            await _back_off(turn, error, failures, bus)
        except (ContextOverflowError, PermanentError) as error:
            if lightened or not (lighter := _lighten(prompt, error)):
                raise
            prompt, lightened = lighter, True
        reply.start_again()


def _lighten(prompt: Prompt, error: BrainError) -> Prompt | None:
    """A prompt that may pass where this one did not. What lies in the history must never block a conversation."""
    if isinstance(error, ContextOverflowError):
        return with_half_the_history(prompt) if prompt.history else None
    if not isinstance(error, SetupError) and remembers_attachments(prompt):
        return with_notes_for_attachments(prompt)
    return None


async def _back_off(turn: AdmittedTurn, error: RetryError, failures: int, bus: Bus) -> None:
    workers = bus.settings.workers
    asked = error.retry_after or 0
    patience = LONGEST_WAIT_WITH_FALLBACK_SECONDS if turn.has_fallback else LONGEST_WAIT_SECONDS
    if failures >= workers.attempts or asked > patience:
        raise error
    wait = max(asked, workers.backoff_seconds * 2 ** (failures - 1) * random.uniform(0.75, 1.25))
    log.warning("brain will be tried again", turn=turn.id, brain=turn.brain, seconds=round(wait, 2), reason=str(error))
    if asked and not asked_model(turn):
        await persistently(lambda: bus.lanes.cool_down(turn.brain, str(error), asked))
    await asyncio.sleep(wait)


async def _call(brain: Brain, prompt: Prompt, reply: Reply, most_bytes: int) -> Finish:
    config = brain.config
    try:
        async with asyncio.timeout(config.timeout_seconds) as deadline:
            finish = await _stream(brain, prompt, reply, most_bytes)
    except TimeoutError:
        if not deadline.expired():
            raise
        raise CallTimeoutError(
            f"The brain {config.name} took over {config.timeout_seconds:g} seconds "
            f"(brains.{config.name}.timeout_seconds, or limits.call_seconds)"
        ) from None
    reply.end()
    if reply.emotion or reply.text.strip():
        return finish
    if finish.truncated:
        raise PermanentError(
            f"The brain {config.name} spent its output before it answered. "
            f"Lower reasoning_effort or raise brains.{config.name}.max_output_tokens."
        )
    raise EmptyReplyError(f"The brain {config.name} gave an empty reply")


async def _stream(brain: Brain, prompt: Prompt, reply: Reply, most_bytes: int) -> Finish:
    finish, events = Finish(), brain.reply(prompt)
    try:
        async for event in events:
            if isinstance(event, Text):
                reply.say(event.text)
            elif isinstance(event, Reasoning):
                reply.reason(event.text)
            elif isinstance(event, Finish):
                finish = event
            else:
                raise BrainBugError(f"The brain {brain.config.name} must yield Text, Reasoning or Finish")
            if reply.size > most_bytes:
                return Finish(truncated=True)
    finally:
        if close := getattr(events, "aclose", None):
            await close()
    return finish
