"""A Python function, as a tool: its schema, and calling it with what a model sent."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any, get_type_hints

import msgspec

from harness_protocol.values import ClientTool


class Function:
    """A function that the model may call. Wrap one in this to choose its name, description or timeout."""

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        name: str | None = None,
        description: str | None = None,
        timeout: float = 120,
    ) -> None:
        import docstring_parser

        self._function = function
        plain = _unwrapped(function)
        name = name or getattr(plain, "__name__", type(function).__name__)
        doc = docstring_parser.parse(inspect.getdoc(plain) or "")
        told = [
            doc.description,
            doc.returns and doc.returns.description and f"Returns: {doc.returns.description}",
        ]
        self._model, schema = _arguments(function, name)
        for parameter in doc.params:
            if parameter.description and parameter.arg_name in schema["properties"]:
                schema["properties"][parameter.arg_name].setdefault("description", parameter.description)
        description = description or "\n\n".join(text.strip() for text in told if text)
        fields = {"name": name, "description": description, "schema": schema, "timeout": timeout}
        try:
            self._tool = msgspec.convert(fields, ClientTool)
        except msgspec.ValidationError as error:
            raise ValueError(f"{name} cannot be a tool: {error}. Set that with harness.Function") from error


Functions = Sequence[Function | Callable[..., Any]]


def as_functions(given: Functions) -> list[Function]:
    return [each if isinstance(each, Function) else Function(each) for each in given]


def tool_definition(function: Function) -> ClientTool:
    return function._tool


async def invoke(function: Function, arguments: dict[str, Any]) -> tuple[str, bool]:
    """What to tell the model, and whether the call failed."""
    import pydantic
    import pydantic_core

    try:
        try:
            parsed = function._model.model_validate(arguments)
        except pydantic.ValidationError as error:
            faults = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
            return f"Not run. Bad arguments: {'; '.join(faults)}.", True
        fields = function._model.model_fields
        given = {fields[name].alias: getattr(parsed, name) for name in parsed.model_fields_set}
        call = partial(function._function, **given)
        value = call() if inspect.iscoroutinefunction(call) else await _in_thread(call)
        if inspect.isawaitable(value):
            value = await value
        if value is None or isinstance(value, str):
            return value or "", False
        return pydantic_core.to_json(value, fallback=repr, bytes_mode="base64").decode(), False
    except (Exception, SystemExit) as error:
        return f"{type(error).__name__}: {error}", True


def _unwrapped(function: Callable[..., Any]) -> Callable[..., Any]:
    return _unwrapped(function.func) if isinstance(function, partial) else function


def _arguments(function: Callable[..., Any], name: str) -> tuple[Any, dict[str, Any]]:
    """A pydantic model of its parameters, and the JSON Schema of that."""
    import pydantic

    plain = _unwrapped(function)
    fields: dict[str, Any] = {}
    # What a `partial` has bound is not the model's to choose.
    bound = function.keywords if isinstance(function, partial) else {}
    try:
        hints = get_type_hints(
            plain if inspect.isroutine(plain) else type(plain).__call__, include_extras=True
        )
        for each in inspect.signature(function).parameters.values():
            if each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
                raise TypeError(f"its parameter {each} cannot be given by name")
            if each.name not in bound:
                default = ... if each.default is each.empty else each.default
                # Under an alias, since pydantic keeps names such as `schema` for itself.
                field = pydantic.Field(default, alias=each.name)
                fields[f"field_{len(fields)}"] = hints.get(each.name, Any), field
        create: Any = pydantic.create_model
        model = create("Arguments", __config__=pydantic.ConfigDict(extra="forbid"), **fields)
        schema = model.model_json_schema()
    except (NameError, TypeError, pydantic.PydanticUserError) as error:
        raise TypeError(f"{name} cannot be a tool: {str(error).splitlines()[0]}") from error
    for part in (schema, *schema["properties"].values()):
        part.pop("title", None)
    return model, schema


async def _in_thread(call: Callable[[], Any]) -> Any:
    """Not the loop's own pool, which would keep the program from ending while a function hangs."""
    outcome: Future[Any] = Future()

    def work() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(call())
            except StopIteration as error:
                # No future can hold one.
                outcome.set_exception(RuntimeError(repr(error)))
            except BaseException as error:
                outcome.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    return await asyncio.wrap_future(outcome)
