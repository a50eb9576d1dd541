"""The embedded Redis's socket: where it is, and what can be learnt through it."""

import asyncio
import errno
import hashlib
import os
import socket
from pathlib import Path
from typing import Any
from urllib.parse import quote

from redis import exceptions
from redis.asyncio import ConnectionPool, Redis, UnixDomainSocketConnection

from bus.redis.link import ANSWER_SECONDS, Pools, pools_at
from chiefbus.runtime import disk
from chiefbus.runtime.data_folder import DataFolder, StartError

LONGEST_PATH = 100
LEADS_NOWHERE = (errno.ENOENT, errno.ECONNREFUSED, errno.ENOTSOCK, errno.ENOTDIR, errno.EACCES)


class Address:
    def __init__(self, data: DataFolder) -> None:
        self._data = data
        self.path = data.redis / "redis.sock"
        if len(os.fsencode(self.path)) > LONGEST_PATH:
            # Not TMPDIR, which may be as long, and may differ between the commands that must find this socket.
            name = hashlib.sha256(os.fsencode(self.path)).hexdigest()[:16]
            self.path = Path(f"/tmp/chiefbus-{os.getuid()}") / f"{name}.sock"
        self.url = f"unix://{quote(str(self.path))}"

    def make_folder(self) -> None:
        folder = self.path.parent
        folder.mkdir(mode=0o700, exist_ok=True)
        if folder.lstat().st_uid != os.getuid():
            raise StartError(f"{folder} belongs to another user, so Redis's socket cannot go there. Shorten data_dir.")
        folder.chmod(0o700)

    def is_listening(self) -> bool:
        """The kernel answers this, so it holds for a frozen server too."""
        with socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            return probe.connect_ex(str(self.path)) not in LEADS_NOWHERE

    async def ask(self, *command: str) -> Any:
        # Not `socket_timeout`: on Python 3.11 its `wait_for` can swallow a cancellation, and the stop would hang.
        try:
            async with asyncio.timeout(ANSWER_SECONDS), Redis(unix_socket_path=str(self.path)) as redis:
                return await redis.execute_command(*command)  # type: ignore[no-untyped-call]
        except TimeoutError:
            raise exceptions.TimeoutError("Redis does not answer") from None
        except RuntimeError:  # uvloop's, on a reset connection
            raise exceptions.ConnectionError("Redis hung up") from None

    def pools(self) -> Pools:
        """Their errors name a full disk, so every log line, 503 and command that meets the outage gives its cause."""
        data, plain = self._data, pools_at(self.url)

        class Connection(UnixDomainSocketConnection):
            async def connect(self) -> None:
                try:
                    await super().connect()  # type: ignore[no-untyped-call]
                except exceptions.ConnectionError:
                    if disk.is_full(data):
                        raise exceptions.ConnectionError("its disk is full, and it starts once there is room") from None
                    raise

        def pool() -> ConnectionPool:
            made = plain()
            made.connection_class = Connection
            return made

        return pool
