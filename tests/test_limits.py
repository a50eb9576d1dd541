import asyncio
import json
import socket
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chiefbus import Text
from tests.harness import INBOX, JSON, Caller, HeldBrain, ScriptedBrain, text_of

MIB = 2**20


def refusal(response):
    return response.status_code, response.json()["code"]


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


async def test_bodies_and_uploads_pass_just_under_their_limits_and_are_refused_far_over_in_bounded_memory(
    cli, real_redis
):
    resource = pytest.importorskip("resource")
    if not hasattr(resource, "prlimit"):
        pytest.skip("needs Linux to cap another process's memory")
    up = await cli.start("up")
    resource.prlimit(up.popen.pid, resource.RLIMIT_DATA, (400 * MIB, 400 * MIB))
    door = Caller(cli.url)
    async with door.http:
        body = json.dumps({"message": "x" * (4 * MIB - 15)})
        assert len(body) == 4 * MIB
        assert (
            len((await door.http.post("/api/chat", content=body, headers=JSON)).json()["message"]["text"]) > 4_000_000
        )
        over = await door.http.post("/api/chat", content=body + " ")
        assert (*refusal(over), "limits.body_bytes" in over.text) == (413, "body_too_large", True)

        upload_id = await door.upload(data=b"x" * 20 * MIB)
        assert len((await door.http.get(f"/api/uploads/{upload_id}")).content) == 20 * MIB
        over = await door.http.post("/api/uploads", files={"file": ("a.txt", b"x" * (20 * MIB + 1))})
        assert (*refusal(over), "limits.upload_bytes" in over.text) == (413, "upload_too_large", True)

        part = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.txt"\r\n\r\n'
        assert b" 413 " in await answer_to_an_endless_body(cli.url, "/api/chat", "application/json", b'{"message":"')
        assert b" 413 " in await answer_to_an_endless_body(
            cli.url, "/api/uploads", "multipart/form-data; boundary=b", part
        )
        for hostile in (
            "[" * (4 * MIB),
            json.dumps({"message": "x", "attachments": [0] * 1_000_000}),
            json.dumps({f"f{n}": 0 for n in range(300_000)}),
        ):
            assert (await door.http.post("/api/chat", content=hostile)).status_code == 422
        assert (await door.ask())["state"] == "done"


def nested(depth):
    return {"message": "hi", "host_context": json.loads('{"a":' + "[" * (depth - 2) + "]" * (depth - 2) + "}")}


async def test_json_nests_at_most_64_deep(house):
    assert (await house.post(**nested(64))).status_code == 200
    for depth in (65, 500):
        assert refusal(await house.post(**nested(depth))) == (422, "invalid_request")
    assert (await house.reaches(await house.xadd(nested(64))))["state"] == "done"


async def test_a_turn_takes_at_most_20_attachments(house):
    upload_id = await house.upload()
    assert (await house.post(attachments=[upload_id] * 20)).status_code == 200
    for count in (21, 10_000):
        response = await house.post(attachments=[upload_id] * count)
        assert (*refusal(response), "limits.attachments" in response.text) == (422, "invalid_request", True)
    assert (await house.reaches(await house.xadd({"message": "", "attachments": [upload_id] * 21})))["status"] == 422


async def test_a_full_lane_refuses_and_other_lanes_go_on(start, real_redis):
    house = await start(serve={"echo": HeldBrain()})
    await house.spoke(await house.send(conversation_id="chief"))
    ids = [await house.xadd({"message": "hi", "conversation_id": "chief"}) for _ in range(1500)]
    response = await house.post(conversation_id="chief")
    assert (*refusal(response), response.headers["retry-after"]) == (429, "lane_full", "5")
    assert [(await house.turn(id))["state"] for id in ids[999:1001]] == ["admitted", "refused"]
    await house.spoke(await house.send())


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


async def test_600_reports_a_minute_pass_and_a_turns_outcome_is_never_dropped(house):
    for n in range(599):
        await house.xadd({"source": "flood", "line": str(n)}, kind="report", id=None)
    assert (await house.report("the 600th")).status_code == 200
    response = await house.report()
    assert (*refusal(response), response.headers["retry-after"]) == (429, "too_many_reports", "60")
    await house.ask("outcome", automated=True, source="job", report=True)
    await house.inbox_drained()
    assert await house.texts(limit=2) == ["the 600th", "echo: outcome"]


async def test_a_model_call_is_cut_off_at_its_time_limit(start):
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


FIELDS = [
    "message",
    "conversation_id",
    "host_context",
    "attachments",
    "private",
    "source",
    "model",
    "soul_id",
    "line",
    "key",
]
FIELDS += [
    "external_request_id",
    "client_id",
    "title",
    "pippa_avatar_preset",
    "internal_viewer_override",
    "person",
    "pin",
]
texts = st.text(st.characters(), max_size=12) | st.sampled_from(
    ["\x00", "\ud800", "chief", "%s", '"\\', "valid_client_id", "\u2028"]
)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)
changes = st.dictionaries(st.sampled_from(FIELDS), texts | values, max_size=2)


def examples(strategy, count):
    found = []

    @settings(max_examples=count, derandomize=True, deadline=None, database=None)
    @given(strategy)
    def collect(example):
        found.append(example)

    collect()
    return found


def mangled(valid):
    """A valid body with odd fields, any JSON at all, or bytes that are not JSON."""
    as_json = (changes.map(lambda change: valid | change) | values).map(lambda value: json.dumps(value).encode())
    return as_json | st.binary(max_size=20).map(lambda junk: json.dumps(valid).encode()[:-2] + junk + b'"}')


@pytest.mark.parametrize(
    ("path", "valid"),
    [
        ("/api/chat", {"message": "hi"}),
        ("/api/reports", {"source": "a", "line": "b"}),
        ("/api/conversations", {"client_id": "valid_client_id"}),
    ],
)
async def test_no_malformed_body_gives_a_500(house, path, valid):
    statuses = set()
    for body in examples(mangled(valid), 200):
        response = await house.http.post(path, content=body, headers=JSON)
        assert response.status_code in (200, 403, 404, 409, 422), body
        assert response.json().get("state", "done") == "done", body
        statuses.add(response.status_code)
    assert {200, 422} <= statuses


async def test_no_malformed_envelope_stops_admission(house):
    bodies = examples(mangled({"message": "hi"}), 200)
    heads = st.dictionaries(st.sampled_from(["v", "kind", "id", "viewer", "brain", "x"]), texts | values, max_size=2)
    envelopes = [b'{"v":1,"kind":"turn","body":%b}' % body for body in bodies] + bodies + [b"[" * 100_000]
    envelopes += [
        json.dumps({"v": 1, "kind": "turn", "body": {"message": "hi"}} | head) for head in examples(heads, 200)
    ]
    for envelope in envelopes:
        await house.redis.xadd(INBOX, {"message": envelope})
    await house.inbox_drained()
    assert (await house.ask())["state"] == "done"
    assert {letter.code for letter in await house.bus.dead.latest()} == {"invalid_envelope"}


async def test_a_422_names_the_field_and_echoes_no_value(house):
    response = await house.post("marzipan", automted="marzipan", reasoning_effort="marzipan", private="marzipan")
    assert {error["field"] for error in response.json()["errors"]} == {"automted", "reasoning_effort", "private"}
    assert ("automted" in response.json()["detail"], "marzipan" in response.text) == (True, False)
    assert refusal(await house.post(" \n")) == refusal(await house.post(automted=None)) == (422, "invalid_request")
