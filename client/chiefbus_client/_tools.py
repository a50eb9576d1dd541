"""An app's functions as tools: what the model is told of one, and running it."""

import asyncio
import contextvars
import inspect
import json
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, cast

from pydantic import PydanticUserError, TypeAdapter
from pydantic_core import to_json

Functions = Iterable[Callable[..., object]]


class Result(NamedTuple):
    content: str
    is_error: bool = False


class HostTool:
    def __init__(self, function: Callable[..., object]) -> None:
        is_function = inspect.isfunction(function) or inspect.ismethod(function)
        if not is_function or inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("A tool is a function or a method that returns its result. Wrap anything else in one.")
        self.name = function.__name__
        self._is_async = inspect.iscoroutinefunction(function)
        parameters = inspect.signature(function).parameters.values()
        if any(each.kind in (each.POSITIONAL_ONLY, each.VAR_POSITIONAL) for each in parameters):
            raise TypeError(f"The tool {self.name} must take every argument by name")
        try:
            self._adapter: TypeAdapter[object] = TypeAdapter(cast(Any, function))
            schema = self._adapter.json_schema()
        except (PydanticUserError, NameError) as error:
            raise TypeError(f"The type hints of the tool {self.name} make no JSON Schema") from error
        self.offer = {"name": self.name, "description": inspect.getdoc(function) or "", "parameters": schema}

    async def run(self, arguments: dict[str, Any]) -> Result:
        try:
            value = self._call(arguments) if self._is_async else await self._call_in_a_thread(arguments)
            if inspect.isawaitable(value):
                value = await value
        except Exception as error:
            return Result(f"{type(error).__name__}: {error}", is_error=True)
        return Result(value if isinstance(value, str) else _as_json(value))

    def _call(self, arguments: dict[str, Any]) -> object:
        try:
            return self._adapter.validate_json(json.dumps(arguments))  # converts them, then calls the function
        except StopIteration as error:  # a future cannot hold it, and would never end
            raise RuntimeError("The function raised StopIteration") from error

    async def _call_in_a_thread(self, arguments: dict[str, Any]) -> object:
        # Not the loop's own pool: it is small, so calls would wait for each other, and name look-ups for them.
        thread = ThreadPoolExecutor(1, f"tool-{self.name}")
        called = thread.submit(contextvars.copy_context().run, self._call, arguments)
        thread.shutdown(wait=False)
        return await asyncio.wrap_future(called)


def host_tools(functions: Functions | None) -> list[HostTool]:
    if callable(functions):
        raise TypeError("tools takes a list of functions")
    return [HostTool(function) for function in functions or ()]


def _as_json(value: object) -> str:
    try:
        return to_json(value, serialize_unknown=True).decode()
    except ValueError:  # the function has done its work, and an error would invite the model to repeat it
        return json.dumps(str(value), ensure_ascii=False)
