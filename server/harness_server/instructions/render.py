"""Renders each instruction file once, within a size budget, followed by the files that it imports."""

import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from msgspec import Struct

from harness_server.common.regex import lazy_regex
from harness_server.instructions.block import Candidate, quoted
from harness_server.instructions.discovery import Finder
from harness_server.instructions.markdown import Document, close_fence
from harness_server.instructions.place import Place, real_path
from harness_server.settings.schema import InstructionSettings

_MAX_HOPS = 4
_PUNCTUATION = ".,;:!?)]}>*_\"'\u2019\u201d\u2026\u3002\uff0c"
# Narrow on purpose: `@scope/pkg.js`, `@/lib/alias.ts` and `@pytest.mark.slow` are not meant as imports.
_PATH_LIKE = lazy_regex(r"^(\.\.?|~)/.|[^/]\.(md|mdx|mdc|markdown|txt|rst)$", re.IGNORECASE)
_ANCHOR = lazy_regex(r"(?<=\.md)#[\w-]*$")
_LEADING_BLANK_LINES = lazy_regex(r"\A\s*\n")


class Budget(Struct):
    left: int
    in_bytes: bool
    # The budget's name in messages, completing "it is past …".
    name: str
    advice: str

    def take(self, text: str) -> str:
        """Spends the budget on as much of `text` as fits. After one text is cut, nothing more fits."""
        if self.in_bytes:
            data = text.encode()
            kept, cost = data[: self.left].decode(errors="ignore"), len(data)
        else:
            kept, cost = text[: self.left], len(text)
        self.left = max(0, self.left - cost)
        return kept


class InstructionRenderer:
    def __init__(
        self, place: Place, settings: InstructionSettings, sent: Collection[str], pinned: Mapping[str, str]
    ) -> None:
        self.sent = set(sent)
        self.finder = Finder(place, settings, self.sent, pinned)
        self._place = place
        self._listed = {real_path(place.user_home / each.removeprefix("~/")) for each in settings.imports}

    def render(self, file: Candidate, budget: Budget) -> list[Candidate]:
        """Renders a file and then its imports, depth first. Returns them all, each with its status."""
        return self._render(file, budget, depth=0, for_user=file.scope == "user")

    def _render(self, file: Candidate, budget: Budget, depth: int, for_user: bool) -> list[Candidate]:
        found = [file]
        if file.document is None or file.key in self.sent:
            return found
        self._apply_budget(file, file.document, budget)
        if not file.sent:
            return found
        self.sent.add(file.key)
        for mention in file.document.mentions():
            imported = self._resolve_mention(mention, file)
            if imported and imported.key not in self.sent:
                self._open_import(imported, depth + 1, for_user)
                # The user's wider import rights do not extend to what a project's file imports.
                own = for_user and (
                    imported.real.is_relative_to(self._place.home) or imported.real in self._listed
                )
                found += self._render(imported, budget, depth + 1, own)
        return found

    def _apply_budget(self, file: Candidate, document: Document, budget: Budget) -> None:
        kept = budget.take(document.text)
        shown = _LEADING_BLANK_LINES.sub("", kept).rstrip()
        if file.importer:
            # An instruction file is written for the model. What it imports may be any file, such as a config.
            shown = self._place.redact(shown)
        if not document.text[len(kept) :].strip():
            file.status, file.text = "read", shown
            return
        # A nested file counts as sent even with no room at all, or every touch would announce it again.
        if shown or file.paths or (file.scope == "below" and not file.importer):
            line = document.line_at(len(kept))
            notice = (
                f"[Cut at line {line}. Continue with read_file(path={quoted(file.path)}, offset={line}).]"
            )
            file.status, file.text = "cut", f"{close_fence(shown)}\n{notice}" if shown else notice
            file.reason, outcome = f"from line {line} it is past {budget.name}", "cut"
        else:
            file.reason, outcome = f"it is past {budget.name}", "left out"
        file.warnings += (f"{self._place.label(file.path)} is {outcome}: {file.reason}. {budget.advice}",)

    def _resolve_mention(self, mention: str, importer: Candidate) -> Candidate | None:
        """Finds the file that an `@` mention names or clearly meant to name. Most mentions name none."""
        bare = _ANCHOR.sub("", mention.partition("](")[0].rstrip(_PUNCTUATION))
        # A symlinked file's imports are relative to its target, or failing that to the link.
        paths = [
            self._resolve_path(token, base)
            for token in dict.fromkeys((mention, bare))
            for base in dict.fromkeys((importer.real.parent, importer.path.parent))
        ]
        path = next(filter(self.finder.is_file, paths), None)
        if path is None and (_PATH_LIKE.search(bare) or _in_known_directory(bare, paths[-1])):
            path = paths[-1]
        return Candidate(path, importer.scope, importer.path) if path else None

    def _resolve_path(self, token: str, base: Path) -> Path:
        if token.startswith("~/"):
            base, token = self._place.user_home, token[2:]
        return Path(os.path.normpath(os.path.join(base, token)))

    def _open_import(self, file: Candidate, depth: int, for_user: bool) -> None:
        refusal: str | None
        if not os.path.lexists(file.path) and not self.finder.is_file(file.path):
            refusal = "it is missing"
        elif depth > _MAX_HOPS:
            refusal = f"imports are followed only {_MAX_HOPS} hops deep"
        else:
            listed = for_user and file.real in self._listed
            refusal = self._place.refusal(file.path, file.real, for_user=for_user, listed=listed)
        self.finder.open(file, refusal)


def _in_known_directory(token: str, path: Path) -> bool:
    """Whether a mention such as `src/gone.py` is a path, not a package, because its directory exists."""
    return token.find("/") > 0 and bool(path.suffix) and os.path.isdir(path.parent)
