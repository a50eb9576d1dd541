"""The last hour or day, from each minute's sample of the totals and its peak of waiting turns."""

from collections import Counter, defaultdict
from itertools import pairwise

from bus.bus import Bus
from bus.latency import quantile_seconds
from bus.stats import Stats
from chiefbus.operations.status import moment
from schemas.status import OUTCOMES, Charts, Point, Span

MINUTE_MILLIS = 60_000
POINTS_AND_STEP_MINUTES = {"hour": (60, 1), "day": (96, 15)}


async def read_charts(bus: Bus, span: Span) -> Charts:
    count, minutes = POINTS_AND_STEP_MINUTES[span]
    stats, length = Stats(bus.link), minutes * MINUTE_MILLIS
    samples = await stats.samples(count * minutes)
    present = (await stats.read()).sample()

    # What grew between two samples belongs to the earlier one's step: after it, either the next minute came or the
    # workers stopped.
    growth = defaultdict[int, Counter[str]](Counter)
    for sample, following in pairwise([*samples, present, present]):
        growth[sample.at // length] += Counter(following.totals) - Counter(sample.totals)

    peaks: dict[int, int] = {}
    seen = [(sample.at, sample.waiting) for sample in (*samples, present)] + await stats.peaks(count * minutes)
    for at, waiting in seen:
        peaks[at // length] = max(peaks.get(at // length, 0), waiting)

    last = present.at // length
    points = [_point(step * length, growth.get(step), peaks.get(step)) for step in range(last - count + 1, last + 1)]
    return Charts(span=span, step_seconds=minutes * 60, points=points)


def _point(at: int, growth: Counter[str] | None, waiting: int | None) -> Point:
    if growth is None:
        return Point(at=moment(at), waiting=waiting)
    first_text = _by_label(growth, "first_text")
    return Point(
        at=moment(at),
        **{outcome: growth[f"turns:{outcome}"] for outcome in OUTCOMES},
        refusals=sum(_by_label(growth, "refusals").values()),
        waiting=waiting,
        first_text_p50_seconds=quantile_seconds(first_text, 0.5),
        first_text_p95_seconds=quantile_seconds(first_text, 0.95),
    )


def _by_label(growth: Counter[str], metric: str) -> dict[str, int]:
    return {name.partition(":")[2]: count for name, count in growth.items() if name.startswith(f"{metric}:")}
