"""Parses JSON-RPC 2.0 frames strictly, and encodes replies within the frame limit. No I/O."""

import difflib
import re
from typing import Any, Literal, get_args, get_origin

import msgspec
from msgspec import Struct

from harness_protocol.errors import HarnessError, InvalidParams, InvalidRequest, MethodNotFound, ParseError
from harness_protocol.limits import KIB, MAX_BATCH, MAX_FRAME_OUT, MAX_NESTING, MAX_VALUES
from harness_protocol.methods import METHODS, Method, P
from harness_server.common.regex import lazy_regex
from harness_server.common.text import clean, clip, parse_json

MAX_ID_LENGTH = 256
MAX_MESSAGE_LENGTH = 1000
Id = str | int | float | None

_STRING = lazy_regex(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)


class Request(Struct, frozen=True):
    id: Id
    method: str
    params: dict[str, Any] | list[Any]
    wants_reply: bool


class Rejected(Struct, frozen=True):
    id: Id
    error: HarnessError


def parse(frame: str) -> Request | Rejected | list[Request | Rejected]:
    if _has_too_many_values(frame):
        problem = f"A frame holds up to {MAX_VALUES:,} values. Send less at a time."
        return Rejected(None, InvalidRequest(problem, kind="too_large"))
    try:
        message = parse_json(frame)
    except RecursionError:
        return Rejected(None, _too_deep())
    except msgspec.DecodeError as error:
        return Rejected(None, ParseError(f"{error}. Send one JSON-RPC message in each text frame."))
    if _deeper_than(message, MAX_NESTING):
        return Rejected(_id_of(message), _too_deep())
    if not isinstance(message, list):
        return _request(message)
    if not 1 <= len(message) <= MAX_BATCH:
        return Rejected(None, InvalidRequest(f"A batch holds 1 to {MAX_BATCH} requests, not {len(message)}."))
    return [_request(item) for item in message]


def method_named(name: str) -> Method[Any, Any]:
    if name in METHODS:
        return METHODS[name]
    near = difflib.get_close_matches(name[:80], METHODS, 1)
    hint = f"Did you mean {near[0]}?" if near else "`rpc.discover` lists them."
    raise MethodNotFound(f"There is no method {clip(name, 80)!r}. {hint}")


def params_of(request: Request, method: Method[P, Any]) -> P:
    names = method.params.__struct_fields__
    takes = f"{method.name} takes: {', '.join(names) or 'nothing'}."
    if isinstance(request.params, list):
        raise InvalidParams(f"Params go by name, in an object. {takes}")
    if unknown := [name for name in request.params if name not in names]:
        raise InvalidParams(f"`{clip(unknown[0], 80)}` is not a param. {takes}")
    # Many clients write null for an optional param that they leave out.
    optional = names[len(names) - len(method.params.__struct_defaults__) :]
    given = {key: value for key, value in request.params.items() if value is not None or key not in optional}
    try:
        return msgspec.convert(given, method.params)
    except msgspec.ValidationError as error:
        problem = clip(str(error).replace("`$.", "`"), 400)
        raise InvalidParams(f"{problem}. {_hint(problem, method)}") from error


def _hint(problem: str, method: Method[Any, Any]) -> str:
    for field in msgspec.structs.fields(method.params):
        for kind in (field.type, *get_args(field.type)):
            if get_origin(kind) is Literal and problem.endswith(f"`{field.name}`"):
                return f"Use one of: {', '.join(get_args(kind))}."
    return f"`rpc.discover` gives the params of {method.name}."


def success(request_id: Id, result: object) -> bytes:
    frame = msgspec.json.encode({"jsonrpc": "2.0", "id": request_id, "result": result})
    return frame if len(frame) <= MAX_FRAME_OUT else _too_large(request_id)


def failure(request_id: Id, error: HarnessError) -> bytes:
    message = clean(clip(error.message, MAX_MESSAGE_LENGTH))
    body = {"code": error.code, "message": message, "data": {"kind": error.kind, **error.data}}
    return msgspec.json.encode({"jsonrpc": "2.0", "id": request_id, "error": body})


def batch(replies: list[tuple[Id, bytes]]) -> bytes:
    """Joins replies into one frame, replacing the largest with errors until it fits."""
    frames = [frame for _, frame in replies]
    while sum(map(len, frames)) > MAX_FRAME_OUT - KIB:
        largest = max(range(len(frames)), key=lambda n: len(frames[n]))
        frames[largest] = _too_large(replies[largest][0])
    return b"[" + b",".join(frames) + b"]"


def _request(message: Any) -> Request | Rejected:
    if not isinstance(message, dict):
        problem = "A request is a JSON object."
    elif message.get("id") is not None and _id_of(message) is None:
        problem = f"`id` must be a number, or a string of up to {MAX_ID_LENGTH} characters."
    elif message.get("jsonrpc") != "2.0":
        problem = '`jsonrpc` must be "2.0".'
    elif not isinstance(message.get("method"), str):
        problem = "`method` must be a string."
    elif not isinstance(message.get("params", {}), dict | list):
        problem = "`params` must be an object, or left out."
    else:
        return Request(message.get("id"), message["method"], message.get("params", {}), "id" in message)
    return Rejected(_id_of(message), InvalidRequest(problem))


def _id_of(message: Any) -> Id:
    found: Id = message.get("id") if isinstance(message, dict) else None
    return found if type(found) in (str, int, float) and len(str(found)) <= MAX_ID_LENGTH else None


def _has_too_many_values(frame: str) -> bool:
    """Whether a frame has too many JSON values, counted by commas and brackets without parsing it."""

    def over(text: str) -> bool:
        return len(text) > MAX_VALUES and sum(map(text.count, ",[{")) > MAX_VALUES

    # A value and its name are two strings, so a frame with more than that is over the limit anyway.
    return over(frame) and over(_STRING.sub("", frame, count=2 * MAX_VALUES))


def _deeper_than(value: Any, limit: int) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(limit):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
        if not level:
            return False
    return True


def _too_deep() -> HarnessError:
    return InvalidRequest(f"The JSON's nesting passes {MAX_NESTING} levels. Flatten it.", kind="too_deep")


def _too_large(request_id: Id) -> bytes:
    message = (
        "The call was made, but its result does not fit a frame of 1 MiB. Ask for less, and not in a batch."
    )
    return failure(request_id, InvalidRequest(message, kind="result_too_large"))
