"""Health checks. They need no credential, and so tell little."""

from fastapi import APIRouter
from pydantic import BaseModel

from chiefbus.door.access import TheBus
from schemas.refusals import Refusal, RefusedError

router = APIRouter(tags=["health"])


class Health(BaseModel):
    status: str


@router.get("/healthz")
async def is_alive() -> Health:
    """The process lives."""
    return Health(status="ok")


@router.get("/readyz")
async def is_ready(bus: TheBus) -> Health:
    """Redis answers, and admission and the default brain have workers."""
    roster = await bus.roster.read()
    if not roster.in_role("admission"):
        raise RefusedError(Refusal(503, "admission_unavailable", "No admission worker is running"))
    if not roster.serving(bus.settings.default_brain):
        raise RefusedError(Refusal(503, "brain_unavailable", "No worker serves the default brain"))
    return Health(status="ok")
