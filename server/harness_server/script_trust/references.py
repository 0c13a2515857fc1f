"""Finds the scripts that a command may run: those that it names, and those that they name or import.

It only reads text and runs nothing. Where the text is unclear, it includes too much rather than too little.
"""

import glob
import os
import re
import shlex
import shutil
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import islice, pairwise
from pathlib import Path

from msgspec import Struct

from harness_server.common.regex import lazy_regex
from harness_server.permissions.shell import analysis, programs
from harness_server.script_trust.script import ScriptFile, read

MAX_SCRIPTS = 300

_JS = (".js", ".mjs", ".cjs", ".ts", ".mts", ".cts")
_SHELL = (".sh", ".bash", ".zsh")
_CODE = (*_JS, *_SHELL, ".py", ".rb", ".pl", ".php", ".lua", ".ps1", ".awk", ".go", ".jar", ".dll", ".mk")
_SYSTEM = ("/usr/bin/", "/usr/lib/", "/usr/local/", "/bin/", "/opt/homebrew/", "/nix/")
_WORD = lazy_regex(r"[\w./@+~*-]+")
# `"$DIR"/a.sh` and `$(dirname "$0")/a.sh` leave `/a.sh`, which is then tried from each likely folder.
_VARIABLE = lazy_regex(r"\$\{[^}]*\}|\$\w+")
_PYTHON_IMPORT = lazy_regex(r"(?:\bfrom\s+([\w.]+)\s+)?\bimport\s+(\([^)]*\)|[\w., ]+)")
_RELATIVE_IMPORT = lazy_regex(r"""["'](\.\.?/[^"'\n]+)["']|require_relative\W+([\w./-]+)""")
_SPAWNED = lazy_regex(
    r"""\b(?:run|call|check_\w+|Popen|system|exec\w*|spawn\w*)\(\s*\[?\s*f?(["'`][^)]{1,200})"""
)
# Commands that run whatever the project holds: its tests, its build, or the tasks that it defines.
_TEST_RUNNERS = (
    r"pytest|py\.test|unittest|tox|nox|jest|vitest|mocha|ava|rspec|phpunit|pest|ctest|pre-commit|lint-staged"
)
_PROJECT_RUNNERS = (
    rf"{_TEST_RUNNERS}|make|just|task|rake|mvnw?|gradlew?|sbt|ninja|turbo|nx|lefthook|rails|django-admin",
    r"((python|php) )?(\S*/)?(manage\.py|artisan)",
    # Options and their values may come before the subcommand.
    rf"(.* )?-m ({_TEST_RUNNERS})|(conda|mamba|micromamba|pixi) run (.* )?({_TEST_RUNNERS})",
    r"node (.* )?--test",
    r"cargo (.* )?(test|run|build|check|clippy|nextest)",
    r"(go|dotnet|swift|mix|deno) (.* )?(test|run|generate|task)",
    r"(bazel|composer|cypress|dart|flutter|hatch|meson|ng|pdm|playwright|zig) (.* )?(test|run)",
    r"cmake --build",
    r"npm (.* )?(run|run-script|test|t|start|install|ci)",
    r"(pnpm|yarn|bun)(?! (exec|dlx|x|\S+\.[cm]?[jt]s)( |$))",
)
_PROJECT_RUNNER = lazy_regex(f"({'|'.join(_PROJECT_RUNNERS)})( |$)")
# Files that a program loads code from implicitly.
_IMPLIED = {
    "make": ("Makefile", "makefile", "GNUmakefile"),
    "just": ("justfile", "Justfile"),
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun"), ("package.json", ".npmrc")),
    "npx": (".npmrc",),
    "uv run": ("pyproject.toml", "setup.py", "uv.toml"),
    "cargo run": ("Cargo.toml", "build.rs", "src/**/*.rs"),
    "git commit": tuple(f"{folder}/pre-commit" for folder in (".git/hooks", ".githooks", ".husky")),
    "go run": ("go.mod", "*.go", "cmd/**/*.go", "internal/**/*.go"),
}
_IMPLIED_GLOBS = {name for names in _IMPLIED.values() for name in names if "*" in name}
# As in `for each in hooks.d/*.sh`. Any other glob is far more often a pattern to match than files to run.
_FOLDER_OF_SCRIPTS = lazy_regex(r"[^*]+/\*(\.sh)?")


class References(Struct, frozen=True):
    scripts: tuple[ScriptFile, ...]
    # True if the command also runs other project code, as `make test` does.
    runs_project: bool


def find(command: str, cwd: Path, env: Mapping[str, str]) -> References:
    """Finds the scripts that a bash command may run, directly or through imports. Blocking I/O."""
    search = _Search(str(cwd), env)
    search.scan_shell(command, str(cwd))
    while search.unread:
        script = search.unread.popleft()
        folder, text = os.path.dirname(os.path.realpath(script.path)), script.text or ""
        # Husky's hooks are shell scripts without a shebang line.
        shell_by_path = script.path.endswith(_SHELL) or "/.husky/" in script.path
        if shell_by_path or re.match(r"#!.*\b(ba|da|z)?sh\b", text):
            search.scan_shell(text, folder)
        else:
            search.scan_code(text, folder)
    return References(tuple(search.found.values()), search.runs_project or len(search.found) >= MAX_SCRIPTS)


