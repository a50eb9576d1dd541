"""Borrow a household's assistant through a chiefbus door. Start with `Client`."""

from chiefbus_client._bindings import Mirror
from chiefbus_client._client import Client
from chiefbus_client._errors import (
    ChiefbusError,
    ConflictError,
    InvalidRequestError,
    NotAllowedError,
    NotFoundError,
    RefusedError,
    TurnFailedError,
    UnavailableError,
    UnreachableError,
)
from chiefbus_client._events import Done, Event, Reasoning, Reset, Started, Text
from chiefbus_client._models import Conversation, File, Row, Turn, TurnOptions, Upload
from chiefbus_client._stream import TurnStream
from chiefbus_client._thread import Thread

__all__ = [
    "ChiefbusError",
    "Client",
    "ConflictError",
    "Conversation",
    "Done",
    "Event",
    "File",
    "InvalidRequestError",
    "Mirror",
    "NotAllowedError",
    "NotFoundError",
    "Reasoning",
    "RefusedError",
    "Reset",
    "Row",
    "Started",
    "Text",
    "Thread",
    "Turn",
    "TurnFailedError",
    "TurnOptions",
    "TurnStream",
    "UnavailableError",
    "UnreachableError",
    "Upload",
]
