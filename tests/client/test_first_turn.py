"""A thread's first attachments go with the first turn that is stored, and with no other."""

import asyncio

import pytest

from chiefbus import PermanentError, Text
from chiefbus_client import File, InvalidRequestError, NotFoundError, TurnFailedError
from tests.client.wire import EVENTS_BEGIN
from tests.support.harness import eventually

SURFACES = pytest.mark.parametrize("surface", ["sizzle", "tidings"], ids=["in its thread", "in the room"])


def attached(brain):
    return [(prompt.message, [file.name for file in prompt.attachments]) for prompt in brain.prompts]


async def fail_on_bad(prompt):
    if prompt.message == "bad":
        raise PermanentError("No.")
    yield Text("Yes.")


@SURFACES
async def test_only_the_first_turn_has_them_even_after_a_restart(wire, connect, brain, photo, surface):
    for message in ("first", "second"):
        await connect(wire, surface).thread("plate", first_attachments=[photo]).ask(message)

    assert attached(brain) == [("first", ["plate.png"]), ("second", [])]
    assert brain.prompts[0].attachments[0].data == photo.read_bytes()
    assert wire.count("/api/uploads") == 1


async def test_a_turns_own_attachments_come_after_them(client, brain, photo):
    menu = await client.upload(File("menu.png", photo.read_bytes()))
    await client.thread("plate", first_attachments=[photo]).ask("first", attachments=[menu.id])
    assert attached(brain) == [("first", ["plate.png", "menu.png"])]


@SURFACES
async def test_a_turn_that_stores_nothing_does_not_spend_them(house, connect, brain, photo, surface):
    brain.script = fail_on_bad
    thread = connect(house, surface).thread("plate", first_attachments=[photo])
    with pytest.raises(NotFoundError):
        await thread.ask("refused", brain="nobody")
    with pytest.raises(TurnFailedError):
        await thread.ask("bad", external_request_id="one")
    await thread.ask("good", external_request_id="one")
    await thread.ask("later")

    assert attached(brain) == [("bad", ["plate.png"]), ("good", ["plate.png"]), ("later", [])]


async def test_a_private_turn_takes_them_only_in_a_private_thread(client, brain, photo):
    await client.thread("plate", first_attachments=[photo]).ask("aside", host_context={"incognito": True})
    await client.thread("secret", private=True, first_attachments=[photo]).ask("inside", private=True)
    assert attached(brain) == [("aside", []), ("inside", ["plate.png"])]


@SURFACES
@pytest.mark.parametrize("first", ["good", "bad"])
async def test_of_turns_sent_at_once_one_stored_turn_has_them(house, connect, brain, photo, surface, first):
    brain.script = fail_on_bad
    client = connect(house, surface)
    await client.thread("plate").bind()
    asks = (client.thread("plate", first_attachments=[photo]).ask(message) for message in (first, "b", "c", "d"))
    await asyncio.gather(*asks, return_exceptions=True)

    rows = await house.rows("chief" if surface == "tidings" else await client.thread("plate").bind())
    counts = [len(row.get("attachments", ())) for row in rows if row["role"] == "user"]
    assert counts == ([1, 0, 0, 0] if first == "good" else [1, 0, 0])


@pytest.mark.parametrize(("surface", "restarts"), [("sizzle", True), ("tidings", False)])
async def test_a_first_turn_that_was_left_running_is_waited_for(wire, connect, brain, held, photo, surface, restarts):
    client = connect(wire, surface)
    async with client.thread("plate", first_attachments=[photo]).stream("first", brain="held"):
        pass
    client = connect(wire, surface) if restarts else client
    second = asyncio.create_task(client.thread("plate", first_attachments=[photo]).ask("second"))
    await eventually(lambda: wire.count("/events"))
    held.release.set()
    await second

    assert attached(held) + attached(brain) == [("first", ["plate.png"]), ("second", [])]


async def test_a_resend_has_the_same_uploads(client, wire, brain, photo):
    wire.cut_at(EVENTS_BEGIN)
    await client.thread("plate", first_attachments=[photo]).ask("first")

    assert (wire.count("/api/chat"), wire.count("/api/uploads")) == (2, 1)
    assert attached(brain) == [("first", ["plate.png"])]


@SURFACES
async def test_a_restarted_app_that_repeats_its_first_request_gets_the_same_reply(
    house, connect, brain, photo, surface
):
    def ask(message):
        thread = connect(house, surface).thread("plate", first_attachments=[photo])
        return thread.ask(message, external_request_id="one")

    assert await ask("first") == await ask("first")
    with pytest.raises(InvalidRequestError, match="request_id_reused"):
        await ask("other words")
    assert attached(brain) == [("first", ["plate.png"])]


async def test_a_photo_is_read_only_for_the_first_turn(client, brain, photo):
    with pytest.raises(FileNotFoundError):
        await client.thread("plate", first_attachments=[photo.with_name("gone.png")]).ask("too soon")
    thread = client.thread("plate", first_attachments=[photo])
    await thread.ask("first")
    photo.unlink()
    await thread.ask("second")
    assert attached(brain) == [("first", ["plate.png"]), ("second", [])]
