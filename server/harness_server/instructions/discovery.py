"""Which files of a directory count, and why each of the others does not."""

import glob
import os
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from harness_server.common.text import clean
from harness_server.instructions import disk
from harness_server.instructions.block import Candidate
from harness_server.instructions.disk import Source, UnusableFile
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
        self, place: Place, settings: InstructionSettings, sent: Collection[str], pinned: Mapping[str, str]
    ) -> None:
        self.place, self._settings, self._sent, self._pinned = place, settings, sent, pinned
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

    def open(self, candidate: Candidate, refusal: str | None = None) -> None:
        """Gives the candidate its document, or the reason why it has none."""
        try:
            source = self._read(candidate, refusal)
            document = Document(source.text, self._settings.max_bytes + _PAST_BUDGET)
            if document.blank:
                raise UnusableFile("it is blank", quiet=True)
        except UnusableFile as error:
            self.leave_out(candidate, error.reason, warn=not error.quiet)
            return
        candidate.document = document
        if source.damaged:
            label = self.place.label(candidate.path)
            candidate.warnings = (
                f"{label} has bytes that are not UTF-8, which were replaced. Save it as UTF-8.",
            )

    def leave_out(self, candidate: Candidate, reason: str, *, warn: bool) -> None:
        candidate.reason = reason
        if warn:
            label = self.place.label
            outcome = (
                f"is not imported by {label(candidate.importer)}" if candidate.importer else "is left out"
            )
            candidate.warnings = (f"{label(candidate.path)} {outcome}: {reason}.",)

    def _read(self, candidate: Candidate, refusal: str | None) -> Source:
        for pattern in self._settings.exclude:
            if self._excludes(pattern, candidate.path) or self._excludes(pattern, candidate.real):
                raise UnusableFile(f"it is excluded by `{pattern}` in instructions.exclude", quiet=True)
        if refusal:
            raise UnusableFile(refusal)
        return (
            Source(self._pinned[candidate.key])
            if candidate.key in self._pinned
            else disk.read(candidate.real)
        )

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
        present = {
            name: Candidate(directory / name, scope)
            for name, spelled in spellings.items()
            if name in spelled or clean(f"{directory}/{name}") in self._pinned
        }
        found = list(present.values())
        if off := disabled_reason(self._settings, scope):
            for candidate in found:
                candidate.reason = off
            return found
        for group in groups:
            self._choose([present[name] for name in group if name in present])
        for name in present.keys() & others:
            present[name].reason = (
                "rules are not read; import them with @, or name one in instructions.files"
                if name == _RULES
                else f'it is not in instructions.files; put "{name}" first there to read it'
            )
        for name in wanted:
            for spelled in spellings[name]:
                if spelled not in spellings:
                    found.append(miss := Candidate(directory / spelled, scope))
                    self.leave_out(
                        miss, f"names must match exactly; rename it to {name}", warn=name not in present
                    )
        return found

    def _choose(self, alternatives: Sequence[Candidate]) -> None:
        for index, candidate in enumerate(alternatives):
            if candidate.key not in self._sent:
                self._open_found(candidate)
            if candidate.document or candidate.key in self._sent:
                for hidden in alternatives[index + 1 :]:
                    self._mark_hidden(hidden, alternatives[index : alternatives.index(hidden)])
                return

    def _open_found(self, candidate: Candidate) -> None:
        if candidate.scope == "user":
            # The user's own links may lead anywhere.
            self.open(candidate, None)
        elif candidate.real != candidate.path:
            self.open(candidate, self.place.refusal(candidate.path, candidate.real, for_user=False))
        else:
            rule = self.place.read_rule(candidate.real)
            self.open(candidate, f"{rule} covers it" if rule and rule.action == "deny" else None)

    def _mark_hidden(self, candidate: Candidate, earlier: Sequence[Candidate]) -> None:
        reason = f"it is hidden by {self.place.label(earlier[0].path)}"
        if candidate.scope != "user":
            reason += "; to read it, import it there with @, or put it first in instructions.files"
        self.leave_out(
            candidate,
            reason,
            warn=candidate.path.name == "CLAUDE.md" and self._has_own_content(candidate, earlier),
        )

    def _has_own_content(self, candidate: Candidate, earlier: Sequence[Candidate]) -> bool:
        """Whether it is more than a link to, or an import of, a file that comes before it."""
        targets = {other.real for other in earlier}
        if candidate.real in targets:
            return False
        self._open_found(trial := Candidate(candidate.path, candidate.scope))
        words = trial.document.text.split(maxsplit=len(earlier)) if trial.document else []
        return any(
            word[0] != "@" or real_path(candidate.path.parent / word[1:]) not in targets for word in words
        )


def disabled_reason(settings: InstructionSettings, scope: str) -> str | None:
    """The setting that keeps every file of this scope from being read, if one does."""
    if settings.load == "off" or (settings.load == "user" and scope != "user"):
        return f'instructions.load is "{settings.load}"'
    return None if settings.max_bytes else "instructions.max_bytes is 0"
