"""Extracts the inner command from wrappers such as `env`, `sudo`, `xargs` and `bash -c`."""

import re
from collections.abc import Sequence

from msgspec import Struct, field

from harness_server.common.regex import lazy_regex
from harness_server.permissions.shell.options import Arguments, split
from harness_server.permissions.shell.programs import SHELLS
from harness_server.permissions.shell.words import Word

# A placeholder for the arguments that xargs appends to its command.
INPUT = Word("...", known=False, splits=True)

# Variables that change how output looks, and not what runs.
_COSMETIC = lazy_regex(
    r"(LANG|LANGUAGE|LC_\w+|TZ|TERM|COLUMNS|NO_COLOR|FORCE_COLOR|CI|PYTHONUNBUFFERED)=|(GIT_)?PAGER=(cat)?$"
)


class Wrapper(Struct, frozen=True):
    # Options that do not change the inner command: `flags` take no value, `valued` take one.
    flags: str = ""
    valued: str = ""
    # `altering` are the other options with a value. `chdir` options set the working folder.
    altering: str = ""
    chdir: str = ""
    # How many operands come before the inner command.
    skip: int = 0
    # Whether the inner command behaves just as it would without the wrapper.
    transparent: bool = True
    # Whether the wrapper joins its operands and passes them to a shell.
    joins: bool = False


_PYTHON_RUNNER = Wrapper(
    altering="-p --python --with --from --extra --group --package --project --env-file",
    chdir="--directory",
    transparent=False,
)
_NODE_RUNNER = Wrapper(altering="-p --package --filter", transparent=False)
_AS_ANOTHER_USER = Wrapper(
    altering="-u -g -h -p -C -R -T -U --user --group", chdir="-D --chdir", transparent=False
)

WRAPPERS = {
    "env": Wrapper(altering="-u -a -P --unset --argv0", chdir="-C --chdir"),
    "command": Wrapper("-p"),
    "builtin": Wrapper(),
    "exec": Wrapper(altering="-a"),
    "nohup": Wrapper(),
    "time": Wrapper("-p -v", "-f --format", "-o --output"),
    "nice": Wrapper("-0 -1 -2 -3 -4 -5 -6 -7 -8 -9", "-n --adjustment"),
    "ionice": Wrapper("-t", "-c -n --class --classdata"),
    "timeout": Wrapper("-v --foreground --preserve-status", "-s -k --signal --kill-after", skip=1),
    "stdbuf": Wrapper("", "-i -o -e --input --output --error"),
    "xargs": Wrapper(
        "-0 -r -t -x --null --no-run-if-empty",
        "-I -n -P -L -d -s -E --max-args --max-procs --delimiter --max-chars",
        "-a -J --arg-file --process-slot-var",
    ),
    "eval": Wrapper(joins=True),
    "watch": Wrapper(altering="-n --interval", transparent=False, joins=True),
    "git submodule foreach": Wrapper(transparent=False, joins=True),
    "flock": Wrapper(altering="-w -E --timeout", skip=1, transparent=False),
    "strace": Wrapper(altering="-e -o -s", transparent=False),
    **dict.fromkeys(("taskset", "chroot", "chrt"), Wrapper(skip=1, transparent=False)),
    **dict.fromkeys(("sudo", "doas"), _AS_ANOTHER_USER),
    **dict.fromkeys(("uv run", "uv tool run", "uvx", "pipx run"), _PYTHON_RUNNER),
    **dict.fromkeys(("poetry run", "pipenv run", "pdm run"), _PYTHON_RUNNER),
    **dict.fromkeys(("npx", "bunx", "npm exec"), _NODE_RUNNER),
    **dict.fromkeys(("pnpm exec", "pnpm dlx", "yarn exec", "yarn dlx"), _NODE_RUNNER),
    **dict.fromkeys(("setsid", "busybox", "caffeinate", "unbuffer", "unshare"), Wrapper(transparent=False)),
    **dict.fromkeys(("xvfb-run", "bundle exec", "git bisect run"), Wrapper(transparent=False)),
}
_GIT = Wrapper(
    "-P --no-pager --no-optional-locks --literal-pathspecs",
    altering="-c --git-dir --work-tree --namespace --config-env --attr-source",
    chdir="-C",
)
# Programs that build commands, or redefine names, in ways that the analysis does not follow.
_UNFOLLOWED = {"parallel", "su", "runuser", "script", "alias", "coproc", "enable"}
# A keyword in a program's position means that the parser misread the surrounding structure.
_KEYWORDS = {
    "{", "}", "!", "if", "then", "else", "elif", "fi", "do", "done", "for", "while", "until", "case", "[[",
}  # fmt: skip


class Wrapped(Struct):
    """The command inside a wrapper, either as words or as a script."""

    words: list[Word] = field(default_factory=list)
    script: Word | None = None
    transparent: bool = True
    folders: list[Word] = field(default_factory=list)
    # The wrapper's own arguments that may be paths.
    possible_paths: list[Word] = field(default_factory=list)
    uncertainty: str | None = None


