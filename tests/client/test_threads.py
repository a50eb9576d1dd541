import asyncio

import pytest

from chiefbus_client import Client, ConflictError, NotAllowedError
from tests.support.harness import eventually

ULID = "01JB8Z3V7K9QW2X4Y6M5N0PRST"
CREATE = "POST /api/conversations"


class Journal(list):
    async def note(self, key, conversation):
        self.append((key, conversation.id))


async def conversations_of(house):
    listed = (await house.http.get("/api/conversations")).json()["conversations"]
    return [each for each in listed if each["id"] != "chief"]


async def test_a_key_makes_a_client_id_and_a_conversation_of_that_surface(house, client):
    thread = client.thread(f"encounter:{ULID}", title="Leek tart", soul_id="vera", screen_safe=True)
    conversation_id = await thread.bind()

    [made] = await conversations_of(house)
    assert made["client_id"] == thread.client_id == f"sizzle_encounter_{ULID}"
    assert [made[name] for name in ("id", "origin_surface", "title", "soul_id", "screen_safe")] == [
        conversation_id, "sizzle", "Leek tart", "vera", True,
    ]  # fmt: skip


async def test_a_key_that_makes_no_id_of_its_own_is_an_error():
    async with Client("app") as client:
        assert len(client.thread("k" * 96).client_id) == 100
        assert client.thread("abcd").client_id == "app_abcd"
        for key in ("k" * 97, "abc", "", "two words", "부엌부엌", "kitchen\n", "a/../b", "encounter_1"):
            with pytest.raises(ValueError, match="The key"):
                client.thread(key)
    for surface in ("Sizzle", "my_app", "", "9lives", "s" * 41):
        with pytest.raises(ValueError, match="A surface"):
            Client(surface)


async def test_binding_twice_in_a_row_asks_the_door_once(house, wire, connect):
    client = connect(wire, on_bound=(journal := Journal()).note)
    first, second = await client.thread("kitchen").bind(), await client.thread("kitchen").bind()

    assert [each["id"] for each in await conversations_of(house)] == [first] == [second]
    assert (wire.requests, journal) == ([CREATE], [("kitchen", first)])


async def test_binding_at_once_gives_one_conversation_and_one_call_of_the_hook_per_key(house, connect):
    client = connect(house, on_bound=(journal := Journal()).note)
    keys = ["kitchen", f"class:{ULID}"] * 5
    bound = set(zip(keys, await asyncio.gather(*(client.thread(key).bind() for key in keys)), strict=True))

    assert sorted(journal) == sorted(bound)
    assert len(bound) == len(await conversations_of(house)) == 2


async def test_the_hook_may_use_the_thread(house, connect, photo):
    async def greet(key, conversation):
        await thread.ask("hello")

    thread = connect(house, on_bound=greet).thread("kitchen", first_attachments=[photo])
    await thread.ask("leeks?")
    assert [row.text for row in await thread.history() if row.role == "user"] == ["hello", "leeks?"]


async def test_a_deleted_conversation_is_bound_anew(house, connect):
    thread = connect(house, on_bound=(journal := Journal()).note).thread("kitchen")
    await thread.ask("before")
    await house.http.delete(f"/api/conversations/{(old := await thread.bind())}")

    replies = await asyncio.gather(thread.ask("after"), thread.ask("after"))

    new = await thread.bind()
    assert [reply.text for reply in replies] == ["echo: after"] * 2
    assert await house.texts(new) == ["after", "echo: after"] * 2
    assert journal == [("kitchen", old), ("kitchen", new)]


async def test_a_thread_that_quiet_mode_hides_keeps_its_binding(house, connect):
    thread = connect(house, on_bound=(journal := Journal()).note).thread("kitchen")
    await thread.ask("before")
    await house.quiet()
    for attempt in (thread.ask("hidden"), thread.history()):
        with pytest.raises(ConflictError, match="client_id_claimed"):
            await attempt

    await house.quiet(False)
    assert [row.text for row in await thread.history()] == ["before", "echo: before"]
    assert len(journal) == 1


async def test_a_jobs_client_works_in_quiet_mode_and_cannot_enter_the_room(house, connect):
    job = connect(house, "tidings", automated=True)
    thread = job.thread("briefs")
    await thread.bind()
    await house.quiet()

    reply = await thread.ask("the brief", automated=False)
    await job.report("Brief ready", conversation_id=await thread.bind())
    assert (await thread.history())[-1] == reply

    await house.quiet(False)
    with pytest.raises(ConflictError, match="automated_turn"):
        await job.ask("let me in", master_chief=True, automated=False)
    with pytest.raises(NotAllowedError, match="automated_request"):
        await job.history()
    assert await house.texts() == ["Brief ready"]


async def test_history_is_paged_by_row(client):
    thread = client.thread("kitchen")
    replies = [await thread.ask(word) for word in ("one", "two", "three")]

    assert await thread.history(limit=1) == replies[-1:]
    assert [row.text for row in await thread.history(after=replies[1].id)] == ["three", "echo: three"]
    assert [row.text for row in await thread.history(before=replies[1].id, limit=2)] == ["echo: one", "two"]


@pytest.mark.parametrize("surface", ["sizzle", "tidings"], ids=["in its thread", "behind a doorway"])
async def test_a_reply_is_found_again_by_its_request_id(house, connect, surface):
    thread = connect(house, surface).thread("kitchen")
    reply = await thread.ask("leeks?")
    await thread.ask("and then?")
    await house.ask("another app", conversation_id=await thread.bind(), external_request_id=reply.external_request_id)

    restarted = connect(house, surface).thread("kitchen")
    assert await restarted.find(reply.external_request_id) == reply
    assert await restarted.find("never sent") is None
    assert (await thread.history())[0].role == ("user" if surface == "sizzle" else "doorway")


async def test_find_waits_for_a_turn_that_was_left_running(client, wire, held):
    thread = client.thread("kitchen")
    async with thread.stream("leeks?", brain="held") as stream:
        pass
    finding = asyncio.create_task(thread.find(stream.external_request_id))
    await eventually(lambda: wire.count("/events"))
    held.release.set()
    assert (await finding).text == "first last"
