"""Collects what an import would change in the Harness home, and an item to show for each thing found."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field

from harness_protocol.errors import InvalidParams
from harness_protocol.importing import ImportItem, ImportKind, ImportStatus, OtherAgent
from harness_protocol.values import Hook, Mode
from harness_server.common.safe_files import read_at_most
from harness_server.common.text import decode, parse_json
from harness_server.instructions.place import Place
from harness_server.providers.catalog import Provider
from harness_server.settings.file import LoadedSettings
from harness_server.settings.mcp_json import with_line_numbers
from harness_server.settings.parsing import NOT_UTF8, parse_toml
from harness_server.settings.restrictions import find_problems
from harness_server.settings.validate import Key, dotted, validate

# `~/.claude.json` holds caches too, and grows large.
MAX_BYTES = 64_000_000


class Plan(Struct):
    place: Place
    own: LoadedSettings
    env: Mapping[str, str]
    has_key: Callable[[Provider], bool]
    items: list[ImportItem] = field(default_factory=list)
    # For config.toml: values for keys that are not set, and entries to add to lists.
    values: dict[Key, Any] = field(default_factory=dict)
    additions: dict[Key, list[Any]] = field(default_factory=dict)
    # New paths in the Harness home, each with its link's target or its text.
    files: dict[Path, Path | str] = field(default_factory=dict)
    # The agents with a restriction that cannot be brought. Nothing that loosens comes from them.
    incomplete: set[OtherAgent] = field(default_factory=set)
    modes: list[tuple[Mode, "Source", str]] = field(default_factory=list)
    # Named values that were seen, among which are the secrets to hide from the items.
    seen: list[tuple[str, str]] = field(default_factory=list)

    def lookup(self, key: Key) -> Any:
        """Returns what config.toml has at a key, or will have after the import."""
        if key in self.values:
            return self.values[key]
        found: Any = self.own.values
        for part in key:
            found = found.get(part) if isinstance(found, dict) else None
        return found

    def label(self, path: Path) -> str:
        home = self.place.user_home
        return f"~/{path.relative_to(home)}" if path.is_relative_to(home) else str(path)


class Source(Struct, frozen=True):
    """One of an agent's files or folders, through which what it holds is added to the plan."""

    plan: Plan
    agent: OtherAgent
    path: Path

    def at(self, path: Path | str) -> "Source":
        return Source(self.plan, self.agent, self.path / path)

    def report(self, kind: ImportKind, name: str, status: ImportStatus, detail: str = "") -> None:
        self.plan.items.append(ImportItem(self.agent, str(self.path), kind, name, status, detail))

    def leave_out(self, kind: ImportKind, name: str, reason: str, *, restricts: bool = False) -> None:
        self.report(kind, name, "left_out", reason)
        if restricts:
            self.plan.incomplete.add(self.agent)

    def leave_out_rest(self, values: Mapping[str, Any], reasons: Mapping[str, str], prefix: str = "") -> None:
        """Names each key that was not taken from `values`, so that none is ignored in silence."""
        for key in values:
            self.leave_out("setting", prefix + key, reasons.get(key, "Harness has no such setting"))

    def text(self, *, restricts: bool = False) -> str | None:
        """Reads the file, or returns None if it is missing or is reported as unreadable."""
        try:
            text = decode(read_at_most(str(self.path), MAX_BYTES)).replace("\r\n", "\n")
        except OSError as error:
            if not os.path.lexists(self.path):
                return None
            problem = f"it cannot be read ({error.strerror})"
        else:
            # Only JSON of Claude Code's own holds pasted text, in which the character may be meant.
            if "\ufffd" not in text or self.path.name == ".claude.json":
                return text
            problem = NOT_UTF8
        self.leave_out("setting", "the whole file", problem, restricts=restricts)
        return None

    def table(self, *, restricts: bool = False) -> dict[str, Any]:
        """Parses the file as TOML or JSON. One that is broken is reported, and counts as empty."""
        if not (text := self.text(restricts=restricts) or "").strip():
            return {}
        try:
            found = parse_toml(text, self.path) if self.path.suffix == ".toml" else parse_json(text)
        except InvalidParams as error:
            problem = self.reason(error)
        except (msgspec.DecodeError, RecursionError) as error:
            problem = f"not valid JSON: {with_line_numbers(str(error), text)}"
        else:
            if isinstance(found, dict):
                return found
            problem = "it must hold one JSON object"
        self.leave_out("setting", "the whole file", problem, restricts=restricts)
        return {}

    def reason(self, error: InvalidParams) -> str:
        return error.message.removeprefix(f"{self.path}: ").removesuffix(".")

    def take(self, values: dict[str, Any], key: str, kind: Any, *, restricts: bool = False) -> Any:
        """Removes a key from `values`. Returns its value, or None if that is missing or of another type."""
        try:
            return msgspec.convert(values.pop(key, None), kind | None)
        except msgspec.ValidationError as error:
            self.leave_out("setting", key, f"it is not as documented ({error})", restricts=restricts)
            return None

    def problem(self, key: Key, value: Any) -> str | None:
        """Explains why config.toml would refuse a value, or returns None."""
        nested = reduce(lambda inner, part: {part: inner}, reversed(key), value)
        try:
            settings, unknown = validate(nested, self.path)
        except InvalidParams as error:
            return self.reason(error)
        return next((each.message for each in find_problems(settings, nested, unknown) if each.fatal), None)

    def set(self, kind: ImportKind, name: str, key: Key, value: Any, detail: str = "") -> bool:
        """Sets a key, unless it has a value already. Returns whether it will have this one."""
        detail = detail or f"{dotted(key)} = {msgspec.json.encode(value).decode()}"
        if (current := self.plan.lookup(key)) == value:
            self.report(kind, name, "new" if key in self.plan.values else "present", detail)
        elif current is not None:
            whose = "comes from another file" if key in self.plan.values else "is set already, and is kept"
            self.leave_out(kind, name, f"`{dotted(key)}` {whose}")
        elif problem := self.problem(key, value):
            self.leave_out(kind, name, problem)
        else:
            self.plan.values[key] = value
            self.report(kind, name, "new", detail)
        return bool(self.plan.lookup(key) == value)

    def add(self, kind: ImportKind, name: str, key: Key, entries: Sequence[Any], detail: str = "") -> bool:
        """Adds to a list the entries that it lacks. Returns whether it will have them all."""
        if problem := self.problem(key, list(entries)):
            self.leave_out(kind, name, problem)
            return False
        missing = [each for each in entries if each not in (self.plan.lookup(key) or ())]
        for each in missing:
            if each not in (pending := self.plan.additions.setdefault(key, [])):
                pending.append(each)
        self.report(kind, name, "new" if missing else "present", detail)
        return True

    def may_loosen(self, kind: ImportKind, name: str) -> bool:
        """Whether a setting that permits something can be brought. If not, it is reported."""
        if held_back := self.agent in self.plan.incomplete:
            self.leave_out(kind, name, "without the restrictions that are left out, it would allow more")
        return not held_back

    def add_rule(self, action: str, rule: str) -> None:
        name = f"{action} {rule}"
        may_add = action != "allow" or self.may_loosen("rule", name)
        if may_add and not self.add("rule", name, ("permissions", action), [rule]) and action != "allow":
            self.plan.incomplete.add(self.agent)

    def add_hook(self, hook: Hook) -> None:
        name = f"{hook.event} for {hook.matcher}" if hook.matcher else hook.event
        identity = hook.event, hook.matcher, hook.command, hook.when
        # The user may have converted it before, or changed its timeout since.
        if any(
            identity == (own.event, own.matcher, own.command, own.when)
            for own in self.plan.own.settings.hooks
        ):
            self.report("hook", name, "present", hook.command)
        elif not self.add("hook", name, ("hooks",), [msgspec.to_builtins(hook)], f"runs {hook.command}"):
            self.plan.incomplete.update([self.agent] if is_guard(hook.event) else [])


def is_guard(hook: str) -> bool:
    """Whether a hook, given by its event or a description, can refuse a call."""
    return "PreToolUse" in hook or "PermissionRequest" in hook
