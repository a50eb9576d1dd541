"""What the Redis server says of itself. A hosted one may forbid CONFIG, and even INFO: then it says less."""

from bus.errors import BusError, BusUnavailableError
from bus.redis.link import Link

SETTINGS = ("appendfsync", "bind", "protected-mode")


async def describe_server(link: Link) -> dict[str, str]:
    """The fields of INFO, and those `SETTINGS` that it may tell."""
    lines = (await _if_allowed(link, "INFO")).splitlines()
    facts = dict(line.split(":", 1) for line in lines if ":" in line)
    for name in SETTINGS:
        if value := await _if_allowed(link, "CONFIG", "GET", name):
            facts[name] = value
    return facts


async def _if_allowed(link: Link, *command: str) -> str:
    try:
        reply = await link.send(*command)
    except BusUnavailableError:
        raise
    except BusError:
        return ""
    text: bytes = b"".join(reply[1:]) if isinstance(reply, list) else reply
    return text.decode(errors="replace")
