"""One run of the server's program, and its log."""

import os
import re
import subprocess
from pathlib import Path

from schemas.settings import MIB

LOG_BYTES = MIB
OUT_OF_ROOM = re.compile(rb"No space left on device|quota exceeded|Short write while writing to the AOF")
UNREADABLE = re.compile(rb"check-aof|RDB file|RDB preamble|AOF base file|AOF manifest|append log file")


class Child:
    def __init__(self, server: str, folder: Path, socket: Path, lock: int) -> None:
        self.log = folder / "redis.log"
        options = {
            "port": 0,
            "unixsocket": socket,
            "unixsocketperm": 600,
            "dir": folder,
            "appendonly": "yes",
            "appendfsync": "always",
            "aof-load-truncated": "no",  # Redis would cut a torn end itself, and keep no copy
            "save": "",
            "maxmemory-policy": "noeviction",
        }
        arguments = [part for name, value in options.items() for part in (f"--{name}", str(value))]
        if self.log.exists() and self.log.stat().st_size > LOG_BYTES:
            self.log.replace(folder / "redis.log.1")
        with self.log.open("ab") as output:
            self._log_start = output.tell()
            self._process = subprocess.Popen(
                [server, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[lock],
                env=os.environ | {"LC_ALL": "C"},  # Redis 8 exits if the locale is not installed
                start_new_session=True,  # Ctrl-C must not reach it while the workers still need it
                umask=0o077,
            )
        self.send_signal = self._process.send_signal

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def ran_out_of_room(self) -> bool:
        return bool(OUT_OF_ROOM.search(self._last_words()))

    def could_not_read_its_files(self) -> bool:
        return bool(UNREADABLE.search(self._last_words()))

    def _last_words(self) -> bytes:
        try:
            with self.log.open("rb") as log:
                log.seek(max(self._log_start, self.log.stat().st_size - 16_384))
                return log.read()
        except FileNotFoundError:
            return b""
