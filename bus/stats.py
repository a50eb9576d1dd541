"""The numbers that operators watch: queues and counters as they stand, and a sample of them for each minute."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from pydantic_core import from_json

from bus.inbox import Entry
from bus.redis.calls import Call
from bus.redis.link import Link, parse_record
from schemas.records import TurnRecord


class _Queue(NamedTuple):
    brain: str
    depth: int
    since: float | None  # when its oldest turn began to wait
    behind: bytes | None  # the record of the turn that heads that one's lane


class _Counted(NamedTuple):
    now: int
    inbox_depth: int
    first_entry: str | None
    dead_letters: int
    counters: list[str]  # names and totals in turn
    queues: list[_Queue]


@dataclass
class ReadStats(Call[_Counted]):
    brains: list[str]  # besides those on the roster


@dataclass(frozen=True, slots=True)
class Backlog:
    depth: int
    oldest_wait_seconds: float
    behind: TurnRecord | None = None  # what the oldest turn waits for, unless it heads its lane itself


@dataclass(frozen=True, slots=True)
class Sample:
    """The counters at one time, summed over brains and named "<metric>:<label>"."""

    at: int
    waiting: int
    totals: Mapping[str, int]


@dataclass(frozen=True, slots=True)
class Reading:
    """One instant. Times are milliseconds on Redis's clock."""

    now: int
    inbox: Backlog
    brains: dict[str, Backlog]
    dead_letters: int
    counters: dict[tuple[str, ...], int]  # by metric, label and brain

    def counts(self, metric: str, brain: str | None = None) -> Counter[str]:
        """A metric's totals by label, for one brain or over all."""
        counts = Counter[str]()
        for (name, label, of_brain), total in self.counters.items():
            if name == metric and brain in (None, of_brain):
                counts[label] += total
        return counts

    def sample(self) -> Sample:
        totals = Counter[str]()
        for (metric, label, _), total in self.counters.items():
            totals[f"{metric}:{label}"] += total
        return Sample(self.now, sum(backlog.depth for backlog in self.brains.values()), totals)


class Stats:
    def __init__(self, link: Link) -> None:
        self._link = link

    async def read(self, brains: Collection[str] = ()) -> Reading:
        """With the queues of these brains, and of all that have ever had a worker."""
        now, inbox, first, dead, counters, queues = await self._link.run(ReadStats(list(brains)))

        def waited(since: float | None) -> float:
            return max(now - since, 0) / 1000 if since else 0

        backlogs = {
            name: Backlog(depth, waited(since), parse_record(TurnRecord, head))
            for name, depth, since, head in sorted(queues)
        }
        totals = {
            tuple(field.split(":")): int(total) for field, total in zip(counters[::2], counters[1::2], strict=True)
        }
        inbox_backlog = Backlog(inbox, waited(Entry(first, None).queued_at if first else None))
        return Reading(now, inbox_backlog, backlogs, dead, totals)

    async def samples(self, minutes: int) -> list[Sample]:
        """The latest ones, oldest first. A minute in which no worker ran has none."""
        stored = map(from_json, await self._link.bulk.send("LRANGE", self._link.keys.samples, -minutes, -1))
        return [Sample(each["at"], each["waiting"], each["totals"] or {}) for each in stored]
