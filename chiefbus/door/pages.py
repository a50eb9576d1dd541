"""A page of rows as one JSON answer, however large they are: it is sent a stretch at a time."""

from collections.abc import AsyncIterator, Awaitable, Callable

from fastapi import Response
from fastapi.responses import StreamingResponse

from schemas.records import Row, TurnView

_HEADERS = {"Cache-Control": "no-store"}


async def page_of_rows(
    stretches: AsyncIterator[list[Row]], check: Callable[[], Awaitable[None]], turn: TurnView | None = None
) -> Response:
    """`check` raises if the rest may not be sent. The answer is then cut off, and so cannot pass for a whole one."""
    pieces = (b",".join(row.encode() for row in stretch) async for stretch in stretches if stretch)
    head = b'{"messages":[' + await anext(pieces, b"")
    tail = b'],"turn":%b}' % turn.model_dump_json(exclude_unset=True).encode() if turn else b"]}"
    if not (second := await anext(pieces, b"")):
        return Response(head + tail, headers=_HEADERS, media_type="application/json")
    return StreamingResponse(
        _rest(head + b"," + second, pieces, tail, check), headers=_HEADERS, media_type="application/json"
    )


async def _rest(
    start: bytes, pieces: AsyncIterator[bytes], tail: bytes, check: Callable[[], Awaitable[None]]
) -> AsyncIterator[bytes]:
    yield start
    async for piece in pieces:
        await check()
        yield b"," + piece
    await check()
    yield tail
