"""How the to-do lists of Claude Code, Codex and opencode map to `plan`."""

from typing import Any

from harness_server.tools.tool import Aliases, Pairs

_TEXT_NAMES = ("content", "step", "title", "description")
_IGNORED = ("id", "priority", "activeForm")
_STATUSES = ("pending", "in_progress", "active", "completed", "done")


def _convert(given: dict[str, Any], _: str) -> Pairs:
    """Turns a list whose entries have a status into `steps`, `done` and `start`."""
    for name, value in given.items():
        if name not in ("steps", "todos", "plan") or not isinstance(value, list):
            yield name, value
            continue
        kept = [entry for entry in value if _status(entry) != "cancelled"]
        yield "steps", [_step(entry) if isinstance(entry, dict) else entry for entry in kept]
        statuses = list(enumerate(map(_status, kept), 1))
        if done := [number for number, status in statuses if status in ("completed", "done")]:
            yield "done", done
        if active := [number for number, status in statuses if status in ("in_progress", "active")]:
            yield "start", active[0]


def _status(entry: Any) -> Any:
    return entry.get("status") if isinstance(entry, dict) else None


def _step(entry: dict[str, Any]) -> dict[str, Any]:
    step = {name: value for name, value in entry.items() if name not in _IGNORED}
    if _status(step) in _STATUSES:
        del step["status"]
    if "text" not in step and (name := next((name for name in _TEXT_NAMES if name in step), None)):
        step["text"] = step.pop(name)
    return step


ALIASES = Aliases(names=("TodoWrite", "update_plan"), convert=_convert)
