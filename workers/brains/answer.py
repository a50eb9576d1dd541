"""One leased turn, from its claim to its ending."""

import asyncio
from time import monotonic

import structlog
from pydantic_core import to_json

from bus.bus import Bus
from bus.errors import persistently
from bus.lanes import AdmittedTurn, pair_weight
from bus.redis.link import present
from schemas.brains import Brain, BrainError, Finish
from schemas.requests import first_line
from workers.brains.consequences import consequence_of
from workers.brains.prompt import asked_model
from workers.brains.reply import Reply
from workers.brains.thinking import think

TITLE_CHARACTERS = 60
DETAIL_CHARACTERS = 600

log = structlog.get_logger()


class Answer:
    def __init__(self, turn: AdmittedTurn, brain: Brain, bus: Bus) -> None:
        self.turn = turn
        self._brain = brain
        self._bus = bus
        self._reply = Reply(turn, bus.lanes, self.hear)
        self._thinking: asyncio.Timeout | None = None
        self._interruption: str | None = None

    def hear(self, status: str) -> None:
        """Stops the model call, unless the lease is simply "held"."""
        if status != "held" and not self._interruption:
            self._interruption = status
            if self._thinking:
                self._thinking.reschedule(0)

    async def run(self) -> None:
        started = monotonic()
        try:
            finish = await self._think()
        except BrainError as error:
            outcome = await self._fail(error)
        else:
            outcome = await (self._commit("done", finish) if finish else self._stop_short())
        millis = round((monotonic() - started) * 1000)
        log.info("turn", turn=self.turn.id, brain=self.turn.brain, outcome=outcome, millis=millis)

    async def _think(self) -> Finish | None:
        """None if it was interrupted."""
        if self._interruption:
            return None
        try:
            async with asyncio.timeout(None) as self._thinking:
                return await think(self.turn, self._brain, self._reply, self._bus)
        except TimeoutError:
            return None
        finally:
            self._thinking = None

    async def _stop_short(self) -> str:
        if self._interruption == "cancelled" and self._reply.text.strip():
            return await self._commit("cancelled", Finish())
        await self._reply.seal()
        # If the lease is lost this writes nothing, like every other write.
        return await persistently(lambda: self._bus.lanes.release(self.turn))

    async def _fail(self, error: BrainError) -> str:
        await self._reply.seal()
        turn, lanes, consequence = self.turn, self._bus.lanes, consequence_of(error)
        detail = self._safe(str(error)) or f"The brain {turn.brain} failed"
        log.warning("brain failed", turn=turn.id, brain=turn.brain, code=consequence.code, reason=detail)
        # A model that one turn asked for says nothing of the brain's health.
        if consequence.cools and not asked_model(turn):
            seconds = max(self._bus.settings.workers.cooldown_seconds, getattr(error, "retry_after", None) or 0)
            await persistently(lambda: lanes.cool_down(turn.brain, detail, min(seconds, 3600)))
        return await persistently(
            lambda: lanes.fail(
                turn, consequence.code, detail, line=first_line(detail), fallback=consequence.may_fall_back
            )
        )

    def _safe(self, message: str) -> str:
        if key := self._brain.config.api_key:
            message = message.replace(key, "[key]")
        return first_line(message.encode(errors="replace").decode(), DETAIL_CHARACTERS)

    async def _commit(self, state: str, finish: Finish) -> str:
        events, speaks = await self._reply.seal()
        turn, body, text = self.turn, self.turn.envelope.body, self._reply.text
        usage = present(input_tokens=_tokens(finish.input_tokens), output_tokens=_tokens(finish.output_tokens))
        shared = present(turn_id=turn.id, source=body.source, external_request_id=body.external_request_id)
        model = finish.model or asked_model(turn) or self._brain.config.model
        reply = present(
            role="assistant",
            text=text,
            brain=turn.brain,
            model=model and self._safe(str(model)),
            usage=usage or None,
            emotion=self._reply.emotion,
            pippa_avatar_preset=body.pippa_avatar_preset,
            status="cancelled" if state == "cancelled" else "truncated" if finish.truncated else "complete",
        )
        whole = present(
            state=state,
            events=events,
            speaks=speaks,
            position=self._reply.position,
            user=to_json(present(role="user", text=body.message, attachments=body.attachments or None) | shared),
            reply=to_json(reply | shared),
            doorway=turn.origin and to_json({"role": "doorway", "text": ""} | shared),
            weight=pair_weight(body.message, text),
            title=None if turn.titled else first_line(body.message, TITLE_CHARACTERS) or None,
            line=(first_line(text) or "The reply has no text") if body.report else None,
            attachments=body.attachments or None,
            **usage,
        )
        stored = await persistently(lambda: self._bus.lanes.commit(turn, **whole))
        return state if stored == "stored" else stored


def _tokens(count: object) -> int | None:
    """A count that Redis can add up. A provider or a plug-in may report anything."""
    return count if type(count) is int and 0 <= count < 2**40 else None
