"""Plans the import of Codex's hooks, which have Claude Code's format, from hooks.json and config.toml."""

import os
import re
from contextlib import suppress
from typing import Any

from harness_protocol.claude_hooks import convert_hooks
from harness_server.importer.plan import Source, is_guard

# Codex's default. Only that of `SessionEnd` is shorter.
_TIMEOUT = 600


def add(config: Source, values: dict[str, Any], file: Source) -> None:
    features = config.take(values, "features", dict[str, Any]) or {}
    is_off = False in (features.pop("hooks", None), features.pop("codex_hooks", None))
    config.leave_out_rest(features, {}, "features.")
    inline = config.take(values, "hooks", dict[str, Any], restricts=True) or {}
    state = config.take(inline, "state", dict[str, dict[str, Any]]) or {}
    disabled = [key for key, each in state.items() if each.get("enabled") is False]
    in_file = file.take(file.table(restricts=True), "hooks", dict[str, Any], restricts=True) or {}
    for source, events in ((file, in_file), (config, inline)):
        if events and is_off:
            source.leave_out("hook", "all hooks", "Codex's `features` turn them off")
            continue
        for event, groups in events.items():
            # What is not a list of groups is left for the conversion to report.
            with suppress(TypeError, KeyError, AttributeError):
                _prepare(source, event, groups, disabled)
        hooks, left_out = convert_hooks({"hooks": events})
        for hook in hooks:
            source.add_hook(hook)
        for lost in left_out:
            guards = is_guard(lost.what) and not lost.what.startswith("`")
            source.leave_out("hook", lost.what, lost.reason, restricts=guards)


def _prepare(source: Source, event: str, groups: Any, disabled: list[str]) -> None:
    """Drops the handlers that the user turned off in Codex, and gives the rest Codex's timeout."""
    snake_case = re.sub(r"(?<!^)(?=[A-Z])", "_", event).lower()
    paths = source.path, os.path.realpath(source.path)
    for number, group in enumerate(groups):
        kept = []
        for index, handler in enumerate(group["hooks"]):
            # A plugin's or a project's file has the same name, so the whole path counts.
            if any(f"{path}:{snake_case}:{number}:{index}" in disabled for path in paths):
                source.leave_out("hook", f"a {event} hook", "it is turned off in Codex")
            else:
                kept.append(handler if event == "SessionEnd" else {"timeout": _TIMEOUT} | handler)
        group["hooks"] = kept
