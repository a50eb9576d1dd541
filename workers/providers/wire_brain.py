"""What sets a built-in brain apart from a plug-in, in a module that imports no HTTP library."""

from schemas.brains import Brain
from workers.providers.presets import Dialect


class WireBrain(Brain):
    """A built-in brain that speaks to a provider."""

    dialect: Dialect
    repeatable = True  # as its table says

    async def check_for_free(self) -> bool:
        """As `check`, by a request that costs nothing. False if its answer proves nothing either way."""
        return False
