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
from chiefbus_client._events import Done, Event, Reasoning, Reset, Started, Text, ToolCall, ToolResult
from chiefbus_client._models import Approval, CallRow, Conversation, File, OpenApproval, Row, Turn, TurnOptions, Upload
from chiefbus_client._stream import TurnStream
from chiefbus_client._thread import Thread

__all__ = [
    "Approval",
    "CallRow",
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
    "OpenApproval",
    "Reasoning",
    "RefusedError",
    "Reset",
    "Row",
    "Started",
    "Text",
    "Thread",
    "ToolCall",
    "ToolResult",
    "Turn",
    "TurnFailedError",
    "TurnOptions",
    "TurnStream",
    "UnavailableError",
    "UnreachableError",
    "Upload",
]
