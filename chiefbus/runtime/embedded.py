"""The embedded Redis: a child process on a Unix socket, with its files in the data folder."""

import asyncio
import contextlib
import hashlib
import os
import shutil
import subprocess
import time
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

import structlog
from redis.asyncio import Redis
from redis.exceptions import BusyLoadingError, RedisError

from chiefbus.runtime.data_folder import DataFolder, StartError
from schemas.settings import DAY

SERVERS = ("redis-server", "valkey-server")
LONGEST_SOCKET_PATH = 100
WATCH_SECONDS = 1

log = structlog.get_logger()


def find_server() -> str | None:
    return next(filter(None, map(shutil.which, SERVERS)), None)


class EmbeddedRedis:
    def __init__(self, data: DataFolder) -> None:
        self._folder = data.redis
        self._socket = _socket_path(data)
        self._child: subprocess.Popen[bytes] | None = None
        self.url = f"unix://{quote(str(self._socket))}"

    def has_data(self) -> bool:
        return any(self._folder.glob("appendonlydir/*")) or any(self._folder.glob("*.rdb"))

    async def state(self) -> str:
        try:
            await self._command("PING")
        except BusyLoadingError:
            return "loading"
        except RedisError:
            return "away"
        return "ready"

    @contextlib.asynccontextmanager
    async def running(self, server: str) -> AsyncIterator[None]:
        """Only for the holder of the data folder's lock."""
        keeper = None
        try:
            await self._start(server)
            keeper = asyncio.create_task(self._keep(server))
            yield
        finally:
            if keeper:
                keeper.cancel()
                await asyncio.wait([keeper])
            await self._stop()

    async def _start(self, server: str) -> None:
        if await self.state() == "away":
            self._spawn(server)
        else:
            log.info("adopted the Redis that an earlier run left behind")
        while (state := await self.state()) != "ready":
            if self._child and self._child.poll() is not None:
                raise StartError(f"{server} did not start. Its log is {self._folder / 'redis.log'}")
            if not self._child and state == "away":
                self._spawn(server)
            await asyncio.sleep(0.005)
        version = (await self._command("INFO", "server"))["redis_version"]
        if int(str(version).partition(".")[0]) < 7:
            raise StartError(f"{server} is version {version}, and chiefbus needs 7.0 or later. Install a newer one.")

    def _spawn(self, server: str) -> None:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        _make_own_folder(self._socket.parent)
        options = {
            "port": 0,
            "unixsocket": self._socket,
            "unixsocketperm": 600,
            "dir": self._folder,
            "appendonly": "yes",
            "appendfsync": "always",
            "save": "",
            "maxmemory-policy": "noeviction",
        }
        arguments = [part for name, value in options.items() for part in (f"--{name}", str(value))]
        with (self._folder / "redis.log").open("wb") as output:
            # In a session of its own, Ctrl-C does not reach it while the workers still need it.
            self._child = subprocess.Popen(
                [server, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                umask=0o077,
            )

    async def _keep(self, server: str) -> None:
        """Restarts it if it dies, and has it rewrite its file daily, which drops deleted words from the disk."""
        rewritten = self._folder / "rewritten"
        while True:
            await asyncio.sleep(WATCH_SECONDS)
            try:
                if self._child.poll() is not None if self._child else await self.state() == "away":
                    log.warning("the embedded Redis died; starting it again")
                    await self._start(server)
                elif not rewritten.exists() or _age(rewritten) > DAY:
                    if rewritten.exists():
                        await self._command("BGREWRITEAOF")
                    rewritten.touch()
            except (RedisError, StartError, OSError) as error:
                log.error("the embedded Redis is in trouble", reason=str(error))

    async def _stop(self) -> None:
        if self._child:
            self._child.terminate()
            await asyncio.to_thread(self._child.wait)
        else:
            with contextlib.suppress(RedisError):  # it hangs up instead of answering
                await self._command("SHUTDOWN")

    async def _command(self, *command: str) -> Any:
        async with Redis(unix_socket_path=str(self._socket), socket_timeout=30) as redis:
            return await redis.execute_command(*command)  # type: ignore[no-untyped-call]


def _age(path: Path) -> float:
    return time.time() - path.stat().st_mtime


def _socket_path(data: DataFolder) -> Path:
    path = data.redis / "redis.sock"
    if len(os.fsencode(path)) <= LONGEST_SOCKET_PATH:
        return path
    # Not TMPDIR, which may be as long, and may differ between the commands that must find this socket.
    name = hashlib.sha256(os.fsencode(path)).hexdigest()[:16]
    return Path(f"/tmp/chiefbus-{os.getuid()}") / f"{name}.sock"


def _make_own_folder(folder: Path) -> None:
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid != os.getuid():
        raise StartError(f"{folder} belongs to another user, so Redis's socket cannot go there. Shorten data_dir.")
    folder.chmod(0o700)
