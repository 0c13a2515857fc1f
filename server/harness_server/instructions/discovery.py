"""Finds the instruction files that apply in a directory, and records why the others are left out."""

import glob
import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path, PurePosixPath

from harness_server.common.text import clean
from harness_server.instructions import disk, path_patterns, rule_files
from harness_server.instructions.block import Candidate
from harness_server.instructions.disk import Source, UnusableFile
from harness_server.instructions.markdown import Document
from harness_server.instructions.place import Place, real_path
from harness_server.settings.schema import InstructionSettings

_USER_FILES = ("AGENTS.override.md", "AGENTS.md")
_LOCAL = "CLAUDE.local.md"
_CLAUDE, _IN_CLAUDE_FOLDER = "CLAUDE.md", ".claude/CLAUDE.md"
_RULES = rule_files.PROJECT_FOLDER
# Files that other agents read. Those that are not read here are reported, so that a user learns why.
_WELL_KNOWN = (*_USER_FILES, _CLAUDE, _IN_CLAUDE_FOLDER)
# How far past a budget a file is still searched for imports, to name them as left out.
_PAST_BUDGET = 1 << 17


class Finder:
    """Finds and opens instruction files. `sent`, the real paths already sent, may grow during use."""

    def __init__(
        self, place: Place, settings: InstructionSettings, sent: Collection[str], pinned: Mapping[str, str]
    ) -> None:
        self.place, self._settings, self._sent, self._pinned = place, settings, sent, pinned
        self._files = _file_names(tuple(settings.files))
        # A pinned rule is still there for its session after it is deleted.
        self._pinned_rules = [Path(path) for path in pinned if f"/{rule_files.USER_FOLDER}/" in path]

    def user_files(self) -> list[Candidate]:
        return [
            *self._find(self.place.home, "user", [_USER_FILES], ()),
            *self._rules(self.place.home, "user"),
        ]

    def project_files(self, directory: Path, scope: str) -> list[Candidate]:
        names = [name for name in self._files if name != _LOCAL]
        if scope == "below" and directory.name == ".claude":
            # `.claude/CLAUDE.md` belongs to the parent directory, and is read or reported there.
            return self._find(
                directory, scope, [[name for name in names if name != "CLAUDE.md"], [_LOCAL]], ()
            )
        others = [name for name in _WELL_KNOWN if name not in names]
        found = self._find(directory, scope, [names, [_LOCAL]], others)
        local = next((index for index, file in enumerate(found) if file.path.name == _LOCAL), len(found))
        return [*found[:local], *self._rules(directory, scope), *found[local:]]

    def files_above_root(self) -> list[Candidate]:
        """Lists the files that Claude Code would read above the root, such as a superproject's."""
        place, found = self.place, list[Candidate]()
        if not place.root or disabled_reason(self._settings, "project"):
            return []
        for directory in reversed(place.root.parents):
            # The user's own files are no project's, and a session's worktree lies in the Harness home.
            names = [*self._files, _LOCAL, _RULES] if not directory.is_relative_to(place.home) else []
            names = [name for name in names if directory != place.user_home or "/" not in name]
            for path in filter(os.path.exists, (directory / name for name in dict.fromkeys(names))):
                found.append(file := Candidate(path, "project"))
                is_super = os.path.isfile(directory / ".gitmodules") and _is_submodule(place.root)
                where = "it belongs to the superproject," if is_super else "it is"
                reason = f"{where} above the project's root; to read it, start the session in {directory}"
                self.leave_out(file, reason, warn=is_super and not self._excluded_by(file))
        return found

    def path_rules(self, directory: Path, scope: str) -> list[Candidate]:
        """Lists a directory's unsent rules that have `paths`. They are not yet opened."""
        if disabled_reason(self._settings, scope):
            return []
        found = [file for file in self._list_rules(directory, scope) if not file.reason]
        for file in (file for file in found if file.key not in self._sent):
            with suppress(UnusableFile):
                file.paths = rule_files.read_head(self._read(file, None).text).paths
        return [file for file in found if file.paths]

    def is_file(self, path: Path) -> bool:
        return os.path.isfile(path) or clean(str(path)) in self._pinned

    def open(self, file: Candidate, refusal: str | None = None) -> None:
        """Reads the candidate's file into its `document`, or records why it is left out."""
        try:
            source = self._read(file, refusal)
            head = rule_files.read_head(source.text) if file.is_rule else rule_files.Head()
            document = Document(source.text, self._settings.max_bytes + _PAST_BUDGET, head.end)
            if not document.text.replace("\ufeff", "").strip():
                raise UnusableFile("it is blank", quiet=True)
        except UnusableFile as error:
            self.leave_out(file, str(error), warn=not error.quiet)
            return
        file.document, file.paths, label = document, head.paths, self.place.label(file.path)
        if source.damaged:
            file.warnings = (f"{label} has bytes that are not UTF-8, which were replaced. Save it as UTF-8.",)
        if head.problem:
            file.warnings += (f"{label} applies to every file: {head.problem}.",)

    def leave_out(self, file: Candidate, reason: str, *, warn: bool) -> None:
        file.reason = reason
        if warn:
            label = self.place.label
            outcome = f"is not imported by {label(file.importer)}" if file.importer else "is left out"
            file.warnings = (f"{label(file.path)} {outcome}: {reason}.",)

    def _read(self, file: Candidate, refusal: str | None) -> Source:
        if pattern := self._excluded_by(file):
            raise UnusableFile(f"it is excluded by `{pattern}` in instructions.exclude", quiet=True)
        if refusal:
            raise UnusableFile(refusal)
        return Source(self._pinned[file.key]) if file.key in self._pinned else disk.read(file.real)

    def _rules(self, directory: Path, scope: str) -> list[Candidate]:
        """Finds a directory's rules, and opens those that apply to every file."""
        found = self._list_rules(directory, scope)
        for file in found:
            if off := disabled_reason(self._settings, scope):
                file.reason = off
            elif file.reason:
                # A rule may import or refer to the files beside it, which are not meant as rules.
                meant = file.path.suffix in (".mdc", ".markdown") or not os.path.isfile(file.path)
                self.leave_out(file, file.reason, warn=meant and not self._excluded_by(file))
            elif file.key not in self._sent:
                self.open_found(file)
            if file.paths:
                file.document, file.status = None, "on_touch"
                file.reason = f"for {path_patterns.describe(file.paths)}"
        return found

    def _list_rules(self, directory: Path, scope: str) -> list[Candidate]:
        def refusal(link: Path) -> str | None:
            # The folder is judged by a Markdown file in it.
            inner = real_path(link) / "rule.md"
            if scope == "user" or not (why := self.place.refusal(link, inner, for_user=False)):
                return None
            return why.replace(str(inner), str(inner.parent))

        name = rule_files.USER_FOLDER if scope == "user" else _RULES
        # Each step that touches a file comes here, and few directories have rules.
        if not (exists := os.path.lexists(f"{directory}/{name}")) and not self._pinned_rules:
            return []
        folder = directory / name
        listed = rule_files.list_files(folder, refusal) if exists else {}
        gone = (path for path in self._pinned_rules if folder in path.parents and not os.path.lexists(path))
        listed |= dict.fromkeys(gone)
        return [Candidate(path, scope, reason=listed[path], is_rule=True) for path in sorted(listed)]

    def _excluded_by(self, file: Candidate) -> str | None:
        paths = file.path, file.real
        covering = (
            each for each in self._settings.exclude if any(self._excludes(each, path) for path in paths)
        )
        return next(covering, None)

    def _excludes(self, pattern: str, path: Path) -> bool:
        """Whether an `exclude` pattern covers a path or its folder. A relative one matches at any depth."""
        pattern, root = pattern.strip().rstrip("/"), glob.escape(str(self.place.root))
        if pattern.startswith("~/"):
            patterns = [glob.escape(str(self.place.user_home)) + pattern[1:]]
        elif pattern.startswith("./"):
            patterns = [root + pattern[1:]]
        else:
            patterns = [pattern, f"{root}/{pattern.lstrip('/')}", f"{root}/*/{pattern}"]
        return any(fnmatchcase(str(path), each + below) for each in patterns for below in ("", "/*"))

    def _find(
        self, directory: Path, scope: str, groups: Sequence[Sequence[str]], others: Sequence[str]
    ) -> list[Candidate]:
        """Finds a directory's files. The first non-blank one of each group is used; `others` are reported."""
        wanted = [name for group in groups for name in group]
        spellings = disk.spellings(directory, [*wanted, *others])
        # A pinned file is still there for its session after it is deleted.
        present = {
            name: Candidate(directory / name, scope)
            for name, spelled in spellings.items()
            if name in spelled or clean(f"{directory}/{name}") in self._pinned
        }
        found = list(present.values())
        if off := disabled_reason(self._settings, scope):
            for file in found:
                file.reason = off
            return found
        for group in groups:
            self._choose([present[name] for name in group if name in present])
        for name in present.keys() & others:
            present[name].reason = f'it is not in instructions.files; put "{name}" first there to read it'
        for name in wanted:
            for spelled in spellings[name]:
                if spelled not in spellings:
                    found.append(miss := Candidate(directory / spelled, scope))
                    self.leave_out(
                        miss, f"names must match exactly; rename it to {name}", warn=name not in present
                    )
        return found

    def _choose(self, alternatives: Sequence[Candidate]) -> None:
        for index, file in enumerate(alternatives):
            if file.key not in self._sent:
                self.open_found(file)
            if file.document or file.key in self._sent:
                for later in alternatives[index + 1 :]:
                    if file.path.name == _CLAUDE and later.path == file.path.parent / _IN_CLAUDE_FOLDER:
                        self._choose([later])
                    else:
                        self._mark_hidden(later, alternatives[index : alternatives.index(later)])
                return

    def open_found(self, file: Candidate) -> None:
        if file.scope == "user":
            # The user's own links may lead anywhere.
            self.open(file, None)
        elif file.real != file.path:
            self.open(file, self.place.refusal(file.path, file.real, for_user=False))
        else:
            rule = self.place.read_rule(file.real)
            self.open(file, f"{rule} covers it" if rule and rule.action == "deny" else None)

    def _mark_hidden(self, file: Candidate, earlier: Sequence[Candidate]) -> None:
        reason = f"it is hidden by {self.place.label(earlier[0].path)}"
        if file.scope != "user":
            reason += "; to read it, import it there with @, or put it first in instructions.files"
        self.leave_out(
            file, reason, warn=file.path.name == "CLAUDE.md" and self._has_own_content(file, earlier)
        )

    def _has_own_content(self, file: Candidate, earlier: Sequence[Candidate]) -> bool:
        """Whether a hidden file is more than a link to, or an import of, a file that takes precedence."""
        targets = {other.real for other in earlier}
        if file.real in targets:
            return False
        self.open_found(trial := Candidate(file.path, file.scope))
        words = trial.document.text.split(maxsplit=len(earlier)) if trial.document else []
        return any(word[0] != "@" or real_path(file.path.parent / word[1:]) not in targets for word in words)


@lru_cache(maxsize=16)
def _file_names(configured: tuple[str, ...]) -> tuple[str, ...]:
    names = [str(PurePosixPath(name)) for name in configured]
    if _CLAUDE in names:
        names.insert(names.index(_CLAUDE) + 1, _IN_CLAUDE_FOLDER)
    return tuple(dict.fromkeys(names))


def _is_submodule(root: Path) -> bool:
    """Whether a checkout inside another is its submodule, and not one of its worktrees."""
    try:
        return "/worktrees/" not in disk.read(root / ".git").text
    except UnusableFile:
        return os.path.isdir(root / ".git")


def disabled_reason(settings: InstructionSettings, scope: str) -> str | None:
    """Names the setting that turns off all instruction files of this scope, or returns None."""
    if settings.load == "off" or (settings.load == "user" and scope != "user"):
        return f'instructions.load is "{settings.load}"'
    return None if settings.max_bytes else "instructions.max_bytes is 0"
