import asyncio
import json
from datetime import UTC, datetime

import pytest

from chiefbus import Finish, PermanentError, Reasoning, Text
from tests.support.harness import ASYNC, MOM, HeldBrain, ScriptedBrain, eventually, refusal, text_of, until_event


@pytest.mark.parametrize("redis", [None, "memory"])
async def test_a_turn_streams_its_events_and_stores_a_pair(start, redis):
    async def script(prompt):
        yield Reasoning("hm")
        yield Text("Hello, ")
        await asyncio.sleep(0)
        yield Text("Dad")
        yield Finish(input_tokens=7, output_tokens=2, model="m-1")

    house = await start(serve={"echo": ScriptedBrain(script)}, redis=redis)
    events = await house.stream("Hi", conversation_id="chief", source="phone", external_request_id="r1")

    user, reply = await house.rows()
    turn_id = events[0].data["turn_id"]
    assert (await house.http.get("/readyz")).status_code == 200
    assert (events[0].name, events[0].data) == (
        "accepted",
        {"turn_id": turn_id, "conversation_id": "chief", "brain": "echo"},
    )
    assert [event.name for event in events[1:3]] == ["started", "reasoning"]
    assert [event.id for event in events] == [str(n + 1) for n in range(len(events))]
    assert (text_of(events), events[-1].name, events[-1].data) == ("Hello, Dad", "done", {"message": reply})
    shared = {"turn_id": turn_id, "source": "phone", "external_request_id": "r1", "created_at": user["created_at"]}
    assert user == {"id": user["id"], "role": "user", "text": "Hi", "person": "dad"} | shared
    assert reply == shared | {
        "id": reply["id"],
        "parent_id": user["id"],
        "role": "assistant",
        "text": "Hello, Dad",
        "brain": "echo",
        "model": "m-1",
        "usage": {"input_tokens": 7, "output_tokens": 2},
        "status": "complete",
    }
    assert abs((datetime.now(UTC) - datetime.fromisoformat(user["created_at"])).total_seconds()) < 600


async def test_a_user_rows_parent_is_the_last_reply_whatever_lies_between(house):
    await house.ask("one", conversation_id="chief")
    await house.report()
    await house.ask("two", conversation_id="chief")
    rows = await house.rows()
    assert [row.get("parent_id") for row in rows] == [None, rows[0]["id"], None, rows[1]["id"], rows[3]["id"]]


async def test_json_waits_for_the_end_and_async_only_for_the_verdict(start):
    brain = HeldBrain()
    house = await start(serve={"echo": brain})
    waiting = asyncio.create_task(house.ask())
    response = await house.post(headers=ASYNC)
    assert (response.status_code, response.json()["state"] in ("admitted", "running")) == (202, True)
    assert not waiting.done()
    brain.release.set()
    assert (await waiting)["message"]["text"] == "first last"
    assert (await house.reaches(response.json()["turn_id"]))["state"] == "done"


@pytest.mark.parametrize("prefix", [b"", b"\xef\xbb\xbf", b"\r\n"])
async def test_json_is_read_whatever_the_content_type_and_null_means_absent(house, prefix):
    body = prefix + b'{"message": "hi", "automated": null, "conversation_id": null, "attachments": null}'
    response = await house.http.post(
        "/api/chat", content=body, headers={"Content-Type": "application/x-www-form-urlencoded"}
    )
    assert (response.headers["content-type"], "echo: hi" in response.text) == ("text/event-stream; charset=utf-8", True)


async def test_odd_text_arrives_whole_and_on_one_data_line(house):
    message = 'a\u2028b\u0085c\r\n\x00"\\ 😀 done {}'
    response = await house.http.post("/api/chat", json={"message": message})
    data = [json.loads(line[6:]) for line in response.text.splitlines() if line.startswith("data: ")]
    assert data[-1]["message"]["text"] == f"echo: {message}"


async def test_hanging_up_does_not_cancel_and_events_resume(start):
    brain = HeldBrain()
    house = await start(serve={"echo": brain})
    async with house.listening("POST", "/api/chat", json={"message": "hi"}) as events:
        before = await until_event(events, "text")
    brain.release.set()
    turn_id = before[0].data["turn_id"]
    after = await house.events(turn_id, {"Last-Event-ID": before[-1].id})
    assert before + after == await house.events(turn_id)
    assert (text_of(before + after), after[-1].name) == ("first last", "done")


async def test_a_long_reply_reaches_a_listener_whole(house):
    message = "x" * 1_000_000
    assert text_of(await house.stream(message)) == f"echo: {message}"


async def test_after_its_events_expire_a_turn_is_its_last_event_alone(start):
    house = await start(lifetimes={"events_seconds": 0.05})
    turn = await house.ask()

    async def only_one():
        return len(events := await house.events(turn["turn_id"])) == 1 and events

    (event,) = await eventually(only_one)
    assert (event.id, event.name, event.data) == ("4", "done", {"message": turn["message"]})


