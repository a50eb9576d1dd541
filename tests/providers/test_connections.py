"""Reaching a server, and using a connection again, on the loop that tests use and the one that the program does."""

import asyncio
import gzip
import socket
import struct
from contextlib import ExitStack, asynccontextmanager

import pytest
import uvloop

from workers.providers.http.endpoint import Endpoint
from workers.providers.http.failures import Cause, Failure

TIMED_OUT = b"HTTP/1.1 408 Request Timeout\r\nContent-Length: 0\r\n\r\n"
STRAYS = {"408": TIMED_OUT, "503": TIMED_OUT.replace(b"408", b"503"), "noise": b"bye\n", "half": b"HTTP/1.1 4"}


@pytest.fixture(params=[asyncio.new_event_loop, uvloop.new_event_loop], ids=["asyncio", "uvloop"])
def run(request):
    with asyncio.Runner(loop_factory=request.param) as runner:
        yield lambda scene: runner.run(asyncio.wait_for(scene, 30))


def answer(body=b'{"ok": true}', status=200, headers=b""):
    return b"HTTP/1.1 %d X\r\nContent-Length: %d\r\n%s\r\n%s" % (status, len(body), headers, body)


def hang_up(writer):
    writer.close()


def reset(writer):
    writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    writer.transport.abort()


@asynccontextmanager
async def serving(*script, host="127.0.0.1"):
    """Each request gets the script's next bytes or act, and then a good answer. Yields each one's connection too."""
    steps, heard = iter(script), []

    async def converse(reader, writer):
        try:
            while await reader.readuntil(b"\r\n\r\n"):
                heard.append(writer)
                step = next(steps, answer())
                step(writer) if callable(step) else writer.write(step)
        except (asyncio.IncompleteReadError, OSError):
            writer.close()

    async with await asyncio.start_server(converse, host, 0) as server:
        port = server.sockets[0].getsockname()[1]
        endpoint = Endpoint(f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}", {})
        try:
            yield endpoint, heard, port
        finally:
            await endpoint.close()


async def cause_of(call):
    with pytest.raises(Failure) as failure:
        await call
    return failure.value.cause


def test_a_sound_connection_is_used_again(run):
    async def scene():
        async with serving() as (endpoint, heard, _):
            assert [await endpoint.fetch("/") for _ in range(3)] == [{"ok": True}] * 3
            assert len(set(heard)) == 1

    run(scene())


@pytest.mark.parametrize("stray", STRAYS.values(), ids=STRAYS)
@pytest.mark.parametrize("when", ["with the answer", "unseen by the loop", "seen by the loop"])
def test_what_comes_out_of_turn_answers_no_request(run, stray, when):
    async def scene():
        async with serving(answer() + stray * (when == "with the answer")) as (endpoint, heard, _):
            assert await endpoint.fetch("/") == {"ok": True}
            if when != "with the answer":
                with socket.fromfd(
                    heard[0].get_extra_info("socket").fileno(), socket.AF_INET, socket.SOCK_STREAM
                ) as raw:
                    raw.send(stray)  # uvloop would hold a write until its next pass
            for _ in range(3 * (when == "seen by the loop")):
                await asyncio.sleep(0)
            assert await endpoint.fetch("/") == {"ok": True}
            assert len(heard) == len(set(heard)) == 2

    run(scene())


@pytest.mark.parametrize("end", [hang_up, reset, TIMED_OUT], ids=["closed", "reset", "408"])
def test_a_request_that_meets_the_end_of_a_used_connection_goes_on_a_new_one(run, end):
    async def scene():
        async with serving(answer(), end) as (endpoint, heard, _):
            assert [await endpoint.fetch("/") for _ in range(2)] == [{"ok": True}] * 2
            assert len(heard) == 3

    run(scene())


def test_a_request_is_not_sent_again_from_a_new_connection_or_once_its_answer_began(run):
    def begin(writer):
        writer.write(b"HTTP/1.1 200")
        writer.close()

    async def scene():
        async with serving(hang_up, answer(), begin) as (endpoint, heard, _):
            assert await cause_of(endpoint.fetch("/")) is Cause.UNREACHABLE
            await endpoint.fetch("/")
            assert await cause_of(endpoint.fetch("/")) is Cause.UNREACHABLE
            assert len(heard) == 3

    run(scene())


def test_addresses_that_drop_packets_or_refuse_are_passed_over(run):
    async def scene():
        async with serving() as (_, _, port):
            with ExitStack() as sockets:
                full, closed, *callers = (sockets.enter_context(socket.socket()) for _ in range(5))
                for each in full, closed:
                    each.bind(("127.0.0.1", 0))
                full.listen(0)  # once its backlog is full, the kernel drops what comes
                for caller in callers:
                    caller.setblocking(False)
                    caller.connect_ex(full.getsockname())

                async def resolve(host, number, **_):
                    addresses = full.getsockname(), closed.getsockname(), ("127.0.0.1", port)
                    addresses = addresses if host == "localhost" else [(host, number)]
                    return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", address) for address in addresses]

                asyncio.get_running_loop().getaddrinfo = resolve
                before = asyncio.all_tasks()
                endpoint = Endpoint(f"http://localhost:{closed.getsockname()[1]}", {})
                assert await endpoint.fetch("/") == {"ok": True}
                await endpoint.close()
                assert [task.get_coro().__name__ for task in asyncio.all_tasks() - before] == ["converse"]

    run(scene())


def test_an_ipv6_literal_is_reached(run):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("needs IPv6 on loopback")

    async def scene():
        async with serving(host="::1") as (endpoint, _, _):
            assert await endpoint.fetch("/") == {"ok": True}

    run(scene())


async def test_a_compressed_answer_is_read_though_none_was_asked_for():
    zipped = b"Content-Encoding: gzip \r\n"
    script = (
        answer(gzip.compress(b'{"zipped": true}'), headers=zipped),
        answer(gzip.compress(b'{"code": "insufficient_quota"}'), 429, zipped),
        answer(b"not gzip", 401, zipped),
        answer(b"not gzip", headers=zipped),
    )
    async with serving(*script) as (endpoint, _, _):
        assert await endpoint.fetch("/") == {"zipped": True}
        assert [await cause_of(endpoint.fetch("/")) for _ in range(3)] == [Cause.QUOTA, Cause.KEY, Cause.GARBLED]
