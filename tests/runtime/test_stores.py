"""The Redis that a start finds: over TLS, behind a password, left by a crash, in use, or of a newer format."""

import os
import signal
import subprocess

import pytest

from tests.conftest import need
from tests.support import careful
from tests.support.harness import eventually
from tests.support.held_brain import Holder, said
from tests.support.processes import free_port

app = careful.app


@pytest.fixture
def tls_redis(new_redis, tmp_path):
    """Starts a Redis whose self-signed certificate is for `name`. Returns its URL, and the query that trusts it."""

    def start(name):
        certificate, key, port = tmp_path / "certificate.pem", tmp_path / "key.pem", free_port()
        command = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1 -subj /CN=test"
        files = ["-addext", f"subjectAltName={name}", "-keyout", key, "-out", certificate]
        subprocess.run([need("openssl"), *command.split(), *files], check=True, capture_output=True)
        new_redis(tls_port=port, tls_cert_file=certificate, tls_key_file=key, tls_auth_clients="no")
        return f"rediss://127.0.0.1:{port}/0", f"?ssl_ca_certs={certificate}"

    return start


async def test_a_turn_runs_over_tls(tls_redis, cli, app):
    url, trust = tls_redis("IP:127.0.0.1")
    await cli.start("up", env={"CHIEFBUS_REDIS_URL": url + trust})
    assert (await app.ask("hello"))["message"]["text"] == "echo: hello"


@pytest.mark.parametrize(("name", "trusted"), [("IP:127.0.0.1", False), ("DNS:elsewhere.test", True)])
async def test_a_certificate_that_is_untrusted_or_for_another_host_is_refused(tls_redis, cli, name, trusted):
    url, trust = tls_redis(name)
    done = await cli.run("turns", "list", env={"CHIEFBUS_REDIS_URL": url + trust * trusted}, status=1)
    assert "certificate verify failed" in done.stderr


async def test_a_turn_runs_behind_a_password_that_no_log_shows(new_redis, cli, app):
    port = new_redis(requirepass="open/sesame").port
    up = await cli.start("up", env={"CHIEFBUS_REDIS_URL": f"redis://:open%2Fsesame@127.0.0.1:{port}/0"})
    assert (await app.ask("hello"))["message"]["text"] == "echo: hello"
    assert "sesame" not in up.output


@pytest.mark.parametrize("credentials", [":wrong-sesame@", ""], ids=["wrong", "missing"])
async def test_a_bad_password_stops_the_start_and_is_not_printed(new_redis, cli, credentials):
    url = f"redis://{credentials}127.0.0.1:{new_redis(requirepass='open-sesame').port}/0"
    done = await cli.run("worker", "admission", env={"CHIEFBUS_REDIS_URL": url}, status=1)
    assert done.stdout + done.stderr == "chiefbus: Redis turned down the user name or password: check redis_url\n"


async def test_a_command_that_redis_forbids_ends_a_worker_with_one_line(new_redis, cli):
    server = new_redis()
    with server.client() as client:
        client.execute_command("ACL", "SETUSER", "default", "-xread")
    done = await cli.run("worker", "admission", env={"CHIEFBUS_REDIS_URL": server.url}, status=1)
    assert "Traceback" not in done.stderr
    assert done.stderr.splitlines()[-1].startswith("chiefbus: Redis refused a command")


@pytest.mark.slow
async def test_a_newer_stored_format_is_refused_and_left_alone(new_redis, cli):
    server = new_redis()
    with server.client() as client:
        client.set("chiefbus:{home}:format", 99)
        done = await cli.run("up", env={"CHIEFBUS_REDIS_URL": server.url}, status=1)
        assert "stored in format 99" in done.stderr
        assert "Upgrade chiefbus" in done.stderr
        assert client.keys() == [b"chiefbus:{home}:format"]


@pytest.mark.slow
async def test_a_second_up_on_the_same_folder_is_refused_by_name(real_redis, cli, app):
    first = await cli.start("up")
    second = await cli.run("up", "--port", 0, status=1)
    assert f"{cli.data} is in use by `chiefbus up` (process {first.popen.pid})" in second.stderr
    assert (await app.ask())["state"] == "done"


@pytest.mark.slow
async def test_after_kill_9_the_next_up_adopts_the_redis_and_finishes_the_turn(cli, app, embedded):
    held = Holder(cli)
    cli.env["CHIEFBUS_WORKERS__LEASE_SECONDS"] = "1"
    first = await cli.start("up")
    turn = await app.send("one")
    await app.spoke(turn)
    orphan = embedded.pid()
    await first.stop(signal.SIGKILL)

    second = await cli.start("up")
    held.release(second)
    assert (await app.reaches(turn))["message"]["text"] == said(second, "one")
    assert embedded.pid() == orphan
    assert await second.stop() == 0
    await eventually(lambda: embedded.pid() is None)


@pytest.mark.slow
async def test_a_killed_embedded_redis_is_started_again_with_all_it_had(cli, app, embedded):
    await cli.start("up")
    await app.insist("before")
    os.kill(embedded.pid(), signal.SIGKILL)

    await app.insist("after")
    assert (await app.texts())[::2] == ["before", "after"]
