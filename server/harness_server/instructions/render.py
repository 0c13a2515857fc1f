"""Telling a file: once, within a budget, and followed by what it imports."""

import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from msgspec import Struct

from harness_server.instructions.block import Candidate, quoted
from harness_server.instructions.discovery import Finder
from harness_server.instructions.markdown import Document, close_fence
from harness_server.instructions.place import Place
from harness_server.settings.schema import InstructionSettings

_MAX_HOPS = 4
_PUNCTUATION = ".,;:!?)]}>*_\"'\u2019\u201d\u2026\u3002\uff0c"
# Narrow on purpose: `@scope/pkg.js`, `@/lib/alias.ts` and `@pytest.mark.slow` are not meant as imports.
_PATH_LIKE = re.compile(r"^(\.\.?|~)/.|[^/]\.(md|mdx|mdc|markdown|txt|rst)$", re.IGNORECASE)
_ANCHOR = re.compile(r"(?<=\.md)#[\w-]*$")
_LEADING_BLANK_LINES = re.compile(r"\A\s*\n")


class Budget(Struct):
    left: int
    in_bytes: bool
    # Completes "it is past ...".
    name: str
    advice: str

    def take(self, text: str) -> str:
        """As much of `text` as fits. Once something has not fitted, nothing more does."""
        if self.in_bytes:
            data = text.encode()
            kept, cost = data[: self.left].decode(errors="ignore"), len(data)
        else:
            kept, cost = text[: self.left], len(text)
        self.left = max(0, self.left - cost)
        return kept


class Teller:
    def __init__(
        self, place: Place, settings: InstructionSettings, told: Collection[str], pinned: Mapping[str, str]
    ) -> None:
        self.told = set(told)
        self.finder = Finder(place, settings, self.told, pinned)
        self._place = place

    def tell(self, one: Candidate, budget: Budget) -> list[Candidate]:
        """The candidate and then its imports, depth first, each marked with what became of it."""
        return self._tell(one, budget, depth=0, for_user=one.scope == "user")

    def _tell(self, one: Candidate, budget: Budget, depth: int, for_user: bool) -> list[Candidate]:
        found = [one]
        if one.document is None or one.key in self.told:
            return found
        self._fit(one, one.document, budget)
        if not one.told:
            return found
        self.told.add(one.key)
        for mention in one.document.mentions():
            imported = self._named(mention, one)
            if imported and imported.key not in self.told:
                self._open_import(imported, depth + 1, for_user)
                # The user's rights do not pass through a project's file to what that one imports.
                own = for_user and imported.real.is_relative_to(self._place.home)
                found += self._tell(imported, budget, depth + 1, own)
        return found

    def _fit(self, one: Candidate, document: Document, budget: Budget) -> None:
        kept = budget.take(document.text)
        shown = _LEADING_BLANK_LINES.sub("", kept).rstrip()
        if one.importer:
            # An instruction file is written for the model. What it imports may be any file, such as a config.
            shown = self._place.redact(shown)
        if not document.text[len(kept) :].strip():
            one.status, one.text = "read", shown
            return
        # A nested file counts as told even with no room at all, or every touch would announce it again.
        if shown or (one.scope == "below" and not one.importer):
            line = document.line_at(len(kept))
            notice = f"[Cut at line {line}. Go on with read_file(path={quoted(one.path)}, offset={line}).]"
            one.status, one.text = "cut", f"{close_fence(shown)}\n{notice}" if shown else notice
            one.reason, fate = f"from line {line} it is past {budget.name}", "cut"
        else:
            one.reason, fate = f"it is past {budget.name}", "left out"
        one.warnings += (f"{self._place.label(one.path)} is {fate}: {one.reason}. {budget.advice}",)

    def _named(self, mention: str, importer: Candidate) -> Candidate | None:
        """The file that a mention names or was clearly meant to name. Most name none."""
        bare = _ANCHOR.sub("", mention.partition("](")[0].rstrip(_PUNCTUATION))
        # A linked file's imports were written for where it really is, or else for where the link is.
        paths = [
            self._resolved(token, base)
            for token in dict.fromkeys((mention, bare))
            for base in dict.fromkeys((importer.real.parent, importer.path.parent))
        ]
        path = next(filter(self.finder.is_file, paths), None)
        if path is None and (_PATH_LIKE.search(bare) or _in_known_directory(bare, paths[-1])):
            path = paths[-1]
        return Candidate(path, importer.scope, importer.path) if path else None

    def _resolved(self, token: str, base: Path) -> Path:
        if token.startswith("~/"):
            base, token = self._place.user_home, token[2:]
        return Path(os.path.normpath(os.path.join(base, token)))

    def _open_import(self, one: Candidate, depth: int, for_user: bool) -> None:
        refusal: str | None
        if not os.path.lexists(one.path) and not self.finder.is_file(one.path):
            refusal = "it is missing"
        elif depth > _MAX_HOPS:
            refusal = f"imports are followed only {_MAX_HOPS} hops deep"
        else:
            refusal = self._place.refusal(one.path, one.real, for_user=for_user)
        self.finder.open(one, refusal)


def _in_known_directory(token: str, path: Path) -> bool:
    """`src/gone.py` is a path, and no package, when `src` is there."""
    return token.find("/") > 0 and bool(path.suffix) and os.path.isdir(path.parent)
