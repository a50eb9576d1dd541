"""One life of a server, through the SDK."""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import httpx2
from mcp import Client
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp.types import INVALID_REQUEST, PARSE_ERROR, CallToolResult, PaginatedRequestParams, Tool

from schemas.brains import SetupError
from schemas.journal import Ending
from schemas.settings import McpServer
from workers.tools.mcp.results import result_text
from workers.tools.mcp.transports import Http, Stdio, statuses

MOST_PAGES = 1_000
IN_DOUBT = "It may or may not have happened: check before you repeat it."

for _name in ("mcp", "client"):  # the SDK's logs quote what servers send
    logging.getLogger(_name).setLevel(logging.CRITICAL + 1)


class Connection:
    def __init__(self, setting: str, table: McpServer, folder: Path) -> None:
        self._setting, self._table = setting, table
        self._transport = Http(setting, table) if table.url else Stdio(setting, table, folder)
        self._client = Client(self._transport.open(), validate_tool_results=False)
        self.ended = self._transport.ended
        self.in_doubt = asyncio.Event()  # a call went wrong in a way that may be the server's end

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        """The SDK must be entered and left by one task."""
        async with self._client:
            yield

    def problem(self, error: BaseException | None) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        return str(error) if isinstance(error, SetupError) else self._transport.problem(error)

    async def list_tools(self) -> list[Tool]:
        tools: list[Tool] = []
        cursor = None
        for _ in range(MOST_PAGES):
            page = await self._client.session.list_tools(params=PaginatedRequestParams(cursor=cursor))
            tools += page.tools
            if not (cursor := page.next_cursor):
                return tools
        raise SetupError(f"Its list of tools goes on past {MOST_PAGES:,} pages. Update the server.")

    async def call(self, name: str, arguments: Mapping[str, Any]) -> Ending:
        heard: list[int] = []
        token = statuses.set(heard)
        try:
            async with asyncio.timeout(self._table.timeout_seconds):
                # Not the client's own call_tool, which sends a call again when a server asks it to.
                result = await self._client.session.call_tool(name, dict(arguments), allow_input_required=True)
        except Exception as error:
            self.in_doubt.set()
            return self._failure(error, heard[-1] if heard else None)
        finally:
            statuses.reset(token)
        if not isinstance(result, CallToolResult):
            return Ending("error", "The tool stopped to ask for input, which cannot be given here.")
        return Ending("error" if result.is_error else "ok", result_text(result))

    def _failure(self, error: Exception, status: int | None) -> Ending:
        if isinstance(error, TimeoutError):
            waited = f"{self._table.timeout_seconds:g} s ({self._setting}.timeout_seconds)"
            return Ending("unknown", f"No answer came in {waited}. {IN_DOUBT}")
        if status is None and isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout):
            return Ending("error", "Not run: its server cannot be reached.")
        if status and 300 <= status < 500 and isinstance(error, MCPError):
            return Ending("error", f"Its server refused it (HTTP {status}): {error.message}")
        if isinstance(error, MCPError) and _is_the_servers_own(error) and (status or 200) < 500:
            return Ending("error", error.message)
        return Ending("unknown", f"Its server stopped, or gave no answer that could be read. {IN_DOUBT}")


def _is_the_servers_own(error: MCPError) -> bool:
    """The SDK makes up an error for an answer that it lost or could not read."""
    is_lost = isinstance(error, ConnectionClosedError) or error.message.startswith("SSE stream")
    return not is_lost and error.code not in (PARSE_ERROR, INVALID_REQUEST)