def is_assignment(word: Word) -> bool:
    return bool(re.match(r"[A-Za-z_]\w*\+?=", word.text))


def is_cosmetic(assignment: Word) -> bool:
    return assignment.known and bool(_COSMETIC.match(assignment.text))


def unwrap(name: str, words: Sequence[Word], stdin: Word | None) -> Wrapped | None:
    """Extracts the command that a wrapper program runs. Returns None if there is none to analyse."""
    texts = [word.text for word in words]
    if name in _KEYWORDS or name in _UNFOLLOWED or (name == "hash" and "-p" in texts):
        return Wrapped(uncertainty=f"what `{name}` runs is unclear")
    if name in SHELLS or name in ("source", "."):
        return _unwrap_shell(words, stdin)
    if name == "trap":
        operands = split(words).operands
        sets_handler = len(operands) > 1 and operands[0].text != "-"
        return Wrapped(script=operands[0], transparent=False) if sets_handler else None
    if name == "command" and texts[:1] in (["-v"], ["-V"]):
        return None
    if name == "git" and texts and texts[0].startswith("-"):
        return _unwrap_git(words)
    for length in range(3):
        if wrapper := WRAPPERS.get(" ".join([name, *texts[:length]])):
            return _unwrap_command(name, wrapper, words[length:])
    return None


def _strip_wrapper(wrapper: Wrapper, words: Sequence[Word]) -> tuple[Arguments, Wrapped]:
    args = split(words, f"{wrapper.valued} {wrapper.altering} {wrapper.chdir}", until_operand=True)
    inner = args.operands[wrapper.skip :]
    neutral = f"{wrapper.flags} {wrapper.valued} {wrapper.chdir}".split()
    transparent = wrapper.transparent and all(option in neutral for option, _ in args.options)
    transparent &= not any(word.splits or word.pattern for word in words[: len(words) - len(inner)])
    return args, Wrapped(inner, None, transparent, args.values(wrapper.chdir), args.values(wrapper.altering))


def _unwrap_command(name: str, wrapper: Wrapper, words: Sequence[Word]) -> Wrapped | None:
    args, wrapped = _strip_wrapper(wrapper, words)
    if name == "env" and (
        args.has("-S --split-string") or [word.text for word in wrapped.words[:1]] == ["-"]
    ):
        return Wrapped(uncertainty="what `env` runs is unclear")
    if not wrapped.words:
        return None
    if wrapped.words[0].text.startswith("-") or (wrapper is _NODE_RUNNER and args.has("-c --call")):
        return Wrapped(uncertainty=f"what `{name}` runs is unclear")
    if wrapper.joins:
        known = all(word.known and not word.pattern for word in wrapped.words)
        wrapped.script, wrapped.words = Word(" ".join(word.text for word in wrapped.words), known), []
    elif name == "xargs":
        marks = [word.text for word in args.values("-I -J --replace")]
        if not marks and args.has("-i --replace"):
            marks = ["{}"]
        filled = [
            Word(word.text, known=False) if any(mark in word.text for mark in marks) else word
            for word in wrapped.words
        ]
        wrapped.words = filled if marks else [*filled, INPUT]
    return wrapped


def _unwrap_git(words: Sequence[Word]) -> Wrapped | None:
    args, wrapped = _strip_wrapper(_GIT, words)
    if not wrapped.words:
        return None
    wrapped.words.insert(0, Word("git"))
    wrapped.possible_paths = args.values("--git-dir --work-tree")
    if any(word.text.lower().startswith(("alias.", "$")) for word in args.values("-c --config-env")):
        wrapped.uncertainty = "it defines a git alias"
    return wrapped


def _unwrap_shell(words: Sequence[Word], stdin: Word | None) -> Wrapped | None:
    # `+x` turns off what `-x` turns on.
    dashed = [
        Word("-" + word.text[1:]) if re.fullmatch(r"\+[A-Za-z]+", word.text) else word for word in words
    ]
    args = split(dashed, "-o -O --rcfile --init-file", until_operand=True)
    options = {option for option, _ in args.options}
    transparent = options <= {"-c", "-e", "-u", "-x", "-s", "-o", "-l"} and all(
        word.text == "pipefail" for word in args.values("-o")
    )
    if "-c" in options and args.operands:
        return Wrapped(script=args.operands[0], transparent=transparent, possible_paths=args.operands[1:])
    from_file = (
        args.operands and "-s" not in options and not args.operands[0].text.startswith(("/dev/", "/proc/"))
    )
    if (from_file and args.operands[0].text != "-") or options & {"--version", "--help", "-n"}:
        return None
    if stdin and not args.operands:
        return Wrapped(script=stdin, transparent=transparent)
    return Wrapped(uncertainty="a shell takes its commands from its input")
