"""The records of the scheduled jobs. Each change is a compare-and-set, so several workers may try the same one."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from bus.inbox import check_size
from bus.redis.link import Link, digest
from schemas.envelopes import Envelope, TurnEnvelope
from schemas.jobs import JobOutcome, JobRecord, Run
from schemas.names import ROOM
from schemas.records import Row, TurnRecord
from schemas.refusals import TURN_NOT_FOUND
from schemas.settings import DAY

OFFERS = ":jobs"  # on the work bell, and no brain's name: some run wants a worker
KEEP_SECONDS = 400 * DAY  # outlasts the wait of a yearly job, and forgets one that left the settings


@dataclass(frozen=True, slots=True)
class JobSnapshot:
    """A job as it stood at `now`, on Redis's clock. A job with no stored record starts from that moment."""

    name: str
    now: datetime
    record: JobRecord
    stored: bytes | None  # what a change must still find
    has_unstored_outcome: bool  # the run's turn has ended, which `record` shows and `stored` does not


class Jobs:
    def __init__(self, link: Link) -> None:
        self._link = link
        self.lease = timedelta(seconds=link.settings.workers.lease_seconds)

    async def read(self, names: Collection[str]) -> tuple[list[JobSnapshot], list[str]]:
        """These jobs, and the ids in arq's queue. It writes nothing."""
        if not names:
            return [], []
        millis, found, queued = await self._link.run("job_read", names=list(names))
        now = _moment(millis)
        snapshots = [_snapshot(name, now, stored, turn) for name, (stored, turn) in zip(names, found, strict=True)]
        return snapshots, [id.decode() for id in queued]

    async def get(self, name: str) -> JobSnapshot:
        return (await self.read([name]))[0][0]

    async def change(self, seen: JobSnapshot, record: JobRecord, envelope: Envelope | None = None) -> bool:
        """Stores the record and queues the envelope. False, with neither done, if the job changed since it was seen."""
        settings, message, turn = self._link.settings, envelope and envelope.encode(), None
        if message and isinstance(envelope, TurnEnvelope):
            check_size(message, settings.limits.body_bytes)
            brain = envelope.brain or settings.default_brain
            # With `report`, it reports even if it is cancelled while still in the inbox.
            turn = {"id": envelope.id, "sender": settings.household.owner, "brain": brain, "report": seen.name}
        changed = await self._link.run(
            "job_change",
            name=seen.name,
            before=seen.stored,
            after=record.model_dump_json(exclude_none=True),
            keep_seconds=KEEP_SECONDS,
            begins=bool(record.run and not seen.record.run),
            wake=OFFERS if record.run and record.run.stage == "offered" else None,
            envelope=message,
            turn=turn,
        )
        return bool(changed)

    async def report_of(self, name: str, outcome: JobOutcome) -> Row | None:
        """The run's row in the room, once admission has written it."""
        keys, field = self._link.keys, "report:" + digest(name, outcome.run_id, outcome.status)
        number = await self._link.send("HGET", keys.index + ROOM, field)
        row = number and await self._link.send("HGET", keys.rows + ROOM, number)
        return Row.model_validate_json(row) if row else None


def _snapshot(name: str, now: datetime, stored: bytes | None, stored_turn: bytes | None) -> JobSnapshot:
    record = JobRecord.model_validate_json(stored) if stored else JobRecord(through=now)
    if record.run and record.run.stage == "turn" and (outcome := _outcome(record.run, stored_turn)):
        return JobSnapshot(name, now, record.ended(outcome), stored, has_unstored_outcome=True)
    return JobSnapshot(name, now, record, stored, has_unstored_outcome=False)


def _outcome(run: Run, stored_turn: bytes | None) -> JobOutcome | None:
    """None while the turn is open. It depends on the records alone, so every reader comes to the same one."""
    if not stored_turn:
        return JobOutcome(run_id=run.id, at=run.lease_ends, status="failed", code=TURN_NOT_FOUND.code)
    turn = TurnRecord.model_validate_json(stored_turn)
    if not turn.ended:
        return None
    at = _moment(turn.queued_at)
    if turn.state == "done":
        return JobOutcome(run_id=run.id, at=at, status="ok", conversation_id=turn.conversation)
    code = turn.error.code if turn.error else turn.state
    return JobOutcome(run_id=run.id, at=at, status="failed", code=code, conversation_id=turn.conversation)


def _moment(millis: int) -> datetime:
    return datetime.fromtimestamp(millis / 1000, UTC)
