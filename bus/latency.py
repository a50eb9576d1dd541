"""Reads the counts of times to first text, which `note_first_text` in `lua/lib/turns.lua` labels "<low>-<high>".

Those ranges are in milliseconds, and none above 4 ms is wider than a quarter of its low end. Version 0.1.0 counted in
wider ones, labelled by the high end alone.
"""

from collections.abc import Mapping
from itertools import pairwise
from math import inf
from typing import NamedTuple

_WIDE_BOUNDS = (5, 10, 25, 50, 100, 250, 500, 1_000, 2_500, 5_000, 10_000, 30_000, 60_000, 300_000, inf)
_WIDE_RANGES = {str(high): (low, high) for low, high in pairwise((0, *_WIDE_BOUNDS))}

# The histogram's bounds, from 5 ms to just past an hour. Each is the end of a range, and the wide ones are among them.
_TENTHS = (10, 12, 14, 16, 20, 25, 30, 35, 40, 50, 60, 70, 80)
_BOUNDS = (5, 6, 7, 8, *(millis for power in range(6) for tenths in _TENTHS if (millis := tenths * 10**power) <= 4e6))


class _Range(NamedTuple):
    high: float
    low: float
    turns: int


def histogram(counts: Mapping[str, int]) -> list[tuple[float, int]]:
    """Each bound in seconds, with the turns that took no longer."""
    ranges = _ranges(counts)
    return [(bound / 1000, sum(each.turns for each in ranges if each.high <= bound)) for bound in (*_BOUNDS, inf)]


def quantile_seconds(counts: Mapping[str, int], quantile: float) -> float | None:
    """Interpolated within its range, as Prometheus's `histogram_quantile` does. None if no turn was counted."""
    ranges = _ranges(counts)
    rank = quantile * sum(each.turns for each in ranges)
    for high, low, turns in ranges:
        if rank <= turns:
            return round((low if high == inf else low + (high - low) * rank / turns) / 1000, 4)
        rank -= turns
    return None


def _ranges(counts: Mapping[str, int]) -> list[_Range]:
    ranges = []
    for label, turns in counts.items():
        if turns and label != "sum":
            low, high = _WIDE_RANGES.get(label) or map(float, label.split("-"))
            ranges.append(_Range(high, low, turns))
    return sorted(ranges)
