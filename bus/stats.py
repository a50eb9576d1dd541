"""The numbers that operators watch: queues and counters as they stand, and a sample of them for each minute."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from pydantic import BaseModel
from pydantic_core import from_json

from bus.inbox import Entry
from bus.redis.link import Link


class LaneHead(BaseModel):
    id: str
    state: str
    brain: str
    conversation: str
    started_at: int = 0


@dataclass(frozen=True, slots=True)
class Backlog:
    depth: int
    oldest_wait_seconds: float
    behind: LaneHead | None = None  # what the oldest turn waits for, unless it heads its lane itself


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
        now, inbox, first, dead, counters, queues = await self._link.run("stats", brains=list(brains))

        def waited(since: float | None) -> float:
            return max(now - since, 0) / 1000 if since else 0

        backlogs = {
            name.decode(): Backlog(depth, waited(since and float(since)), head and LaneHead.model_validate_json(head))
            for name, depth, since, head in sorted(queues)
        }
        totals = {
            tuple(field.decode().split(":")): int(total)
            for field, total in zip(counters[::2], counters[1::2], strict=True)
        }
        inbox_backlog = Backlog(inbox, waited(first and Entry(first.decode(), None).queued_at))
        return Reading(now, inbox_backlog, backlogs, dead, totals)

    async def samples(self, minutes: int) -> list[Sample]:
        """The latest ones, oldest first. A minute in which no worker ran has none."""
        stored = map(from_json, await self._link.bulk.send("LRANGE", self._link.keys.samples, -minutes, -1))
        return [Sample(each["at"], each["waiting"], each["totals"] or {}) for each in stored]
