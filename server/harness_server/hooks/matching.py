"""Matches the configured hooks against an event and a tool's names."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from harness_protocol.values import Hook
from harness_server.hooks import conditions, payload
from harness_server.permissions import mcp_names
from harness_server.permissions.access import Access
from harness_server.permissions.policy import Policy
from harness_server.settings import tool_names
from harness_server.settings.restrictions import matcher_names
from harness_server.store.records import digest


class ActiveHook(Struct, frozen=True, dict=True):
    hook: Hook
    sandboxed: bool
    # Set for a project's hook whose settings have changed since they were trusted. Such a hook is not run.
    untrusted: bool = False
    # A hook runs once for each file of a call that edits several. This is the index of that file's edit.
    # For `UserPromptSubmit`, it is the message's seq.
    part: int = 0

    @cached_property
    def key(self) -> str:
        """The hook's identifier in the log. A command that is listed twice has one key, and so runs once."""
        key = digest(f"{self.hook.event} {self.untrusted} {self.hook.command}".encode())[:16]
        return f"{key} {self.part}" if self.part else key

    def matches(self, names: Iterable[str]) -> bool:
        matcher = self.hook.matcher.strip()
        if matcher in ("", "*") or self.hook.event in ("Stop", "UserPromptSubmit"):
            return True
        if (listed := matcher_names(matcher)) is not None:
            return any(_names_tool(each, name) for name in names for each in listed)
        pattern = re.sub(r"\s*\|\s*", "|", matcher)
        return any(re.search(pattern, name) or re.fullmatch(pattern, name, re.IGNORECASE) for name in names)


def _names_tool(written: str, tool: str) -> bool:
    """Checks whether a matcher's name means a tool: by Harness's or Claude Code's name, or by MCP server."""
    return tool in (written, tool_names.built_in(written)) or mcp_names.covers(written, tool)


def next_for_call(
    hooks: Sequence[ActiveHook],
    event: str,
    tool: str,
    arguments: Mapping[str, Any],
    done: Collection[str],
    where: tuple[Path, Policy] | None = None,
    access: Access | None = None,
) -> ActiveHook | None:
    """Returns the next hook that is due on a tool call, or on one of the files that it edits.

    Given `where`, the session's folder and policy, it tests each hook's `when`, with blocking I/O.
    """
    if not any(each.hook.event == event for each in hooks):
        return None
    parts = payload.parts_of(event, tool, arguments, access)
    due = (
        next_due([replace(hook, part=index)], event, part.names, done)
        for hook in hooks
        for index, part in enumerate(parts)
    )
    for hook in filter(None, due):
        if not (hook.hook.when and where):
            return hook
        call = payload.call_payload(event, hook.part, "", tool, arguments, where[0], access)
        if conditions.holds(hook.hook.when, call, parts[hook.part].names, *where):
            return hook
    return None


def next_due(
    hooks: Sequence[ActiveHook], event: str, names: Sequence[str], done: Collection[str]
) -> ActiveHook | None:
    waiting = (each for each in hooks if each.hook.event == event and each.key not in done)
    return next((each for each in waiting if each.matches(names)), None)
