import os
import re
import shutil
import signal
from collections import Counter

import pytest
import structlog

from bus.redis.link import pools_at, pools_in_memory
from chiefbus.runtime.embedded import find_server
from schemas.settings import Settings
from tests.support.harness import House
from tests.support.processes import Cli, RedisProcess

OUTSIDE = re.compile(r"CHIEFBUS_.*|.*_API_KEY|.*_BASE_URL|OLLAMA_.*|.*_PROXY", re.IGNORECASE)


def need(*programs):
    """The path of the first of these that is installed. Without any the test is skipped, but never in CI."""
    if found := next(filter(None, map(shutil.which, programs)), None):
        return found
    if os.environ.get("CI") == "true":
        pytest.fail(f"{programs[0]} is not installed")
    pytest.skip(f"needs {programs[0]} on PATH")


def pytest_configure():
    # A shell starts a background job with Ctrl-C ignored, and the processes that the tests start would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Or each of the hundreds of processes that the tests start would compile the source again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def pytest_terminal_summary(terminalreporter):
    """One line for each reason to skip, where `-rs` would print one for each test."""
    reasons = Counter(report.longrepr[2] for report in terminalreporter.stats.get("skipped", ()))
    for reason, count in reasons.most_common():
        terminalreporter.line(f"{reason} ({count})")


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, tmp_path):
    """No test may reach a real provider, or read the settings of whoever runs it."""
    for name in filter(OUTSIDE.fullmatch, list(os.environ)):
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "xdg-config"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "xdg-data"))


@pytest.fixture
def logs():
    """What this process logs, as dictionaries."""
    with structlog.testing.capture_logs() as captured:
        yield captured


@pytest.fixture
def real_redis():
    """The server's program, for a test that fakeredis cannot stand in for."""
    return need("redis-server", "valkey-server")


@pytest.fixture
def new_redis(real_redis, tmp_path):
    """Starts a Redis of the test's own, which it may kill, restart or fill."""
    servers = []

    def start(program=real_redis, **options):
        servers.append(RedisProcess(program, tmp_path / f"redis-{len(servers)}", **options))
        return servers[-1]

    yield start
    for server in servers:
        server.kill()


@pytest.fixture(scope="session")
def shared_redis(tmp_path_factory):
    program = find_server()
    server = program and RedisProcess(program, tmp_path_factory.mktemp("redis"))
    yield server
    if server:
        server.kill()


@pytest.fixture
async def start(shared_redis, tmp_path):
    """Starts a household on an empty Redis: the real one if it is installed, else fakeredis.

    Keywords are settings. `serve` gives the brains by name in place of those that the settings make, and `{}` starts
    no brain worker. `redis` is a RedisProcess or "memory".
    """
    houses = []

    async def start(*, serve=None, admission=True, redis=None, **settings):
        if redis is None and shared_redis and not houses:
            with (redis := shared_redis).client() as client:
                client.flushall()
        url = settings.get("redis_url") or getattr(redis, "url", None)
        defaults = {
            "household": {"people": ["mom"], "app_surfaces": ["tidings"]},
            "door": {"port": 0},
            "workers": {"drain_seconds": 0.05, "backoff_seconds": 0.01},
        }
        settings |= {name: table | settings.get(name, {}) for name, table in defaults.items()}
        settings = Settings(**{"data_dir": tmp_path / "data", "config_dir": tmp_path, "redis_url": url} | settings)
        houses.append(house := House(settings, pools_at(url) if url else pools_in_memory()))
        await house.open()
        if serve != {}:
            house.brain_worker = await house.add_brains(serve)
        if admission:
            house.admission = await house.add_admission()
        return house

    yield start
    for house in houses:
        await house.close()


@pytest.fixture
async def house(start):
    """A household with the echo brain, Mom as a second person, and Tidings as an app surface."""
    return await start()


@pytest.fixture
def cli(tmp_path):
    cli = Cli(tmp_path)
    yield cli
    cli.close()
