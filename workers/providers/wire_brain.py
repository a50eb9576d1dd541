"""What sets a built-in brain apart from a plug-in, in a module that imports no HTTP library."""

from schemas.brains import Brain


class WireBrain(Brain):
    """A built-in brain that speaks to a provider."""
