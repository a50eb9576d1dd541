"""The numbers that operators watch: queues and counters as they stand, and a sample of them for each minute."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from pydantic_core import from_json

from bus.errors import BusUnavailableError, DataError
from bus.inbox import Entry
from bus.redis.calls import Call, Flag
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


@dataclass
class WatchQueues(Call[Flag]):
    pass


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
        return Sample(self.now, sum(backlog.depth for backlog in (self.inbox, *self.brains.values())), totals)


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

    async def peaks(self, minutes: int) -> list[tuple[int, int]]:
        """When each of the latest minutes began, and the most turns that waited in it. One with none is left out."""
        stored = await self._link.send("LRANGE", self._link.keys.peaks, -minutes, -1)
        return [(int(minute) * 60_000, int(most)) for minute, most in map(bytes.split, stored)]

    async def watch_queues(self) -> None:
        """For a process with no sweep: it keeps the peaks while every worker is down."""
        while True:
            await asyncio.sleep(self._link.settings.workers.lease_seconds / 2)
            with contextlib.suppress(BusUnavailableError, DataError):
                await self._link.run(WatchQueues())
