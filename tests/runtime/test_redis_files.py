"""The embedded Redis's files after a power cut, a killed rewrite or a wrong clock."""

import os
import re
import signal
import subprocess
import time

import pytest

from chiefbus.runtime.data_folder import DataFolder, StartError
from chiefbus.runtime.embedded import EmbeddedRedis
from schemas.settings import DAY
from tests.conftest import need
from tests.support import careful
from tests.support.harness import eventually

app = careful.app

MULTI = b"*1\r\n$5\r\nMULTI\r\n"
SET = b"*3\r\n$3\r\nSET\r\n$4\r\nkept\r\n$10\r\ntorn words\r\n"
TAILS = {
    "zeros": bytes(512),
    "half a command": SET[:-7],
    "half a header": b"*3\r\n",
    "half a command, then zeros": SET[:-7] + bytes(512),
    "a command that ends in zeros": SET[:-7] + bytes(7),
    "an open transaction": MULTI + SET,
    "an open transaction, then zeros": MULTI + SET + SET[:9] + bytes(4096),
}


@pytest.fixture(params=["redis-server", "valkey-server"])
def running(request, cli, embedded):
    """Runs the embedded Redis from this process, which is quicker than `up`."""
    program = need(request.param)
    cli.data.mkdir()
    return lambda: EmbeddedRedis(DataFolder(cli.data)).running(program)


async def stored(running, embedded):
    """The append-only file of a stopped Redis that holds two keys."""
    async with running():
        embedded.ask("SET", "kept", "whole")
        embedded.ask("SET", "later", "whole")
    return next(embedded.folder.glob("appendonlydir/*.incr.aof"))


def set_age(file, seconds):
    file.touch()
    os.utime(file, (time.time() - seconds,) * 2)


@pytest.mark.parametrize("tail", TAILS.values(), ids=TAILS)
async def test_a_torn_end_is_cut_off_and_kept(running, embedded, logs, tail):
    file = await stored(running, embedded)
    whole = file.read_bytes()
    file.write_bytes(whole + tail)
    async with running():
        assert embedded.ask("MGET", "kept", "later") == [b"whole", b"whole"]
    [copy] = embedded.folder.glob("cut-*")
    assert (file.read_bytes(), copy.read_bytes(), copy.stat().st_mode & 0o777) == (whole, tail, 0o600)
    assert [line["copy"] for line in logs if "torn" in line["event"]] == [str(copy)]


@pytest.mark.parametrize("damage", [bytes(8), b"*3\r\n$3\r\nSET\r\n$99999\r\n"], ids=["zeros", "a length past the end"])
async def test_damage_in_the_middle_is_left_alone_and_its_command_mends_it(running, embedded, damage):
    file = await stored(running, embedded)
    file.write_bytes(damaged := file.read_bytes() + damage + SET)
    with pytest.raises(StartError, match="is damaged at byte") as refusal:
        async with running():
            pass
    assert file.read_bytes() == damaged

    command = re.search("`(.*)`", str(refusal.value))[1]
    subprocess.run(command, shell=True, input=b"y\n", check=True)
    async with running():
        assert embedded.ask("GET", "kept") == b"whole"
    assert embedded.files_with("torn words") == [file.name]  # in the command's copy


async def test_a_damaged_base_file_is_not_taken_for_a_torn_end(running, embedded):
    await stored(running, embedded)
    base = next(embedded.folder.glob("appendonlydir/*.base.rdb"))
    base.write_bytes(base.read_bytes()[:30])
    with pytest.raises(StartError, match=r"cannot read its files.*-check-aof"):
        async with running():
            pass


@pytest.mark.slow
async def test_up_starts_after_a_power_cut_and_the_copy_goes_after_a_day(cli, app, embedded):
    await cli.run("turns", "list")
    with next(embedded.folder.glob("appendonlydir/*.incr.aof")).open("ab") as file:
        file.write(bytes(512))
    await cli.start("up")
    assert (await app.ask())["state"] == "done"
    [copy] = embedded.folder.glob("cut-*")
    set_age(copy, DAY + 1)
    await eventually(lambda: not copy.exists())


async def test_a_rewrite_that_outlives_its_server_is_ended_and_leaves_nothing(running, embedded):
    async with running():
        embedded.ask("SET", "kept", "whole")
        embedded.ask("CONFIG", "SET", "rdb-key-save-delay", 100_000_000)
        embedded.ask("BGREWRITEAOF")
        await eventually(lambda: list(embedded.folder.glob("temp-*")))
        os.kill(first := embedded.pid(), signal.SIGKILL)

        await eventually(lambda: embedded.pid() not in (None, first))
        assert embedded.processes() == {embedded.pid()}
        assert not list(embedded.folder.glob("temp-*"))
        assert embedded.ask("GET", "kept") == b"whole"


async def test_an_adopted_servers_leftovers_are_removed(cli, embedded, real_redis):
    await embedded.start_unlocked()
    (embedded.folder / "temp-rewriteaof-77.aof").write_text("old words")
    async with EmbeddedRedis(DataFolder(cli.data)).running(real_redis):
        await eventually(lambda: not embedded.files_with("old words"))


@pytest.mark.parametrize("age", [DAY + 1, -30 * DAY], ids=["a day ago", "under a clock that was ahead"])
async def test_the_daily_rewrite_takes_deleted_words_off_the_disk(cli, embedded, real_redis, age):
    cli.data.mkdir()
    async with EmbeddedRedis(DataFolder(cli.data)).running(real_redis):
        embedded.ask("SET", "gone", "deleted words")
        embedded.ask("DEL", "gone")
        assert embedded.files_with("deleted words")
        set_age(stamp := embedded.folder / "rewritten", age)
        await eventually(lambda: not embedded.files_with("deleted words"))
        await eventually(lambda: abs(time.time() - stamp.stat().st_mtime) < 60)
