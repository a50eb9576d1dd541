"""Asks a door, and puts its answers in a form that can be stored and compared."""

import contextlib
import hashlib
import json

import httpx
from prometheus_client.parser import text_string_to_metric_families

AS_JSON = {"Accept": "application/json"}
FROM_AFAR = {"X-Forwarded-For": "192.0.2.1"}  # so that only a credential counts


def as_person(person):
    return {"X-Viewer": person}


def with_secret(secret):
    return FROM_AFAR | {"Authorization": f"Bearer {secret}"}


class Door:
    def __init__(self, http):
        self.http = http

    async def call(self, method, path, headers=None, **content):
        response = await self.http.request(method, path, headers=AS_JSON | (headers or {}), **content)
        assert response.is_success, response.text
        self.http.cookies.clear()  # a login must not speak for the next request
        return response.json() if response.content else None

    async def get(self, path, headers=None):
        return await self.call("GET", path, headers)

    async def post(self, path, headers=None, **body):
        return await self.call("POST", path, headers, json=body)

    async def say(self, message, headers=None, **body):
        return await self.post("/api/chat", headers, message=message, **body)

    async def rows(self, conversation, headers=None):
        return (await self.get(f"/api/conversations/{conversation}/messages", headers))["messages"]

    async def ended(self, turn_id):
        """The turn, once it has ended."""
        await self.http.get(f"/api/turns/{turn_id}/events")
        return await self.get(f"/api/turns/{turn_id}")

    async def answer(self, path, headers):
        """What a program would rely on: a refusal's code but not its wording, and a file by its digest."""
        response = await self.http.get(path, headers=headers)
        media_type = response.headers["content-type"].partition(";")[0]
        if response.is_error:
            content = response.json()["code"]
        elif media_type == "application/json":
            content = response.json()
        elif media_type == "text/event-stream":
            content = _events(response.text)
        else:
            content = [media_type, hashlib.sha256(response.content).hexdigest()]
        return {"status": response.status_code, "content": content}

    async def totals(self, headers=None):
        """Each series of the counters and histograms that has left zero."""
        response = await self.http.get("/metrics", headers=headers)
        assert response.is_success, response.text
        return [
            {"name": sample.name, "labels": sample.labels, "value": sample.value}
            for family in text_string_to_metric_families(response.text)
            for sample in family.samples
            if family.type != "gauge" and sample.value
        ]


@contextlib.asynccontextmanager
async def door_of(cli):
    async with httpx.AsyncClient(base_url=cli.url, trust_env=False, verify=False, timeout=60) as http:
        yield Door(http)


def _events(stream):
    blocks = (
        dict(line.split(": ", 1) for line in block.splitlines() if ": " in line) for block in stream.split("\n\n")
    )
    return [block | {"data": json.loads(block["data"])} for block in blocks if "event" in block]


def lost(was, now, where=""):
    """Each part of `was` that `now` does not have. An object may gain fields; a list keeps its length and order."""
    if isinstance(was, dict) and isinstance(now, dict):
        for name, value in was.items():
            yield from lost(value, now[name], f"{where}.{name}") if name in now else [f"{where}.{name} is gone"]
    elif isinstance(was, list) and isinstance(now, list) and len(was) == len(now):
        for place, pair in enumerate(zip(was, now, strict=True)):
            yield from lost(*pair, f"{where}[{place}]")
    elif was != now:
        yield f"{where} was {was!r}, and is {now!r}"
