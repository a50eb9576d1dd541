"""Whether a request really comes from this machine, or from the door's own pages."""

import re
from collections.abc import Mapping
from functools import lru_cache
from ipaddress import IPv4Network, IPv6Address, IPv6Network, ip_address

from chiefbus.runtime.addresses import is_loopback

Headers = Mapping[str, str]

_HOST = re.compile(r"(?:\[(?P<v6>[^]]+)\]|(?P<name>[^:]+))(?::\d+)?")
_FORWARDING = ("forwarded", "x-real-ip", "via")


class Trust:
    def __init__(self, networks: list[IPv4Network | IPv6Network]) -> None:
        self._networks = networks
        self._covers = lru_cache(maxsize=256)(self._covers_uncached)

    def is_local(self, peer: str | None, headers: Headers) -> bool:
        """A trusted address is not enough: a proxy, or a web page in the owner's browser, connects from one too."""
        return (
            peer is not None
            and self._covers(peer)
            and _is_loopback_name(headers.get("host", ""))
            and not any(name in _FORWARDING or name.startswith("x-forwarded-") for name in headers)
            and is_own_origin(headers, schemes=("http",))
        )

    def _covers_uncached(self, peer: str) -> bool:
        try:
            address = ip_address(peer)
        except ValueError:
            return False
        if isinstance(address, IPv6Address) and address.ipv4_mapped:
            address = address.ipv4_mapped
        return any(address in network for network in self._networks)


def is_own_origin(headers: Headers, schemes: tuple[str, ...] = ("http", "https")) -> bool:
    """False for what a browser sends on behalf of another site. Its images and links carry no Origin."""
    if headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
        return False
    origin = headers.get("origin")
    return origin is None or origin.lower() in (f"{scheme}://{headers.get('host', '').lower()}" for scheme in schemes)


@lru_cache(maxsize=256)
def _is_loopback_name(host: str) -> bool:
    if not (match := _HOST.fullmatch(host.lower())):
        return False
    name = match["v6"] or match["name"]
    return is_loopback(name)
