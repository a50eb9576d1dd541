"""What a brain's server really takes, learnt from its rejections, whatever words it uses for them."""

import structlog

from schemas.brains import BrainError, ContextOverflowError, ServerError
from workers.brains.sizes import BYTES_PER_TOKEN

LONG_PROMPT = 1_024 * BYTES_PER_TOKEN  # no server's context is smaller
MARGIN = 0.95  # two prompts of one size differ in tokens
PROBE_EVERY = 100  # turns; the server may have been given more, or have failed for another reason

log = structlog.get_logger()


class ContextLimit:
    """Of one model of one brain, in one worker. Sizes are those of `sizes.py`."""

    def __init__(self, brain: str, budget: int) -> None:
        self.budget = budget  # as the settings have it
        self._brain = brain
        self._learnt: int | None = None
        self._longest_passed = 0
        self._turns = 0

    @property
    def context_tokens(self) -> int | None:
        """What to set. Contexts come in powers of two, and the reply gets a quarter of what is set."""
        if self._learnt is None:
            return None
        return max(1 << (self._learnt * 6 // (5 * BYTES_PER_TOKEN) or 1).bit_length() - 1, 256)

    def allowance(self) -> int:
        """For a turn's first try."""
        if self._learnt is None:
            return self.budget
        self._turns += 1
        return self._learnt if self._turns % PROBE_EVERY else self.budget

    def is_beyond(self, size: int) -> bool:
        return self._learnt is not None and size > self._learnt

    def shorter(self, size: int, fixed_size: int, error: BrainError) -> int | None:
        """What to try after a prompt was rejected. None if its length cannot be the cause."""
        if not isinstance(error, ContextOverflowError):
            # An outage looks the same as a server that fails over a long prompt, so that takes more to suspect.
            is_outage = isinstance(error, ServerError) and self._learnt is None
            if size <= max(LONG_PROMPT, self._longest_passed // (1 if is_outage else 4)):
                return None
        if self._learnt is not None and size > self._learnt:
            return self._learnt
        return (size + fixed_size) // 2

    def note_passed(self, size: int) -> None:
        self._longest_passed = max(self._longest_passed, size)
        if self.is_beyond(size):
            self._learnt = None

    def note_shortened(self, rejected_size: int, allowance: int, error: BrainError) -> None:
        """A prompt that was cut to `allowance` passed, after `error` for the one before it."""
        if rejected_size > self._longest_passed:
            learnt = max(allowance, round(self._longest_passed * MARGIN))
        elif isinstance(error, ContextOverflowError) or self._learnt is not None:
            learnt = self._longest_passed = allowance
        else:
            return  # longer ones have passed, so it was something in the pairs that were dropped
        before, self._learnt = self.context_tokens, min(learnt, self.budget)
        if self.context_tokens != before:
            fix = f"Set context_tokens = {self.context_tokens} under [brains.{self._brain}], or give its server more."
            log.warning("the brain takes less than its context_tokens", brain=self._brain, fix=fix)
