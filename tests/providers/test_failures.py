"""However a provider fails, a brain raises the right `BrainError`, in its own words."""

import time
import traceback
from email.utils import formatdate
from itertools import chain, repeat

import pytest

from schemas.brains import (
    BrainError,
    ContextOverflowError,
    PermanentError,
    QuotaError,
    RetryError,
    SafetyError,
    ServerError,
    SetupError,
)
from tests.support.vendors import KEY, VENDORS, WAIT_SECONDS, Fault, Provider, Raw
from tests.support.vendors.brains import ask, connected, settings_with, text_of
from tests.support.vendors.chat_completions import chunk
from tests.support.vendors.responses import event
from tests.support.vendors.vendor import refusal, sse
from workers.providers import catalog

every_vendor = pytest.mark.parametrize("name", VENDORS)

SECRET = "the surprise party"
CLASSES = {
    Fault.ERROR_IN_200: RetryError,
    Fault.CUT: ServerError,
    Fault.DROPPED: ServerError,
    Fault.RATE_LIMIT: RetryError,
    Fault.QUOTA: QuotaError,
    Fault.BAD_KEY: SetupError,
    Fault.OVERFLOW: ContextOverflowError,
    Fault.SAFETY: SafetyError,
}


async def failure_of(name, step, **fields):
    """The error that one scripted step causes. It must quote nothing, and leave the brain able to answer."""
    async with connected(name) as (provider, brain):
        provider.script(step)
        with pytest.raises(BrainError) as caught:
            await ask(brain, SECRET, **fields)
        assert len(provider.calls) == 1
        assert text_of(await ask(brain)) == "Hello there."
    logged = "".join(traceback.format_exception(caught.value))
    assert KEY not in logged and SECRET not in logged
    assert name in str(caught.value)
    return caught.value


@pytest.mark.parametrize(
    ("name", "fault"),
    [(name, fault) for name in VENDORS for fault in Fault if (name, fault) != ("ollama", Fault.SAFETY)],
)
async def test_each_vendors_failures_are_classified(name, fault):
    kind = type(await failure_of(name, fault))
    assert kind is CLASSES[fault] or (kind, fault) == (ServerError, Fault.ERROR_IN_200)


@every_vendor
async def test_an_error_inside_a_200_is_not_mistaken_for_a_cut(name):
    assert "is busy or failing" in str(await failure_of(name, Fault.ERROR_IN_200))


@every_vendor
async def test_a_rate_limit_carries_its_wait(name):
    error = await failure_of(name, Fault.RATE_LIMIT)
    assert (error.retry_after, "HTTP 429" in str(error)) == (WAIT_SECONDS, True)


@every_vendor
async def test_a_bad_key_names_its_variable(name):
    assert f"Set {VENDORS[name].key_env} to a valid key" in str(await failure_of(name, Fault.BAD_KEY))


@pytest.mark.parametrize(
    ("headers", "wait"),
    [
        ({"retry-after-ms": "1500", "retry-after": "9"}, 1.5),
        ({"retry-after": "-4"}, 0),
        ({"retry-after": "nan"}, None),
        ({"retry-after": "soon"}, None),
    ],
)
async def test_wait_hints_are_read_in_order_and_nonsense_is_ignored(headers, wait):
    assert (await failure_of("codex", Raw([], 503, headers))).retry_after == wait


async def test_a_wait_may_be_a_date():
    error = await failure_of("codex", Raw([], 503, {"retry-after": formatdate(time.time() + 60, usegmt=True)}))
    assert error.retry_after == pytest.approx(60, abs=10)


async def test_a_wait_inside_a_200_is_read_from_the_message():
    step = Raw([event("error", code="rate_limit_exceeded", message="Please try again in 250ms.")])
    assert (await failure_of("codex", step)).retry_after == 0.25


