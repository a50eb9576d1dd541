"""The last hour or day, from the samples that the sweep takes each minute."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise

from bus.bus import Bus
from bus.redis.scripts import FIRST_TEXT_BUCKETS_MILLIS
from bus.stats import Stats
from chiefbus.operations.status import moment
from schemas.status import OUTCOMES, Charts, Point, Span

MINUTE_MILLIS = 60_000
POINTS_AND_STEP_MINUTES = {"hour": (60, 1), "day": (96, 15)}


@dataclass(slots=True)
class _Step:
    growth: Counter[str] = field(default_factory=Counter)
    waiting: int = 0


async def read_charts(bus: Bus, span: Span) -> Charts:
    count, minutes = POINTS_AND_STEP_MINUTES[span]
    stats, length = Stats(bus.link), minutes * MINUTE_MILLIS
    samples = await stats.samples(count * minutes)
    present = (await stats.read()).sample()

    # What grew between two samples belongs to the earlier one's step: after it, either the next minute came or the
    # workers stopped.
    steps: dict[int, _Step] = {}
    for sample, following in pairwise([*samples, present, present]):
        step = steps.setdefault(sample.at // length, _Step())
        step.growth += Counter(following.totals) - Counter(sample.totals)
        step.waiting = max(step.waiting, sample.waiting)

    last = present.at // length
    points = [_point(number * length, steps.get(number)) for number in range(last - count + 1, last + 1)]
    return Charts(span=span, step_seconds=minutes * 60, points=points)


def _point(at: int, step: _Step | None) -> Point:
    if step is None:
        return Point(at=moment(at))
    growth = step.growth
    return Point(
        at=moment(at),
        **{outcome: growth[f"turns:{outcome}"] for outcome in OUTCOMES},
        refusals=sum(count for name, count in growth.items() if name.startswith("refusals:")),
        waiting=step.waiting,
        first_text_p50_seconds=_first_text_seconds(growth, 0.5),
        first_text_p95_seconds=_first_text_seconds(growth, 0.95),
    )


def _first_text_seconds(growth: Counter[str], quantile: float) -> float | None:
    """Interpolated within its bucket, as Prometheus's `histogram_quantile` does."""
    counts = [growth[f"first_text:{bound}"] for bound in FIRST_TEXT_BUCKETS_MILLIS]
    if not (rank := quantile * (sum(counts) + growth["first_text:inf"])):
        return None
    for (low, high), count in zip(pairwise((0, *FIRST_TEXT_BUCKETS_MILLIS)), counts, strict=True):
        if rank <= count:
            return round((low + (high - low) * rank / count) / 1000, 4)
        rank -= count
    return FIRST_TEXT_BUCKETS_MILLIS[-1] / 1000
