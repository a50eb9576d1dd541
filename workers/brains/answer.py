"""One leased turn, from its claim to its ending: read the history, build the prompt, take the step, commit."""

import asyncio
from time import monotonic

import structlog

from bus.errors import DataError, persistently
from bus.history import Window
from bus.lanes import AdmittedTurn, Lease, Outcome
from schemas.brains import BrainError, Finish
from schemas.requests import first_line
from workers.brains.consequences import DamagedDataError, consequence_of
from workers.brains.exchange import costs_of, exchange_of
from workers.brains.prompt import build_prompt
from workers.brains.reply import Reply
from workers.brains.served import ServedBrain
from workers.brains.steps import Step

log = structlog.get_logger()


class Answer:
    def __init__(self, turn: AdmittedTurn, served: ServedBrain) -> None:
        self.turn = turn
        self._served = served
        self._lanes = served.bus.lanes
        self._window: Window | None = None
        self._step: Step | None = None
        self._reply = Reply(turn, self._lanes, self.on_lease)
        self._thinking: asyncio.Timeout | None = None
        self._is_interrupted = self._is_cancelled = False

    def on_lease(self, lease: Lease) -> None:
        if lease is not Lease.HELD and not self._is_interrupted:
            self._is_cancelled = lease is Lease.CANCELLED
            self.interrupt()

    def interrupt(self) -> None:
        """Stops the model call. The turn is handed back, unless it was cancelled or its lease is lost."""
        if self._thinking and not self._is_interrupted:
            self._thinking.reschedule(0)
        self._is_interrupted = True

    async def run(self) -> None:
        started, finish = monotonic(), None
        try:
            finish = await self._think_until_interrupted()
        except BrainError as error:
            outcome = await self._fail(error)
        else:
            outcome = await (self._commit(finish) if finish or self._keeps_its_text() else self._release())
        millis = round((monotonic() - started) * 1000)
        log.info(
            "turn", turn=self.turn.id, brain=self.turn.brain, outcome=outcome.value, millis=millis, **costs_of(finish)
        )

    async def _think(self) -> Finish:
        turn, served = self.turn, self._served
        limit = served.context_limit(turn.asked_model)
        allowance = limit.allowance(turn.conversation.id)
        self._window = await persistently(lambda: served.history.read(turn.conversation, limit.budget))
        whole = await build_prompt(turn, self._window, served.brain, allowance, served.attachments, served.bus)
        self._step = Step(turn, served, whole, allowance)
        return await self._step.take(self._reply)

    async def _think_until_interrupted(self) -> Finish | None:
        """A `BrainError` from it is fit to show."""
        if self._is_interrupted:
            return None
        try:
            async with asyncio.timeout(None) as self._thinking:
                return await self._think()
        except DataError as error:
            raise DamagedDataError(str(error)) from None
        except TimeoutError:
            return None
        finally:
            self._thinking = None

    def _keeps_its_text(self) -> bool:
        return bool(self._is_cancelled and self._reply.draft and self._reply.draft.text.strip())

    async def _commit(self, finish: Finish | None) -> Outcome:
        turn, reply = self.turn, self._reply
        assert reply.draft and self._window and self._step
        events = await reply.seal()
        exchange = exchange_of(turn, reply.draft, finish, self._served, trimmed=self._step.fitted.trimmed)
        outcome = await persistently(lambda: self._lanes.commit(turn, reply.position, events, exchange))
        if outcome is not Outcome.LOST:
            self._served.history.remember(self._window, turn.id, exchange.user, exchange.reply)
        return outcome

    async def _release(self) -> Outcome:
        await self._reply.seal()
        # If the lease is lost this writes nothing, like every other write.
        return await persistently(lambda: self._lanes.release(self.turn))

    async def _fail(self, error: BrainError) -> Outcome:
        await self._reply.seal()
        turn, lanes, detail = self.turn, self._lanes, str(error)
        code, _, _, may_fall_back = consequence_of(error)
        log.warning("brain failed", turn=turn.id, brain=turn.brain, code=code, reason=detail)
        await self._served.health.note_failure(turn, error)
        return await persistently(
            lambda: lanes.fail(turn, code, detail, line=first_line(detail), fallback=may_fall_back)
        )
