"""Shorthands for the tests of MCP."""

import json

from support.model_server import Reply, call


def tiny(tool, /, **arguments):
    return call(f"mcp__tiny__{tool}", **arguments)


async def results(box, session, *calls):
    """Runs the calls in a turn of their own, and gives each one's status and output."""
    before = len(session.all("tool_result"))
    box.model.script(Reply(calls=list(calls)), "done")
    assert (await session.turn())["stop_reason"] == "done"
    return [(event["status"], event["output"]) for event in session.all("tool_result")[before:]]


async def about(box, session):
    [(status, output)] = await results(box, session, tiny("about"))
    assert status == "ok", output
    return json.loads(output)


def listed(box, request=-1):
    """The MCP tools in a Chat Completions request, by name."""
    tools = (tool["function"] for tool in box.model.requests[request].body.get("tools", ()))
    return {tool["name"]: tool for tool in tools if tool["name"].startswith("mcp")}


def warnings(session):
    return [event["message"] for event in session.all("warning")]
