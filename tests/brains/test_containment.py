"""Whatever a plug-in does costs its own turn, and shows nobody its key."""

import asyncio
import contextlib
import sys
from unittest.mock import Mock
from urllib.parse import quote

import pytest

from chiefbus import BrainError, Finish, PermanentError, QuotaError, RetryError, SetupError, Text
from tests.support import careful
from tests.support.harness import ScriptedBrain, eventually, text_of

app = careful.app

KEY = "sk-open/sesame-1234"


async def await_a_cancelled_task():
    task = asyncio.create_task(asyncio.sleep(60))
    task.cancel()
    await task


async def cancel_itself():
    asyncio.current_task().cancel()
    await asyncio.sleep(60)


async def leave():
    sys.exit(2)


def raising(error):
    async def misbehave():
        raise error

    return misbehave


class UnprintableError(BrainError):
    def __str__(self):
        raise ValueError


@pytest.mark.parametrize(
    "misbehave",
    [
        await_a_cancelled_task,
        cancel_itself,
        leave,
        *map(raising, [BaseException(), KeyboardInterrupt(), GeneratorExit(), TimeoutError(), UnprintableError()]),
        raising(BaseExceptionGroup("both", [SystemExit(), ValueError()])),
    ],
)
async def test_whatever_a_plug_in_raises_fails_its_turn_once(start, misbehave):
    async def script(prompt):
        yield Text("so far")
        if prompt.message == "bad":
            await misbehave()

    house = await start(serve={"echo": (brain := ScriptedBrain(script))})
    assert (await house.ask("bad", conversation_id="chief"))["error"]["code"] == "brain_failed"
    assert (await house.ask("good", conversation_id="chief"))["state"] == "done"
    assert len(brain.prompts) == 2


@pytest.mark.parametrize("error", [SystemExit(2), asyncio.CancelledError()])
async def test_a_plug_in_that_raises_when_asked_what_it_accepts_fails_that_turn(start, error):
    brain = ScriptedBrain()
    brain.accepts = Mock(side_effect=error)
    house = await start(serve={"echo": brain})
    assert (await house.ask(attachments=[await house.upload()]))["error"]["code"] == "brain_failed"
    assert (await house.ask())["state"] == "done"


@pytest.fixture
def stubborn():
    """A script that swallows every cancellation until it is let go, and then goes on talking."""
    let_go = asyncio.Event()

    async def script(prompt):
        yield Text("first")
        while prompt.message == "stubborn" and not let_go.is_set():
            with contextlib.suppress(asyncio.CancelledError):
                await let_go.wait()
        yield Text(" last")

    script.let_go = let_go
    yield script
    let_go.set()


async def test_a_timeout_holds_though_the_plug_in_swallows_it(start, stubborn):
    house = await start(serve={"echo": ScriptedBrain(stubborn, timeout_seconds=0.1, concurrency=1)})
    turn = await house.ask("stubborn", conversation_id="chief")
    assert turn["error"]["code"] == "brain_timeout"
    stubborn.let_go.set()
    assert (await house.ask(conversation_id="chief"))["state"] == "done"
    assert text_of(await house.events(turn["turn_id"])) == "first"


async def test_a_cancel_holds_though_the_plug_in_swallows_it(start, stubborn):
    house = await start(serve={"echo": ScriptedBrain(stubborn)})
    await house.spoke(turn := await house.send("stubborn"))
    await house.http.post(f"/api/turns/{turn}/cancel")
    assert (await house.reaches(turn))["message"]["status"] == "cancelled"


@pytest.mark.parametrize("wait", ["soon", float("nan"), -1, None])
async def test_a_senseless_retry_after_is_ignored(start, wait):
    async def script(prompt):
        if len(brain.prompts) == 1:
            raise RetryError("Busy", retry_after=wait)
        yield Text("ok")

    house = await start(serve={"echo": (brain := ScriptedBrain(script))})
    assert (await house.ask())["state"] == "done"


@pytest.mark.parametrize("kind", [RetryError, QuotaError, SetupError, PermanentError, RuntimeError])
@pytest.mark.parametrize("place", ["api_key", "options", "base_url", "environment"])
async def test_a_key_that_a_plug_in_quotes_is_hidden_everywhere(start, logs, monkeypatch, kind, place):
    key = f"{KEY}-{place}"

    async def script(prompt):
        words = f"Refused {key}, at /v1?key={quote(key, safe='')}"
        raise RetryError(words, retry_after=0.01) if kind is RetryError else kind(words)
        yield

    config = {
        "api_key": {"api_key": key},
        "options": {"options": {"auth": {"token": key}}},
        "base_url": {"base_url": f"http://me:{quote(key, safe='')}@127.0.0.1:1"},
    }.get(place, {})
    if place == "environment":
        monkeypatch.setenv("ORACLE_SECRET", key)
    house = await start(serve={"echo": ScriptedBrain(script, **config)})
    turn = await house.ask(automated=True, source="job", report=True)
    await eventually(house.rows)

    assert turn["state"] == "failed"
    assert ("[key]" in turn["error"]["detail"]) == (kind is not RuntimeError)
    assert "sesame" not in f"{turn} {logs} {(await house.http.get('/api/status')).text}"
    assert await house.keys_holding("sesame") == []


UNRULY = """
import asyncio, contextlib, logging, sys, time
from chiefbus import Brain, Text

async def leave():
    sys.exit(2)

class Unruly(Brain):
    async def reply(self, prompt):
        logging.getLogger("oracle").warning(f"calling with {self.config.api_key}")
        yield Text("so far")
        if prompt.message == "exit in a task":
            await asyncio.gather(leave())
        elif prompt.message == "exit in a callback":
            asyncio.get_running_loop().call_soon(sys.exit, 2)
            await asyncio.sleep(0.01)
        elif prompt.message == "block a thread":
            await asyncio.to_thread(time.sleep, 600)
        while prompt.message == "never stop":
            with contextlib.suppress(BaseException):
                await asyncio.sleep(600)

    async def close(self):
        await asyncio.sleep(600)
"""


@pytest.mark.slow
async def test_no_plug_in_ends_up_or_keeps_it_from_stopping(cli, app):
    (cli.folder / "unruly.py").write_text(UNRULY)
    cli.configure("""
        default_brain = "unruly"
        workers.drain_seconds = 0.1
        brains.unruly = { factory = "unruly:Unruly", api_key_env = "UNRULY" }
    """)
    up = await cli.start("up", env={"UNRULY": KEY})
    assert (await app.ask("exit in a task"))["error"]["code"] == "brain_failed"
    assert (await app.ask("exit in a callback"))["state"] == "done"
    for message in ("never stop", "block a thread"):
        await app.spoke(await app.send(message))

    assert await up.stop() == 0
    assert up.output.count('"outcome":"handed_back"') == 2
    assert "calling with [key]" in up.output
    assert "sesame" not in up.output


async def test_a_setting_that_is_no_secret_is_not_hidden(start):
    async def script(prompt):
        yield Text("ok")
        yield Finish(model="oracle-large-2")

    house = await start(serve={"echo": ScriptedBrain(script, options={"tokenizer": "oracle-large-2"})})
    assert (await house.ask())["message"]["model"] == "oracle-large-2"
