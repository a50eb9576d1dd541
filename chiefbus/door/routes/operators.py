"""What an operator reads and does: status, charts, metrics, dead letters and jobs."""

from typing import Annotated

from fastapi import APIRouter, Depends, Response
from pydantic import BaseModel

from chiefbus.door.access import TheBus, TheCaller, TheOperator, require_owner, require_person
from chiefbus.operations.charts import read_charts
from chiefbus.operations.status import read_status, seen_letters
from schemas.records import DeadLetter
from schemas.refusals import Refusal, RefusedError
from schemas.status import Charts, Span, Status
from workers.jobs.control import run_now

LETTER_NOT_FOUND = Refusal(404, "dead_letter_not_found", "dead letter not found")
NOT_RETRYABLE = Refusal(409, "not_retryable", "An invalid entry keeps no words to retry")


class DeadLetters(BaseModel):
    dead_letters: list[DeadLetter]


class Retried(BaseModel):
    turn_id: str


class Purged(BaseModel):
    purged: int


class Started(BaseModel):
    run_id: str


async def _never_cached(response: Response) -> None:
    response.headers["Cache-Control"] = "no-store"


async def _seen_letter(letter_id: str, bus: TheBus, viewer: TheOperator) -> DeadLetter:
    letter = await bus.dead.get(letter_id)
    if not (letter and await seen_letters(bus, viewer, [letter])):
        raise RefusedError(LETTER_NOT_FOUND)
    return letter


SeenLetter = Annotated[DeadLetter, Depends(_seen_letter)]

router = APIRouter(tags=["operators"], dependencies=[Depends(_never_cached)])


@router.get("/api/status")
async def get_status(bus: TheBus, viewer: TheOperator) -> Status:
    """Queues, workers, brains and jobs."""
    return await read_status(bus, viewer)


@router.get("/api/charts")
async def get_charts(bus: TheBus, _: TheOperator, span: Span = "hour") -> Charts:
    """Throughput, latency, refusals and waiting turns over the last hour or day."""
    return await read_charts(bus, span)


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def get_metrics(caller: TheCaller) -> Response:
    """For Prometheus. A token made `--metrics` reads it, whoever its person is."""
    from chiefbus.operations import metrics

    if not caller.metrics:
        require_owner(caller.viewer(quiet=False))
        require_person(caller)
    return Response(await metrics.scrape(caller.bus), media_type=metrics.MEDIA_TYPE)


@router.get("/api/dead")
async def list_dead_letters(bus: TheBus, viewer: TheOperator) -> DeadLetters:
    """Latest first, without the turns' words."""
    return DeadLetters(dead_letters=await seen_letters(bus, viewer))


@router.post("/api/dead/{letter_id}/retry", status_code=202)
async def retry_dead_letter(letter: SeenLetter, bus: TheBus) -> Retried:
    """Sends a failed turn through the inbox and the gate again. A refusal is its own HTTP status."""
    if not (turn_id := await bus.dead.retry(letter.id)):
        raise RefusedError(LETTER_NOT_FOUND if letter.retryable else NOT_RETRYABLE)
    if refusal := await bus.turns.refusal_of(turn_id):
        raise RefusedError(refusal)
    return Retried(turn_id=turn_id)


@router.delete("/api/dead/{letter_id}")
async def purge_dead_letter(letter: SeenLetter, bus: TheBus) -> Purged:
    return Purged(purged=int(await bus.dead.purge(letter.id)))


@router.delete("/api/dead")
async def purge_dead_letters(bus: TheBus, viewer: TheOperator) -> Purged:
    """All that the viewer can see."""
    return Purged(purged=sum([await bus.dead.purge(letter.id) for letter in await seen_letters(bus, viewer)]))


@router.post("/api/jobs/{name}/run", status_code=202)
async def run_job(name: str, bus: TheBus, _: TheOperator) -> Started:
    """Begins a run outside the schedule. Its outcome comes as a report, and in `/api/status`."""
    return Started(run_id=await run_now(bus, name))
