"""MCP servers as real processes, and over HTTP on loopback."""

import asyncio
import json
import re
import subprocess
import sys
from contextlib import AsyncExitStack
from pathlib import Path

import pytest

from chiefbus import ToolCall
from schemas.settings import McpServer
from tests.support.harness import eventually
from tests.support.mcp_server import NAMES, over_http, table
from tests.support.tools import CallingBrain
from workers.tools.mcp import source
from workers.tools.mcp.names import model_name
from workers.tools.mcp.variables import masked

KEYED = {"Authorization": "Bearer ${HOUSE_TOKEN}"}


@pytest.fixture
async def serve(tmp_path, monkeypatch):
    """Runs a source named `it`, whose settings are in `tmp_path`."""
    import workers.tools.mcp.connection  # noqa: F401  (so that no test's patience goes on loading the SDK)

    monkeypatch.setenv("HOUSE_TOKEN", "right-token")
    async with AsyncExitStack() as stack:

        def serve(settings):
            it = source.McpSource("it", McpServer(**settings), tmp_path)
            task = asyncio.create_task(it.run())
            stack.push_async_callback(asyncio.wait, [task])
            stack.callback(task.cancel)
            return it

        yield serve


@pytest.fixture
def heard(tmp_path):
    (tmp_path / "heard").touch()
    return lambda: (tmp_path / "heard").read_text().split()


def comes_true(condition):
    async def check():
        return condition()

    return eventually(check)


@pytest.mark.slow
async def test_the_real_time_server_answers_a_call_through_a_turn(start, monkeypatch):
    monkeypatch.setattr(source, "WAIT_SECONDS", 60)
    times = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Seoul"}
    brain = CallingBrain([ToolCall("time__convert_time", times)])
    server = {"command": sys.executable, "args": ["-m", "mcp_server_time"]}
    house = await start(serve={"echo": brain}, mcp={"time": server})
    await eventually(lambda: _is_ready(house), 60)
    await house.ask(conversation_id="chief")

    [call] = brain.prompts[-1].steps[0].calls
    assert call.status == "ok"
    assert "T21:00:00+09:00" in json.loads(call.result)["target"]["datetime"]


async def _is_ready(house):
    workers = (await house.bus.roster.read()).in_role("brain")
    return any(card.state == "ready" for worker in workers for card in worker.tool_sources.values())


async def test_every_page_is_offered_and_only_and_ask_match_the_servers_own_names(serve):
    everything, some = serve(table()), serve(table(only=["files.*", "l*", "order"], ask=["files.read"]))

    assert len(await everything.offers()) == everything.card().tools == len(NAMES)
    assert [offer.tool.name for offer in await everything.offers() if not offer.asks] == ["it__look"]
    dotted = model_name("it", "files.read")
    found = [(offer.tool.name, offer.is_write, offer.asks) for offer in await some.offers()]
    assert found == [(dotted, True, True), ("it__look", False, False), ("it__order", True, False)]
    assert await some.call(dotted, {}) == ("ok", "did files.read")
    assert (await some.call("it__die", {})).status == "error"


