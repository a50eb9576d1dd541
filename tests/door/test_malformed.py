"""Bodies and envelopes that are not what the API asks for."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.harness import INBOX, JSON, refusal

FIELDS = [
    "message",
    "conversation_id",
    "host_context",
    "attachments",
    "private",
    "source",
    "model",
    "soul_id",
    "line",
    "key",
]
FIELDS += [
    "external_request_id",
    "client_id",
    "title",
    "pippa_avatar_preset",
    "internal_viewer_override",
    "person",
    "pin",
]
texts = st.text(st.characters(), max_size=12) | st.sampled_from(
    ["\x00", "\ud800", "chief", "%s", '"\\', "valid_client_id", "\u2028"]
)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)
changes = st.dictionaries(st.sampled_from(FIELDS), texts | values, max_size=2)


def examples(strategy, count):
    found = []

    @settings(max_examples=count, derandomize=True, deadline=None, database=None)
    @given(strategy)
    def collect(example):
        found.append(example)

    collect()
    return found


def mangled(valid):
    """A valid body with odd fields, any JSON at all, or bytes that are not JSON."""
    as_json = (changes.map(lambda change: valid | change) | values).map(lambda value: json.dumps(value).encode())
    return as_json | st.binary(max_size=20).map(lambda junk: json.dumps(valid).encode()[:-2] + junk + b'"}')


@pytest.mark.parametrize(
    ("path", "valid"),
    [
        ("/api/chat", {"message": "hi"}),
        ("/api/reports", {"source": "a", "line": "b"}),
        ("/api/conversations", {"client_id": "valid_client_id"}),
    ],
)
async def test_no_malformed_body_gives_a_500(house, path, valid):
    statuses = set()
    for body in examples(mangled(valid), 200):
        response = await house.http.post(path, content=body, headers=JSON)
        assert response.status_code in (200, 403, 404, 409, 422), body
        assert response.json().get("state", "done") == "done", body
        statuses.add(response.status_code)
    assert {200, 422} <= statuses


async def test_no_malformed_envelope_stops_admission(house):
    bodies = examples(mangled({"message": "hi"}), 200)
    heads = st.dictionaries(st.sampled_from(["v", "kind", "id", "viewer", "brain", "x"]), texts | values, max_size=2)
    envelopes = [b'{"v":1,"kind":"turn","body":%b}' % body for body in bodies] + bodies + [b"[" * 100_000]
    envelopes += [
        json.dumps({"v": 1, "kind": "turn", "body": {"message": "hi"}} | head) for head in examples(heads, 200)
    ]
    for envelope in envelopes:
        await house.redis.xadd(INBOX, {"message": envelope})
    await house.inbox_drained()
    assert (await house.ask())["state"] == "done"
    assert {letter.code for letter in await house.bus.dead.latest()} == {"invalid_envelope"}


async def test_a_422_names_the_field_and_echoes_no_value(house):
    response = await house.post("marzipan", automted="marzipan", reasoning_effort="marzipan", private="marzipan")
    assert {error["field"] for error in response.json()["errors"]} == {"automted", "reasoning_effort", "private"}
    assert ("automted" in response.json()["detail"], "marzipan" in response.text) == (True, False)
    assert refusal(await house.post(" \n")) == refusal(await house.post(automted=None)) == (422, "invalid_request")
