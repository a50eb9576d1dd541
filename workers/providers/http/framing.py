"""From a body's bytes to the JSON objects in it.

httpx breaks lines at U+2028, which JSON may hold raw. httpx-sse drops the bare JSON in which Gemini reports an error,
and a last event that lacks its blank line. Neither limits what it buffers.
"""

import json
from collections.abc import Iterator
from typing import Any

from workers.providers.http.failures import Cause, Failure

Json = dict[str, Any]

MAX_EVENT_BYTES = 16 * 2**20  # Responses repeats the whole reply in its last event


def parse(data: bytes | bytearray) -> Json:
    value = json.loads(data.decode())
    if not isinstance(value, dict):
        raise ValueError("not an object")
    return value


def _grow(buffer: bytearray, data: bytes) -> None:
    buffer += data
    if len(buffer) > MAX_EVENT_BYTES:
        raise ValueError("an event without end")


class JsonLines:
    """One object a line."""

    def __init__(self) -> None:
        self._partial = bytearray()
        self._after_cr = False

    def feed(self, chunk: bytes) -> Iterator[Json]:
        for line in self._lines(chunk):
            if event := self._take(line):
                yield event

    def flush(self) -> Iterator[Json]:
        """What a body that ended without its line breaks still holds."""
        return self.feed(b"\r\r")

    def _take(self, line: bytes) -> Json | None:
        return parse(line) if line.strip() else None

    def _lines(self, chunk: bytes) -> list[bytes]:
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        lines = chunk.splitlines()  # bytes break at CR and LF alone
        rest = lines.pop() if lines and not chunk.endswith((b"\n", b"\r")) else b""
        if lines and self._partial:
            lines[0] = bytes(self._partial) + lines[0]
            self._partial.clear()
        if rest:
            _grow(self._partial, rest)
        return lines


class ServerSentEvents(JsonLines):
    """One object an event. Every protocol repeats the event's name inside it, so only `data` is read."""

    def __init__(self) -> None:
        super().__init__()
        self._data = bytearray()
        self._bare = bytearray()

    def flush(self) -> Iterator[Json]:
        yield from super().flush()
        if self._bare.startswith(b"{") and "error" in (event := parse(self._bare)):
            yield event
        elif self._bare.startswith((b"{", b"<")):
            raise Failure(Cause.GARBLED)  # a web page, or a reply that was not streamed

    def _take(self, line: bytes) -> Json | None:
        if not line:
            data = self._data.strip()
            self._data.clear()
            return parse(data) if data and data != b"[DONE]" else None
        field, _, value = line.removeprefix(b"\xef\xbb\xbf").partition(b":")
        if field == b"data":
            _grow(self._data, value)
        elif field not in (b"", b"event", b"id", b"retry"):
            _grow(self._bare, line)
        return None
