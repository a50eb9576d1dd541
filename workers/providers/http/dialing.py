"""A socket to whichever of a host's addresses answers first (RFC 8305). uvloop has no `happy_eyeballs_delay`."""

import asyncio
import socket
from itertools import zip_longest
from typing import Any

HEAD_START_SECONDS = 0.25

Address = tuple[socket.AddressFamily, Any]


async def dial(host: str, port: int) -> socket.socket:
    """The next address joins the race when one fails, or has had its head start."""
    waiting = await _addresses(host, port)
    if len(waiting) == 1:
        return await _connect(*waiting[0])
    racing: set[asyncio.Task[socket.socket]] = set()
    fault: BaseException = OSError("The host has no address.")
    try:
        while waiting or racing:
            if waiting:
                racing.add(asyncio.create_task(_connect(*waiting.pop(0))))
            head_start = HEAD_START_SECONDS if waiting else None
            ended, _ = await asyncio.wait(racing, timeout=head_start, return_when=asyncio.FIRST_COMPLETED)
            for attempt in ended:
                racing.remove(attempt)
                if not (error := attempt.exception()):
                    return attempt.result()
                fault = error
        raise fault
    finally:
        for loser in racing:
            if not loser.cancel() and not loser.exception():
                loser.result().close()


async def _addresses(host: str, port: int) -> list[Address]:
    """IPv6 and IPv4 take turns, since a broken route takes all the addresses of its family."""
    families: dict[int, list[Address]] = {}
    for family, *_, address in await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM):
        families.setdefault(family, []).append((family, address))
    return [address for one_of_each in zip_longest(*families.values()) for address in one_of_each if address]


async def _connect(family: socket.AddressFamily, address: Any) -> socket.socket:
    connection = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    try:
        connection.setblocking(False)
        await asyncio.get_running_loop().sock_connect(connection, address)
    except BaseException:
        connection.close()
        raise
    return connection
