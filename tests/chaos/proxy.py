"""A loopback proxy in front of Redis, whose connections can be cut."""

import asyncio
import contextlib
import socket
import struct


class Proxy:
    def __init__(self, port):
        self.loses_answers = False  # Redis then carries out commands, and their senders never hear of it
        self.stalls_at = None  # bytes: the command that holds them waits for `resume`, and so do all after it
        self.is_stalled = False
        self._resumed = asyncio.Event()
        self._port = port
        self._writers = set()
        self._relays = set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        self.url = f"redis://127.0.0.1:{self._server.sockets[0].getsockname()[1]}/0"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        self.cut()
        self.resume()
        await asyncio.gather(*self._relays)

    def cut(self):
        """Resets every open connection. New ones work."""
        self.loses_answers = False
        for writer in self._writers:
            if not writer.is_closing():
                writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                writer.transport.abort()

    def resume(self):
        self.stalls_at, self.is_stalled = None, False
        self._resumed.set()

    def _accept(self, reader, writer):
        self._relays.add(relay := asyncio.create_task(self._relay(reader, writer)))
        relay.add_done_callback(self._relays.discard)

    async def _relay(self, commands, client):
        try:
            answers, redis = await asyncio.open_connection("127.0.0.1", self._port)
        except OSError:
            client.close()
            return
        self._writers |= {client, redis}
        await asyncio.gather(self._copy(commands, redis), self._copy(answers, client, is_answer=True))
        self._writers -= {client, redis}

    async def _copy(self, reader, writer, is_answer=False):
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while (data := await reader.read(65_536)) and not writer.is_closing():
                if not is_answer and self.stalls_at and (self.is_stalled or self.stalls_at in data):
                    self.is_stalled = True
                    await self._resumed.wait()
                if not (is_answer and self.loses_answers):
                    writer.write(data)
