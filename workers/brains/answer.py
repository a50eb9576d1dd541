"""One leased turn, from its claim to its ending: read the history, build the prompt, take the step, commit."""

import asyncio
from time import monotonic

import structlog

from bus.bus import Bus
from bus.errors import DataError, persistently
from bus.history import History, Pair, Window
from bus.lanes import AdmittedTurn, Lease, Outcome
from schemas.brains import Brain, BrainError, Finish, RetryError
from schemas.requests import first_line
from workers.brains.consequences import DamagedDataError, consequence_of
from workers.brains.exchange import exchange_of
from workers.brains.prompt import asked_model, build_prompt, prompt_budget
from workers.brains.reply import Reply
from workers.brains.steps import take_step

LONGEST_COOLDOWN_SECONDS = 3600

log = structlog.get_logger()


class Answer:
    def __init__(self, turn: AdmittedTurn, brain: Brain, bus: Bus, history: History) -> None:
        self.turn = turn
        self._brain = brain
        self._bus = bus
        self._history = history
        self._window: Window | None = None
        self._reply = Reply(turn, bus.lanes, self.on_lease)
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
        started = monotonic()
        try:
            finish = await self._think_until_interrupted()
        except BrainError as error:
            outcome = await self._fail(error)
        else:
            outcome = await (self._commit(finish) if finish or self._keeps_its_text() else self._release())
        millis = round((monotonic() - started) * 1000)
        log.info("turn", turn=self.turn.id, brain=self.turn.brain, outcome=outcome.value, millis=millis)

    async def _think(self) -> Finish:
        turn, brain, bus = self.turn, self._brain, self._bus
        budget = prompt_budget(brain.config)
        self._window = await persistently(lambda: self._history.read(turn.conversation, budget))
        prompt = await build_prompt(turn, self._window.pairs, brain, bus)
        return await take_step(turn, brain, prompt, self._reply, bus)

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
        turn, reply, window = self.turn, self._reply, self._window
        assert reply.draft and window
        events, exchange = await reply.seal(), exchange_of(turn, reply.draft, finish, self._brain.config)
        outcome = await persistently(lambda: self._bus.lanes.commit(turn, reply.position, events, exchange))
        if outcome is not Outcome.LOST:
            attachments = tuple(exchange.user.attachments or ())
            self._history.remember(
                window, Pair(window.end, turn.id, exchange.user.text, attachments, exchange.reply.text)
            )
        return outcome

    async def _release(self) -> Outcome:
        await self._reply.seal()
        # If the lease is lost this writes nothing, like every other write.
        return await persistently(lambda: self._bus.lanes.release(self.turn))

    async def _fail(self, error: BrainError) -> Outcome:
        await self._reply.seal()
        turn, lanes, detail = self.turn, self._bus.lanes, str(error)
        code, cools, may_fall_back = consequence_of(error)
        log.warning("brain failed", turn=turn.id, brain=turn.brain, code=code, reason=detail)
        # A model that one turn asked for says nothing of the brain's health.
        if cools and not asked_model(turn):
            asked = (error.retry_after if isinstance(error, RetryError) else None) or 0
            seconds = min(max(self._bus.settings.workers.cooldown_seconds, asked), LONGEST_COOLDOWN_SECONDS)
            await persistently(lambda: lanes.cool_down(turn.brain, detail, seconds))
        return await persistently(
            lambda: lanes.fail(turn, code, detail, line=first_line(detail), fallback=may_fall_back)
        )
