"""Finds the Claude Code settings files that apply in a folder, and what of them counts. All I/O blocks.

Deny and ask rules only tighten, so they always hold. A project's allow rules and hooks wait for trust.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from harness_protocol.errors import InvalidParams
from harness_protocol.results import ClaudeFile
from harness_server.common.regex import lazy_regex
from harness_server.common.text import clean
from harness_server.permissions import globs
from harness_server.permissions.rules import SETTINGS_GUARD, Action, Rule
from harness_server.sessions.services import Services
from harness_server.settings import claude_settings, project
from harness_server.settings.claude_settings import ClaudeSettings

_RESTRICTING = lazy_regex(r"""\b(deny|ask)["']?\s*:\s*(?!\s|\[\s*\])""")
_RELATIVE = lazy_regex(r"(read|edit)\((?![/~])(.*)\)", re.DOTALL)


class SettingsFile(Struct, frozen=True):
    path: Path
    # The path as messages show it.
    name: str
    of_user: bool = False
    text: str | None = None
    settings: ClaudeSettings = ClaudeSettings()
    # Why the file could not be read or parsed.
    error: str | None = None

    @property
    def hides_rules(self) -> bool:
        """Whether the file is broken, and may have deny or ask rules."""
        return bool(self.error and (self.text is None or _RESTRICTING.search(self.text)))


def find(services: Services, root: Path, folder: Path, env: Mapping[str, str]) -> list[SettingsFile]:
    """Reads the user's file, then those of the project's root and of the session's folder."""
    own = claude_settings.user_file({**services.daemon_env, **env}, home := Path.home())
    files = (_read(path, name, of_user=path == own) for path, name in _places(own, home, root, folder))
    return [file for file in files if file.text is not None or file.error]


@lru_cache(maxsize=64)
def _places(own: Path, home: Path, root: Path, folder: Path) -> tuple[tuple[Path, str], ...]:
    """Lists the files' paths, each with its name for messages."""
    name = f"~/{own.relative_to(home)}" if own.is_relative_to(home) else str(own)
    paths = (path for top in dict.fromkeys((root, folder)) for path in claude_settings.project_files(top))
    # In a home folder that is also a project, the first of them is the user's own.
    return (own, name), *((path, str(path.relative_to(root))) for path in paths if path != own)


def of_added(folders: Sequence[Path]) -> list[SettingsFile]:
    """Reads added folders' files, of which only the deny and ask rules on their own paths hold."""

    def own_paths(texts: Sequence[str]) -> tuple[str, ...]:
        return tuple(filter(_RELATIVE.fullmatch, texts))

    def narrowed(whole: ClaudeSettings) -> ClaudeSettings:
        return ClaudeSettings(deny=own_paths(whole.deny), ask=own_paths(whole.ask))

    files = (_read(path, str(path)) for top in folders for path in claude_settings.project_files(top))
    return [replace(file, settings=narrowed(file.settings)) for file in files if file.text or file.error]


def _read(path: Path, name: str, of_user: bool = False) -> SettingsFile:
    text = None
    try:
        text = project.read_text(path)
        settings = claude_settings.convert(text or "", path, of_user=of_user)
    except InvalidParams as error:
        return SettingsFile(path, clean(name), of_user, text, error=error.message)
    return SettingsFile(path, clean(name), of_user, text, settings)


def restrictions(files: Sequence[SettingsFile], root: Path, folder: Path) -> list[Rule]:
    """Returns the files' deny and ask rules, and one for each file that makes changing it ask."""
    rules: list[Rule] = []
    for file in files:
        lists: dict[Action, Sequence[str]] = {"deny": file.settings.deny, "ask": file.settings.ask}
        starts = (root, folder) if file.of_user else (file.path.parents[1],)
        for action, texts in lists.items():
            moved = (_starting_at(start, text, root) for text in texts for start in starts)
            for text in dict.fromkeys(moved):
                # Claude Code lets the user's own commands through, but attaches no denied file.
                own_use = text.startswith("read")
                rules.append(Rule(action, text, file.name, model_only=not own_use, from_claude=True))
    for file in guarded(files):
        rules.append(Rule("ask", f"edit({globs.literal(file.path, root)})", SETTINGS_GUARD))
    return rules


def _starting_at(folder: Path, rule: str, root: Path) -> str:
    found = _RELATIVE.fullmatch(rule) if folder != root else None
    return f"{found[1]}({globs.literal(folder, root)}/{found[2].removeprefix('./')})" if found else rule


def guarded(files: Sequence[SettingsFile]) -> list[SettingsFile]:
    """Returns the files that the model could gain from changing."""
    return [file for file in files if file.settings.deny or file.settings.ask or file.hides_rules]


def faults(files: Sequence[SettingsFile]) -> Iterator[Rule]:
    """Makes every call ask while a file's restrictions cannot be read."""
    for file in files:
        if file.hides_rules:
            yield Rule("ask", "*", f"a fault in Claude Code's settings ({(file.error or '').rstrip('.')})")


def offered(files: Sequence[SettingsFile], root: Path) -> list[ClaudeFile]:
    """Returns the allow rules and hooks that the project's files have now."""
    return _loosening({file.path: file.settings for file in files}, files, root)


def trusted(services: Services, files: Sequence[SettingsFile], root: Path) -> list[ClaudeFile]:
    """Returns the allow rules and hooks that the project's files had when they were last trusted."""
    then = {}
    for path in claude_settings.project_files(root):
        if (text := services.store.grant_store.trusted_blocking(str(path))) is not None:
            with suppress(InvalidParams):
                then[path] = claude_settings.convert(text, path)
    return _loosening(then, files, root)


def _loosening(
    by_path: Mapping[Path, ClaudeSettings], files: Sequence[SettingsFile], root: Path
) -> list[ClaudeFile]:
    if not by_path:
        return []
    own = [file.settings for file in files if file.of_user]
    paths = set(claude_settings.project_files(root)) - {file.path for file in files if file.of_user}
    theirs = {path: settings for path, settings in by_path.items() if path in paths}
    # The last file that sets `disableAllHooks` decides for all.
    flags = [each.disables_hooks for each in (*own, *theirs.values()) if each.disables_hooks is not None]
    off = bool(flags) and flags[-1]
    found = (ClaudeFile(str(path), each.allow, () if off else each.hooks) for path, each in theirs.items())
    return [each for each in found if each.allow or each.hooks]


def is_trusted(now: Sequence[ClaudeFile], then: Sequence[ClaudeFile]) -> bool:
    """Whether trusting the files again would change nothing."""
    allowed = {rule for each in then for rule in each.allow}
    same_hooks = [hook for each in now for hook in each.hooks] == [
        hook for each in then for hook in each.hooks
    ]
    return same_hooks and all(allowed.issuperset(each.allow) for each in now)


def allow_rules(services: Services, files: Sequence[SettingsFile], root: Path) -> list[Rule]:
    """Returns the allow rules that were trusted and are still there. Claude Code adds to them as it runs."""
    if not (now := offered(files, root)):
        return []
    allowed = {rule for each in trusted(services, files, root) for rule in each.allow}
    named = ((rule, str(Path(each.path).relative_to(root))) for each in now for rule in each.allow)
    return [Rule("allow", rule, name) for rule, name in named if rule in allowed]
