"""Names the tools that build and test a project, from its files alone. Does blocking I/O."""

import os
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from harness_server.common.regex import lazy_regex
from harness_server.common.safe_files import read_at_most
from harness_server.common.text import decode

_MAX_BYTES = 200_000
_MAX_NAMES = 15
_NAME = lazy_regex(r"\w[\w:.-]{0,39}")
_TARGET = lazy_regex(r"^([A-Za-z][\w-]*)(?: [^:=\n]*)?:(?!=)", re.MULTILINE)

# By marker file, the program that goes with it. In each group the first file found decides.
_GROUPS: tuple[dict[str, str], ...] = (
    {"uv.lock": "uv", "poetry.lock": "poetry", "pdm.lock": "pdm", "Pipfile": "pipenv"}
    | dict.fromkeys(("pyproject.toml", "setup.py", "requirements.txt"), "pip"),
    {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun"}
    | {"package.json": "npm"},
    {"deno.json": "deno"},
    {"Cargo.toml": "cargo"},
    {"go.work": "go", "go.mod": "go"},
    {"mvnw": "./mvnw", "pom.xml": "mvn"},
    {"gradlew": "./gradlew", "build.gradle": "gradle", "build.gradle.kts": "gradle"},
    {"Gemfile": "bundle"},
    {"composer.json": "composer"},
    {"mix.exs": "mix"},
    {"Package.swift": "swift"},
    {"CMakeLists.txt": "cmake"},
    {"MODULE.bazel": "bazel"},
    {"Makefile": "make"},
    {"justfile": "just"},
)
# Programs that models reach for in any project, and that many machines lack.
_COMMON = ("python", "python3", "node", "git", "rg")


class _Package(Struct):
    scripts: dict[str, object] = {}


def describe(folder: Path, root: Path, search_path: str, may_read: Callable[[Path], bool]) -> list[str]:
    """Returns a phrase for each tool, such as "pnpm (pnpm-lock.yaml)". `folder`'s files win over `root`'s."""

    def find(name: str) -> Path | None:
        paths = (each / name for each in (folder, root))
        return next((path for path in paths if os.path.isfile(path) and may_read(path)), None)

    phrases = []
    for group in _GROUPS:
        if marker := next(filter(None, map(find, group)), None):
            program = group[marker.name]
            found = program.startswith("./") or shutil.which(program, path=search_path)
            source = find("package.json") if "package.json" in group else marker
            details = [os.path.relpath(marker, folder), _commands(source) if source else ""]
            details.append("" if found else "not on PATH")
            phrases.append(f"{program} ({'; '.join(filter(None, details))})")
    for name in ".venv", "venv":
        if marker := find(f"{name}/pyvenv.cfg"):
            phrases.append(f"a virtual environment ({os.path.relpath(marker.parent, folder)}/bin/python)")
    return phrases


def common_programs(search_path: str) -> tuple[list[str], list[str]]:
    """Returns the commonly used programs that are on a `PATH`, and those that are not."""
    found = [name for name in _COMMON if shutil.which(name, path=search_path)]
    return found, [name for name in _COMMON if name not in found]


def _commands(path: Path) -> str:
    """Lists a package's scripts, or a makefile's targets."""
    label, names = "targets", list[str]()
    with suppress(OSError, ValueError, RecursionError):
        if path.name == "package.json":
            package = msgspec.json.decode(decode(read_at_most(str(path), _MAX_BYTES)), type=_Package)
            label, names = "scripts", list(filter(_NAME.fullmatch, package.scripts))
        elif path.name in ("Makefile", "justfile"):
            names = list(dict.fromkeys(_TARGET.findall(decode(read_at_most(str(path), _MAX_BYTES)))))
    more = ", …" if len(names) > _MAX_NAMES else ""
    return f"{label}: {', '.join(names[:_MAX_NAMES])}{more}" if names else ""
