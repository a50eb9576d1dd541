"""What every source of tools has in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from bus.roster import SourceCard
from schemas.journal import Ending, Offer
from schemas.settings import ToolTable


class ToolSource(ABC):
    """An MCP server or the shell. It knows nothing of turns: who may call, and how often, is settled before it."""

    group: str  # "shell" or "mcp:<server>"

    async def run(self) -> None:  # noqa: B027
        """Keeps it going until this is cancelled, and leaves no process behind. It raises nothing else."""

    @abstractmethod
    def card(self) -> SourceCard:
        """What the worker's next heartbeat says of it."""

    @abstractmethod
    async def offers(self) -> Sequence[Offer]:
        """Its tools. It waits briefly if it is still starting."""

    @abstractmethod
    async def call(self, name: str, arguments: Mapping[str, Any]) -> Ending:
        """Runs an offered tool, and never sends it twice. It raises nothing but its own cancellation.

        The status is "unknown" if the call was sent and got no answer, and "error" if it failed or was never sent.
        """


def must_ask(table: ToolTable, name: str, *, is_write: bool) -> bool:
    """`name` is the source's own for the tool."""
    if isinstance(table.ask, list):
        return any(fnmatchcase(name, pattern) for pattern in table.ask)
    return table.ask == "always" or (table.ask == "writes" and is_write)
