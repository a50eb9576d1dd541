"""The Tidings example, from its own settings file."""

import asyncio
import functools
import json
import os
import subprocess
import sys
import threading
import tomllib
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from chiefbus import Text, ToolCall
from tests.support.harness import ScriptedBrain, eventually
from tests.support.tools import CallingBrain
from workers.jobs.worker import JobsWorker

pytest.importorskip("feedparser")

TIDINGS = Path(__file__).parents[2] / "examples" / "tidings"
STORIES = [
    "- Mill Bridge reopens: Repairs ended two weeks early, and buses are back on their old route.",
    "- Frost tonight: Gardeners should cover their seedlings before dusk.",
    "- Library opens on Sundays: The reading room will be open from ten to four, starting this week.",
]
ATOM = """<?xml version="1.0" encoding="utf-8"?>\r
<feed xmlns="http://www.w3.org/2005/Atom"><title>Harbour</title>\r
<entry><title>첫눈 &amp; tides</title><summary>High water\r\nat noon.</summary></entry></feed>"""


def headlines(*sources, folder):
    command = [sys.executable, TIDINGS / "headlines.py", *sources]
    return subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")


async def test_the_brief_has_its_own_thread_and_the_room_hears_one_line(start):
    async def writer(prompt):
        yield Text("The bridge is open again.\n\nExpect frost tonight.")

    job = tomllib.loads((TIDINGS / "chiefbus.toml").read_text())["jobs"]["tidings"]
    job |= {"cron": "* * * * * *", "command": [sys.executable, *job["command"][1:]], "brain": "writer"}
    pippa = ScriptedBrain()
    brains = {"echo": pippa, "writer": ScriptedBrain(writer)}
    house = await start(config_dir=TIDINGS, jobs={"tidings": job}, serve=brains)
    bus = house.new_bus()
    await house.add(bus, [JobsWorker(bus)])

    report = (await eventually(house.rows))[0]
    assert (report["role"], report["source"], report["text"]) == ("report", "tidings", "The bridge is open again.")
    asked, brief = await house.texts(report["conversation_id"])
    assert asked.splitlines() == [job["prompt"], "", *STORIES]
    assert brief.endswith("Expect frost tonight.")

    await house.ask("Any news?", master_chief=True)
    [prompt] = pippa.prompts
    assert '"source": "tidings", "status": "ok", "line": "The bridge is open again."' in prompt.system
    assert "frost" not in prompt.system
    assert (prompt.message, list(prompt.history)) == ("Any news?", [])


async def test_a_question_from_a_storys_thread_runs_in_the_room_and_a_tool_reads_that_story(start):
    pippa = CallingBrain([ToolCall("read_story", {})], [Text("They are.")])
    house = await start(serve={"echo": pippa})
    command = [sys.executable, "ask.py", "sample.xml", "FROST", "Are the seedlings at risk?"]
    env = os.environ | {"CHIEFBUS_URL": house.url, "PYTHONPATH": str(TIDINGS.parents[1] / "client")}
    done = await asyncio.to_thread(subprocess.run, command, cwd=TIDINGS, env=env, capture_output=True, text=True)

    assert (done.stdout, done.stderr) == ("They are.\n", "")
    assert json.loads(pippa.prompts[-1].steps[0].calls[0].result) == {
        "title": "Frost tonight",
        "published": "Tue, 03 Mar 2026 05:00:00 GMT",
        "text": "Gardeners should cover their seedlings before dusk.",
    }
    assert await house.texts() == ["Are the seedlings at risk?", "They are."]
    listed = (await house.http.get("/api/conversations")).json()["conversations"]
    [thread] = [each for each in listed if each["id"] != "chief"]
    assert (thread["title"], [row["role"] for row in await house.rows(thread["id"])]) == ("Frost tonight", ["doorway"])


def test_feeds_come_from_files_and_urls_and_a_broken_one_spoils_no_other(tmp_path):
    (tmp_path / "harbour.xml").write_bytes(ATOM.encode("utf-8-sig"))
    (tmp_path / "page.html").write_text("<html><body>No feed here</body></html>")
    with HTTPServer(("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        url = f"http://127.0.0.1:{server.server_port}"
        done = headlines(f"{url}/harbour.xml", f"{url}/gone", "page.html", TIDINGS / "sample.xml", folder=tmp_path)
        server.shutdown()
    assert done.stdout.splitlines() == [
        "- 첫눈 & tides: High water at noon.",
        *STORIES,
        "Feed 2 could not be read: HTTP 404",
        "Feed 3 could not be read: not an RSS or Atom feed",
    ]


def test_with_no_story_at_all_it_fails_with_the_cause(tmp_path):
    done = headlines("absent.xml", folder=tmp_path)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr == "Feed 1 could not be read: [Errno 2] No such file or directory: 'absent.xml'\n"
