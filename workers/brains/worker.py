"""The brain worker: claims ready turns for its brains, keeps their leases, and drains when told to stop."""

import asyncio
import contextlib
from collections.abc import Mapping

import structlog

from bus.bus import Bus
from bus.errors import BusUnavailableError
from bus.lanes import Claim
from bus.redis.bell import CANCELS, EVERYONE
from bus.roster import Slots, WorkerCard
from schemas.brains import Brain
from workers.brains.answer import Answer
from workers.brains.prompt import prompt_budget
from workers.worker import Worker, describe, until

CLAIM_BATCH = 32  # with larger ones, this process and Redis take turns instead of working at once
PEOPLE_PER_AUTOMATED = 4  # people go first, but after this many an automated turn gets a slot
RETRY_SECONDS = 0.2
HAND_BACK_SECONDS = 1.5

log = structlog.get_logger()


class BrainWorker(Worker):
    """Each brain has its own slots and its own claims, so a slow one holds up no other."""

    def __init__(self, bus: Bus, brains: Mapping[str, Brain]) -> None:
        self._bus = bus
        self._brains = brains
        self._running: dict[str, dict[asyncio.Task[None], Answer]] = {name: {} for name in brains}
        self._suspect_seat_taken = False

    def card(self) -> WorkerCard:
        slots = {
            name: Slots(running=len(self._running[name]), concurrency=brain.config.concurrency)
            for name, brain in self._brains.items()
        }
        return self.new_card("brain", slots)

    async def run(self, stop: asyncio.Event) -> None:
        drained = asyncio.Event()
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(until(drained, self._renew_forever()))
                claimers = [group.create_task(self._claim_until(stop, name)) for name in self._brains]
                await stop.wait()
                self._bus.work_bell.ring(EVERYONE)
                await asyncio.wait(claimers)  # never cancelled, or a claim in flight would look like a crash
                await self._drain()
                drained.set()
        finally:
            await self._hand_back()
            for brain in self._brains.values():
                await brain.close()

    async def _claim_until(self, stop: asyncio.Event, name: str) -> None:
        concurrency, overtakes, suspects_wait = self._brains[name].config.concurrency, 0, False
        while not stop.is_set():
            rung = self._bus.work_bell.expect(name)
            if slots := min(concurrency - len(self._running[name]), CLAIM_BATCH):
                automated = overtakes // PEOPLE_PER_AUTOMATED
                try:
                    turns, full, suspects_wait = await self._claim(name, slots, automated, suspects_wait)
                except BusUnavailableError:
                    await asyncio.sleep(RETRY_SECONDS)
                    continue
                if full:
                    overtakes = (0 if automated else overtakes) + sum(not turn.automated for turn in turns)
                    continue
                overtakes = 0
                if suspects_wait and not self._suspect_seat_taken:
                    continue
            await rung.wait()

    async def _claim(self, name: str, slots: int, automated: int, suspects_wait: bool) -> Claim:
        # A process runs one suspect at a time, so that the next crash points at it. Asking for one holds the seat too.
        brain, seated = self._brains[name], suspects_wait and not self._suspect_seat_taken
        self._suspect_seat_taken |= seated
        claim = Claim([], full=False, suspects_wait=suspects_wait)
        try:
            claim = await self._bus.lanes.claim(
                name, slots=slots, automated=automated, suspect=seated, history=prompt_budget(brain.config)
            )
        finally:
            if seated:
                self._suspect_seat_taken = any(turn.suspect for turn in claim.turns)
        for turn in claim.turns:
            answer = Answer(turn, brain, self._bus)
            self._running[name][asyncio.create_task(self._answer(answer))] = answer
        return claim

    async def _answer(self, answer: Answer) -> None:
        turn = answer.turn
        try:
            await asyncio.sleep(0)  # lets the next claim go out first, so that Redis works while this process does
            await answer.run()
        except Exception as error:
            # Its lease lapses and counts as a crash, so a turn that always does this becomes a dead letter.
            log.error("turn dropped", turn=turn.id, **describe(error))
        finally:
            running = self._running[turn.brain]
            if turn.suspect:
                self._suspect_seat_taken = False
                self._bus.work_bell.ring(EVERYONE)
            elif len(running) == self._brains[turn.brain].config.concurrency:
                self._bus.work_bell.ring(turn.brain)
            del running[asyncio.current_task()]  # type: ignore[arg-type]

    def _answers(self) -> dict[asyncio.Task[None], Answer]:
        return {task: answer for running in self._running.values() for task, answer in running.items()}

    async def _renew_forever(self) -> None:
        bell = self._bus.work_bell
        while True:
            rung, pause = bell.expect(CANCELS), self._bus.settings.workers.lease_seconds / 3
            answers = list(self._answers().values())
            renewals = (self._bus.lanes.renew(answer.turn) for answer in answers)
            for answer, status in zip(answers, await asyncio.gather(*renewals, return_exceptions=True), strict=True):
                if isinstance(status, str):
                    answer.hear(status)
                else:
                    pause = RETRY_SECONDS
            await bell.wait(CANCELS, rung, pause)

    async def _drain(self) -> None:
        if answers := self._answers():
            seconds = self._bus.settings.workers.drain_seconds
            log.info("draining", turns=len(answers), seconds=seconds)
            await asyncio.wait(answers, timeout=seconds)

    async def _hand_back(self) -> None:
        if not (answers := self._answers()):
            return
        for answer in answers.values():
            answer.hear("stopping")
        # With Redis away they cannot be handed back. Their leases will lapse instead.
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*answers), HAND_BACK_SECONDS)
