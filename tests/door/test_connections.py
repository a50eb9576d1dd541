"""Connections that stall, and a door that is short of open files."""

import asyncio
import contextlib
import errno
import json
import resource
import sys
from pathlib import Path
from time import monotonic

import httpx
import pytest

from chiefbus.door import connections
from tests.support.harness import Caller, HeldBrain, eventually, refusal, until_event
from tests.support.processes import Process

STALL_SECONDS = 0.4
GET = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"


def post(path, length):
    return b"POST %b HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % (path, length)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(connections, "STALL_SECONDS", STALL_SECONDS)


@pytest.fixture
async def dial():
    with contextlib.ExitStack() as writers:

        async def dial(door, sending=b""):
            reader, writer = await asyncio.open_connection("127.0.0.1", httpx.URL(door.url).port)
            writers.callback(writer.close)
            writer.write(sending)
            return reader, writer

        yield dial


async def last_words(reader):
    """The status and code that the door gives before it hangs up, if any."""
    head, _, body = (await asyncio.wait_for(reader.read(), 20)).partition(b"\r\n\r\n")
    return (int(head.split()[1]), json.loads(body)["code"]) if head else None


@pytest.mark.parametrize("is_reused", [False, True])
@pytest.mark.parametrize(
    ("sent", "answer"),
    [
        (b"\r\n", None),
        (GET[:-4], (408, "request_timeout")),
        (post(b"/api/chat", 100) + b"{", (408, "request_timeout")),
    ],
)
async def test_a_request_that_stalls_is_timed_out(impatient, house, dial, is_reused, sent, answer):
    reader, writer = await dial(house)
    if is_reused:
        writer.write(GET)
        await reader.readuntil(b"}")
    writer.write(sent)
    assert await last_words(reader) == answer


async def test_a_connection_that_sends_nothing_is_closed(impatient, house, dial):
    reader, _ = await dial(house)
    assert await last_words(reader) is None


async def test_a_body_that_stalls_after_its_refusal_gets_no_second_answer(impatient, house, dial, monkeypatch):
    # The door's clock stands until the byte is sent: a close that met it unread would be a reset.
    monkeypatch.setattr(connections, "monotonic", lambda: 0)
    reader, writer = await dial(house, post(b"/nowhere", 100))
    await reader.readuntil(b'"}')
    writer.write(b"{")
    sent_at = monotonic()
    monkeypatch.setattr(connections, "monotonic", lambda: monotonic() - sent_at)
    assert await last_words(reader) is None


async def test_a_head_gains_no_time_by_dripping(impatient, house, dial):
    reader, writer = await dial(house, GET[:-2] + b"X-Slow: ")
    answer = asyncio.create_task(reader.readline())
    async with asyncio.timeout(20):
        while not answer.done():
            writer.write(b"a")
            await asyncio.wait([answer], timeout=STALL_SECONDS / 3)
    assert b" 408 " in answer.result()


async def test_a_slow_body_a_silent_stream_and_a_kept_connection_outlast_the_timeout(impatient, start, dial):
    house = await start(serve={"echo": (brain := HeldBrain())})
    kept_reader, kept_writer = await dial(house, GET)
    await kept_reader.readuntil(b"}")
    async with house.following(await house.send()) as events:
        body = b'{"source": "backup", "line": "Saved"}'
        reader, writer = await dial(house, post(b"/api/reports", len(body)))
        for byte in body:
            await asyncio.sleep(STALL_SECONDS / 12)
            writer.write(bytes([byte]))
        assert b" 200 " in await reader.readline()
        brain.release.set()
        await until_event(events, "done")
    kept_writer.write(GET)
    assert b" 200 " in await kept_reader.readline()


async def test_at_the_limit_an_idle_connection_makes_way_and_one_at_work_does_not(start, dial, monkeypatch):
    monkeypatch.setattr(connections, "most_connections", lambda: 2)
    house = await start(serve={"echo": (brain := HeldBrain())})
    idle, _ = await dial(house)
    turn_id = await house.send()
    async with house.following(turn_id) as first, house.following(turn_id) as second:
        assert await last_words(idle) == (503, "door_busy")
        response = await house.http.get("/healthz")
        assert (refusal(response), response.headers["retry-after"]) == ((503, "door_busy"), "1")
        brain.release.set()
        for events in (first, second):
            await until_event(events, "done")


async def test_a_file_that_cannot_be_opened_for_want_of_files_is_a_503(house, monkeypatch):
    def read_bytes(_):
        raise OSError(errno.EMFILE, "Too many open files")

    monkeypatch.setattr(Path, "read_bytes", read_bytes)
    assert refusal(await house.http.get("/api/avatars/any/neutral")) == (503, "door_busy")


def with_limits(soft, hard, code):
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_NOFILE, ({soft}, {hard}))"
    return [sys.executable, "-c", f"{limit}; {code}"]


async def test_a_process_takes_the_files_that_its_hard_limit_allows(tmp_path):
    hard = min(resource.getrlimit(resource.RLIMIT_NOFILE)[1], 20_000)
    code = "from chiefbus.runtime.process import settle_process; settle_process()"
    process = Process(
        with_limits(256, hard, f"{code}; print(resource.getrlimit(resource.RLIMIT_NOFILE))"), tmp_path / "log"
    )
    assert (await process.exit_status(), process.output) == (0, f"({hard}, {hard})\n")


@pytest.mark.slow
async def test_more_silent_connections_than_files_lock_nobody_out(cli, dial, monkeypatch):
    monkeypatch.chdir(cli.folder)
    for name, value in cli.env.items():
        monkeypatch.setenv(name, value)
    up = Process([*with_limits(128, 128, "from chiefbus.cli import main; main()"), "up"], cli.folder / "log")
    try:
        await up.says("ready")
        for _ in range(200):
            await dial(cli)
        await up.says("too many connections")
        await cli.until_ready()
        async with (door := Caller(cli.url)).http:
            for path in ("/talk", "/api/avatars/any/neutral", "/api/status"):
                assert (await door.http.get(path)).status_code == 200
            assert (await door.ask())["state"] == "done"
    finally:
        await up.stop()


async def test_a_caller_that_never_reads_its_answer_is_cut_off(impatient, house, dial):
    for _ in range(4):
        await house.ask("x" * 2**21, conversation_id="chief")
    reader, writer = await dial(house, b"GET /api/conversations/chief/messages HTTP/1.1\r\nHost: localhost\r\n\r\n")
    await reader.readuntil(b"\r\n\r\n")

    def is_cut_off():
        writer.write(b"\r\n")  # which a closed socket answers with a reset
        return writer.transport.is_closing()

    await eventually(is_cut_off)
