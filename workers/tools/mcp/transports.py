"""The two ways to reach a server. What they say of a failure quotes nothing of the server's, its URL or its keys."""

import asyncio
import os
import re
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import httpx
import httpx2
from mcp import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from schemas.brains import SetupError
from schemas.settings import MIB, McpServer
from workers.providers.http.proxies import proxy_for
from workers.providers.http.tls import authorities, tls_fault
from workers.tools.mcp.variables import filled

GUARD = Path(__file__).with_name("guard.py")
CONNECT_SECONDS = 10
MESSAGE_BYTES = 64 * MIB

# The HTTP statuses that this task's requests got. The SDK hides them, but sends in its caller's context.
statuses: ContextVar[list[int]] = ContextVar("statuses")

_HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+:[\t -~]*", re.ASCII)


class Stdio:
    def __init__(self, setting: str, table: McpServer, folder: Path) -> None:
        self._setting, self._table, self._folder = setting, table, folder
        self._ending = ""
        self.ended = asyncio.Event()

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        loop, parameters = asyncio.get_running_loop(), self._parameters()
        ours, theirs = socket.socketpair()
        with ours, theirs, theirs.makefile("w") as line:
            ours.setblocking(False)
            loop.add_reader(ours.fileno(), self._hear, ours)
            try:
                async with stdio_client(parameters, errlog=line) as streams:
                    line.close()
                    theirs.close()
                    yield streams
            finally:
                loop.remove_reader(ours.fileno())

    def _parameters(self) -> StdioServerParameters:
        command = os.path.expanduser(self._table.command or "")  # noqa: PTH111  (a Path would drop a leading "./")
        cwd = self._folder / os.path.expanduser(self._table.cwd or "")  # noqa: PTH111
        if not cwd.is_dir():
            raise SetupError(f"Its folder {cwd} does not exist. Create it, or correct {self._setting}.cwd.")
        program = str(self._folder / command) if "/" in command else command
        return StdioServerParameters(
            command=sys.executable,
            args=["-IS", str(GUARD), str(MESSAGE_BYTES), program, *self._table.args],
            env=filled(self._table.env, f"{self._setting}.env"),
            cwd=cwd,
        )

    def _hear(self, guard: socket.socket) -> None:
        asyncio.get_running_loop().remove_reader(guard.fileno())
        with suppress(OSError):
            self._ending = guard.recv(200).decode(errors="replace")
        self.ended.set()

    def problem(self, error: BaseException | None) -> str:
        if self._ending.startswith("could not"):
            return f"Its command {self._ending}. Install it, or correct {self._setting}.command."
        what = "does not answer" if isinstance(error, TimeoutError) else self._ending or "does not speak MCP"
        return f"It {what}. Run the command of [{self._setting}] by hand to see why."


class _BoundedBody(httpx2.AsyncByteStream):
    def __init__(self, body: httpx2.AsyncByteStream) -> None:
        self._body = body

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._body:
            if (size := size + len(chunk)) > MESSAGE_BYTES:
                raise httpx2.ReadError("The body is too large.")
            yield chunk

    async def aclose(self) -> None:
        await self._body.aclose()


class Http:
    def __init__(self, setting: str, table: McpServer) -> None:
        self._setting, self._table = setting, table
        self._last_status = 0
        self.ended = asyncio.Event()  # never set: only a request can tell

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        url = self._table.url or ""
        async with (
            await asyncio.to_thread(self._client, url) as client,
            streamable_http_client(
                url, http_client=client, max_sse_event_size=MESSAGE_BYTES, keep_open_on_network_error=True
            ) as streams,
        ):
            yield streams

    def _client(self, url: str) -> httpx2.AsyncClient:
        headers = {key: value.strip() for key, value in filled(self._table.headers, f"{self._setting}.headers").items()}
        if not all(_HEADER.fullmatch(f"{key}:{value}") for key, value in headers.items()):
            raise SetupError(f"{self._setting}.headers holds a character that HTTP does not allow. Remove it.")
        try:
            return httpx2.AsyncClient(
                headers={"Accept-Encoding": "identity"} | headers,  # a body is measured before it is unpacked
                verify=authorities(),
                proxy=proxy_for(httpx.URL(url)),
                trust_env=False,
                timeout=httpx2.Timeout(CONNECT_SECONDS, read=None, write=None),
                # A call on a connection that the server has just closed as idle would be left in doubt.
                limits=httpx2.Limits(max_connections=None, keepalive_expiry=1),
                event_hooks={"request": [self._bound_goodbye], "response": [self._note, self._bound_body]},
            )
        except (ImportError, ValueError):
            raise SetupError("Its proxy cannot be used. Name an http:// one, or add its host to NO_PROXY.") from None

    async def _bound_goodbye(self, request: httpx2.Request) -> None:
        """A frozen server must not hold up a restart, or the worker's end."""
        if request.method == "DELETE":
            request.extensions["timeout"] = httpx2.Timeout(1).as_dict()

    async def _bound_body(self, response: httpx2.Response) -> None:
        """The SDK bounds each event of a stream, but reads any other body whole."""
        if not response.headers.get("content-type", "").lower().startswith("text/event-stream"):
            assert isinstance(response.stream, httpx2.AsyncByteStream)
            response.stream = _BoundedBody(response.stream)

    async def _note(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self._last_status = response.status_code
            statuses.get([]).append(response.status_code)

    def problem(self, error: BaseException | None) -> str:
        check = f"Check that it runs, and {self._setting}.url."
        if tls_fault(error):
            return "TLS with it failed. Check its certificate, or name its authority in SSL_CERT_FILE."
        if isinstance(error, TimeoutError):
            return f"It does not answer. {check}"
        if error and isinstance(error.__cause__, httpx2.RequestError):
            return f"It cannot be reached. {check}"
        if self._last_status in (401, 403):
            return f"It refuses the request (HTTP {self._last_status}). Check {self._setting}.headers."
        return f"It does not answer as a Streamable HTTP server of MCP does (HTTP {self._last_status}). {check}"
