"""The name under which a model sees a server's tool."""

import re
from hashlib import sha256

LONGEST = 64

_FOREIGN = re.compile(r"[^A-Za-z0-9_-]")


def model_name(server: str, tool: str) -> str:
    """One that every provider takes. It depends on no other tool, so it means the same after any restart."""
    name = f"{server}__{tool}"
    if len(name) <= LONGEST and not _FOREIGN.search(name) and name.partition("__")[0] == server:
        return name
    mark = "_" + sha256(ascii((server, tool)).encode()).hexdigest()[:8]
    return _FOREIGN.sub("_", name)[: LONGEST - len(mark)] + mark
