"""Joins the pieces in which chat-completions streams its calls. Servers omit or repeat both `index` and `id`."""

import json
from dataclasses import dataclass, field
from typing import Any

from workers.providers.http.framing import Json, parse
from workers.providers.protocols.reader import joined, tool_call


@dataclass(slots=True)
class _Call:
    index: Any
    id: Any = None
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extras: Json = field(default_factory=dict)  # such as Gemini's signature
    is_named_again: bool = False  # since its last piece of arguments
    follows: "_Call | None" = None  # an earlier call with the same index, id and name

    def is_echo(self) -> bool:
        """Whether it is the call before it over again, as from a server that ends its pieces with the whole."""
        if not (self.follows and self.id and self.index is not None):
            return False
        mine, earlier = (tool_call(None, joined(each.arguments), None).arguments for each in (self, self.follows))
        return mine == earlier

    def is_whole(self) -> bool:
        try:
            return self.arguments[-1].rstrip().endswith("}") and parse(joined(self.arguments).encode()) is not None
        except (IndexError, ValueError):
            return False


class CallPieces:
    def __init__(self) -> None:
        self._calls: list[_Call] = []
        self._latest: dict[tuple[Any, Any], _Call] = {}  # by index and id, where None stands for any

    def __bool__(self) -> bool:
        return bool(self._calls)

    def add(self, piece: Json) -> None:
        function = piece.get("function") or {}
        index, given_id, name = piece.get("index"), piece.get("id") or None, function.get("name") or ""
        text = function.get("arguments")
        text = text if isinstance(text, str) else "" if text is None else json.dumps(text)
        if not (given_id or name or text or self._calls):
            return
        call = self._continued(index, given_id, name, text)
        if call is None:
            self._calls.append(call := _Call(index))
        call.id = call.id or given_id
        call.is_named_again = not text and (call.is_named_again or name == call.name != "")
        call.name += name if name != call.name else ""
        call.arguments += [text] if text else []
        call.extras |= {key: each for key, each in piece.items() if each and key not in ("index", "id", "function")}
        self._latest |= dict.fromkeys([(call.index, call.id), (call.index, None), (None, call.id), (None, None)], call)

    def whole(self) -> list[Json]:
        return [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": joined(call.arguments)}}
            | call.extras
            for call in self._calls
            if (call.name or call.arguments) and not call.is_echo()
        ]

    def _continued(self, index: Any, given_id: Any, name: str, text: str) -> _Call | None:
        call = self._latest.get((index, given_id))
        if call is None:  # a new id or index starts a call, unless one of the two pieces lacks a name
            last = self._latest.get((index, None))
            return last if last and not (name and last.name) else None
        if name and call.name and name != call.name:  # another call, or the rest of this one's name
            return None if call.arguments or given_id or index is None else call
        if (name or call.is_named_again) and text.lstrip().startswith("{") and call.is_whole():
            self._calls.append(call := _Call(call.index, call.id, call.name, follows=call))
        return call
