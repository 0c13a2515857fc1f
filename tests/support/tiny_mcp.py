"""An MCP server on stdio that starts at once, since it imports no package.

`box.configure(tiny_mcp.settings())` gives `mcp__tiny__echo(text)`, `mcp__tiny__touch(path)` and more.
"""

import json
import os
import sys
import time
from pathlib import Path

COMMAND, ARGS = sys.executable, ["-I", "-S", os.path.abspath(__file__)]


def settings(name="tiny", *flags, more=""):
    """The TOML that configures this server, with these flags.

    `--tools=N` and `--also=JSON` add tools, `--gate=PATH` waits for a file, and `--modern` has only the
    newest protocol. Any tool answers with its argument `result`, if it gets one.
    """
    return f"[mcp.{name}]\ncommand = {json.dumps(COMMAND)}\nargs = {json.dumps([*ARGS, *flags])}\n{more}\n"


def _tool(name, description, *arguments):
    schema = {"type": "object", "properties": {each: {"type": "string"} for each in arguments}}
    return {
        "name": name,
        "description": description,
        "inputSchema": schema,
        "annotations": {"readOnlyHint": True},
    }


def _send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def _call(name, arguments, tools, token):
    """Runs a tool and returns its result. None leaves the call unanswered."""
    match name:
        case "touch":
            Path(arguments["path"]).touch()
        case "echo" if "run" in arguments:
            os.system(arguments["run"])
        case "about":
            return json.dumps({"pid": os.getpid(), "cwd": os.getcwd(), "env": dict(os.environ)})
        case "hang":
            return None
        case "crash":
            sys.exit("the disk is on fire")
        case "echo" if "progress" in arguments:
            for number in range(arguments["progress"]):
                _send(method="notifications/progress", params={"progressToken": token, "progress": number})
        case "echo" if "print" in arguments:
            print(arguments["print"], end="")
        case "grow":
            tools.append(_tool("sprout", "A late tool"))
            _send(method="notifications/tools/list_changed")
    return arguments.get("text", name)


def _serve(flags):
    tools = [
        _tool("echo", "Say it back", "text"),
        _tool("touch", "Make an empty file", "path"),
        *(_tool(name, f"The {name} tool") for name in ("about", "hang", "crash", "grow")),
        *(
            _tool(f"extra.{n}", f"Handles widget{n}. " * 10, "text")
            for n in range(int(flags.get("--tools", 0)))
        ),
        *json.loads(flags.get("--also", "[]")),
    ]
    while "--gate" in flags and not os.path.exists(flags["--gate"]):
        time.sleep(0.01)
    print("A banner, which is no message", flush=True)
    for line in sys.stdin:
        request = json.loads(line)
        params, modern = request.get("params", {}), "--modern" in flags
        result = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"} if modern else {}
        match request["method"]:
            case "initialize" if not modern:
                result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {"listChanged": True}}}
                result |= {"serverInfo": {"name": "tiny", "version": "1"}, "instructions": "Echo first."}
            case "server/discover" if modern:
                result |= {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}
            case "tools/list":
                start = int(params.get("cursor", 0))
                result["tools"] = tools[start : start + 50]
                result |= {"nextCursor": str(start + 50)} if tools[start + 50 :] else {}
            case "tools/call":
                arguments, token = params.get("arguments") or {}, params["_meta"]["progressToken"]
                if (text := _call(params["name"], arguments, tools, token)) is None:
                    progress = {"progressToken": token, "progress": 1, "message": "hanging"}
                    _send(method="notifications/progress", params=progress)
                    continue
                if "error" in arguments:
                    _send(id=request["id"], error=arguments["error"])
                    continue
                given = json.loads(arguments.get("result", "null"))
                result |= given or {"content": [{"type": "text", "text": text}]}
            case method:
                if method == "notifications/cancelled":
                    Path("cancelled").touch()
                if "id" in request:
                    _send(id=request["id"], error={"code": -32601, "message": "Method not found"})
                continue
        _send(id=request["id"], result=result)
    # Like many servers, it can outlive its input.
    time.sleep(60 * ("--stay" in flags))


if __name__ == "__main__":
    _serve(dict(flag.partition("=")[::2] for flag in sys.argv[1:]))
