"""Strict stand-ins for the seven vendors, each on a loopback socket.

async with Provider("claude") as claude:
    claude.script(Fault.RATE_LIMIT, Reply("Hello."))
    ...  # set claude.table as [brains.claude], and claude.environment
    assert claude.calls[-1].messages == [("user", "Hi")]
"""

from tests.support.vendors.server import VENDORS, Provider
from tests.support.vendors.vendor import KEY, WAIT_SECONDS, Asked, Call, Fault, Raw, Reply

__all__ = ["KEY", "VENDORS", "WAIT_SECONDS", "Asked", "Call", "Fault", "Provider", "Raw", "Reply"]
