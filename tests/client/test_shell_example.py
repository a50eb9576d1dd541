"""The script in docs/http.md that waits for a reply."""

import asyncio
import re
import subprocess
from pathlib import Path

from chiefbus import PermanentError, Text
from tests.conftest import need
from tests.support.harness import ScriptedBrain

PAGE = Path(__file__).parents[2] / "docs" / "http.md"


async def test_it_prints_a_reply_and_fails_when_there_is_none(start):
    need("curl"), need("jq")
    [script] = [block for block in re.findall(r"```sh\n(.*?)```", PAGE.read_text(), re.DOTALL) if ".state" in block]
    faults = [PermanentError("The model is gone.")]

    async def fail_once(prompt):
        if faults:
            raise faults.pop()
        yield Text("One\\n\nTwo")

    house = await start(serve={"echo": ScriptedBrain(fail_once)})

    async def run(url):
        command = ["sh", "-c", script.replace("localhost:8000", url)]
        ended = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True)
        return ended.returncode, ended.stdout, ended.stderr

    assert await run(house.url) == (1, "", "The model is gone.\n")
    assert await run(house.url) == (0, "One\\n\nTwo\n", "")
    status, reply, reason = await run(f"{house.url}/nowhere")
    assert (status, reply) == (1, "")
    assert reason.strip() not in ("", "null")
