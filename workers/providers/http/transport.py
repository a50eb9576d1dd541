"""An httpx transport for one direct HTTP/1.1 connection, on asyncio and httptools.

httpx's own (anyio and h11) spends more on each streamed chunk than all the rest of a brain: too much for one process
to stream a thousand replies.
"""

import asyncio
import ssl
import time
from collections.abc import AsyncIterator

import httptools
import httpx

CONNECT_SECONDS = 10
IDLE_SECONDS = 30
READ_BYTES = 65_536
MAX_HEAD_BYTES = 262_144


class DirectTransport(httpx.AsyncBaseTransport):
    """Carries one request at a time, and keeps its connection for the next."""

    def __init__(self, tls: ssl.SSLContext | None) -> None:
        self._tls = tls
        self._last: _Exchange | None = None

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        if self._last and self._last.reusable():
            reader, writer = self._last.reader, self._last.writer
        else:
            await self.aclose()
            reader, writer = await self._connect(request.url)
        self._last = exchange = _Exchange(reader, writer)
        try:
            return await exchange.start(request)
        except BaseException:
            await exchange.aclose()
            raise

    async def aclose(self) -> None:
        if self._last:
            self._last.writer.transport.abort()

    async def _connect(self, url: httpx.URL) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        port = url.port or (443 if self._tls else 80)
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                return await asyncio.open_connection(url.raw_host.decode(), port, ssl=self._tls)
        except OSError as error:
            raise httpx.ConnectError(str(error)) from error


class _Exchange(httpx.AsyncByteStream):
    """One request and its response. The parser calls the `on_` methods."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader, self.writer = reader, writer
        self._parser = httptools.HttpResponseParser(self)
        self._status = 0
        self._headers: list[tuple[bytes, bytes]] = []
        self._body: list[bytes] = []
        self._bytes_since_body = 0
        self._complete = False
        self._reusable_until = 0.0

    async def start(self, request: httpx.Request) -> httpx.Response:
        head = [b"%s %s HTTP/1.1" % (request.method.encode(), request.url.raw_path)]
        head += [b"%s: %s" % header for header in request.headers.raw]
        self.writer.write(b"\r\n".join([*head, b"", request.content]))
        while self._status < 200:  # a 1xx is followed by the real response
            if not await self._receive():
                raise httpx.RemoteProtocolError("The server hung up without a response.")
        return httpx.Response(self._status, headers=self._headers, stream=self)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        """A hang-up ends the body quietly. Whether it was whole is for the wire protocol's end marker to say."""
        while self._body or (not self._complete and await self._receive()):
            if self._body:
                chunk, self._body = b"".join(self._body), []
                yield chunk

    async def aclose(self) -> None:
        if not self.reusable():
            self.writer.transport.abort()  # which is also how a provider learns to stop generating

    def reusable(self) -> bool:
        return (
            time.monotonic() < self._reusable_until
            and not (self.reader.at_eof() or self.writer.is_closing())
            and not self.writer.transport.get_write_buffer_size()
        )

    async def _receive(self) -> bool:
        if self._bytes_since_body > MAX_HEAD_BYTES:
            raise httpx.RemoteProtocolError("The response's headers have no end.")
        try:
            data = await self.reader.read(READ_BYTES)
            self._bytes_since_body += len(data)
            self._parser.feed_data(data)
        except OSError as error:
            raise httpx.ReadError(str(error)) from error
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            raise httpx.RemoteProtocolError(str(error)) from error
        return bool(data)

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers.append((name, value))

    def on_headers_complete(self) -> None:
        self._status = self._parser.get_status_code()

    def on_body(self, body: bytes) -> None:
        self._body.append(body)
        self._bytes_since_body = 0

    def on_message_complete(self) -> None:
        self._complete = self._status >= 200
        if self._complete and self._parser.should_keep_alive():
            self._reusable_until = time.monotonic() + IDLE_SECONDS