def test_names_suit_every_provider_and_never_clash():
    tools = ["a.b", "a_b", "a b", "날씨", "시간", "x" * 128, "x" * 127, "b__c", "c", "_c", "", "a\n"]
    names = [model_name(server, tool) for server in ("a", "a_", "a__b", "s" * 32) for tool in tools]

    assert len(set(names)) == len(names)
    assert all(re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", name) for name in names)


async def test_each_kind_of_result_becomes_text(serve):
    it, text = serve(table()), {"type": "text", "text": "Hi"}
    blocks = [
        {"type": "image", "mimeType": "image/png", "data": "AAAAAA=="},
        {"type": "resource_link", "name": "a", "uri": "file:///a"},
        {"type": "resource", "resource": {"uri": "file:///b", "text": "Bee"}},
        {"type": "resource", "resource": {"uri": "file:///c", "blob": "AAAA"}},
    ]
    assert (await it.call("it__raw", {"content": blocks, "structuredContent": {"é": 1}})).result.splitlines() == [
        "[Image, not shown: image/png, 4 bytes]",
        "[Link to a: file:///a]",
        "[Resource file:///b]",
        "Bee",
        "[Resource file:///c, not shown: binary, 3 bytes]",
        '{"é": 1}',
    ]
    assert await it.call("it__raw", {"content": [text], "structuredContent": {"said": "Hi"}}) == ("ok", "Hi")
    assert await it.call("it__raw", {"content": [text], "isError": True}) == ("error", "Hi")
    assert await it.call("it__raw", {"content": []}) == ("ok", "[The tool returned nothing.]")
    assert (await it.call("it__raw", {"content": 5})).status == "unknown"
    assert len((await it.call("it__big", {})).result) == 3_000_000


async def test_a_death_costs_one_call_and_the_restart_lists_the_tools_again(serve, heard, tmp_path, logs):
    it = serve(table())
    await it.offers()
    (tmp_path / "more").write_text("new")

    assert (await it.call("it__die", {})).status == "unknown"
    assert await it.call("it__new", {}) == ("ok", "did new")
    assert heard() == ["die", "new"]
    assert "exited with status 3" in str(logs)


async def test_an_answer_past_the_limit_costs_its_call_and_a_restart(serve, heard, monkeypatch, logs):
    monkeypatch.setattr("workers.tools.mcp.transports.MESSAGE_BYTES", 2**20)
    it = serve(table())

    assert (await it.call("it__big", {})).status == "unknown"
    assert await it.call("it__order", {}) == ("ok", "did order")
    assert heard() == ["big", "order"]
    assert "more than 1 MiB" in str(logs)


@pytest.mark.parametrize("is_plain", [True, False])
async def test_over_http_an_answer_past_the_limit_costs_its_call(serve, monkeypatch, is_plain):
    monkeypatch.setattr("workers.tools.mcp.transports.MESSAGE_BYTES", 2**20)
    with over_http() as server:
        it = serve({"url": server.url, "headers": KEYED})

        assert (await it.call("it__big", {"json": is_plain})).status == "unknown"
        assert await it.call("it__order", {"json": is_plain}) == ("ok", "did order")
        assert server.heard == ["big", "order"]


async def test_lines_that_are_no_messages_never_reach_the_worker(serve, monkeypatch):
    from mcp.client import stdio

    parsed, parse = [], stdio._parse_line
    monkeypatch.setattr(stdio, "_parse_line", lambda line: parsed.append(line) or parse(line))

    assert await serve(table()).call("it__order", {"chatter": 1000}) == ("ok", "did order")
    assert "did order" in parsed[-1]
    assert "Still working" not in parsed


def test_a_key_that_was_pasted_with_a_space_is_masked_as_it_was_sent(monkeypatch):
    monkeypatch.setenv("HOUSE_TOKEN", "right-token ")
    assert masked("No such key: right-token.", KEYED) == "No such key: [key]."


async def test_a_slow_or_cancelled_call_is_cancelled_at_the_server_which_carries_on(serve, heard, logs):
    it = serve(table(timeout_seconds=0.5))
    status, result = await it.call("it__stall", {})
    assert status == "unknown"
    assert "mcp.it.timeout_seconds" in result

    call = asyncio.create_task(it.call("it__stall", {}))
    await comes_true(lambda: heard().count("stall") == 2)
    call.cancel()
    await comes_true(lambda: heard() == ["stall", "cancelled"] * 2)
    assert call.cancelled()
    assert (await it.call("it__order", {})).status == "ok"
    assert "failed" not in str(logs)


@pytest.mark.slow
async def test_a_frozen_server_is_replaced_before_it_gets_another_call(serve, heard, monkeypatch):
    monkeypatch.setattr(source, "CHECK_SECONDS", 0.2)
    monkeypatch.setattr(source, "WAIT_SECONDS", 1)  # less than it takes to end a frozen server
    it = serve(table(timeout_seconds=1))

    assert (await it.call("it__freeze", {})).status == "unknown"
    assert (await it.call("it__order", {})).status == "ok"
    assert heard() == ["freeze", "order"]


@pytest.mark.slow
async def test_only_the_first_turns_wait_for_a_server_that_hangs_at_its_start(serve, monkeypatch):
    monkeypatch.setattr(source, "WAIT_SECONDS", 0.1)
    monkeypatch.setattr(source, "START_SECONDS", 1)
    it = serve(table("stubborn", timeout_seconds=1))
    assert await it.offers() == []

    monkeypatch.setattr(source, "WAIT_SECONDS", 600)
    assert await it.offers() == []
    assert it.card().state == "starting"
    await comes_true(lambda: "does not answer" in (it.card().problem or ""))
    assert await it.call("it__order", {}) == ("error", "Not run: the server it is not running.")


async def test_a_server_gets_its_own_variables_and_folder_and_leaks_nothing(serve, tmp_path, monkeypatch, capfd, logs):
    monkeypatch.setenv("OPENAI_API_KEY", "not-for-servers")
    (tmp_path / "work").mkdir()
    (tmp_path / "python").symlink_to(Path(sys.executable).resolve())
    it = serve(table(command="./python", cwd="work", env={"TOKEN": "${HOUSE_TOKEN}"}))
    seen = json.loads((await it.call("it__env", {"item": "milk"})).result)

    assert (seen["TOKEN"], seen["cwd"]) == ("right-token", str(tmp_path / "work"))
    assert not {"OPENAI_API_KEY", "HOUSE_TOKEN"} & set(seen)
    assert await it.call("it__refuse", {}) == ("error", "No, [key].")
    assert not re.search("milk|right-token", str([logs, capfd.readouterr()]))


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"command": "./absent"}, "No such file or directory. Install it, or correct mcp.it.command."),
        ({"command": "false"}, "It exited with status 1."),
        (table(cwd="absent"), "correct mcp.it.cwd"),
        (table(env={"A": "${NOT_SET_ANYWHERE}"}), "mcp.it.env needs NOT_SET_ANYWHERE"),
    ],
)
async def test_a_server_that_cannot_start_says_why(serve, settings, said):
    it = serve(settings)
    assert await it.offers() == []
    assert said in it.card().problem


