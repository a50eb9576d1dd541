"""Each limit, just under and far over, most on a real `chiefbus up` whose memory is capped."""

import asyncio
import json
import socket
from pathlib import Path

import pytest
from redis.asyncio import Redis

from chiefbus import Text
from tests.support.harness import INBOX, JSON, Caller, HeldBrain, Insider, ScriptedBrain, refusal, scrape, text_of
from tests.support.held_brain import Holder

MIB = 2**20


@pytest.fixture
async def capped(cli, new_redis):
    """Starts `up` with 400 MiB to live in. Keywords are settings under [limits]."""
    resource = pytest.importorskip("resource")
    if not hasattr(resource, "prlimit"):
        pytest.skip("needs Linux to cap another process's memory")
    url = cli.env["CHIEFBUS_REDIS_URL"] = new_redis().url
    house = Insider(cli.url, Redis.from_url(url))

    async def capped(**limits):
        cli.env |= {f"CHIEFBUS_LIMITS__{name.upper()}": str(value) for name, value in limits.items()}
        house.up = await cli.start("up")
        resource.prlimit(house.up.popen.pid, resource.RLIMIT_DATA, (400 * MIB, 400 * MIB))
        return house

    cli.env["CHIEFBUS_WORKERS__DRAIN_SECONDS"] = "0.05"
    async with house.http, house.redis:
        yield capped
    cli.close()  # before its Redis goes


async def flood(house, bodies, kind="turn"):
    """Puts envelopes in the inbox faster than a door could, and waits until each has had its verdict."""
    async with house.redis.pipeline(transaction=False) as pipeline:
        for body in bodies:
            pipeline.xadd(INBOX, {"message": json.dumps({"v": 1, "kind": kind, "body": body})})
        await pipeline.execute()
    await house.inbox_drained()


async def endless(start=b""):
    yield start
    while True:
        yield b"x" * MIB
        await asyncio.sleep(0)


async def answer_to_an_endless_body(url, path, content_type, start):
    """The status line of the answer to a chunked body that is sent until the answer comes."""
    reader, writer = await asyncio.open_connection(*url.removeprefix("http://").split(":"))
    head = (
        f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: {content_type}\r\nTransfer-Encoding: chunked\r\n\r\n"
    )
    writer.write(head.encode())
    answer, sent = asyncio.create_task(reader.readline()), 0
    async for chunk in endless(start):
        if answer.done() or (sent := sent + len(chunk)) > 500 * MIB:
            break
        writer.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        await writer.drain()
    writer.transport.abort()
    return await answer


