"""Which files of a directory count, and why each of the others does not."""

import glob
import os
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from harness_server.common.text import clean
from harness_server.instructions import disk
from harness_server.instructions.block import Candidate
from harness_server.instructions.disk import Source, Unusable
from harness_server.instructions.markdown import Document
from harness_server.instructions.place import Place, real_path
from harness_server.settings.schema import InstructionSettings

_USER_FILES = ("AGENTS.override.md", "AGENTS.md")
_LOCAL = "CLAUDE.local.md"
_RULES = ".claude/rules"
# What other agents read, so that a user who expects the same here learns why not.
_WELL_KNOWN = (*_USER_FILES, "CLAUDE.md", ".claude/CLAUDE.md", _RULES)
# How far past a budget a file is still searched for imports, to name them as left out.
_PAST_BUDGET = 1 << 17


class Finder:
    """`told` holds real paths, and may grow while the finder is in use."""

    def __init__(
        self, place: Place, settings: InstructionSettings, told: Collection[str], pinned: Mapping[str, str]
    ) -> None:
        self.place, self._settings, self._told, self._pinned = place, settings, told, pinned
        self._files = tuple(dict.fromkeys(str(PurePosixPath(name)) for name in settings.files))

    def user_files(self) -> list[Candidate]:
        return self._find(self.place.home, "user", [_USER_FILES], ())

    def project_files(self, directory: Path, scope: str) -> list[Candidate]:
        names = [name for name in self._files if name != _LOCAL]
        if scope == "below" and directory.name == ".claude":
            # That file speaks for the directory above, and is read or reported there.
            return self._find(
                directory, scope, [[name for name in names if name != "CLAUDE.md"], [_LOCAL]], ()
            )
        others = [name for name in _WELL_KNOWN if name not in names]
        return self._find(directory, scope, [names, [_LOCAL]], others)

    def is_file(self, path: Path) -> bool:
        return os.path.isfile(path) or clean(str(path)) in self._pinned

    def open(self, one: Candidate, refusal: str | None = None) -> None:
        """Gives the candidate its document, or the reason why it has none."""
        try:
            source = self._read(one, refusal)
            document = Document(source.text, self._settings.max_bytes + _PAST_BUDGET)
            if document.blank:
                raise Unusable("it is blank", quiet=True)
        except Unusable as error:
            self.leave_out(one, error.reason, warn=not error.quiet)
            return
        one.document = document
        if source.damaged:
            label = self.place.label(one.path)
            one.warnings = (f"{label} has bytes that are not UTF-8, which were replaced. Save it as UTF-8.",)

    def leave_out(self, one: Candidate, reason: str, *, warn: bool) -> None:
        one.reason = reason
        if warn:
            label = self.place.label
            fate = f"is not imported by {label(one.importer)}" if one.importer else "is left out"
            one.warnings = (f"{label(one.path)} {fate}: {reason}.",)

    def _read(self, one: Candidate, refusal: str | None) -> Source:
        for pattern in self._settings.exclude:
            if self._excludes(pattern, one.path) or self._excludes(pattern, one.real):
                raise Unusable(f"it is excluded by `{pattern}` in instructions.exclude", quiet=True)
        if refusal:
            raise Unusable(refusal)
        return Source(self._pinned[one.key]) if one.key in self._pinned else disk.read(one.real)

    def _excludes(self, pattern: str, path: Path) -> bool:
        """A relative pattern holds at any depth of the project, and a folder's covers all that is in it."""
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
        """Of each group, the first name that has text counts. `others` are only reported."""
        wanted = [name for group in groups for name in group]
        spellings = disk.spellings(directory, [*wanted, *others])
        # A pinned file is still there for its session after it is deleted.
        there = {
            name: Candidate(directory / name, scope)
            for name, spelled in spellings.items()
            if name in spelled or clean(f"{directory}/{name}") in self._pinned
        }
        found = list(there.values())
        if off := switched_off(self._settings, scope):
            for one in found:
                one.reason = off
            return found
        for group in groups:
            self._choose([there[name] for name in group if name in there])
        for name in there.keys() & others:
            there[name].reason = (
                "rules are not read; import them with @, or name one in instructions.files"
                if name == _RULES
                else f'it is not in instructions.files; put "{name}" first there to read it'
            )
        for name in wanted:
            for spelled in spellings[name]:
                if spelled not in spellings:
                    found.append(miss := Candidate(directory / spelled, scope))
                    self.leave_out(
                        miss, f"names must match exactly; rename it to {name}", warn=name not in there
                    )
        return found

    def _choose(self, rivals: Sequence[Candidate]) -> None:
        for index, one in enumerate(rivals):
            if one.key not in self._told:
                self._open_found(one)
            if one.document or one.key in self._told:
                for hidden in rivals[index + 1 :]:
                    self._hide(hidden, rivals[index : rivals.index(hidden)])
                return

    def _open_found(self, one: Candidate) -> None:
        if one.scope == "user":
            # The user's own links may lead anywhere.
            self.open(one, None)
        elif one.real != one.path:
            self.open(one, self.place.refusal(one.path, one.real, for_user=False))
        else:
            rule = self.place.read_rule(one.real)
            self.open(one, f"{rule} covers it" if rule and rule.action == "deny" else None)

    def _hide(self, one: Candidate, earlier: Sequence[Candidate]) -> None:
        reason = f"it is hidden by {self.place.label(earlier[0].path)}"
        if one.scope != "user":
            reason += "; to read it, import it there with @, or put it first in instructions.files"
        self.leave_out(one, reason, warn=one.path.name == "CLAUDE.md" and self._says_more(one, earlier))

    def _says_more(self, one: Candidate, earlier: Sequence[Candidate]) -> bool:
        """Whether it is more than a link to, or an import of, a file that comes before it."""
        targets = {rival.real for rival in earlier}
        if one.real in targets:
            return False
        self._open_found(trial := Candidate(one.path, one.scope))
        words = trial.document.text.split(maxsplit=len(earlier)) if trial.document else []
        return any(word[0] != "@" or real_path(one.path.parent / word[1:]) not in targets for word in words)


def switched_off(settings: InstructionSettings, scope: str) -> str | None:
    """The setting that keeps every file of this scope from being read, if one does."""
    if settings.load == "off" or (settings.load == "user" and scope != "user"):
        return f'instructions.load is "{settings.load}"'
    return None if settings.max_bytes else "instructions.max_bytes is 0"
