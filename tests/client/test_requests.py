"""Reports, files, credentials, and all that can go wrong with a request."""

import json
import pickle
import socket
from types import SimpleNamespace

import httpx
import pytest

from chiefbus_client import (
    Client,
    ConflictError,
    File,
    InvalidRequestError,
    NotAllowedError,
    NotFoundError,
    RefusedError,
    Text,
    UnavailableError,
    UnreachableError,
)
from schemas.records import Credential

ROW = {"id": "c.2", "role": "assistant", "text": "Hi", "created_at": "2026-12-25T06:30:00Z", "turn_id": "t"}
ACCEPTED = ("accepted", {"turn_id": "t", "conversation_id": "c", "brain": "echo"})


def events(*named):
    frames = (f"id: {id}\nevent: {name}\ndata: {json.dumps(data)}\n\n" for id, (name, data) in enumerate(named, 1))
    text = "".join(f"{frame}: waiting\n\n" for frame in frames)
    return httpx.Response(200, text=text, headers={"Content-Type": "text/event-stream"})


def stand_in(*answers):
    """A client whose requests get these answers in turn."""
    answers = iter(answers)
    return Client("sizzle", transport=httpx.MockTransport(lambda request: next(answers)))


async def test_a_report_is_one_line_in_the_room_even_if_its_answer_is_lost(house, client, wire):
    wire.cut_at(b"HTTP/1.1 200")
    row = await client.report("Tart is out", status="failed")
    assert (row.role, row.source, row.status, wire.count("/reports")) == ("report", "sizzle", "failed", 2)

    assert await client.report("Oven is on", key="oven") == await client.report("Oven is still on", key="oven")
    assert [row.text for row in await client.history()] == ["Tart is out", "Oven is on"]


async def test_a_report_that_stays_queued_has_no_row_yet(start, connect):
    house = await start(admission=False, door={"verdict_seconds": 0.05})
    assert await connect(house).report("Later") is None
    await house.add_admission()
    await house.inbox_drained()
    assert await house.texts() == ["Later"]


async def test_the_room_is_asked_and_searched_without_a_thread(client):
    reply = await client.ask("good morning", master_chief=True, model=None, external_request_id=None)
    assert await client.find(reply.external_request_id) == (await client.history())[-1] == reply


async def test_a_file_comes_back_as_it_was_uploaded(client, photo):
    note = File("장보기 목록.txt", b"\xef\xbb\xbfleeks\r\n", "text/plain")
    assert await client.download((await client.upload(note)).id) == note
    assert await client.download((await client.upload(photo)).id) == File("plate.png", photo.read_bytes(), "image/png")


async def test_an_avatar_is_the_emotions_face_or_the_neutral_one(house, client):
    (folder := house.settings.data_dir / "avatars" / "chef").mkdir(parents=True)
    for emotion in ("happy", "neutral"):
        (folder / f"{emotion}.png").write_text(emotion)

    assert await client.avatar("chef", "happy") == File("happy", b"happy", "image/png")
    assert (await client.avatar("chef", None)).data == b"neutral"
    assert (await client.avatar("..", "..")).media_type == "image/svg+xml"


async def test_each_refusal_has_its_type_status_code_and_detail(start, connect, held):
    house = await start(serve={"echo": held}, limits={"lane_turns": 1, "upload_bytes": 10})
    dad, mom = connect(house), connect(house, viewer="mom")
    await house.spoke(await house.send(master_chief=True))
    await house.send(master_chief=True)
    refused = {
        (NotAllowedError, 401, "pin_required"): connect(house, token="wrong").history(),
        (NotAllowedError, 403, "not_owner"): mom.ask("hi", master_chief=True),
        (NotAllowedError, 403, "unknown_viewer"): connect(house, viewer="할머니").history(),
        (NotFoundError, 404, "turn_not_found"): dad.cancel("quiet?on=1#"),
        (ConflictError, 409, "private_turn"): dad.ask("hi", master_chief=True, private=True),
        (InvalidRequestError, 413, "upload_too_large"): dad.upload(File("a.txt", b"a" * 11)),
        (InvalidRequestError, 415, "unsupported_media_type"): dad.upload(File("a.zip", b"PK\3\4\0\0")),
        (InvalidRequestError, 422, "invalid_request"): dad.ask("hi", automted=True),
        (UnavailableError, 429, "lane_full"): dad.ask("hi", master_chief=True),
        (UnavailableError, 503, "brain_unavailable"): dad.ask("hi", brain="claude"),
    }
    errors = {}
    for expected, request in refused.items():
        with pytest.raises(RefusedError) as caught:
            await request
        errors[caught.value.code] = error = pickle.loads(pickle.dumps(caught.value))
        assert (type(error), error.status, error.code) == expected

    assert errors["not_owner"].detail == "Master Chief belongs to Dad"
    assert str(errors["not_owner"]) == "Master Chief belongs to Dad (403 not_owner)"
    assert errors["invalid_request"].errors == {"automted": "unknown field"}
    assert errors["lane_full"].retry_after == 5