def peak_mib(process):
    status = dict(line.split(":") for line in Path(f"/proc/{process.popen.pid}/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) / 1024


@pytest.mark.slow
async def test_a_body_is_at_most_4_mib_and_an_upload_20(capped):
    house = await capped()
    body = json.dumps({"message": "x" * (4 * MIB - 15)})
    assert len(body) == 4 * MIB
    assert len((await house.http.post("/api/chat", content=body, headers=JSON)).json()["message"]["text"]) > 4_000_000
    over = await house.http.post("/api/chat", content=body + " ")
    assert (*refusal(over), "limits.body_bytes" in over.text) == (413, "body_too_large", True)

    upload_id = await house.upload(data=b"x" * 20 * MIB)
    assert len((await house.http.get(f"/api/uploads/{upload_id}")).content) == 20 * MIB
    over = await house.http.post("/api/uploads", files={"file": ("a.txt", b"x" * (20 * MIB + 1))})
    assert (*refusal(over), "limits.upload_bytes" in over.text) == (413, "upload_too_large", True)

    part = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.txt"\r\n\r\n'
    assert b" 413 " in await answer_to_an_endless_body(house.url, "/api/chat", "application/json", b'{"message":"')
    assert b" 413 " in await answer_to_an_endless_body(
        house.url, "/api/uploads", "multipart/form-data; boundary=b", part
    )
    for hostile in (
        "[" * (4 * MIB),
        json.dumps({"message": "x", "attachments": [0] * 1_000_000}),
        json.dumps({f"f{n}": 0 for n in range(300_000)}),
    ):
        assert (await house.http.post("/api/chat", content=hostile)).status_code == 422
    assert (await house.ask())["state"] == "done"


def nested(depth):
    return {"message": "hi", "host_context": json.loads('{"a":' + "[" * (depth - 2) + "]" * (depth - 2) + "}")}


async def test_json_nests_at_most_64_deep(capped):
    house = await capped()
    assert (await house.post(**nested(64))).status_code == 200
    for depth in (65, 500):
        assert refusal(await house.post(**nested(depth))) == (422, "invalid_request")
    assert (await house.reaches(await house.xadd(nested(64))))["state"] == "done"


async def test_a_turn_takes_at_most_20_attachments(capped):
    house = await capped()
    upload_id = await house.upload()
    assert (await house.post(attachments=[upload_id] * 20)).status_code == 200
    for count in (21, 10_000):
        response = await house.post(attachments=[upload_id] * count)
        assert (*refusal(response), "limits.attachments" in response.text) == (422, "invalid_request", True)
    assert (await house.reaches(await house.xadd({"message": "", "attachments": [upload_id] * 21})))["status"] == 422


@pytest.mark.slow
async def test_a_full_lane_refuses_and_other_lanes_go_on(capped, cli):
    Holder(cli)
    house, in_the_room = await capped(), {"message": "hi", "conversation_id": "chief"}
    await house.spoke(await house.send(**in_the_room))
    await flood(house, [in_the_room] * 999)
    ids = [await house.xadd(in_the_room) for _ in range(2)]
    response = await house.post(**in_the_room)
    assert (*refusal(response), response.headers["retry-after"]) == (429, "lane_full", "5")
    assert [(await house.turn(id))["state"] for id in ids] == ["admitted", "refused"]
    await flood(house, [in_the_room] * 10_000)
    assert (await scrape(house))["refusals_total code=lane_full"] == 10_002
    await house.spoke(await house.send())


@pytest.mark.slow
async def test_a_flood_fills_the_bus_to_its_limit_and_no_further(capped, cli):
    Holder(cli)
    house = await capped(waiting_turns=2_000, lane_turns=1_000_000)
    in_the_room = {"message": "hi", "conversation_id": "chief"}
    await house.spoke(await house.send(**in_the_room))
    await flood(house, [in_the_room] * 1_999)
    await house.send(**in_the_room)
    await flood(house, [{"message": "hi"}] * 20_000)
    assert (await scrape(house))["refusals_total code=queue_full"] == 20_000


@pytest.mark.parametrize("admission", [True, False])
async def test_a_full_bus_refuses_whether_turns_wait_in_lanes_or_the_inbox(start, admission):
    brain = HeldBrain(concurrency=1)
    house = await start(
        serve={"echo": brain},
        admission=admission,
        limits={"waiting_turns": 5},
        door={"verdict_seconds": 5 if admission else 0.05},
    )
    if admission:
        await house.spoke(await house.send())
    for _ in range(5):
        await house.send()
    response = await house.post()
    assert (*refusal(response), "limits.waiting_turns" in response.text) == (429, "queue_full", True)
    if admission:
        assert (await house.reaches(await house.xadd({"message": "hi"})))["error"]["code"] == "queue_full"
        assert (await house.report()).status_code == 200


@pytest.mark.slow
async def test_600_reports_a_minute_pass_and_a_turns_outcome_is_never_dropped(capped):
    house = await capped()
    await flood(house, [{"source": "flood", "line": str(n)} for n in range(599)], "report")
    assert (await house.report("the 600th")).status_code == 200
    response = await house.report()
    assert (*refusal(response), response.headers["retry-after"]) == (429, "too_many_reports", "60")
    await flood(house, [{"source": "flood", "line": "over"}] * 6_000, "report")
    await house.ask("outcome", automated=True, source="job", report=True)
    await house.inbox_drained()
    assert await house.texts(limit=2) == ["the 600th", "echo: outcome"]


@pytest.mark.slow
async def test_turns_expire_past_the_wait_limit_and_one_that_started_in_time_does_not(capped, cli):
    held = Holder(cli)
    house = await capped(wait_seconds=2)
    running = await house.send("one", conversation_id="chief")
    await house.spoke(running)
    await flood(house, [{"message": "stale", "conversation_id": "chief"}] * 500)
    assert (await house.ask("stale", conversation_id="chief"))["state"] == "expired"
    held.release(house.up)
    await house.ask("two", conversation_id="chief")
    assert (await house.turn(running))["state"] == "done"
    assert (await house.texts())[::2] == ["one", "two"]


@pytest.mark.slow
async def test_a_model_call_is_cut_off_at_its_time_limit(capped, cli):
    Holder(cli)
    house = await capped(call_seconds=2)
    assert (await house.ask("brief"))["state"] == "done"
    error = (await house.ask("without end"))["error"]
    assert (error["code"], "limits.call_seconds" in error["detail"]) == ("brain_timeout", True)


async def test_a_brains_own_time_limit_interrupts_its_call(start):
    brain = HeldBrain(timeout_seconds=0.1)
    house = await start(serve={"echo": brain})
    error = (await house.ask())["error"]
    assert (error["code"], "limits.call_seconds" in error["detail"], brain.interrupted) == ("brain_timeout", True, 1)


async def test_a_reply_without_end_is_truncated(start):
    async def babbles(prompt):
        while True:
            yield Text("x" * 100)

    house = await start(serve={"echo": ScriptedBrain(babbles)}, limits={"reply_bytes": 1000})
    reply = (await house.ask())["message"]
    assert (reply["status"], len(reply["text"])) == ("truncated", 1100)


@pytest.mark.slow
async def test_listeners_that_never_read_cost_little_and_hold_up_nobody(cli, real_redis):
    if not Path("/proc/self/status").exists():
        pytest.skip("needs Linux to read another process's memory")
    up, door = await cli.start("up"), Caller(cli.url)
    async with door.http:
        events = await door.stream("x" * (4 * MIB - 100))
        before, stalled = peak_mib(up), []
        for _ in range(40):
            stalled.append(listener := socket.socket())
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            listener.connect(("127.0.0.1", cli.port))
            listener.sendall(
                f"GET /api/turns/{events[0].data['turn_id']}/events HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()
            )
            assert listener.recv(12) == b"HTTP/1.1 200"
        assert text_of(await door.events(events[0].data["turn_id"])) == text_of(events)
        assert peak_mib(up) - before < 60  # 40 whole streams would be 320 MiB
        for listener in stalled:
            listener.close()
