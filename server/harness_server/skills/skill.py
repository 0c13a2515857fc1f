"""One skill or command file, as its front matter describes it."""

import os
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from harness_server.common import front_matter
from harness_server.common.front_matter import Document
from harness_server.common.safe_files import RealPath
from harness_server.common.text import clip
from harness_server.instructions import disk

TOOL_NAME = "skill"
FILE_NAME = "SKILL.md"
MAX_NAME = 64
MAX_DESCRIPTION = 1024
_MAX_HINT = 100
_NAME = re.compile(rf"[^\W_][\w:-]{{0,{MAX_NAME - 1}}}")
# Where Codex keeps its counterpart of `disable-model-invocation`.
_CODEX_FILE = "agents/openai.yaml"
_CODEX_EXPLICIT = re.compile(
    r"^[^#\n]*\ballow[_-]?implicit[_-]?invocation\W*(false|no|off)\b", re.MULTILINE | re.IGNORECASE
)
_RESTRICTING = ("disable-model-invocation", "user-invocable", "user-invokable", "disallowed-tools", "hooks")


class Candidate(Struct, frozen=True):
    kind: Literal["skill", "command"]
    scope: Literal["user", "project"]
    # As it was found, links and all.
    path: Path
    # What its place calls it: a skill's folder, or a command's path with colons.
    label: str


class Skill(Struct, frozen=True):
    candidate: Candidate
    real: Path
    name: str
    description: str
    hint: str
    for_model: bool
    for_user: bool

    @property
    def alias(self) -> str:
        """Some agents go by a skill's folder, and some leave out a command's sub-folder."""
        return as_name(self.candidate.label.rpartition(":")[2])

    @property
    def folder(self) -> Path | None:
        """The real one that holds its other files. A command has none. Blocks."""
        if self.candidate.kind == "command":
            return None
        # Managers of dotfiles link each file, into a folder that holds the whole skill.
        whole = self.real.name.lower() == FILE_NAME.lower()
        return self.real.parent if whole else Path(os.path.realpath(self.candidate.path.parent))


def as_name(text: str) -> str:
    return re.sub(r"[^\w:-]+", "-", text).strip("-_:")[:MAX_NAME]


def read(found: Candidate, real: Path) -> Skill:
    """Raises `ValueError`, with words that can follow the path and a colon. Blocks."""
    try:
        status = os.stat(real)
    except OSError as error:
        why = "it is a dangling link" if os.path.islink(found.path) else f"cannot be read ({error.strerror})"
        raise ValueError(why) from error
    explicit = False
    with suppress(disk.Unusable):
        explicit = found.kind == "skill" and bool(
            _CODEX_EXPLICIT.search(disk.read(real.parent / _CODEX_FILE).text)
        )
    return _parsed(found, real, explicit, (status.st_ino, status.st_ctime_ns, status.st_size))


def document(real: Path) -> Document:
    """Raises as `read` does. Blocks."""
    # A command may have put a link there since the path was judged.
    whole = front_matter.read(RealPath(real))
    if not whole.fields and re.match(r"---[ \t]*\n[\w-]+:", whole.body):
        raise ValueError("its front matter has no closing line of `---`")
    if not whole.body and not whole.text("description"):
        raise ValueError("it is empty")
    return whole


# Each turn looks at every skill, and YAML is slow.
@lru_cache(maxsize=2048)
def _parsed(found: Candidate, real: Path, explicit: bool, _stamp: object) -> Skill:
    whole = document(real)
    given = whole.text("name") if found.kind == "skill" else ""
    if not (name := given if _NAME.fullmatch(given) else as_name(found.label)):
        raise ValueError("its name has no letter or digit. Rename it")
    described = " ".join(filter(None, (whole.text("description"), whole.text("when_to_use"))))
    first_line = " ".join(whole.body.partition("\n")[0].lstrip("# ").split())
    hint = whole.fields.get("argument-hint")
    # YAML takes `[issue]` for a list.
    hint = f"[{', '.join(map(_word, hint))}]" if isinstance(hint, list) else whole.text("argument-hint")
    restrictions = _restrictions(whole)
    withheld = explicit or front_matter.flag(restrictions, "disable-model-invocation", default=False)
    return Skill(
        found,
        real,
        name,
        clip(described or first_line, MAX_DESCRIPTION),
        clip(" ".join(hint.split()), _MAX_HINT),
        for_model=not withheld and (found.kind == "skill" or bool(described)),
        for_user=front_matter.flag(restrictions, "user-invocable", default=True),
    )


def _word(value: object) -> str:
    # Aliases can make a nested value immense.
    return value[:_MAX_HINT] if isinstance(value, str) else "…"


def _restrictions(whole: Document) -> dict[str, Any]:
    """Raises `ValueError` for one that would not hold, so that the skill is not used without it."""
    found = whole.restrictions(_RESTRICTING, ("allowed-tools",))
    # The Agent Skills format has no such flag, so people put it under `metadata`.
    if isinstance(metadata := whole.fields.get("metadata"), dict):
        found = Document(metadata, "").restrictions(_RESTRICTING[:1], ()) | found
    if found.get("disallowed-tools"):
        raise ValueError(
            "a skill cannot take tools away. Move `disallowed-tools` to a role, or to `permissions.deny`"
        )
    front_matter.check_no_guards(found)
    # VS Code's spelling, which many published skills have.
    if "user-invokable" in found:
        found.setdefault("user-invocable", found["user-invokable"])
    return found
