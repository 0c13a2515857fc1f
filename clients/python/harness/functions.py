"""Turns a Python function into a tool: derives its schema, and calls it with the model's arguments."""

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
        plain = _unwrap_partial(function)
        name = name or getattr(plain, "__name__", type(function).__name__)
        doc = docstring_parser.parse(inspect.getdoc(plain) or "")
        returns = doc.returns and doc.returns.description
        paragraphs = [doc.description, returns and f"Returns: {returns}"]
        self._model, schema = _arguments_model(function, name)
        for parameter in doc.params:
            if parameter.description and parameter.arg_name in schema["properties"]:
                schema["properties"][parameter.arg_name].setdefault("description", parameter.description)
        description = description or "\n\n".join(text.strip() for text in paragraphs if text)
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
    """Runs a function with the model's arguments. Returns the tool's output, and whether the call failed."""
    import pydantic
    import pydantic_core

    try:
        try:
            parsed = function._model.model_validate(arguments)
        except pydantic.ValidationError as error:
            errors = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
            return f"Not run. Bad arguments: {'; '.join(errors)}.", True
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


def _unwrap_partial(function: Callable[..., Any]) -> Callable[..., Any]:
    return _unwrap_partial(function.func) if isinstance(function, partial) else function


def _arguments_model(function: Callable[..., Any], name: str) -> tuple[Any, dict[str, Any]]:
    """Builds a pydantic model of a function's parameters, and that model's JSON Schema."""
    import pydantic

    plain = _unwrap_partial(function)
    fields: dict[str, Any] = {}
    # The model must not override arguments that a `partial` has bound.
    bound = function.keywords if isinstance(function, partial) else {}
    try:
        target = plain if inspect.isroutine(plain) else type(plain).__call__
        hints = get_type_hints(target, include_extras=True)
        for each in inspect.signature(function).parameters.values():
            if each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
                raise TypeError(f"its parameter {each} cannot be given by name")
            if each.name not in bound:
                default = ... if each.default is each.empty else each.default
                # The field has an alias, since pydantic reserves names such as `schema`.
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
    """Runs a blocking call in a daemon thread. The loop's executor would block exit if the call hangs."""
    outcome: Future[Any] = Future()

    def work() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(call())
            except StopIteration as error:
                # asyncio refuses StopIteration as a future's exception.
                outcome.set_exception(RuntimeError(repr(error)))
            except BaseException as error:
                outcome.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    return await asyncio.wrap_future(outcome)
