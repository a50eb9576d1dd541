"""What a test scripts, what it gets to see, and what each vendor must supply."""

import json
import re
from abc import ABC, abstractmethod
from base64 import b64decode
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import count
from typing import Any, ClassVar

Json = dict[str, Any]

KEY = "sk-test-0123456789"
WAIT_SECONDS = 0.3
INPUT_TOKENS, OUTPUT_TOKENS = 12, 7


@dataclass(frozen=True)
class Asked:
    """A tool call. Arguments that are text are sent as they are, where the protocol can."""

    name: str
    arguments: Json | str
    id: str | None = None  # in place of the vendor's own

    @property
    def text(self) -> str:
        return self.arguments if isinstance(self.arguments, str) else encode(self.arguments).decode()


@dataclass(frozen=True)
class Reply:
    text: str = "Hello there."
    reasoning: str = ""
    truncated: bool = False
    bytewise: bool = False
    calls: Sequence[Asked] = ()


class Fault(Enum):
    ERROR_IN_200 = auto()  # some text, then the vendor's overload error
    CUT = auto()  # some text, then a tidy end of the body with no end marker
    DROPPED = auto()  # some text, then a closed connection
    RATE_LIMIT = auto()  # asks for a wait of WAIT_SECONDS
    QUOTA = auto()
    BAD_KEY = auto()
    OVERFLOW = auto()
    SAFETY = auto()


@dataclass(frozen=True)
class Raw:
    """A response, chunk by chunk."""

    chunks: Iterable[bytes]
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    then: str = "end"  # or "drop" the connection, or "hang" until the client leaves


@dataclass
class Call:
    """A request for a reply. The vendor fills in the fields after `at`, in words that are the same for all."""

    path: str
    headers: Mapping[str, str]
    body: Json
    at: float
    model: str = ""
    system: str = ""
    messages: list[tuple[str, str]] = field(default_factory=list)
    files: list[bytes] = field(default_factory=list)
    effort: Any = None
    tools: dict[str, Json] = field(default_factory=dict)  # their schemas, by name
    results: list[str] = field(default_factory=list)  # of the turn's steps, which `messages` leaves out
    clock: str = ""  # the line that chiefbus put ahead of the last message, which `messages` leaves out

    def take_clock(self) -> None:
        role, text = self.messages[-1]
        if found := re.match(r"\[Not part of the message: (.*)\](\n\n)?", text):
            self.clock, self.messages[-1] = found[1], (role, text[found.end() :])

    def attach(self, encoded: str, media_types: Iterable[str] = ()) -> None:
        """Takes a data URL of one of these types or, with none named, bare base64."""
        if media_types:
            head, _, encoded = encoded.partition(",")
            require(head in [f"data:{media_type};base64" for media_type in media_types], "unsupported file")
        self.files.append(b64decode(encoded, validate=True))


class Rejected(Exception):
    pass


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise Rejected(complaint)


def only(body: Json, fields: str) -> None:
    require(not (unknown := body.keys() - fields.split()), f"unknown fields: {sorted(unknown)}")


def encode(value: Any, **style: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False, **style).encode()


def sse(value: Json, *, named: bool = False, newline: bytes = b"\n") -> bytes:
    name = b"event: " + value["type"].encode() + newline if named else b""
    return name + b"data: " + encode(value) + newline * 2


def pieces(text: str) -> list[str]:
    return [text[start : start + 5] for start in range(0, len(text), 5)]


def refusal(status: int, body: Json, *, wait: bool = False) -> Raw:
    headers = {"content-type": "application/json"} | ({"retry-after": str(WAIT_SECONDS)} if wait else {})
    return Raw([encode(body, separators=(",", ":"))], status, headers)


class Vendor(ABC):
    key_env: ClassVar[str]
    key_header: ClassVar[tuple[str, str] | None] = ("authorization", f"Bearer {KEY}")
    root: ClassVar[str] = ""
    route: ClassVar[str]  # a regular expression, below the root
    content_type: ClassVar[str] = "text/event-stream"
    models: ClassVar[tuple[str, ...]]
    error_in_200: ClassVar[bytes]
    refusals: ClassVar[Mapping[Fault, Raw]]

    def __init__(self) -> None:
        self.issued: dict[str, Any] = {}  # what must come back with a call, by its id
        self.numbers = count()

    @abstractmethod
    def read(self, call: Call) -> None:
        """Fills in the call, or raises `Rejected` where the vendor would answer 400."""

    @abstractmethod
    def opening(self, reply: Reply, model: str) -> list[bytes]:
        """The stream up to the last of the text."""

    @abstractmethod
    def calling(self, reply: Reply, call: Call) -> list[bytes]:
        """In place of the opening, for a reply that has calls."""

    @abstractmethod
    def ending(self, reply: Reply, call: Call) -> list[bytes]: ...

    def error(self, status: int, message: str) -> Raw:
        return refusal(status, {"error": {"type": "invalid_request_error", "message": message}})

    def look_up(self, path: str, body: Json) -> Json | None:
        """The answer of a route that describes models."""
        return {"data": [{"id": model} for model in self.models]} if path == "/models" else None
