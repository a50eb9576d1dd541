"""Who else can reach the door or Redis, and what they would be trusted with."""

from collections.abc import Iterator, Mapping
from urllib.parse import parse_qs, urlsplit

from chiefbus.operations.doctor.findings import Finding
from chiefbus.runtime.addresses import is_loopback
from schemas.settings import Door, Settings


def check_exposure(settings: Settings, server: Mapping[str, str]) -> list[Finding]:
    findings = [*_door(settings.door), *_redis(settings.redis_url or "", server)]
    if settings.shell and not settings.shell.confine:
        detail = "An unconfined shell command can read the data and keys, and approve its own calls at the door."
        findings.append(Finding("warning", "exposure", detail, "Install bubblewrap, and remove shell.confine = false."))
    return findings or [Finding("ok", "exposure", "The door listens on loopback alone.")]


def _door(door: Door) -> Iterator[Finding]:
    if is_loopback(door.host):
        return
    detail = f"The door listens on {door.host}, over plain HTTP."
    yield Finding("warning", "exposure", detail, 'Put TLS or a tailnet in front of it, or set door.host = "127.0.0.1".')
    for network in door.trusted:
        if not network.is_loopback:
            detail = f"Anyone at an address in {network} can act as the owner, with no credential."
            fix = "Take it out of door.trusted, and use `chiefbus token add` or `chiefbus pin set`."
            yield Finding("fault" if network.prefixlen == 0 else "warning", "exposure", detail, fix)


def _redis(url: str, server: Mapping[str, str]) -> Iterator[Finding]:
    parts = urlsplit(url)
    if not parts.hostname or parts.password or "password" in parse_qs(parts.query):
        return
    addresses = server.get("bind", "*").split()
    listens_widely = server.get("protected-mode") == "no" and not all(is_loopback(at.lstrip("-")) for at in addresses)
    if listens_widely or not is_loopback(parts.hostname):
        detail = "Redis has no password, so whoever reaches it over the network can read every conversation."
        yield Finding(
            "warning",
            "exposure",
            detail,
            "Keep it on a network of its own, or set requirepass and put the password in redis_url.",
        )
