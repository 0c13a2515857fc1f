"""The `mcp` package refuses a server's whole answer for one flaw. This keeps the rest."""

import asyncio
import json
from contextlib import suppress
from typing import Any

import mcp_types as types
import msgspec
from mcp.client import MCPMessage, SendNext
from pydantic import TypeAdapter, ValidationError

from harness_server.common.text import decode, parse_json
from harness_server.mcp import structured

_BLOCK: TypeAdapter[types.ContentBlock] = TypeAdapter(types.ContentBlock)


def parse_message(line: bytes) -> types.JSONRPCMessage | None:
    """None for a line of a server's output that is no message. Blocks."""
    text = decode(line)
    with suppress(msgspec.DecodeError, ValueError, RecursionError):
        return types.jsonrpc_message_adapter.validate_python(parse_json(text), by_name=False)
    parsed = None
    with suppress(ValueError, RecursionError):
        # A print with no line break leaves words before an answer, and Python's `json` writes NaN.
        parsed = json.loads(text[text.index('{"') :], parse_constant=lambda _: None)
    match parsed:
        # Its caller would otherwise wait out the timeout.
        case {"jsonrpc": _, "id": int(number), **rest} if "method" not in rest:
            with suppress(ValueError):
                return types.jsonrpc_message_adapter.validate_python(parsed, by_name=False)
            error = types.ErrorData(code=types.PARSE_ERROR, message="its answer is not valid JSON-RPC")
            return types.JSONRPCError(jsonrpc="2.0", id=number, error=error)
    return None


async def repair_result(message: MCPMessage[Any], call_next: SendNext) -> dict[str, Any]:
    """A client's middleware, which gets each result before the package checks it."""
    result = await call_next(message)
    if message.method == "tools/list" and isinstance(tools := result.get("tools"), list):
        named = (each for each in tools if isinstance(each, dict) and isinstance(each.get("name"), str))
        return result | {"tools": list(map(_tool, named))}
    if message.method == "tools/call" and isinstance(blocks := result.get("content") or [], list):
        content = await asyncio.to_thread(_content, blocks, result.get("structuredContent"))
        return result | {"content": content}
    return result


def describe_error(error: Exception) -> str:
    """pydantic's own words run to many lines."""
    if not isinstance(error, ValidationError):
        return str(error)
    first = error.errors()[0]
    return f"`{'.'.join(map(str, first['loc']))}`: {first['msg']}"


def _tool(given: dict[str, Any]) -> dict[str, Any]:
    """Only what we use, so that a flaw in the rest costs nothing."""
    schema, description = given.get("inputSchema"), given.get("description")
    schema = (schema if isinstance(schema, dict) else {}) | {"type": "object"}
    for key, kind in (("properties", dict), ("required", list)):
        if not isinstance(schema.get(key), kind):
            schema.pop(key, None)
    description = description if isinstance(description, str) else ""
    return {"name": given["name"], "description": description, "inputSchema": schema}


def _content(blocks: list[Any], value: Any) -> list[Any]:
    """The blocks that can be read, and one more for a structured value that they do not hold."""
    content = list(map(_block, blocks))
    if value is not None and (text := structured.as_text(value, content)):
        content.append({"type": "text", "text": text})
    return content


def _block(given: Any) -> Any:
    try:
        _BLOCK.validate_python(given, by_name=False)
    except ValidationError:
        return {"type": "text", "text": "[Content of an unknown form was left out.]"}
    return given
