"""An MCP server on the official SDK, whose one tool is a write that takes 100 ms."""

import asyncio
from time import perf_counter

from mcp.server import MCPServer

SECONDS = 0.1

server = MCPServer("slow")


@server.tool()
async def order(item: str) -> str:
    """Answers how many seconds it took by its own clock, since a sleep overshoots."""
    started = perf_counter()
    await asyncio.sleep(SECONDS)
    return str(perf_counter() - started)


if __name__ == "__main__":
    server.run()
