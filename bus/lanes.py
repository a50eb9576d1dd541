"""A brain worker's side of the bus: claim a lane's head, and write for it while the lease holds."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, NotRequired

from pydantic import TypeAdapter
from pydantic_core import from_json
from typing_extensions import TypedDict

from bus.redis.link import ANSWER_SECONDS, Link
from bus.redis.scripts import millis
from schemas.envelopes import TurnEnvelope
from schemas.names import new_id
from schemas.records import Row

MAX_HISTORY_WEIGHT = 512 * 1024
PAIR_WEIGHT = 256  # besides its text, so that a window of tiny pairs is also a short one


class PastRow(TypedDict):
    role: Literal["user", "assistant"]
    text: str
    attachments: NotRequired[list[str]]


_PAST_ROWS = TypeAdapter(list[PastRow])


class AdmittedTurn:
    """A turn that passed the gate and is leased to this worker. Only a claim makes one."""

    def __init__(self, claimed: list[Any]) -> None:
        stored, envelope, position, suspect, titled, self._history, self._reports = claimed
        record = from_json(stored)
        self.id: str = record["id"]
        self.token: str = record["token"]
        self.brain: str = record["brain"]
        self.soul: str = record["soul"]
        self.conversation: str = record["conversation"]
        self.origin: str | None = record.get("origin")
        self.private = "private" in record
        self.automated = "automated" in record
        self.has_fallback = bool(record.get("fallback"))
        self.suspect = bool(suspect)
        self.titled = bool(titled)
        self.position: int = position  # the events that it has so far
        self.envelope = TurnEnvelope.model_validate_json(envelope)

    def history(self) -> list[PastRow]:
        return _PAST_ROWS.validate_json(b"[%b]" % b",".join(self._history))

    def reports(self) -> list[Row]:
        return [Row.model_validate_json(row) for row in self._reports]


class Claim(NamedTuple):
    turns: list[AdmittedTurn]
    full: bool  # it stopped at a limit, so more may be ready
    suspects_wait: bool


class Lanes:
    """Each write answers with what became of it, in the words of its script. "lost": the lease is gone."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._claims = link.pipeline(ANSWER_SECONDS)  # so that the next claim never waits behind the last commits

    async def claim(self, brain: str, *, slots: int, automated: int, suspect: bool, history: int) -> Claim:
        claimed, full, suspects = await self._link.run(
            "claim",
            via=self._claims,
            brain=brain,
            token=new_id(),
            slots=slots,
            automated=automated,
            suspect=suspect,
            history=min(history, MAX_HISTORY_WEIGHT),
        )
        return Claim([AdmittedTurn(turn) for turn in claimed], bool(full), suspects > 0)

    async def renew(self, turn: AdmittedTurn) -> str:
        return await self._write("renew", turn)

    async def append(self, turn: AdmittedTurn, position: int, events: Sequence[bytes], speaks: bool) -> str:
        return await self._write("append", turn, position=position, events=events, speaks=speaks)

    async def commit(self, turn: AdmittedTurn, **whole: Any) -> str:
        return await self._write("commit", turn, **whole)

    async def fail(self, turn: AdmittedTurn, code: str, detail: str, *, line: str, fallback: bool) -> str:
        return await self._write("fail", turn, code=code, detail=detail, line=line, fallback=fallback)

    async def release(self, turn: AdmittedTurn) -> str:
        return await self._write("release", turn)

    async def cool_down(self, brain: str, reason: str, seconds: float) -> None:
        await self._link.run("cool", brain=brain, reason=reason, millis=millis(seconds))

    async def _write(self, script: str, turn: AdmittedTurn, **call: Any) -> str:
        result: bytes = await self._link.run(script, turn=turn.id, token=turn.token, **call)
        return result.decode()


def pair_weight(message: str, reply: str) -> int:
    return len(message.encode()) + len(reply.encode()) + PAIR_WEIGHT
