"""A plug-in brain whose replies can be audited, and which fails as each message tells it to.

A message is "<name> <words> <seconds between them> <trouble>". Every word of a reply names the model call that said it,
and the first also names the message and the one that the history ended with:

    9f3a01bc:t7-2<t7-1 9f3a01bc:0 9f3a01bc:1 9f3a01bc:end
"""

import asyncio
import os
import secrets
import time
from collections import Counter
from pathlib import Path

from chiefbus import Brain, PermanentError, QuotaError, RetryError, Text


class AuditedBrain(Brain):
    def __init__(self, config):
        super().__init__(config)
        self._calls = Counter()

    async def reply(self, prompt):
        with Path(self.config.options["record"]).open("a") as record:
            record.write(f"{os.getpid()} {prompt.message}\n")
        name, words, pause, trouble = prompt.message.split()
        self._calls[name] += 1
        call = secrets.token_hex(4)  # not seeded: two calls must differ, in whichever processes they run
        started = time.monotonic()
        previous = prompt.history[-2].text.split()[0] if prompt.history else ""

        yield Text(f"{call}:{name}<{previous} ")
        for number in range(int(words)):
            # A provider goes on while its caller is frozen, so a thawed worker reads the rest in a rush.
            await asyncio.sleep(max(started + (number + 1) * float(pause) - time.monotonic(), 0.02))
            yield Text(f"{call}:{number} ")
        if trouble == "overload" and self._calls[name] == 1:
            raise RetryError("The provider is overloaded")
        if trouble == "quota" and self.config.name == "first":
            raise QuotaError("The account is spent")
        if trouble == "rejection":
            raise PermanentError("The provider rejected the request")
        yield Text(f"{call}:end")