@pytest.mark.slow
async def test_no_process_outlives_a_killed_worker(tmp_path):
    script = (
        "import asyncio, pathlib; from schemas.settings import McpServer;"
        "from workers.tools.mcp.source import McpSource;"
        f"asyncio.run(McpSource('it', McpServer(**{table('stubborn')}), pathlib.Path({str(tmp_path)!r})).run())"
    )
    pids = tmp_path / "pids"

    def living():
        states = subprocess.run(["ps", "-o", "stat=", "-p", pids.read_text()], capture_output=True, text=True).stdout
        return sum(not state.startswith("Z") for state in states.split())

    with subprocess.Popen([sys.executable, "-c", script], cwd=Path(__file__).parents[2]) as worker:
        try:
            await comes_true(lambda: pids.exists() and living() == 2)
        finally:
            worker.kill()
    await comes_true(lambda: living() == 0)


async def test_over_http_a_call_is_sent_once_and_is_unknown_only_if_it_may_have_run(serve, monkeypatch):
    with over_http() as server, over_http() as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url.removesuffix("/mcp"))
        it = serve({"url": server.url, "headers": KEYED})
        endings = [await it.call("it__order", {"http": http}) for http in (200, "drop", 504, 202, 429)]

        assert [ending.status for ending in endings] == ["ok", "unknown", "unknown", "unknown", "error"]
        assert (await it.call("it__refuse", {"code": -32020})).status == "error"
        assert len((await it.call("it__big", {})).result) == 3_000_000
        assert (server.heard, proxy.heard) == (["order"] * 5 + ["refuse", "big"], [])
    assert (await it.call("it__order", {})).status == "error"
    await comes_true(lambda: "cannot be reached" in (it.card().problem or ""))


async def test_a_server_elsewhere_is_reached_through_the_proxy(serve, monkeypatch):
    with over_http() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/mcp"))
        it = serve({"url": "http://house.invalid/mcp", "headers": KEYED})
        assert await it.call("it__order", {}) == ("ok", "did order")


@pytest.mark.parametrize(("token", "said"), [("wrong-token", "HTTP 401"), ("wrong\ntoken", "does not allow")])
async def test_a_bad_key_is_explained_and_never_quoted(serve, monkeypatch, logs, token, said):
    monkeypatch.setenv("HOUSE_TOKEN", token)
    with over_http() as server:
        it = serve({"url": server.url, "headers": KEYED})
        await it.offers()

    assert said in it.card().problem
    assert "mcp.it.headers" in it.card().problem
    assert "wrong" not in str([it.card(), logs])
