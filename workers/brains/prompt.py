"""Builds what a brain is handed, fitted to its context."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple

from bus.bus import Bus
from bus.errors import persistently
from bus.history import Window
from bus.lanes import AdmittedTurn
from bus.redis.link import digest
from schemas.brains import Brain, Message, Prompt
from schemas.permissions import Permissions
from schemas.settings import Settings
from workers.brains.attachments import Attachments
from workers.brains.sizes import message_size, text_size
from workers.brains.system_prompt import clock_line, system_prompt
from workers.providers.protocols.history import paragraphs, with_notes_for_attachments
from workers.providers.wire_brain import WireBrain


class Fitted(NamedTuple):
    prompt: Prompt
    size: int
    trimmed: bool  # the conversation has pairs that it leaves out


@dataclass(frozen=True, slots=True)
class WholePrompt:
    """A prompt with all the history that was read. Prompts of any size are cut from it."""

    prompt: Prompt
    offsets: Sequence[int]  # of its pairs
    end: int  # the conversation's weight

    @property
    def fixed_size(self) -> int:
        prompt = self.prompt
        return text_size(prompt.system) + message_size(Message("user", prompt.message, prompt.attachments))

    def within(self, budget: int, *, is_steady: bool = True) -> Fitted:
        """A steady history starts at a multiple of a quarter of the budget, so most begin as the last one did."""
        history, offsets, fixed = self.prompt.history, self.offsets, self.fixed_size
        before = list(accumulate(map(message_size, history), initial=0))[::2]  # the size ahead of each pair
        first = min(bisect_left(before, before[-1] + fixed - budget), len(offsets))
        if is_steady and first < len(offsets):
            step = max(budget // 4, 1)
            steady = bisect_left(offsets, -(-offsets[first] // step) * step)
            if 2 * (before[-1] - before[steady]) >= before[-1] - before[first]:  # large pairs could leave far less
                first = steady
        prompt = replace(self.prompt, history=history[2 * first :]) if first else self.prompt
        left_out = offsets[first] if first < len(offsets) else self.end
        return Fitted(prompt, fixed + before[-1] - before[first], trimmed=left_out > 0)

    def with_notes_for_attachments(self) -> "WholePrompt":
        return replace(self, prompt=with_notes_for_attachments(self.prompt))


async def build_prompt(
    turn: AdmittedTurn, window: Window, brain: Brain, budget: int, attachments: Attachments, bus: Bus
) -> WholePrompt:
    body, pairs, settings = turn.envelope.body, window.pairs, bus.settings
    system, model = system_prompt(turn, settings), turn.asked_model or brain.config.model
    if body.attachments or any(pair.attachments for pair in pairs):
        message, history = await attachments.add(
            body.message, body.attachments, pairs, brain, model, budget - text_size(system)
        )
    else:
        message = Message("user", body.message)
        history = [each for pair in pairs for each in (Message("user", pair.message), Message("assistant", pair.reply))]

    # The clock changes at every turn. After the history, it leaves a provider's cache of all the rest whole.
    if isinstance(brain, WireBrain):
        message.text = paragraphs(f"[Not part of the message: {clock_line(turn, settings)}]", message.text)
    else:
        system = paragraphs(system, clock_line(turn, settings))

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
