"""A call in a few words, the same in traces and clients. The web app has a copy in `words.js`."""

from typing import Any

MAIN_ARGUMENTS = ("command", "pattern", "path", "url", "action", "query", "id", "name", "text", "task")


def subject(arguments: dict[str, Any]) -> str:
    if "action" in arguments and (what := arguments.get("name") or arguments.get("text")):
        return f"{arguments['action']} {what}"
    if "task" in arguments and (who := arguments.get("role") or arguments.get("agent")):
        return f"to {who}: {arguments['task']}"
    return next((str(arguments[name]) for name in MAIN_ARGUMENTS if name in arguments), "")
