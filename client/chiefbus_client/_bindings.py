"""Which conversation each of an app's keys stands for."""

import re
from collections.abc import Awaitable, Callable
from typing import Any, Protocol

from chiefbus_client._door import Door, api
from chiefbus_client._models import Conversation

_SURFACE = re.compile(r"[a-z][a-z0-9-]{0,39}")
# No underscore: `a_b` would get the client id of `a:b`.
_KEY = re.compile(r"[A-Za-z0-9:-]+")
_ID_LENGTHS = range(8, 101)

OnBound = Callable[[str, Conversation], Awaitable[None]]


class Mirror(Protocol):
    """An app's own record of its threads' conversations. It serves one surface and one door."""

    async def get(self, key: str, /) -> str | None:
        """The id of the key's conversation, if it has one."""

    async def put(self, key: str, conversation_id: str, /) -> bool:
        """Records it, in place of any other. Returns whether that changed anything: true for one of racing calls."""


class MemoryMirror:
    def __init__(self) -> None:
        self._ids: dict[str, str] = {}

    async def get(self, key: str) -> str | None:
        return self._ids.get(key)

    async def put(self, key: str, conversation_id: str) -> bool:
        before, self._ids[key] = self._ids.get(key), conversation_id
        return before != conversation_id


class Bindings:
    def __init__(self, door: Door, surface: str, mirror: Mirror | None, on_bound: OnBound | None) -> None:
        if not _SURFACE.fullmatch(surface):
            raise ValueError("A surface is an app's name: a letter of a-z, then up to 39 of a-z, 0-9 and dashes")
        self.surface = surface
        self.mirror = MemoryMirror() if mirror is None else mirror
        self._door = door
        self._on_bound = on_bound

    def client_id(self, key: str) -> str:
        if not _KEY.fullmatch(key):
            raise ValueError(f"The key {key!r} must be made of A-Z, a-z, 0-9, dashes and colons")
        client_id = f"{self.surface}_{key.replace(':', '_')}"
        if len(client_id) not in _ID_LENGTHS:
            raise ValueError(f"The key {key!r} makes a client id of {len(client_id)} characters: it must have 8 to 100")
        return client_id

    async def create_or_return(self, key: str, fields: dict[str, Any]) -> str:
        """It takes no lock: the door gives racing calls one conversation, and the mirror says which came first."""
        wanted = {"client_id": self.client_id(key), "origin_surface": self.surface} | fields
        conversation = await self._door.ask(Conversation, "POST", api("conversations"), json=wanted)
        if await self.mirror.put(key, conversation.id) and self._on_bound:
            await self._on_bound(key, conversation)
        return conversation.id
