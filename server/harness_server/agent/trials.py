"""Recognises a command with which the model tried its work, and what its exit status proves."""

import os
import shlex
from pathlib import Path

from harness_protocol.values import CommandRun
from harness_server.common.regex import lazy_regex
from harness_server.common.text import clip
from harness_server.permissions.shell import parser
from harness_server.permissions.shell.parser import Step
from harness_server.permissions.shell.read_only import is_reader
from harness_server.permissions.shell.words import AnalysisError
from harness_server.store.values import Trial

MAX_COMMAND = 200
# Programs that say nothing of whether the work is right.
_CHORES = {
    "cd", "export", "set", "source", ".", "echo", "printf", "true", "sleep", "tee", "git", "gh", "sed", "awk",
    "rm", "mv", "cp", "mkdir", "rmdir", "touch", "chmod", "ln", "kill", "pkill", "ls", "find", "pwd",
}  # fmt: skip
_TESTER = lazy_regex(
    r"(\w*[-_:])?(tests?|check|lint|typecheck|spec)([-_:.]\S*)?|pytest|unittest|tox|nox|jest|vitest|mocha|rspec"
    r"|phpunit|ctest|nextest|bats|mypy|pyright|tsc|eslint|flake8|pylint|clippy|vet|verify|build|shellcheck"
)
_INSTALLS = {"install", "add", "uninstall", "remove", "i"}
# What only trims a command's output, at the end of its line.
_TRIMMING = lazy_regex(r"(\s+2>&1)?(\s*\|&?\s*(tail|head|cat|tee|grep)\b[^|;&]*)*(\s*;\s*echo\b[^|;&]*)?\s*$")


def describe(command: str, cwd: Path, root: Path, *, passed: bool) -> Trial | None:
    """Returns None for a command that tries nothing, such as `git status`. Slow: use a thread."""
    steps, uncertain = _parse(command)
    if not (work := [step for step in steps if not _is_chore(step)]):
        return None
    outcome = "unknown" if uncertain or not _status_is_of_work(steps) else "passed" if passed else "failed"
    is_test = any(map(_is_test, work))
    as_check = _as_check(command, cwd, root) if is_test else None
    return Trial(CommandRun(clip(" ".join(command.split()), MAX_COMMAND), outcome), is_test, as_check)


def _parse(command: str) -> tuple[list[Step], list[str]]:
    try:
        return parser.parse(command)
    except (AnalysisError, RecursionError):
        return [], []


def _words(step: Step) -> list[str]:
    return [os.path.basename(word.text) for word in step.words]


def _is_chore(step: Step) -> bool:
    if step.group:
        return all(map(_is_chore, step.body))
    words = _words(step)
    return not words or words[0] in _CHORES or is_reader(words[0]) or bool(_INSTALLS & set(words[1:4]))


def _is_test(step: Step) -> bool:
    words = [word for word in _words(step) if not word.startswith("-")]
    return words == ["make"] or any(map(_TESTER.fullmatch, words[:4]))


def _status_is_of_work(steps: list[Step]) -> bool:
    """Whether the status is 0 just when all the work succeeded, and no later command can hide or spoil it."""
    first = next(index for index, step in enumerate(steps) if not _is_chore(step))
    pipefail = any(_words(step)[:1] == ["set"] and "pipefail" in _words(step) for step in steps[:first])
    if steps[first].separator == "||" or any(step.negated or step.group for step in steps[first:]):
        return False
    return all(
        (step.separator == "&&" and (not _is_chore(step) or _words(step)[:1] in (["echo"], ["cd"])))
        or (step.separator == "|" and pipefail and _words(step)[:1] in (["tail"], ["tee"], ["cat"]))
        for step in steps[first + 1 :]
    )


def _as_check(command: str, cwd: Path, root: Path) -> str | None:
    """Rewrites a command to run at the root, unless it does more than test."""
    if len(command := command.strip()) > MAX_COMMAND or "\n" in command or not cwd.is_relative_to(root):
        return None
    command = _TRIMMING.sub("", command, count=1)
    if (bare := command.removeprefix(f"cd {shlex.quote(str(root))} && ")) == command and cwd != root:
        bare = f"cd {shlex.quote(str(cwd.relative_to(root)))} && {command}"
    steps, uncertain = _parse(bare)
    only_tests = all(
        _words(step)[:1] in (["cd"], ["source"], ["."]) or (_is_test(step) and not _is_chore(step))
        for step in steps
    )
    is_plain = not uncertain and not any(step.negated for step in steps)
    is_plain &= all(step.separator == "&&" for step in steps[1:])
    # The offer shows the command between backticks, and must show all of it.
    is_plain &= bare.isascii() and bare.isprintable() and "`" not in bare
    # In a worktree, the root's own path would test the wrong files.
    return bare if steps and only_tests and is_plain and str(root) not in bare else None