async def test_the_address_and_the_token_may_come_from_the_environment(house, monkeypatch):
    token = await house.bus.credentials.add_token(Credential(person="mom", name="phone"))
    monkeypatch.setenv("CHIEFBUS_URL", f"{house.url}/")
    monkeypatch.setenv("CHIEFBUS_TOKEN", f"{token}\r\n")
    async with Client("sizzle") as client:
        conversation_id = await client.thread("kitchen").bind()

    assert (await house.bus.conversations.get(conversation_id)).owner_user_id == "mom"
    assert repr(client) == f"<Client sizzle at {house.url}>"


@pytest.mark.parametrize(
    "options",
    [
        {"url": "localhost:8000"},
        {"url": "http://dad:secret@localhost"},
        {"url": "http://localhost:secret"},
        {"token": "sec\nret secret"},
        {"token": "secret", "viewer": "mom"},
        {"viewer": "mom\r\nX-Automated: false"},
    ],
)
def test_a_wrong_argument_is_named_at_once_without_its_secret(options):
    with pytest.raises(ValueError, match=next(iter(options))) as caught:
        Client("sizzle", **options)
    assert "secret" not in str(caught.value)


async def test_loopback_is_never_reached_through_the_environments_proxy(house, wire, connect, monkeypatch):
    for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY"):
        monkeypatch.setenv(name, wire.url)
    for url in (house.url, house.url.replace("127.0.0.1", "localhost")):
        assert (await connect(SimpleNamespace(url=url)).ask("hi")).text == "echo: hi"
    assert wire.requests == []


async def test_a_door_that_was_never_there_is_not_waited_for_and_is_named(connect):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        nowhere = SimpleNamespace(url=f"http://127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises(UnreachableError, match=f"No chiefbus door answers at {nowhere.url} .*chiefbus up"):
            await connect(nowhere, retry_seconds=3600).ask("hi")


@pytest.mark.parametrize("status", [200, 301, 404])
async def test_another_server_at_the_address_is_not_taken_for_a_door(status):
    async with stand_in(*(httpx.Response(status, html="<h1>Hello</h1>") for _ in range(2))) as client:
        for request in (client.ask("hi"), client.history()):
            with pytest.raises(UnreachableError):
                await request


async def test_a_proxys_bad_gateway_and_a_closing_door_are_tried_again():
    closing = httpx.Response(503, json={"code": "door_closing", "detail": "The door is stopping."})
    answer = events(ACCEPTED, ("done", {"message": ROW}))
    async with stand_in(httpx.Response(502, html="Bad Gateway"), closing, answer) as client:
        assert (await client.ask("hi")).text == "Hi"


async def test_a_stream_that_has_nothing_more_for_an_ended_turn_is_not_resumed_for_ever():
    turn = httpx.Response(200, json=ACCEPTED[1] | {"state": "done", "message": ROW})
    async with stand_in(events(ACCEPTED, ("text", {"text": "Lost"})), events(), turn) as client:  # noqa: SIM117
        async with client.stream("hi") as stream:
            assert [stream.text async for _ in stream] == ["Lost", "", "Hi", "Hi"]


async def test_a_later_doors_new_fields_values_and_events_do_no_harm():
    row = ROW | {"status": "abridged", "citations": ["a"]}
    answer = events(ACCEPTED, ("tool", {"name": "x"}), ("text", {"text": "Hi", "part": 1}), ("done", {"message": row}))
    async with stand_in(answer) as client, client.stream("hi") as stream:
        text, done = [event async for event in stream]

    assert (type(text), text.text) == (Text, "Hi")
    assert (done.message.status, done.message.model_extra) == ("abridged", {"citations": ["a"]})


async def test_a_user_row_says_who_spoke_and_to_whom(house, client):
    conversation = (await house.ask("One"))["conversation_id"]
    await house.ask("Two", conversation_id=conversation, automated=True, system_prompt_override="A cook", soul_id="ada")
    rows = [row for row in await client.history(conversation_id=conversation) if row.role == "user"]
    assert [(row.person, row.automated, row.persona, row.soul_id) for row in rows] == [
        ("dad", None, None, None),
        (None, True, True, "ada"),
    ]
