"""The socket side of a vendor. It speaks through h11, which is strict about HTTP."""

import asyncio
import json
import re
import time
from collections import deque
from contextlib import suppress
from typing import Self

import h11

from tests.support.vendors.chat_completions import Glm, Kimi
from tests.support.vendors.gemini import Gemini
from tests.support.vendors.messages import Claude
from tests.support.vendors.ollama import Ollama
from tests.support.vendors.responses import Codex, Grok
from tests.support.vendors.vendor import KEY, Call, Fault, Json, Raw, Rejected, Reply, encode

VENDORS = {"claude": Claude, "codex": Codex, "kimi": Kimi, "grok": Grok, "glm": Glm, "gemini": Gemini, "ollama": Ollama}


class Provider:
    def __init__(self, name: str) -> None:
        self.name, self.vendor = name, VENDORS[name]()
        self.calls: list[Call] = []
        self.rejections: list[str] = []
        self.connections = 0
        self.client_left = asyncio.Event()
        self.overrule = lambda call: None  # may give a step for a call, ahead of the script
        self.everywhere: Raw | None = None  # the answer at any path
        self._script: deque[Reply | Fault | Raw] = deque()
        self._handlers: set[asyncio.Task] = set()

    async def __aenter__(self) -> Self:
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}{self.vendor.root}"
        return self

    async def __aexit__(self, *_: object) -> None:
        self._server.close()
        for handler in self._handlers:
            handler.cancel()
        await asyncio.gather(*self._handlers, return_exceptions=True)

    @property
    def table(self) -> Json:
        """Points the preset of this name here."""
        return {"base_url": self.url} | ({"model": self.vendor.models[0]} if self.name == "ollama" else {})

    @property
    def environment(self) -> dict[str, str]:
        return {self.vendor.key_env: KEY}

    def script(self, *steps: Reply | Fault | Raw) -> None:
        """One step for each of the next valid calls. After the last, every call gets the default `Reply`."""
        self._script.extend(steps)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.connections += 1
        self._handlers.add(asyncio.create_task(self._serve(reader, writer)))

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        http = h11.Connection(h11.SERVER)
        try:
            with suppress(ConnectionError):
                while request := await _receive(http, reader):
                    response = self._answer(*request)
                    await _send(http, writer, response)
                    if response.then == "hang":
                        await reader.read()
                    if response.then != "end" or http.our_state is not h11.DONE:
                        break
                    http.start_next_cycle()
        finally:
            writer.close()
            self.client_left.set()

    def _answer(self, request: h11.Request, content: bytes) -> Raw:
        if self.everywhere:
            return self.everywhere
        vendor, target = self.vendor, request.target.decode()
        headers = {name.decode(): value.decode() for name, value in request.headers}
        if not target.startswith(f"{vendor.root}/"):
            return Raw([b"404 page not found"], 404)
        path, body = target.removeprefix(vendor.root), json.loads(content or "{}")
        if vendor.key_header and vendor.key_header not in headers.items():
            return vendor.refusals[Fault.BAD_KEY]
        if request.method != b"POST" or not re.fullmatch(vendor.route, path):
            found = vendor.look_up(path.partition("?")[0], body)
            return Raw([encode(found)]) if found else vendor.error(404, f"not found: {path} {body}")
        self.calls.append(call := Call(path, headers, body, time.monotonic()))
        try:
            vendor.read(call)
            call.take_clock()
        except (Rejected, LookupError, TypeError, ValueError) as complaint:
            self.rejections.append(repr(complaint))
            return vendor.error(400, str(complaint))
        if call.model not in vendor.models:
            return vendor.error(404, f"model {call.model} not found")
        if step := self.overrule(call):
            return self._play(step, call)
        return self._play(self._script.popleft() if self._script else Reply(), call)

    def _play(self, step: Reply | Fault | Raw, call: Call) -> Raw:
        vendor, headers = self.vendor, {"content-type": self.vendor.content_type}
        half = vendor.opening(Reply("Half a rep"), call.model)
        match step:
            case Raw():
                return step
            case Reply():
                opening = vendor.calling(step, call) if step.calls else vendor.opening(step, call.model)
                chunks = [*opening, *vendor.ending(step, call)]
                return Raw([bytes([byte]) for byte in b"".join(chunks)] if step.bytewise else chunks, 200, headers)
            case Fault.ERROR_IN_200:
                return Raw([*half, vendor.error_in_200], 200, headers)
            case Fault.CUT | Fault.DROPPED:
                return Raw(half, 200, headers, then="end" if step is Fault.CUT else "drop")
        return vendor.refusals[step]


async def _receive(http: h11.Connection, reader: asyncio.StreamReader) -> tuple[h11.Request, bytes] | None:
    events = []
    while not isinstance(event := http.next_event(), h11.EndOfMessage):
        if isinstance(event, h11.ConnectionClosed):
            return None
        if event is h11.NEED_DATA:
            http.receive_data(await reader.read(65_536))
        else:
            events.append(event)
    return events[0], b"".join(part.data for part in events[1:])


async def _send(http: h11.Connection, writer: asyncio.StreamWriter, response: Raw) -> None:
    writer.write(http.send(h11.Response(status_code=response.status, headers=list(response.headers.items()))))
    for chunk in response.chunks:
        writer.write(http.send(h11.Data(chunk)))
        await writer.drain()
        for _ in range(2):  # the turns of the loop that a client needs to read this chunk by itself
            await asyncio.sleep(0)
    if response.then == "end":
        writer.write(http.send(h11.EndOfMessage()))