async def test_without_admission_a_waiting_caller_is_withdrawn_and_an_async_one_stays(start):
    house = await start(admission=False, door={"verdict_seconds": 0.2})
    withdrawn = await house.post("withdrawn", conversation_id="chief")
    queued = await house.post("kept", conversation_id="chief", headers=ASYNC)
    assert refusal(withdrawn) == (503, "admission_unavailable")
    assert (queued.status_code, queued.json()["state"]) == (202, "queued")
    assert (await house.http.get("/readyz")).status_code == 503

    async with house.following(queued.json()["turn_id"]) as events:
        await house.add_admission()
        assert [event.name async for event in events] == ["accepted", "started", "text", "done"]
    assert await house.texts() == ["kept", "echo: kept"]
    assert (await house.http.get("/readyz")).status_code == 200


async def test_resending_is_the_same_turn_with_one_model_call(start):
    brain = HeldBrain()
    house = await start(serve={"echo": brain})
    turn = {"source": "sizzle", "external_request_id": "r1"}
    first = await house.send(host_context={"a": 1, "b": 2}, **turn)
    racing = [asyncio.create_task(house.stream(host_context={"b": 2, "a": 1}, private=False, **turn)) for _ in range(5)]
    raw = await house.xadd({"message": "hello", "host_context": {"a": 1, "b": 2}} | turn)
    await house.inbox_drained()
    brain.release.set()

    for events in await asyncio.gather(*racing):
        assert (events[0].data["turn_id"], text_of(events)) == (first, "first last")
    assert (await house.reaches(raw))["turn_id"] == first
    assert (await house.ask(host_context={"a": 1, "b": 2}, **turn))["turn_id"] == first
    assert len(brain.prompts) == 1


async def test_a_request_id_is_spent_on_one_body_for_one_viewer_source_and_brain(start):
    house = await start(serve={"echo": ScriptedBrain(), "ollama": ScriptedBrain()})
    turn = {"source": "sizzle", "external_request_id": "r1"}
    first = await house.ask(**turn)
    reused = await house.post("another body", **turn)
    assert refusal(reused) == (422, "request_id_reused")
    others = [await house.ask(**turn | change) for change in ({"headers": MOM}, {"source": "x"}, {"brain": "ollama"})]
    assert len({each["turn_id"] for each in (first, *others)}) == 4


async def test_resending_meets_the_gate_again(house):
    turn = {"conversation_id": "chief", "external_request_id": "r1"}
    await house.ask(**turn)
    await house.quiet()
    assert (await house.post(**turn)).json()["code"] == "quiet_mode"


async def test_a_turn_without_rows_or_a_conversation_does_not_spend_its_id(start):
    async def fails_once(prompt):
        if len(brain.prompts) == 1:
            raise PermanentError("No")
        yield Text("yes")

    brain = ScriptedBrain(fails_once)
    house = await start(serve={"echo": brain})
    failed = await house.ask(external_request_id="r1")
    assert (failed["state"], failed["error"]) == ("failed", {"code": "brain_rejected", "detail": "No"})
    assert await house.rows(failed["conversation_id"]) == []
    done = await house.ask("reworded", external_request_id="r1")
    await house.http.delete(f"/api/conversations/{done['conversation_id']}")
    assert (await house.ask("reworded again", external_request_id="r1"))["state"] == "done"


@pytest.mark.parametrize(
    "fault", [ValueError("the words: marzipan"), TimeoutError("marzipan"), "marzipan", Text("\ud800")]
)
async def test_a_faulty_brain_fails_its_turn_without_quoting_it(start, logs, fault):
    async def script(prompt):
        if isinstance(fault, Exception):
            raise fault
        yield fault

    house = await start(serve={"echo": ScriptedBrain(script)})
    turn = await house.ask()
    assert (turn["state"], turn["error"]["code"]) == ("failed", "brain_failed")
    assert "marzipan" not in json.dumps([turn, logs])
    assert {line["turn"] for line in logs if line["event"].startswith("brain")} == {turn["turn_id"]}


async def test_openapi_describes_every_body_that_it_names(house):
    document = (await house.http.get("/openapi.json")).json()
    named = {part.split('"')[0] for part in json.dumps(document).split("#/components/schemas/")[1:]}
    assert {"Turn", "Report", "Row", "Error"} <= named <= set(document["components"]["schemas"])


@pytest.mark.parametrize(("method", "path", "status"), [("GET", "/api/nothing", 404), ("PUT", "/api/chat", 405)])
async def test_every_error_has_a_detail_and_a_code(house, method, path, status):
    response = await house.http.request(method, path)
    assert (response.status_code, set(response.json())) == (status, {"detail", "code"})
