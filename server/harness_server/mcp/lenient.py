"""Repairs flawed responses from MCP servers, which the `mcp` package would otherwise reject whole."""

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
    """Parses a line of a server's stdout as JSON-RPC, or returns None if it is other output. May be slow."""
    text = decode(line)
    with suppress(msgspec.DecodeError, ValueError, RecursionError):
        return types.jsonrpc_message_adapter.validate_python(parse_json(text), by_name=False)
    parsed = None
    with suppress(ValueError, RecursionError):
        # A print with no newline leaves text before a response, and Python's `json` writes NaN.
        parsed = json.loads(text[text.index('{"') :], parse_constant=lambda _: None)
    match parsed:
        # Turn an invalid response into an error, or its caller would wait for the timeout.
        case {"jsonrpc": _, "id": int(number), **rest} if "method" not in rest:
            with suppress(ValueError):
                return types.jsonrpc_message_adapter.validate_python(parsed, by_name=False)
            error = types.ErrorData(code=types.PARSE_ERROR, message="its answer is not valid JSON-RPC")
            return types.JSONRPCError(jsonrpc="2.0", id=number, error=error)
    return None


async def repair_result(message: MCPMessage[Any], call_next: SendNext) -> dict[str, Any]:
    """Client middleware that fixes tool lists and call results before the package validates them."""
    result = await call_next(message)
    if message.method == "tools/list" and isinstance(tools := result.get("tools"), list):
        named = (each for each in tools if isinstance(each, dict) and isinstance(each.get("name"), str))
        return result | {"tools": list(map(_repair_tool, named))}
    if message.method == "tools/call" and isinstance(blocks := result.get("content") or [], list):
        content = await asyncio.to_thread(_repair_content, blocks, result.get("structuredContent"))
        return result | {"content": content}
    return result


def describe_error(error: Exception) -> str:
    """Formats an error as one line, since pydantic's validation errors run to many."""
    if not isinstance(error, ValidationError):
        return str(error)
    first = error.errors()[0]
    return f"`{'.'.join(map(str, first['loc']))}`: {first['msg']}"


def _repair_tool(given: dict[str, Any]) -> dict[str, Any]:
    """Reduces a tool's definition to the fields that we use, so that flaws in the others do no harm."""
    schema, description = given.get("inputSchema"), given.get("description")
    schema = (schema if isinstance(schema, dict) else {}) | {"type": "object"}
    for key, kind in (("properties", dict), ("required", list)):
        if not isinstance(schema.get(key), kind):
            schema.pop(key, None)
    description = description if isinstance(description, str) else ""
    return {"name": given["name"], "description": description, "inputSchema": schema}


def _repair_content(blocks: list[Any], value: Any) -> list[Any]:
    """Replaces a result's invalid blocks with a note, and adds any new structured content as text."""
    content = list(map(_repair_block, blocks))
    if value is not None and (text := structured.as_text(value, content)):
        content.append({"type": "text", "text": text})
    return content


def _repair_block(given: Any) -> Any:
    try:
        _BLOCK.validate_python(given, by_name=False)
    except ValidationError:
        return {"type": "text", "text": "[Content of an unknown form was left out.]"}
    return given
