"""Quiet Mode: others can see the owner's screen."""

from fastapi import APIRouter, Request

from chiefbus.door.access import TheBus, TheOperator, TheViewer, require_owner
from chiefbus.door.bodies import json_body, read_json
from schemas.requests import Quiet

router = APIRouter(prefix="/api/quiet", tags=["household"])


@router.get("")
async def get_quiet(viewer: TheViewer) -> Quiet:
    require_owner(viewer)
    return Quiet(on=viewer.quiet)


@router.put("", openapi_extra=json_body(Quiet))
async def set_quiet(request: Request, bus: TheBus, _: TheOperator) -> Quiet:
    quiet = await read_json(request, Quiet)
    await bus.conversations.set_quiet(quiet.on)
    return quiet
