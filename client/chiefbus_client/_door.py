"""HTTP to the door: where it is, who is calling, and what is worth another try."""

import asyncio
import contextlib
import os
import random
from collections.abc import AsyncIterator
from functools import partial
from ipaddress import ip_address
from time import monotonic
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
from httpx_sse import SSEError
from pydantic import ValidationError

from chiefbus_client._errors import REFUSALS, ChiefbusError, RefusedError, UnreachableError
from chiefbus_client._models import Model, Refusal
from chiefbus_client._tls import authorities, tls_error

DEFAULT_URL = "http://127.0.0.1:8000"
TIMEOUT = httpx.Timeout(30, connect=5)  # a waiting stream gets a keep-alive every 5 s, so this much silence is a cut
FIRST_PAUSE_SECONDS = 0.05
LONGEST_PAUSE_SECONDS = 2
PASSING_CODES = ("bus_unavailable", "admission_unavailable", "door_closing", "door_busy", "request_timeout")
PROXY_STATUSES = (502, 503, 504)  # what a reverse proxy answers while the door behind it restarts
STALE_TRANSPORT = (
    "This Client's transport holds connections of an event loop that has closed. "
    "Make the transport and the Client inside each asyncio.run, or do all the work in one."
)

Answer = TypeVar("Answer", bound=Model)


class SetbackError(Exception):
    """A failure that may pass. The app never sees it: it gets `error`, once the retries have run out."""

    def __init__(self, error: ChiefbusError) -> None:
        self.error = error


class Retries:
    """Paces the tries after a setback, for as long as they are allowed to go on failing."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._deadline: float | None = None
        self._pause = FIRST_PAUSE_SECONDS

    def renew(self) -> None:
        self._deadline = None

    async def wait(self, error: ChiefbusError) -> None:
        """Until the next try. Raises the error if there is to be none."""
        self._deadline = self._deadline or monotonic() + self._seconds
        if (left := self._deadline - monotonic()) <= 0:
            raise error from None
        await asyncio.sleep(min(left, self._pause * random.uniform(0.5, 1)))
        self._pause = min(self._pause * 2, LONGEST_PAUSE_SECONDS)


class Door:
    def __init__(
        self,
        url: str | None,
        *,
        token: str | None,
        viewer: str | None,
        automated: bool,
        retry_seconds: float,
        transport: httpx.AsyncBaseTransport | None,
    ) -> None:
        address = _address(url or os.environ.get("CHIEFBUS_URL") or DEFAULT_URL)
        self.url = str(address).rstrip("/")
        self.retry_seconds = retry_seconds
        self._was_reached = False
        self._http_by_loop: dict[asyncio.AbstractEventLoop, httpx.AsyncClient] = {}
        self._new_http = partial(
            httpx.AsyncClient,
            base_url=address,
            headers=_headers(os.environ.get("CHIEFBUS_TOKEN", "") if token is None else token, viewer, automated),
            timeout=TIMEOUT,
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=20),  # each open turn holds one
            trust_env=not _is_loopback(address.host),  # a proxy would read the words, and make them look foreign
            verify=address.scheme == "https" and not transport and authorities(),  # they are slow to load
            transport=transport,
        )

    @property
    def _http(self) -> httpx.AsyncClient:
        """A connection works only in the event loop that made it, and each `asyncio.run` has a new loop."""
        loop, known = asyncio.get_running_loop(), self._http_by_loop
        if loop not in known:
            known = {each: http for each, http in known.items() if not each.is_closed()} | {loop: self._new_http()}
            self._http_by_loop = known
        return known[loop]

    async def close(self) -> None:
        await self._http.aclose()

    async def ask(self, answer: type[Answer], method: str, path: str, **options: Any) -> Answer:
        return self.parse(answer, (await self.request(method, path, **options)).content)

    async def request(self, method: str, path: str, **options: Any) -> httpx.Response:
        """A whole answer, tried again after a setback. The request must be safe to repeat."""
        retries = Retries(self.retry_seconds)
        while True:
            try:
                async with self.attempt(method, path, **options) as response:
                    await response.aread()
                    return response
            except SetbackError as setback:
                await retries.wait(setback.error)

    @contextlib.asynccontextmanager
    async def attempt(self, method: str, path: str, **options: Any) -> AsyncIterator[httpx.Response]:
        """One try, with its body still to be read."""
        try:
            async with self._http.stream(method, path, **options) as response:
                self._was_reached = True
                if not response.is_success:
                    await response.aread()
                    raise self._error_in(response)
                yield response
        except RuntimeError as cause:
            if str(cause) == "Event loop is closed":
                raise RuntimeError(STALE_TRANSPORT) from cause
            raise
        except SSEError:
            raise UnreachableError(self.url, "its answer is not a stream of events") from None
        except httpx.RequestError as cause:
            error = tls_error(self.url, cause) or UnreachableError(self.url, str(cause) or type(cause).__name__)
            self._was_reached |= not isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout)
            # A door that has never answered is more likely a wrong address than a restart: say so at once.
            raise (SetbackError(error) if self._was_reached else error) from None

    def parse(self, answer: type[Answer], content: bytes | str) -> Answer:
        try:
            return answer.model_validate_json(content)
        except ValidationError as error:
            raise UnreachableError(self.url, "its answer is not a door's") from error

    def _error_in(self, response: httpx.Response) -> Exception:
        status, wait = response.status_code, response.headers.get("retry-after", "")
        try:
            refusal = Refusal.model_validate_json(response.content)
        except ValidationError:
            stranger = UnreachableError(self.url, f"something else answered HTTP {status}")
            return SetbackError(stranger) if status in PROXY_STATUSES else stranger
        errors = {fault.field: fault.problem for fault in refusal.errors or ()}
        retry_after = int(wait) if wait.isdecimal() else None
        error = REFUSALS.get(status, RefusedError)(status, refusal.code, refusal.detail, errors, retry_after)
        return SetbackError(error) if refusal.code in PASSING_CODES else error


def api(*parts: str) -> str:
    """A path under /api. No part can lead to another route, not even `..`."""
    return "/".join(["/api", *(quote(part, safe="").replace(".", "%2E") for part in parts)])


def present(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _address(url: str) -> httpx.URL:
    with contextlib.suppress(httpx.InvalidURL):
        address = httpx.URL(url.strip())
        if address.scheme in ("http", "https") and address.host and not address.userinfo and not address.query:
            return address
    raise ValueError(f"The door's address (`url` or CHIEFBUS_URL) must look like {DEFAULT_URL}, with no credentials")


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.removesuffix(".") == "localhost"


def _headers(token: str, viewer: str | None, automated: bool) -> httpx.Headers:
    headers = httpx.Headers({"X-Automated": "true"} if automated else {}, encoding="utf-8")
    if token := token.strip():
        if not (token.isascii() and token.isprintable()):  # httpx's own complaint would quote it
            raise ValueError("The token holds a character that no token has. Make one with `chiefbus token add`.")
        headers["Authorization"] = f"Bearer {token}"
    if viewer is not None:
        if token:  # the door would ignore the viewer, and speak for the token's person
            raise ValueError("A token (`token` or CHIEFBUS_TOKEN) decides the viewer: give a token or a viewer")
        if not viewer.isprintable() or viewer.split() != [viewer]:
            raise ValueError("A viewer is a person's id, such as 'mom'")
        headers["X-Viewer"] = viewer
    return headers
