"""Where a door is, as seen from this machine."""

from ipaddress import ip_address


def door_url(host: str, port: int) -> str:
    """Where a program on this machine reaches a door that listens on `host`."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def is_loopback(name: str) -> bool:
    try:
        return ip_address(name).is_loopback
    except ValueError:
        return name.removesuffix(".") == "localhost"
