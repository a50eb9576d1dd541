"""What a brain's failures say of its health."""

from bus.bus import Bus
from bus.errors import persistently
from bus.lanes import AdmittedTurn
from schemas.brains import Brain, BrainError, RetryError
from workers.brains.consequences import consequence_of

LONGEST_COOLDOWN_SECONDS = 3600


class Health:
    """Of one brain, in one worker. A model that one turn asked for says nothing of it."""

    def __init__(self, name: str, brain: Brain, bus: Bus) -> None:
        self._name = name
        self._brain = brain
        self._bus = bus

    async def note_wait(self, turn: AdmittedTurn, error: RetryError) -> None:
        """The turn is about to wait, and then call the brain again."""
        if error.retry_after and not turn.asked_model:
            await self._cool_down(error, error.retry_after)

    async def note_failure(self, turn: AdmittedTurn, error: BrainError) -> None:
        """The brain has had its last try at the turn."""
        if consequence_of(error).cools and not turn.asked_model:
            asked = (error.retry_after if isinstance(error, RetryError) else None) or 0
            await self._cool_down(error, max(self._bus.settings.workers.cooldown_seconds, asked))

    async def _cool_down(self, error: BrainError, seconds: float) -> None:
        seconds = min(seconds, LONGEST_COOLDOWN_SECONDS)
        await persistently(lambda: self._bus.lanes.cool_down(self._name, str(error), seconds))
