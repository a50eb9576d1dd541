import asyncio
import os
import runpy
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from chiefbus import QuotaError, Text
from tests.support.harness import MOM, ScriptedBrain

ROOT = Path(__file__).parents[2]
SIZZLE = ROOT / "examples" / "sizzle" / "sizzle.py"
COUNCIL = ROOT / "examples" / "council" / "council.py"
ULID = "01JB8Z3V7K9QW2X4Y6M5N0PRST"
KEYS = ["kitchen", f"encounter:{ULID}", f"class:{ULID}"]


async def run(script, door, *arguments):
    env = os.environ | {"CHIEFBUS_URL": door.url, "PYTHONPATH": str(ROOT / "client")}
    command = [sys.executable, script, *arguments]
    return await asyncio.to_thread(subprocess.run, command, env=env, capture_output=True, text=True)


@pytest.fixture
def db(tmp_path):
    return tmp_path / "sizzle.db"


def select(db, query):
    with closing(sqlite3.connect(db)) as connection:
        return connection.execute(query).fetchall()


@pytest.fixture
async def launch(house, db):
    """Starts a Sizzle. All of them share one database, as an app's processes would."""
    example, launched = runpy.run_path(str(SIZZLE)), []

    def launch():
        launched.append(example["Sizzle"](example["Store"](db), house.url))
        return launched[-1]

    yield launch
    for sizzle in launched:
        await sizzle.client.aclose()
        sizzle.store.close()


@pytest.mark.parametrize("at_once", [False, True], ids=["in a row", "at once"])
async def test_sizzle_binds_each_key_once_and_never_touches_the_room(house, launch, brain, db, at_once):
    first, second = launch(), launch()
    asks = [sizzle.ask(key, "leeks?") for key in KEYS for sizzle in (first, first, second)]
    if at_once:
        await asyncio.gather(*asks)
    else:
        for ask in asks:
            await ask

    listed = (await house.http.get("/api/conversations")).json()["conversations"]
    ids = {each["client_id"]: each["id"] for each in listed if each["id"] != "chief"}
    assert [each["origin_surface"] for each in listed if each["id"] != "chief"] == ["sizzle"] * 3
    assert sorted(select(db, "SELECT event, key, conversation_id FROM journal")) == sorted(
        ("thread.bound", key, ids[f"sizzle_{key.replace(':', '_')}"]) for key in KEYS
    )
    assert [await house.texts(id) for id in ids.values()] == [["leeks?", "echo: leeks?"] * 3] * 3
    assert await house.rows("chief") == []
    assert {prompt.conversation_id for prompt in brain.prompts} == set(ids.values())


async def test_sizzle_has_no_other_shape_of_thread(launch, photo):
    sizzle = launch()
    for key in ("pantry", "kitchen:1", "encounter", f"class:{ULID}0", f"class:{ULID.lower()}", f"recipe:{ULID}"):
        with pytest.raises(ValueError, match="A thread is"):
            await sizzle.ask(key, "leeks?")
    with pytest.raises(ValueError, match="Only an encounter"):
        await sizzle.ask("kitchen", "leeks?", [photo])


async def test_sizzle_frames_each_turn_shows_a_plate_once_and_keeps_questions_and_answers(house, brain, db, photo):
    async def script(prompt):
        yield Text("[emotion:happy] A leek tart.")

    brain.script = script
    for question in ("What is it?", "Sure?"):
        done = await run(SIZZLE, house, "--db", db, KEYS[1], question, photo)
        assert (done.stdout, done.stderr) == ("[happy] A leek tart.\n", "")

    assert [len(prompt.attachments) for prompt in brain.prompts] == [1, 0]
    for prompt in brain.prompts:
        assert (prompt.tools_enabled, prompt.bash_enabled) == (False, False)
        assert prompt.system.startswith("You are pippa")
        assert prompt.system.split("\n\n")[-2].endswith("one plate that someone was served.")
    [(conversation_id,)] = select(db, "SELECT conversation_id FROM journal")
    assert (await house.rows(conversation_id))[-1]["pippa_avatar_preset"] == "chef"
    assert select(db, "SELECT question, answer, emotion FROM answers ORDER BY rowid") == [
        ("What is it?", "A leek tart.", "happy"),
        ("Sure?", "A leek tart.", "happy"),
    ]


async def test_council_hears_each_brain_at_once_under_a_persona_for_its_viewer_outside_the_room(start):
    all_seated = asyncio.Barrier(3)

    async def opine(prompt):
        await all_seated.wait()
        if "treasurer" in prompt.system:
            raise QuotaError("No credit left.")
        yield Text(prompt.system.partition(".")[0])

    brains = {name: ScriptedBrain(opine) for name in ("claude", "gemini", "grok")}
    house = await start(serve=brains)
    done = await run(COUNCIL, house, "A dog?", *brains, "--viewer", "mom")

    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.splitlines() == [
        "Optimist (claude): You are the council's optimist",
        "Skeptic (gemini): You are the council's skeptic",
        "Treasurer (grok) failed: No credit left. (quota_exhausted)",
    ]
    for brain in brains.values():
        [prompt] = brain.prompts
        seat = (await house.http.get(f"/api/conversations/{prompt.conversation_id}", headers=MOM)).json()
        assert (prompt.message, seat["owner_user_id"], seat["private"]) == ("A dog?", "mom", True)
    assert await house.rows("chief") == []
