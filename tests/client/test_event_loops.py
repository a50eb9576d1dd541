"""One client under several calls of `asyncio.run`, as in a script."""

import asyncio

import httpx
import pytest

from chiefbus_client import Client


def run_apart(work):
    return asyncio.to_thread(asyncio.run, work)


async def test_a_client_serves_one_event_loop_after_another(house):
    client = Client("sizzle", url=house.url)
    thread = client.thread("kitchen")
    replies = [await run_apart(thread.ask(message)) for message in ("one", "two")]
    await run_apart(client.aclose())
    assert [reply.text for reply in replies] == ["echo: one", "echo: two"]


async def test_a_transport_that_is_tied_to_a_closed_loop_is_explained(house):
    client = Client("sizzle", url=house.url, transport=httpx.AsyncHTTPTransport(verify=False))
    await run_apart(client.ask("one"))
    with pytest.raises(RuntimeError, match=r"Make the transport and the Client inside each asyncio\.run"):
        await run_apart(client.ask("two"))
