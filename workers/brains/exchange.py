"""The rows that a turn leaves."""

from typing import Literal

from bus.lanes import AdmittedTurn, Exchange
from schemas.brains import BrainConfig, Finish
from schemas.names import ROOM
from schemas.records import NewRow, Usage
from schemas.requests import first_line
from workers.brains.containment import fit_to_show
from workers.brains.prompt import asked_model
from workers.brains.reply import Draft

TITLE_CHARACTERS = 60


def exchange_of(turn: AdmittedTurn, draft: Draft, finish: Finish | None, config: BrainConfig) -> Exchange:
    """With no `finish`, the turn was cancelled part of the way through its reply."""
    body, text, conversation = turn.envelope.body, draft.text, turn.conversation
    source, request_id = body.source, body.external_request_id
    status: Literal["complete", "truncated", "cancelled"] = "cancelled"
    if finish:
        status = "truncated" if finish.truncated else "complete"
    named = finish and finish.model
    user = NewRow(
        role="user",
        text=body.message,
        attachments=body.attachments or None,
        turn_id=turn.id,
        source=source,
        external_request_id=request_id,
    )
    reply = NewRow(
        role="assistant",
        text=text,
        brain=turn.brain,
        model=_model(named or asked_model(turn) or config.model, config),
        usage=_usage(finish) if finish else None,
        emotion=draft.emotion,
        pippa_avatar_preset=body.pippa_avatar_preset,
        status=status,
        turn_id=turn.id,
        source=source,
        external_request_id=request_id,
    )
    doorway = None
    if turn.record.origin:
        doorway = NewRow(role="doorway", text="", turn_id=turn.id, source=source, external_request_id=request_id)
    is_titled = conversation.title is not None or conversation.id == ROOM
    return Exchange(
        state="done" if finish else "cancelled",
        user=user,
        reply=reply,
        doorway=doorway,
        title=None if is_titled else first_line(body.message, TITLE_CHARACTERS) or None,
        line=(first_line(text) or "The reply has no text") if body.report else None,
    )


def _model(name: object, config: BrainConfig) -> str | None:
    """A name that the settings gave needs no check, and may well equal some other setting."""
    if name == config.model:
        return config.model
    return fit_to_show(str(name), config) if name else None


def _usage(finish: Finish) -> Usage | None:
    counts = _tokens(finish.input_tokens), _tokens(finish.output_tokens)
    return None if counts == (None, None) else Usage(input_tokens=counts[0], output_tokens=counts[1])


def _tokens(count: object) -> int | None:
    """A count that Redis can add up. A provider or a plug-in may report anything."""
    return count if type(count) is int and 0 <= count < 2**40 else None
