"""Builds what a brain is handed, fitted to its context."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple

from bus.errors import persistently
from bus.history import Window
from bus.lanes import AdmittedTurn
from bus.redis.link import digest
from schemas.brains import Message, Prompt
from schemas.journal import FrozenPrompt, Shape
from schemas.permissions import Permissions
from schemas.retelling import with_steps_retold
from schemas.settings import Settings
from workers.brains.served import ServedBrain
from workers.brains.sizes import message_size, size_without_history, text_size
from workers.providers.protocols.history import paragraphs, with_notes_for_attachments
from workers.providers.wire_brain import WireBrain


class Fitted(NamedTuple):
    prompt: Prompt
    size: int
    shape: Shape  # which gives the same prompt again

    @property
    def trimmed(self) -> bool:
        return bool(self.shape.start)


@dataclass(slots=True)
class WholePrompt:
    """A prompt with all the history that was read. Prompts of any size are cut from it."""

    prompt: Prompt
    offsets: Sequence[int]  # of its pairs
    end: int  # the conversation's weight

    def within(self, budget: int, shape: Shape, *, is_steady: bool = True) -> Fitted:
        """A steady history starts at a multiple of a quarter of the budget, so most begin as the last one did."""
        prompt = with_notes_for_attachments(self.prompt) if shape.notes else self.prompt
        prompt = with_steps_retold(prompt, shape.retold)
        history, offsets, fixed = prompt.history, self.offsets, size_without_history(prompt)
        before = list(accumulate(map(message_size, history), initial=0))[::2]  # the size ahead of each pair
        if shape.start is not None:
            first = bisect_left(offsets, shape.start)
        else:
            first = min(bisect_left(before, before[-1] + fixed - budget), len(offsets))
            if is_steady and first < len(offsets):
                step = max(budget // 4, 1)
                steady = bisect_left(offsets, -(-offsets[first] // step) * step)
                if 2 * (before[-1] - before[steady]) >= before[-1] - before[first]:  # large pairs could leave far less
                    first = steady
        return Fitted(
            replace(prompt, history=history[2 * first :]) if first else prompt,
            fixed + before[-1] - before[first],
            Shape(offsets[first] if first < len(offsets) else self.end, shape.notes, shape.retold),
        )


async def build_prompt(turn: AdmittedTurn, window: Window, served: ServedBrain, frozen: FrozenPrompt) -> WholePrompt:
    body, pairs, brain, bus = turn.envelope.body, window.pairs, served.brain, served.bus
    system, model, settings = frozen.system, turn.asked_model or brain.config.model, bus.settings
    if body.attachments or any(pair.attachments for pair in pairs):
        message, history = await served.attachments.add(
            body.message, body.attachments, pairs, brain, model, frozen.budget - text_size(system)
        )
    else:
        message = Message("user", body.message)
        history = [each for pair in pairs for each in (Message("user", pair.message), Message("assistant", pair.reply))]

    # The clock changes at every turn. After the history, it leaves a provider's cache of all the rest whole.
    if isinstance(brain, WireBrain):
        message.text = paragraphs(f"[Not part of the message: {frozen.clock}]", message.text)
    else:
        system = paragraphs(system, frozen.clock)

    session = None
    if turn.conversation.session and turn.conversation.session == session_scope(turn, settings):
        session = await persistently(lambda: bus.lanes.session(turn.conversation.id))

    prompt = Prompt(
        system=system,
        history=history,
        message=message.text,
        attachments=message.attachments,
        model=model,
        reasoning_effort=body.reasoning_effort,
        tools_enabled=body.tools_enabled,
        bash_enabled=_bash_enabled(turn, settings),
        conversation_id=turn.conversation.id,
        origin_conversation_id=turn.record.origin,
        private=turn.record.private,
        host_context=body.host_context,
        turn_id=turn.id,
        attempt=turn.record.attempt,
        person=turn.speaker,
        automated=turn.record.automated,
        session=session,
    )
    return WholePrompt(prompt, [pair.offset for pair in pairs], window.end)


def session_scope(turn: AdmittedTurn, settings: Settings) -> str:
    """A session carries what its turn was told and allowed, so only a turn just like it may go on with it."""
    body = turn.envelope.body
    people = turn.record.sender, turn.viewer, turn.speaker
    flags = body.tools_enabled, _bash_enabled(turn, settings)
    return digest(turn.brain, *people, turn.record.soul, body.system_prompt_override, *flags)


def _bash_enabled(turn: AdmittedTurn, settings: Settings) -> bool:
    return turn.envelope.body.bash_enabled and Permissions(settings, turn.viewer).may_use_shell
