"""Whose turns a worker asks for next. Pure: the worker keeps the state, and makes the claims."""

from collections.abc import Sequence
from typing import NamedTuple

from bus.claims import Wanted

CLAIM_BATCH = 32  # with larger ones, a worker and Redis take turns instead of working at once
PEOPLE_PER_AUTOMATED = 4  # people go first, but after this many an automated turn gets a slot


class Queues(NamedTuple):
    """What a brain's earlier claims have shown of its ready queues."""

    overtakes: int = 0  # people's turns that were taken while automated ones may have waited
    suspects_wait: bool = False


def next_claim(queues: Queues, *, free_slots: int, is_seat_free: bool) -> Wanted:
    """A process has one seat for a suspect, so that its next crash points at that turn."""
    return Wanted(
        slots=min(free_slots, CLAIM_BATCH),
        automated=queues.overtakes // PEOPLE_PER_AUTOMATED,
        suspect=queues.suspects_wait and is_seat_free,
    )


def after_claim(queues: Queues, automated: Sequence[bool], *, full: bool, suspects_wait: bool) -> Queues:
    """`automated` has a flag for each turn that the claim took. One that was not `full` left nobody waiting."""
    if not full:
        return Queues(0, suspects_wait)
    carried = queues.overtakes if queues.overtakes < PEOPLE_PER_AUTOMATED else 0
    return Queues(carried + automated.count(False), suspects_wait)
