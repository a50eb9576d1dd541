import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import redis

from chiefbus.runtime.data_folder import DataFolder
from chiefbus.runtime.embedded import EmbeddedRedis
from tests.support.harness import eventually


class Embedded:
    """The embedded Redis of `cli`, seen from outside."""

    def __init__(self, cli, program):
        self._cli = cli
        self._program = program
        self._started = []

    @property
    def folder(self):
        return Path(self._cli.env["CHIEFBUS_DATA_DIR"]) / "redis"

    @property
    def socket(self):
        return Path(EmbeddedRedis(DataFolder(self.folder.parent)).url.removeprefix("unix://"))

    def ask(self, *command):
        with redis.Redis(unix_socket_path=str(self.socket), socket_timeout=30) as client:
            return client.execute_command(*command)

    def pid(self):
        with contextlib.suppress(redis.ConnectionError):
            return self.ask("INFO", "server")["process_id"]

    def processes(self):
        """Every living process that works in the folder."""
        found = set()
        for link in Path("/proc").glob("[0-9]*/cwd"):
            with contextlib.suppress(OSError):
                if link.samefile(self.folder):
                    found.add(int(link.parent.name))
        return found

    async def start_unlocked(self, *options):
        """Starts a server as chiefbus 0.1.0 did, with no lock."""
        for folder in (self.folder, self.socket.parent):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        command = [self._program, "--port", "0", "--unixsocket", self.socket, "--dir", self.folder, "--save", ""]
        command += ["--appendonly", "yes", "--appendfsync", "always", *options]
        self._started.append(server := subprocess.Popen(command, stdout=subprocess.DEVNULL, start_new_session=True))
        await eventually(lambda: self.pid() == server.pid)
        return server.pid

    async def rewrite(self):
        self.ask("BGREWRITEAOF")
        await eventually(lambda: not self.ask("INFO", "persistence")["aof_rewrite_in_progress"])

    def files_with(self, words):
        found = []
        for file in self.folder.rglob("*.*"):
            with contextlib.suppress(FileNotFoundError):
                if file.is_file() and words.encode() in file.read_bytes():
                    found.append(file.name)
        return found

    def close(self):
        self._cli.close()
        for pid in self.processes():
            os.kill(pid, signal.SIGKILL)
        for server in self._started:
            server.wait()


@pytest.fixture
def embedded(cli, real_redis):
    if sys.platform != "linux":
        pytest.skip("needs /proc")
    with contextlib.closing(Embedded(cli, real_redis)) as embedded:
        yield embedded
