"""Reads one skill or command file and its front matter."""

import os
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from harness_server.common import front_matter
from harness_server.common.front_matter import Document
from harness_server.common.regex import lazy_regex
from harness_server.common.safe_files import RealPath
from harness_server.common.text import clip
from harness_server.instructions import disk, path_patterns, role_limits, unused_fields

TOOL_NAME = "skill"
FILE_NAME = "SKILL.md"
MAX_NAME = 64
MAX_DESCRIPTION = 1024
_MAX_HINT = 100
_NAME = lazy_regex(rf"[^\W_][\w:-]{{0,{MAX_NAME - 1}}}")
# Where Codex keeps its counterpart of `disable-model-invocation`.
_CODEX_FILE = "agents/openai.yaml"
_CODEX_EXPLICIT = lazy_regex(
    r"^[^#\n]*\ballow[_-]?implicit[_-]?invocation\W*(false|no|off)\b", re.MULTILINE | re.IGNORECASE
)
_RESTRICTING = ("disable-model-invocation", "user-invocable", "user-invokable", "disallowed-tools", "hooks")
_USED = (*_RESTRICTING[:-1], "name", "description", "when_to_use", "argument-hint", "arguments", "paths")


class Candidate(Struct, frozen=True):
    kind: Literal["skill", "command"]
    scope: Literal["user", "project"]
    # The path as it was found, with symlinks unresolved.
    path: Path
    # The name that its location gives: a skill's folder, or a command's path joined with colons.
    label: str


class Skill(Struct, frozen=True):
    candidate: Candidate
    real: Path
    name: str
    description: str
    hint: str
    for_model: bool
    for_user: bool
    # The deny rules from `disallowed-tools`.
    denied: tuple[str, ...] = ()
    # The model is offered the skill only once the session has touched a file that these match.
    paths: tuple[str, ...] = ()
    # Sentences about its fields that have no effect.
    unused: tuple[str, ...] = ()

    @property
    def alias(self) -> str:
        """The skill's name in other agents: its folder's name, or a command's name without its subfolder."""
        return as_name(self.candidate.label.rpartition(":")[2])

    @property
    def folder(self) -> Path | None:
        """The real folder that holds the skill's other files, or None for a command. Blocking I/O."""
        if self.candidate.kind == "command":
            return None
        # Dotfile managers symlink each file separately, into a folder that holds the whole skill.
        is_skill_file = self.real.name.lower() == FILE_NAME.lower()
        return self.real.parent if is_skill_file else Path(os.path.realpath(self.candidate.path.parent))


def as_name(text: str) -> str:
    return re.sub(r"[^\w:-]+", "-", text).strip("-_:")[:MAX_NAME]


def read(candidate: Candidate, real: Path) -> Skill:
    """Reads a skill file's metadata. Blocking I/O. A `ValueError`'s text can follow "PATH: "."""
    try:
        status = os.stat(real)
    except OSError as error:
        dangling = os.path.islink(candidate.path)
        raise ValueError(
            "it is a dangling link" if dangling else f"cannot be read ({error.strerror})"
        ) from error
    user_only = False
    with suppress(disk.UnusableFile):
        if candidate.kind == "skill":
            user_only = bool(_CODEX_EXPLICIT.search(disk.read(real.parent / _CODEX_FILE).text))
    return _parse(candidate, real, user_only, (status.st_ino, status.st_ctime_ns, status.st_size))


def document(real: Path) -> Document:
    """Reads a skill file's front matter and body. Blocking I/O. Raises `ValueError` as `read` does."""
    # A shell command may have swapped in a symlink since the path was checked.
    parsed = front_matter.read(RealPath(real))
    if not parsed.fields and re.match(r"---[ \t]*\n[\w-]+:", parsed.body):
        raise ValueError("its front matter has no closing line of `---`")
    if not parsed.body and not parsed.text("description"):
        raise ValueError("it is empty")
    return parsed


# Cached, because every turn reads every skill and YAML parsing is slow.
@lru_cache(maxsize=2048)
def _parse(candidate: Candidate, real: Path, user_only: bool, _stamp: object) -> Skill:
    parsed = document(real)
    given = parsed.text("name") if candidate.kind == "skill" else ""
    if not (name := given if _NAME.fullmatch(given) else as_name(candidate.label)):
        raise ValueError("its name has no letter or digit. Rename it")
    described = " ".join(filter(None, (parsed.text("description"), parsed.text("when_to_use"))))
    first_line = " ".join(parsed.body.partition("\n")[0].lstrip("# ").split())
    hint = parsed.fields.get("argument-hint")
    # YAML parses `[issue]` as a list.
    hint = f"[{', '.join(map(_hint_word, hint))}]" if isinstance(hint, list) else parsed.text("argument-hint")
    restrictions = _restrictions(parsed)
    withheld = user_only or front_matter.flag(restrictions, "disable-model-invocation", default=False)
    return Skill(
        candidate,
        real,
        name,
        clip(described or first_line, MAX_DESCRIPTION),
        clip(" ".join(hint.split()), _MAX_HINT),
        for_model=not withheld and (candidate.kind == "skill" or bool(described)),
        for_user=front_matter.flag(restrictions, "user-invocable", default=True),
        denied=role_limits.deny_rules(restrictions.get("disallowed-tools", "")),
        paths=_paths(parsed),
        unused=unused_fields.explain(parsed.fields, _USED),
    )


def _paths(parsed: Document) -> tuple[str, ...]:
    given = parsed.fields.get("paths", "")
    items = given if isinstance(given, list) else [given]
    if not all(isinstance(item, str) for item in items):
        raise ValueError("its `paths` must be a list of patterns. Put each one in quotes")
    return path_patterns.parse("\n".join(items))


def _hint_word(value: object) -> str:
    # YAML aliases can make a nested value huge.
    return value[:_MAX_HINT] if isinstance(value, str) else "…"


def _restrictions(parsed: Document) -> dict[str, Any]:
    """Reads a skill's restricting fields. Raises `ValueError` if one cannot be enforced."""
    fields = parsed.restrictions(_RESTRICTING, ("allowed-tools",))
    # The Agent Skills format has no such flag, so people put it under `metadata`.
    if isinstance(metadata := parsed.fields.get("metadata"), dict):
        fields = Document(metadata, "").restrictions(_RESTRICTING[:1], ()) | fields
    front_matter.reject_guard_hooks(fields)
    # VS Code's spelling, which many published skills have.
    if "user-invokable" in fields:
        fields.setdefault("user-invocable", fields["user-invokable"])
    return fields
