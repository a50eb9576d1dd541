"""A brain worker's side of the bus: claim a lane's head, and write for it while the lease holds."""

from collections.abc import Sequence
from typing import Any, Literal, NotRequired

from pydantic import BaseModel
from typing_extensions import TypedDict

from bus.link import Link
from bus.scripts import millis
from schemas.envelopes import TurnEnvelope
from schemas.names import new_id
from schemas.records import Row

MAX_HISTORY_WEIGHT = 512 * 1024
PAIR_WEIGHT = 256  # besides its text, so that a window of tiny pairs is also a short one


class PastRow(TypedDict):
    role: Literal["user", "assistant"]
    text: str
    attachments: NotRequired[list[str]]


class AdmittedTurn(BaseModel):
    """A turn that passed the gate and is leased to this worker. Only a claim makes one."""

    id: str
    token: str
    brain: str
    soul: str
    conversation: str
    origin: str | None = None
    private: bool = False
    automated: bool = False
    fallback: str | None = None
    suspect: bool
    titled: bool
    position: int  # the events that it has so far
    envelope: TurnEnvelope
    history: list[PastRow]
    reports: list[Row]


class Lanes:
    """Each write answers with what became of it, in the words of its script. "lost": the lease is gone."""

    def __init__(self, link: Link) -> None:
        self._link = link

    async def claim(self, brain: str, *, slots: int, automated: int, suspect: bool, history: int) -> list[AdmittedTurn]:
        claimed = await self._link.run(
            "claim",
            brain=brain,
            token=new_id(),
            slots=slots,
            automated=automated,
            suspect=suspect,
            history=min(history, MAX_HISTORY_WEIGHT),
        )
        return [AdmittedTurn.model_validate_json(turn) for turn in claimed]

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
