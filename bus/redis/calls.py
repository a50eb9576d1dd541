"""The seam between Python and Lua: one class for each script says what it takes and what it answers."""

import re
from functools import cache
from typing import Annotated, Any, Generic, NamedTuple, TypeVar, get_args

from pydantic import BeforeValidator, TypeAdapter

Result = TypeVar("Result")
Flag = Annotated[bool, BeforeValidator(bool)]  # Redis turns Lua's true into 1, and its false into nil


class Call(Generic[Result]):
    """Subclass it as a dataclass, named for its script: `JobChange` calls `lua/job_change.lua`.

    The script gets the fields as `call`. One that is None or at its default is left out, at any depth, and so is nil.
    What the script returns is validated as `Result`: a Lua array as a list or a tuple, and false as None.
    """


class Codec(NamedTuple):
    script: str
    call: TypeAdapter[Any]
    result: TypeAdapter[Any]

    def encode(self, call: Call[Any]) -> bytes:
        return self.call.serializer.to_json(call, exclude_none=True, exclude_defaults=True)


@cache
def codec_of(kind: type) -> Codec:
    """Built at the first call, so that a process pays only for the scripts that it uses."""
    (result,) = get_args(kind.__orig_bases__[0])  # type: ignore[attr-defined]
    return Codec(re.sub(r"(?<!^)(?=[A-Z])", "_", kind.__name__).lower(), TypeAdapter(kind), TypeAdapter(result))
