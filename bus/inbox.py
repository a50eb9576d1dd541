"""The one way in: producers add envelopes, and admission reads them and records its verdicts."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import accumulate
from typing import Any

from pydantic_core import from_json

from bus.redis.bell import Bell
from bus.redis.link import ANSWER_SECONDS, Link, present
from bus.redis.scripts import BATCH_BYTES
from schemas.envelopes import ReportEnvelope, TurnEnvelope
from schemas.names import new_id
from schemas.records import Row
from schemas.refusals import Refusal, RefusedError

BATCH = 64
BLOCK_SECONDS = 10
RECEIPT_RECHECK_SECONDS = 1

Verdict = dict[str, Any]


@dataclass(slots=True)
class Entry:
    id: str
    message: bytes | None

    @property
    def queued_at(self) -> int:
        return int(self.id.partition("-")[0])


class Inbox:
    def __init__(self, link: Link, bell: Bell) -> None:
        self._link = link
        self._bell = bell
        self._reader = link.pipeline(BLOCK_SECONDS + ANSWER_SECONDS)
        self._count = 1

    async def submit_turn(self, envelope: TurnEnvelope, *, letter: str | None = None) -> bool:
        """Queues a turn under its id. False if that id is in use. The dead `letter` goes once it is admitted."""
        settings = self._link.settings
        message = envelope.encode()
        check_size(message, settings.limits.body_bytes)
        sender, brain = envelope.viewer or settings.household.owner, envelope.brain or settings.default_brain
        turn = present(id=envelope.id, sender=sender, brain=brain, letter=letter)
        return self._queued(await self._link.run("submit", envelope=message, turn=turn))

    async def submit_report(self, envelope: ReportEnvelope) -> None:
        self._queued(await self._link.run("submit", envelope=envelope.encode()))

    async def report(self, envelope: ReportEnvelope, seconds: float) -> Row | None:
        """Queues a report and waits for its row. None if there is no verdict in time: it stays queued."""
        envelope.id = receipt_id = new_id()
        rung = self._bell.expect(receipt_id)
        await self.submit_report(envelope)
        while seconds > 0:
            await self._bell.wait(receipt_id, rung, min(seconds, RECEIPT_RECHECK_SECONDS))
            seconds -= RECEIPT_RECHECK_SECONDS
            rung = self._bell.expect(receipt_id)
            if found := await self._link.run("receipt", id=receipt_id):
                receipt, row = from_json(found[0]), found[1]
                if "row" not in receipt:
                    raise RefusedError(Refusal(**receipt))
                return Row.model_validate_json(row) if row else None
        return None

    async def read(self) -> list[Entry]:
        """The entries that head the inbox, once there are any. They stay there until `record` takes them."""
        # XREAD takes no limit in bytes, so the count follows the sizes just seen, and starts again after a failure.
        count, self._count = self._count, 1
        command = ("XREAD", "COUNT", count, "BLOCK", BLOCK_SECONDS * 1000, "STREAMS", self._link.keys.inbox, "0-0")
        streams = await self._reader.send(*command)
        found = streams[0][1] if streams else []
        sizes = [sum(map(len, fields)) for _, fields in found]
        self._count = min(2 * count, BATCH, BATCH_BYTES // max([1, *sizes]) + 1)
        kept = bisect_left(list(accumulate(sizes)), BATCH_BYTES) + 1
        return [
            Entry(entry_id.decode(), dict(zip(fields[::2], fields[1::2], strict=True)).get(b"message"))
            for entry_id, fields in found[:kept]
        ]

    async def record(self, epoch: str, verdicts: Sequence[Verdict], brains: Mapping[str, Any]) -> list[str] | None:
        """What became of each entry; None if the verdicts are out of date, and nothing was written."""
        results = await self._link.run("admit", via=self._reader, epoch=epoch, verdicts=verdicts, brains=brains)
        return results and [result.decode() for result in results]

    def _queued(self, result: bytes) -> bool:
        if result == b"full":
            detail = f"{self._link.settings.limits.waiting_turns} turns already wait (limits.waiting_turns)"
            raise RefusedError(Refusal(429, "queue_full", detail))
        return result == b"queued"


def check_size(message: bytes, body_bytes: int) -> None:
    if len(message) > body_bytes + 1024:  # the envelope's own fields
        raise RefusedError(too_large(body_bytes))


def too_large(body_bytes: int) -> Refusal:
    return Refusal(413, "body_too_large", f"The body is over {body_bytes} bytes (limits.body_bytes)")


def verdict(entry: Entry, refusal: Refusal | None = None, **fields: Any) -> Verdict:
    return present(entry=entry.id, refusal=refusal and asdict(refusal), **fields)
