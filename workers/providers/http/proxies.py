"""Which proxy the environment names for an address. httpx's reading of it is private, so a test keeps the two alike."""

from ipaddress import IPv4Address, IPv6Address, ip_address
from urllib.request import getproxies

import httpx


def proxy_for(url: httpx.URL) -> str | None:
    proxies = getproxies()
    if _is_this_machine(url.host) or any(_exempts(entry.strip(), url) for entry in proxies.get("no", "").split(",")):
        return None
    proxy = proxies.get(url.scheme) or proxies.get("all")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def _exempts(entry: str, url: httpx.URL) -> bool:
    """Whether this entry of NO_PROXY covers the address."""
    if entry in ("", "*"):
        return bool(entry)
    try:
        rule = httpx.URL(entry if "://" in entry else f"all://{_as_pattern(entry)}")
        return rule.scheme in ("all", url.scheme) and rule.port in (None, url.port) and _covers(rule.host, url.host)
    except (httpx.InvalidURL, ValueError):
        return False  # the variable is shared with programs that read other forms


def _as_pattern(entry: str) -> str:
    address = _address(entry.partition("/")[0])
    if isinstance(address, IPv6Address):
        return f"[{entry}]"
    return entry if address or entry.startswith("[") else f"*{entry}"


def _covers(pattern: str, host: str) -> bool:
    """`*name` is a name and those below it, and `*.name` only those below."""
    if not pattern.startswith("*"):
        return pattern in ("", host)
    name = pattern[1:]
    return name in ("", host) or host.endswith(name if name.startswith(".") else f".{name}")


def _is_this_machine(host: str) -> bool:
    if address := _address(host):
        return address.is_loopback or address.is_unspecified  # OLLAMA_HOST is often 0.0.0.0
    return f".{host}".removesuffix(".").endswith(".localhost")


def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None
