"""A step: one model call, tried until it gives a whole reply or there is no point in trying again."""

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
from workers.brains.containment import contained
from workers.brains.prompt import asked_model, with_half_the_history
from workers.brains.reply import Draft, Reply
from workers.providers.protocols.history import remembers_attachments, with_notes_for_attachments

LONGEST_WAIT_SECONDS = 120
LONGEST_WAIT_WITH_FALLBACK_SECONDS = 10

log = structlog.get_logger()


async def take_step(turn: AdmittedTurn, brain: Brain, prompt: Prompt, reply: Reply, bus: Bus) -> Finish:
    """Fills `reply`, or raises a `BrainError`."""
    failures, lightened = 0, False
    while True:
        try:
            return await _call(turn, brain, prompt, reply.new_draft(), bus.settings.limits.reply_bytes)
        except RetryError as error:
            failures += 1
            await _back_off(turn, error, failures, bus)
        except (ContextOverflowError, PermanentError) as error:
            if lightened or not (lighter := _lighten(prompt, error)):
                raise
            prompt, lightened = lighter, True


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
    longest = LONGEST_WAIT_WITH_FALLBACK_SECONDS if turn.record.fallback else LONGEST_WAIT_SECONDS
    if failures >= workers.attempts or asked > longest:
        raise error
    wait = max(asked, workers.backoff_seconds * 2 ** (failures - 1) * random.uniform(0.75, 1.25))
    log.warning("brain will be tried again", turn=turn.id, brain=turn.brain, seconds=round(wait, 2), reason=str(error))
    if asked and not asked_model(turn):
        await persistently(lambda: bus.lanes.cool_down(turn.brain, str(error), asked))
    await asyncio.sleep(wait)


async def _call(turn: AdmittedTurn, brain: Brain, prompt: Prompt, draft: Draft, most_bytes: int) -> Finish:
    config = brain.config
    try:
        finish = await contained(_stream(brain, prompt, draft, most_bytes), config, config.timeout_seconds, turn.id)
    except CallTimeoutError as error:
        raise CallTimeoutError(f"{error} (brains.{config.name}.timeout_seconds, or limits.call_seconds)") from None
    finally:
        draft.close()
    if draft.emotion or draft.text.strip():
        return finish
    if finish.truncated:
        raise PermanentError(
            f"The brain {config.name} spent its output before it answered. "
            f"Lower reasoning_effort or raise brains.{config.name}.max_output_tokens."
        )
    raise EmptyReplyError(f"The brain {config.name} gave an empty reply")


async def _stream(brain: Brain, prompt: Prompt, draft: Draft, most_bytes: int) -> Finish:
    finish, events = Finish(), brain.reply(prompt)
    try:
        async for event in events:
            if draft.is_closed:  # the brain swallowed its cancellation
                return finish
            if isinstance(event, Text):
                draft.say(event.text)
            elif isinstance(event, Reasoning):
                draft.reason(event.text)
            elif isinstance(event, Finish):
                finish = event
            else:
                raise BrainBugError(f"The brain {brain.config.name} must yield Text, Reasoning or Finish")
            if draft.size > most_bytes:
                finish = Finish(truncated=True)
                break
    finally:
        if close := getattr(events, "aclose", None):
            await close()
    draft.end()
    return finish