class _Search:
    def __init__(self, cwd: str, env: Mapping[str, str]) -> None:
        self.found: dict[str, ScriptFile] = {}
        self.unread: deque[ScriptFile] = deque()
        self.runs_project = False
        self._cwd, self._env = cwd, env
        self._tried: set[tuple[str, bool]] = set()
        self._module_path = [each for each in env.get("PYTHONPATH", "").split(os.pathsep) if each]

    def scan_shell(self, text: str, folder: str) -> None:
        plain = _VARIABLE.sub(lambda found: self._value(found[0]), text)
        words = dict.fromkeys((*_WORD.findall(plain), *_shell_words(plain)))
        # The command may change to any folder that it names, as with `cd` or `--prefix`.
        named = (path for word in words for path in self._paths(word, [self._cwd]) if os.path.isdir(path))
        bases = list(dict.fromkeys((folder, self._cwd, *islice(named, 10))))
        self._add(words, bases, certain=False)
        for command in _commands(plain):
            self._scan_command(command, bases)
        self._add(_imports(plain), bases, certain=False)

    def scan_code(self, text: str, folder: str) -> None:
        bases = [folder, self._cwd]
        self._add((word for word in _WORD.findall(text) if word.endswith(_CODE) and "*" not in word), bases)
        self._add(_imports(text), [*bases, f"{self._cwd}/src", *self._module_path])
        for arguments in _SPAWNED.findall(text):
            self._scan_command(tuple(_WORD.findall(arguments)), bases)

    def _value(self, variable: str) -> str:
        name, _, default = variable.strip("${}").partition(":-")
        return self._env.get(name) or default

    def _scan_command(self, words: tuple[str, ...], bases: list[str]) -> None:
        if not words:
            return
        program = programs.base_name(words[0])
        self.runs_project |= bool(_PROJECT_RUNNER.match(" ".join((program, *words[1:]))))
        operands = [word for word in words[1:] if word and not word.startswith("-")]
        self._add((*_IMPLIED.get(program, ()), *_IMPLIED.get(" ".join([program, *operands[:1]]), ())), bases)
        if "/" in words[0]:
            self._add(words[:1], bases)
        elif not words[0].startswith("-"):
            # A tool that the project has installed, and the configuration that it loads as code.
            configs = (f"{name}{end}" for name in (f"{program}.config", f".{program}rc") for end in _JS)
            self._add((f"node_modules/.bin/{program}", f".venv/bin/{program}", *configs), bases)
            if (path := shutil.which(words[0], path=self._env.get("PATH", ""))) and _is_non_system(path):
                self._add([path], bases)
        if program in programs.INTERPRETERS:
            entries = (
                f"{each}{end}" for each in operands[:1] for end in ("", "/__main__.py", "/index.js", ".js")
            )
            self._add(entries, bases)
        for option, module in pairwise(words):
            if option == "-m" and program in ("python", "pypy"):
                names = (*_module_files(module), f"{module.replace('.', '/')}/__main__.py")
                self._add(names, [*bases, f"{self._cwd}/src", *self._module_path])

    def _add(self, names: Iterable[str], bases: list[str], *, certain: bool = True) -> None:
        """Records the named files as scripts. Unless `certain`, only those that look like code count."""
        for path in (path for name in names for path in self._paths(name, bases)):
            if (path, certain) in self._tried or path in self.found or len(self.found) >= MAX_SCRIPTS:
                continue
            self._tried.add((path, certain))
            is_code = certain or path.endswith(_CODE) or (os.access(path, os.X_OK) and _is_non_system(path))
            if is_code and (script := read(path)):
                self.found[path] = script
                self.unread.append(script)
                # A link outside the project may lead into it.
                if (real := os.path.realpath(path)) != path and (target := read(real)):
                    self.found[real] = target

    def _paths(self, name: str, bases: list[str]) -> Iterator[str]:
        if name.startswith("~/"):
            name = self._env.get("HOME", "") + name[1:]
        if "*" not in name:
            for base in [*(["/"] if name.startswith("/") else []), *bases]:
                yield os.path.normpath(os.path.join(base, name.lstrip("/")))
        elif (implied := name in _IMPLIED_GLOBS) or _FOLDER_OF_SCRIPTS.fullmatch(name):
            for base in bases:
                for each in islice(glob.iglob(name.lstrip("/"), root_dir=base, recursive=True), MAX_SCRIPTS):
                    path = os.path.normpath(os.path.join(base, each))
                    if implied or path.endswith(_SHELL) or os.access(path, os.X_OK):
                        yield path


def _is_non_system(program: str) -> bool:
    """Whether a program is outside the system's folders, and so may belong to a project."""
    return not os.path.realpath(program).startswith(_SYSTEM)


@lru_cache(maxsize=64)
def _commands(text: str) -> tuple[tuple[str, ...], ...]:
    """Returns the words of each simple command in a script, with and without its wrappers."""
    parts = analysis.analyse(text, Path(os.devnull), Path(os.devnull)).parts
    return tuple(dict.fromkeys(tuple(word.text for word in layer) for part in parts for layer in part.layers))


def _shell_words(text: str) -> Iterator[str]:
    """Splits a script into words as the shell would, keeping the spaces in a quoted path."""
    for line in text.splitlines():
        with suppress(ValueError):
            yield from shlex.split(line, comments=True)


def _imports(text: str) -> Iterator[str]:
    for package, names in _PYTHON_IMPORT.findall(text):
        yield from _module_files(package)
        for name in re.findall(r"(?:^|[,(])\s*([\w.]+)", names):
            yield from _module_files(f"{package}.{name}" if package.strip(".") else package + name)
    for found in _RELATIVE_IMPORT.finditer(text):
        stem = (found[1] or found[2]).removesuffix(".js")
        yield from (f"{stem}{end}" for end in (*_JS, ".rb", "/index.js", "/index.ts"))


def _module_files(module: str) -> Iterator[str]:
    """Yields the relative paths where Python would look for a module and its parent packages."""
    name = module.lstrip(".")
    path = "../" * max(0, len(module) - len(name) - 1)
    for part in filter(None, name.split(".")):
        yield from (f"{path}{part}.py", f"{path}{part}/__init__.py")
        path += f"{part}/"
