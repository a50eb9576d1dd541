"""A yes-or-no question on the terminal, which holds nothing else up."""

import asyncio
import contextlib
import os
import select
import sys
import termios
from pathlib import Path
from typing import Self, TextIO

STDIN = 0
LOOK_SECONDS = 0.05
ERASE_LINE = "\r\x1b[K"


class Terminal:
    def __init__(self, screen: TextIO) -> None:
        self._screen = screen
        self._prompt = ""

    @classmethod
    def find(cls) -> Self | None:
        """The one on standard input, unless this is a background job, which reading it would stop."""
        if not os.isatty(STDIN):
            return None
        with contextlib.suppress(OSError):  # one that does not control this process has no jobs
            if os.tcgetpgrp(STDIN) != os.getpgrp():
                return None
        if sys.stderr.isatty():
            return cls(sys.stderr)
        try:  # a question must never go to a file, and its answer be taken from the keyboard
            return cls(Path(os.ttyname(STDIN)).open("w", errors="backslashreplace"))
        except OSError:
            return None

    async def confirm(self, about: str, question: str) -> bool:
        """Anything but a yes is a no. Cancelled, it takes the question off the screen."""
        self._write(f"{about}\n")
        self._prompt = f"{question} [y/N] "
        try:
            self.show_question()
            # The loop's own watching would make the terminal non-blocking, for output and for the shell too.
            while not select.select([STDIN], [], [], 0)[0]:
                await asyncio.sleep(LOOK_SECONDS)
            return os.read(STDIN, 4096).strip().lower() in (b"y", b"yes")
        finally:
            self.withdraw_question()

    def withdraw_question(self) -> None:
        self.hide_question()
        self._prompt = ""

    def show_question(self) -> None:
        if self._prompt:
            termios.tcflush(STDIN, termios.TCIFLUSH)  # what was typed before it showed does not answer it
            self._write(self._prompt)

    def hide_question(self) -> None:
        if self._prompt:
            termios.tcflush(STDIN, termios.TCIFLUSH)  # or half an answer would be left for the shell
            self._write(ERASE_LINE)

    def _write(self, text: str) -> None:
        print(text, end="", file=self._screen, flush=True)
