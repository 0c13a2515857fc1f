"""Tells when a command's exit status is its answer and not a failure, as for a `grep` that finds nothing."""

import os

from harness_server.common.regex import lazy_regex
from harness_server.permissions.shell import parser
from harness_server.permissions.shell.parser import Step
from harness_server.permissions.shell.words import AnalysisError

_NO_MATCH = "no match"
_DIFFERENT = "there are differences"
# What status 1 means for programs that report errors with another status.
_ANSWERS = {
    **dict.fromkeys(("grep", "egrep", "fgrep", "zgrep", "rg", "ag", "git grep"), _NO_MATCH),
    **dict.fromkeys(("diff", "cmp", "git diff"), _DIFFERENT),
    **dict.fromkeys(("test", "[", "[[", "git merge-base"), "the answer is no"),
    **dict.fromkeys(("pgrep", "pidof"), "no such process"),
    **dict.fromkeys(("which", "command -v"), "not found"),
    "git check-ignore": "not ignored",
}
# The status of `xargs` when what it ran gave 1 to 125.
_XARGS_STATUS = 123
# These succeed, or else print an error under their own name.
_PLAIN = {"cd", "echo", "printf", "pwd", "true", "ls", "cat", "head", "tail", "wc"}
# After one of these, the status may be that of any command.
_CHANGES_FLOW = {"set", "shopt", "exit", "exec", "eval", "source", ".", "trap", "alias", "builtin"}
# Messages that look like errors, but are part of the answer.
_PART_OF_ANSWER = lazy_regex(r"cmp: EOF on |(\S*/)?which: no ")
_COUNT = lazy_regex(r"(.*:)?0")


def answer(command: str, status: int | None, output: str) -> str | None:
    """Says what a command's non-zero status means, unless it may be a real failure. Slow: use a thread."""
    if status not in (1, _XARGS_STATUS):
        return None
    try:
        steps, uncertainties = parser.parse(command)
    except (AnalysisError, RecursionError):
        return None
    if uncertainties or not steps or _changes_flow(steps) or _reports_error(steps, output):
        return None
    meanings = []
    for step in _deciding_steps(steps):
        name = _name(step)
        through_xargs = name == "xargs" and _xargs_runs_grep(step)
        if step.negated or not (through_xargs or name in _ANSWERS or name in _PLAIN):
            return None
        if name not in _PLAIN and through_xargs == (status == _XARGS_STATUS):
            meanings.append(_ANSWERS.get(name, _NO_MATCH))
    if meanings == [_NO_MATCH] and _has_errors_from_pipe(steps, output):
        return None
    return ", or ".join(dict.fromkeys(reversed(meanings))) or None


def _deciding_steps(steps: list[Step]) -> list[Step]:
    """Returns the steps that the final status can come from: the ends of the last pipelines joined by &&."""
    deciding = [steps[-1]]
    for before, step in zip(steps[-2::-1], steps[:0:-1], strict=True):
        if step.separator == "&&":
            deciding.append(before)
        elif step.separator != "|":
            break
    return deciding


def _name(step: Step) -> str:
    words = [word.text for word in step.words]
    if not words:
        # The parser keeps no words of `[[ ]]` and `(( ))`.
        return "" if step.assignments or step.redirects or step.group else "[["
    program, rest = os.path.basename(words[0]), words[1:]
    if program == "git":
        while rest and rest[0].startswith("-"):
            rest = rest[2 if rest[0] in ("-C", "-c") else 1 :]
    return f"{program} {rest[0]}" if program in ("git", "command") and rest else program


def _xargs_runs_grep(step: Step) -> bool:
    program = next((word.text for word in step.words[1:] if word.text[:1].isalpha()), "")
    return _ANSWERS.get(program) == _NO_MATCH


def _changes_flow(steps: list[Step]) -> bool:
    return any(
        _name(step) in _CHANGES_FLOW or step.group == "function" or _changes_flow(step.body) for step in steps
    )


def _reports_error(steps: list[Step], output: str) -> bool:
    programs = {"bash", "sh", "bwrap", "grep", "rg", "fatal", "error"}
    programs |= {os.path.basename(step.words[0].text) for step in steps if step.words}
    for line in output.splitlines():
        speaker, colon, _ = line.partition(": ")
        if colon and os.path.basename(speaker) in programs and not _PART_OF_ANSWER.match(line):
            return True
    return False


def _has_errors_from_pipe(steps: list[Step], output: str) -> bool:
    """In a lone pipeline whose search found nothing, any text but a count is an earlier stage's stderr."""
    stages = [step for step in steps if _name(step) != "cd"]
    is_pipeline = len(stages) > 1 and all(step.separator == "|" for step in stages[1:])
    return is_pipeline and not all(map(_COUNT.fullmatch, output.splitlines()))
