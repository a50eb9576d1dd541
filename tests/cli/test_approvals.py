"""Approvals on the command line: the real program, against a household in this process."""

import asyncio
import contextlib
import json
import os
import pty
import shlex
import subprocess
import sys

import pytest

from chiefbus import PermanentError, Text
from chiefbus.cli.calls import arguments_of
from chiefbus.cli.transcript import line_of
from schemas.records import Credential
from tests.support.harness import AUTOMATED, MOM, eventually
from tests.support.tools import CallingBrain, Shop, add_worker, answer, approvals, shop


async def shopping(start, *plan, **settings):
    house = await start(serve={}, mcp={"shop": {"command": "shop"}}, **settings)
    house.shop = Shop()
    await add_worker(house, CallingBrain(*plan), house.shop)
    return house


class Pty:
    def __init__(self):
        self._ours, self.theirs = pty.openpty()
        os.set_blocking(self._ours, False)
        self._written = b""

    def type(self, keys):
        os.write(self._ours, keys.encode())

    @property
    def lines(self):
        """What stands on the screen: an erased line is gone."""
        with contextlib.suppress(BlockingIOError):
            self._written += os.read(self._ours, 65536)
        return [line.rpartition("\r\x1b[K")[2] for line in self._written.decode().split("\r\n")]

    def asks(self, call_id):
        return eventually(lambda: self.lines[-1] == f"Run {call_id}, shop__pay? [y/N] ", 60)

    def close(self):
        os.close(self._ours)
        os.close(self.theirs)


@pytest.fixture
def say():
    started = []

    def say(house, stdin, output, **env):
        command, env = [sys.executable, "-m", "chiefbus", "say", "Go"], os.environ | {"CHIEFBUS_URL": house.url} | env
        started.append(subprocess.Popen(command, stdin=stdin, stdout=output, stderr=output, env=env, text=True))
        return started[-1]

    yield say
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def terminal():
    with contextlib.closing(Pty()) as terminal:
        yield terminal


@pytest.mark.parametrize("unseen", "\x1b\r\n\x7f\x9b\xa0\xad\u200b\u202e\u2066\u2028\u3164\ufe0f\U000e0041\U000e0100")
def test_what_would_not_show_is_escaped_and_parses_back(unseen):
    arguments = {f"to{unseen}": [f"a{unseen}b", 2**64 + 1]}
    shown = arguments_of({"arguments": arguments})
    assert (shown.isascii(), shown.isprintable(), json.loads(shown)) == (True, True, arguments)


def test_other_scripts_stay_readable():
    assert arguments_of({"arguments": {"item": "우유 é 🥛"}}) == '{"item": "우유 é 🥛"}'


def test_a_stored_reply_shows_its_calls_and_why_it_was_cut_short():
    row = {"role": "assistant", "text": "", "status": "truncated", "created_at": "2027-01-01T09:00:00Z"}
    row |= {"calls": [{"name": "pay\n", "status": "unknown"}], "error": {"code": "brain_error", "detail": "No"}}
    assert line_of(row, soul="pippa").endswith("pippa   [pay\\n: unknown] [truncated: No (brain_error)]")


async def test_me_says_who_may_approve(house):
    told = [(await house.http.get("/api/me", headers=who)).json()["approves"] for who in ({}, MOM, AUTOMATED)]
    assert told == [True, False, False]


@pytest.mark.slow
async def test_the_commands_list_and_answer_and_never_guess_a_call(start, cli):
    house = await shopping(start, [shop("pay", "a\u202eb"), shop("pay", "c")])
    cli.env["CHIEFBUS_URL"], turn = house.url, await house.send()
    await approvals(house, 2)
    listed, unnamed = await asyncio.gather(cli.run("approvals", "list"), cli.run("approvals", "deny", turn, status=1))
    assert listed.stdout.splitlines()[1].split()[:3] == [turn, "1-1", "dad"]
    assert listed.stdout.splitlines()[1].endswith('shop__pay  {"item": "a\\u202eb"}')
    assert "Several calls" in unnamed.stderr
    await cli.run("approvals", "deny", turn, "1-1")
    assert (await cli.run("approvals", "approve", turn)).stdout == 'Approved 1-2: shop__pay {"item": "c"}\n'
    assert (await house.reaches(turn))["message"]["text"] == "denied ok"
    assert "call_ended" in (await cli.run("approvals", "approve", turn, "1-1", status=1)).stderr


@pytest.mark.slow
async def test_say_asks_on_a_terminal_and_only_a_yes_to_the_question_approves(start, say, terminal):
    house = await shopping(start, [Text("May I?"), *(shop("pay", item) for item in "abcd")])
    terminal.type("y\n")
    process = say(house, terminal.theirs, terminal.theirs)
    await terminal.asks("1-1")
    *_, third, fourth = await approvals(house, 4)
    terminal.type("\n")
    await terminal.asks("1-2")
    terminal.type("Y\n")

    await eventually(lambda: "(1-2 shop__pay: ok)" in terminal.lines)
    await terminal.asks("1-3")
    house.shop.is_open.clear()
    await answer(house, third, "approve")
    await eventually(lambda: "(1-3 no longer waits)" in terminal.lines)
    house.shop.is_open.set()
    await terminal.asks("1-4")
    await answer(house, fourth, "deny")

    assert await asyncio.to_thread(process.wait, 60) == 0
    assert house.shop.ran == ["pay b", "pay c"]
    assert 'Call 1-1: shop__pay {"item": "a"}' in terminal.lines
    assert "denied ok ok denied" in terminal.lines
    assert not [line for line in terminal.lines if line.startswith(("Run 1-3", "Run 1-4"))]


@pytest.mark.slow
async def test_say_asks_nobody_who_may_not_approve(start, say, terminal):
    house = await shopping(start, [shop("pay")], people={"dad": {"approves": False}})
    token = await house.bus.credentials.add_token(Credential(name="laptop", person="dad"))
    say(house, terminal.theirs, terminal.theirs, CHIEFBUS_TOKEN=token)
    await eventually(lambda: 'Waiting for someone who may approve: shop__pay {"item": "milk"}' in terminal.lines, 60)


@pytest.mark.slow
async def test_with_no_terminal_say_gives_the_command_and_tells_of_a_failure_after_acting(start, say, cli):
    house = await shopping(start, [Text("May I?"), shop("pay")], [PermanentError("Out of order")])
    process = say(house, subprocess.PIPE, subprocess.PIPE)
    process.stdin.write("y\n")
    process.stdin.flush()
    await approvals(house)
    *_, command = [await asyncio.to_thread(process.stderr.readline) for _ in range(3)]
    assert house.shop.ran == []

    await cli.run(*shlex.split(command)[1:], env={"CHIEFBUS_URL": house.url})
    assert await asyncio.to_thread(process.wait, 60) == 1
    notes = process.stderr.read()
    assert (process.stdout.read(), house.shop.ran) == ("May I?\n", ["pay milk"])
    assert "(1-1 shop__pay: ok)\n(the reply was truncated)\nchiefbus: Out of order" in notes