@pytest.mark.parametrize(
    ("name", "step", "kind"),
    [
        ("codex", Raw([event("error", error={"code": "insufficient_quota"})]), QuotaError),
        ("codex", Raw([event("error", code="invalid_prompt", message=SECRET)]), PermanentError),
        ("codex", Raw([event("response.refusal.delta", delta="No.")]), SafetyError),
        ("codex", Raw([], 500, {"x-should-retry": "false"}), PermanentError),
        ("codex", Raw([], 400, {"x-should-retry": "true"}), RetryError),
        ("codex", Raw([], 307, {"location": "/elsewhere"}), SetupError),
        ("claude", refusal(400, {"error": {"message": "Your credit balance is too low"}}), QuotaError),
        ("claude", refusal(400, {"error": {"message": f"Cannot read {SECRET}"}}), PermanentError),
        ("claude", Raw([b"<html>Bad gateway</html>"], 502), ServerError),
        ("gemini", Raw([sse({"candidates": [{"finishReason": "RECITATION"}]})]), SafetyError),
        ("gemini", Raw([sse({"candidates": [{"finishReason": "OTHER"}]})]), ServerError),
        ("gemini", Raw([sse({"error": {"code": 400, "message": SECRET}})]), PermanentError),
        ("gemini", refusal(429, {"error": {"message": "Quota exceeded, limit: 0, model: pro"}}), QuotaError),
        ("glm", refusal(429, {"error": {"code": "1312"}}), RetryError),
        ("glm", refusal(429, {"error": {"code": "1316"}}), QuotaError),
        ("glm", refusal(400, {"error": {"code": "1301"}}), SafetyError),
        ("glm", Raw([chunk(finish_reason="model_context_window_exceeded")]), ContextOverflowError),
        ("kimi", Raw([chunk(content="Half"), b"data: [DO"]), ServerError),
        ("kimi", Raw([chunk(content=5), chunk(finish_reason="stop")]), RetryError),
        ("kimi", refusal(500, {"error": {"message": "Context size has been exceeded."}}), ContextOverflowError),
        ("kimi", refusal(404, {"error": {"message": "No endpoints found that support image input"}}), PermanentError),
        ("gemini", refusal(429, {"error": {"message": "Project has exceeded its monthly spending cap."}}), QuotaError),
        ("gemini", refusal(429, {"error": {"message": "Your prepayment credits are depleted."}}), QuotaError),
        *(
            ("codex", Raw([event("response.failed", response={"error": {"code": code}})]), PermanentError)
            for code in ("image_too_large", "image_parse_error", "empty_image_file", "failed_to_download_image")
        ),
    ],
)
async def test_the_rarer_signals_are_classified(name, step, kind):
    assert type(await failure_of(name, step)) is kind


@every_vendor
@pytest.mark.parametrize(
    "data",
    [
        b'{"text": "' + SECRET.encode(),
        b"[1, 2]",
        b'{"text": "\xff\xfe"}',
        b"[" * 100_000,
        b'{"type": "content_block_delta", "choices": 3, "candidates": "x", "message": [1]}',
    ],
    ids=["broken", "array", "not utf-8", "deep", "odd containers"],
)
async def test_nonsense_from_a_provider_is_a_retry(name, data):
    line = data + b"\n" if name == "ollama" else b"data: " + data + b"\n\n"
    assert isinstance(await failure_of(name, Raw([line])), RetryError)


@pytest.mark.parametrize(
    ("name", "status", "filler"),
    [("kimi", 200, b"x"), ("kimi", 200, b"data: " + b"x" * 1000 + b"\n"), ("ollama", 200, b"x"), ("kimi", 500, b"x")],
    ids=["line", "event", "json line", "error body"],
)
async def test_a_response_without_end_is_given_up(name, status, filler):
    endless = chain([b"data: "], repeat(filler * (2**18 // len(filler))))
    assert type(await failure_of(name, Raw(endless, status))) is (ServerError if status == 500 else RetryError)


@every_vendor
async def test_a_missing_model_is_a_setup_error_only_when_the_settings_name_it(name):
    async with connected(name, model="absent") as (_, brain):
        for attempt in ask(brain), brain.check():
            with pytest.raises(SetupError, match="has no model absent"):
                await attempt
        with pytest.raises(PermanentError, match=r"has no model \.\./misspelt") as caught:
            await ask(brain, model="../misspelt")

    assert type(caught.value) is PermanentError
    assert ("ollama pull" in str(caught.value)) == (name == "ollama")


@pytest.mark.parametrize("name", [name for name in VENDORS if name != "ollama"])
async def test_a_check_finds_a_bad_key(name, monkeypatch):
    monkeypatch.setenv("OTHER_KEY", "wrong")
    async with connected(name, api_key_env="OTHER_KEY") as (_, brain):
        with pytest.raises(SetupError, match="Set OTHER_KEY to a valid key"):
            await brain.check()


async def test_a_server_that_is_down_is_a_retry_that_hides_the_urls_password():
    async with Provider("ollama") as provider:
        table = provider.table | {"base_url": provider.url.replace("//", f"//dad:{KEY}@")}
        brain = catalog.create("ollama", settings_with(brains={"ollama": table}))
        await ask(brain)
        await brain.close()
    assert provider.calls[0].headers["authorization"] == "Basic ZGFkOnNrLXRlc3QtMDEyMzQ1Njc4OQ=="

    with pytest.raises(RetryError, match=r"cannot be reached.*\[brains.ollama\]") as caught:
        await ask(brain)
    assert KEY not in "".join(traceback.format_exception(caught.value))
