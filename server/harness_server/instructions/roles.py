"""Loads subagent roles: Markdown files that give a prompt, and may limit the tools or pick the model."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec.structs import asdict

from harness_server.common import front_matter
from harness_server.common.regex import lazy_regex
from harness_server.common.text import clean
from harness_server.instructions import unused_fields
from harness_server.instructions.place import Place
from harness_server.instructions.role_limits import FIELDS, RoleLimits, parse_limits
from harness_server.settings.tool_names import PATCH, TEXT_EDITORS

MAX_PROMPT = 30_000
MAX_FILES = 200

_BUILT_IN = Path(__file__).with_name("roles")
_NAME = lazy_regex(r"[\w.:-]{1,64}")
# A role that has the tools on the right has the one on the left, and one that denies any of them lacks it.
_DOES_THE_WORK_OF = {PATCH: TEXT_EDITORS, "edit_notebook": ("edit_file",)}


class Role(RoleLimits, frozen=True):
    name: str
    description: str
    prompt: str
    path: Path
    from_project: bool
    model: str | None
    # Sentences about its fields that have no effect.
    unused: tuple[str, ...]

    @property
    def is_built_in(self) -> bool:
        return self.path.parent == _BUILT_IN

    def allows(self, tool: str) -> bool:
        like = _DOES_THE_WORK_OF.get(tool, ())
        listed = (
            self.tools is None or _matches_any(tool, self.tools) or (like and all(map(self.allows, like)))
        )
        return bool(listed) and not any(_matches_any(each, self.denied_tools) for each in (tool, *like))


def load_roles(place: Place) -> tuple[dict[str, Role], list[str]]:
    """Loads all roles by name, with warnings for invalid files. A project's role wins. Blocking I/O."""
    roles, warnings = built_in_roles(), []
    for folder, root in _folders(place):
        for path in _files(folder):
            name = path.stem
            try:
                name, document = _read(path, root)
                roles[name] = _role(name, document, path, root)
            except ValueError as error:
                # Drop the role that this file was to override, since that one may allow more.
                if name in roles and not roles[name].is_built_in:
                    del roles[name]
                warnings.append(clean(f"The role in {path} is left out: {error}."))
    return roles, warnings


def unread_files(place: Place) -> list[Path]:
    """Lists Codex's role files, which are settings in TOML. Blocking I/O."""
    folders = dict.fromkeys(base / ".codex/agents" for base in (place.user_home, place.root) if base)
    return [path for folder in folders for path in sorted(folder.glob("*.toml"))[:MAX_FILES]]


def built_in_roles() -> dict[str, Role]:
    return {path.stem: _role(*_read(path, None), path, None) for path in _files(_BUILT_IN)}


def has_custom_roles(place: Place) -> bool:
    """Whether the user or the project has a roles folder. Much cheaper than `load_roles`. Blocking I/O."""
    return any(os.path.isdir(folder) for folder, _ in _folders(place))


def _folders(place: Place) -> list[tuple[Path, Path | None]]:
    """Lists the user's role folders, then the project's, each with the root that its links must stay in."""
    users = [(folder / "agents", None) for folder in (place.user_home / ".claude", place.home)]
    upward = (place.folder, *place.folder.parents) if place.folder else ()
    bases = [each for each in reversed(upward) if place.root and each.is_relative_to(place.root)]
    projects = [(base / name / "agents", place.root) for base in bases for name in (".claude", ".agents")]
    return [*users, *projects]


def _files(folder: Path) -> Iterator[Path]:
    with suppress(OSError):
        yield from sorted(folder.rglob("*.md"))[:MAX_FILES]


def _read(path: Path, root: Path | None) -> tuple[str, front_matter.Document]:
    real = Path(os.path.realpath(path))
    if root and not (real.is_relative_to(root) and real.suffix == ".md"):
        raise ValueError("it is a link to something other than one of the project's Markdown files")
    document = front_matter.read(path)
    if not document.fields and document.body.startswith("---"):
        # If the front matter were read as part of the prompt, its restrictions would be lost.
        raise ValueError("its front matter has no end. Add a line of three dashes after it")
    if not _NAME.fullmatch(name := document.text("name") or path.stem):
        raise ValueError("its `name` must be up to 64 letters, digits and dashes")
    return name, document


def _role(name: str, document: front_matter.Document, path: Path, root: Path | None) -> Role:
    if not document.body:
        raise ValueError("it has no prompt. Write one below the front matter")
    if len(document.body) > MAX_PROMPT:
        raise ValueError(f"its prompt is over {MAX_PROMPT:,} characters. Shorten it")
    model = document.text("model")
    used = [*(name for name in FIELDS if name != "hooks"), "name", "description"]
    used += ["model"] if "/" in model or model == "inherit" else []
    return Role(
        **asdict(parse_limits(document)),
        name=name,
        description=document.text("description"),
        prompt=document.body,
        path=Path(os.path.realpath(path)) if root else path,
        from_project=bool(root),
        # Claude Code's `sonnet` or `inherit` names no provider.
        model=model if "/" in model else None,
        unused=unused_fields.explain(document.fields, used),
    )


def _matches_any(tool: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(tool, pattern) or tool.startswith(f"{pattern}__") for pattern in patterns)
