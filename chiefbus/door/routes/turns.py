"""A turn after it was sent: its state, its events, and cancelling it."""

from typing import Annotated

from fastapi import APIRouter, Header, Request, Response

from chiefbus.door.access import TheCaller
from chiefbus.door.bodies import json_response
from chiefbus.door.following import Following
from chiefbus.door.streams import EVENT_STREAM, EventStream, no_more_events
from schemas.records import TurnView

CANCEL_SECONDS = 3

router = APIRouter(prefix="/api/turns/{turn_id}", tags=["turns"])


@router.get("", response_model=TurnView)
async def get_turn(turn_id: str, caller: TheCaller) -> Response:
    return json_response((await Following(caller, turn_id).look()).view())


@router.get(
    "/events",
    response_class=Response,
    responses=EVENT_STREAM | {204: {"description": "The turn has ended, and has no later event."}},
)
async def follow_turn(
    request: Request, turn_id: str, caller: TheCaller, last_event_id: Annotated[int, Header(ge=0, lt=10**12)] = 0
) -> Response:
    """Its events, from the start or after `Last-Event-ID`."""
    following = Following(caller, turn_id, last_event_id)
    events = await following.read()
    return no_more_events() if following.ended and not events else EventStream(request, following, events)


@router.post("/cancel", response_model=TurnView)
async def cancel_turn(turn_id: str, caller: TheCaller) -> Response:
    """A running turn keeps the text it has so far. An ended one is returned unchanged."""
    following = Following(caller, turn_id)
    await following.look()
    await caller.bus.turns.cancel(following.turn_id)
    return json_response((await following.look_until_ended(CANCEL_SECONDS)).view())
