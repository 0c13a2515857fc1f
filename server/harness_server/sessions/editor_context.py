"""Applies a session's read rules and redaction to the selections that an editor sends with a message."""

import os
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from harness_protocol.errors import InvalidParams
from harness_protocol.limits import MAX_AROUND_SELECTION, MAX_SELECTED
from harness_protocol.params import Selection
from harness_protocol.values import EditorContext
from harness_server.agent.gate import CallConfig
from harness_server.common.text import clean
from harness_server.permissions import path_rules
from harness_server.permissions.paths import is_secret, within
from harness_server.permissions.policy import Policy
from harness_server.tools.files import content


def check_size(selections: Sequence[Selection]) -> None:
    size = sum(len(text) for each in selections for text in (each.text, *each.problems))
    if size > MAX_SELECTED:
        raise InvalidParams(
            f"The selection is over the {MAX_SELECTED:,} characters that a message takes, so nothing was "
            "sent. Select less, or name the file instead.",
            kind="selection_too_large",
        )


def admit(selections: Sequence[Selection], folder: Path, config: CallConfig) -> tuple[EditorContext, ...]:
    """Returns what may be stored and sent of each selection. Does blocking I/O."""
    return tuple(_admit(each, Path(os.path.realpath(folder)), config) for each in selections)


def _admit(selection: Selection, folder: Path, config: CallConfig) -> EditorContext:
    policy, redactor = config.policy, config.redactor
    named = folder / selection.path
    real = Path(os.path.realpath(named))
    own = _in_worktree(real, policy)
    if selection.untitled:
        path, source = selection.path, "untitled"
    else:
        path = clean(str(own.relative_to(folder) if within(own, folder) else own))
        source = "file" if own == real else "project"
    path, first, last = redactor.redact(path), selection.start_line, selection.end_line
    lines = f":{first}-{last}" if last and last != first else f":{first}" if first else ""
    context = EditorContext(path + lines, path, first, last, source=source)
    if not (selection.text or selection.problems):
        return context
    # A rule may name a link, or what it leads to.
    link = Path(os.path.realpath(named.parent)) / named.name
    names = dict.fromkeys((own, real, _in_worktree(link, policy), Path(os.path.normpath(named))))
    reason = next(filter(None, (_why_withheld(name, policy) for name in names)), None)
    if policy.confined and not selection.untitled and not within(own, policy.root):
        reason = reason or "it is outside the project"
    if reason:
        return replace(context, label=f"{context.label} (text not sent: {reason})", withheld=reason)
    before, text, after = map(_unix_lines, (selection.before, selection.text, selection.after))
    if not (before or after or selection.untitled):
        before, after = _around_on_disk(real, text, first or 1)
    problems = tuple(map(redactor.redact, selection.problems))
    return replace(context, text=redactor.redact_part(before, text, after), problems=problems)


def _in_worktree(path: Path, policy: Policy) -> Path:
    """Returns the session's own copy of a project's file, which differs if it has a worktree."""
    if policy.project and within(path, policy.project) and not within(path, policy.root):
        return policy.root / path.relative_to(policy.project)
    return path


def _why_withheld(path: Path, policy: Policy) -> str | None:
    """Says why a file's text stays back. No mode lifts that, since an editor attaches a selection unasked."""
    if rule := policy.tool_rule("deny", "read_file") or path_rules.restricting_rule(path, False, policy):
        return f"{rule} covers it"
    if policy.hides(path) or (within(path, policy.state) and not within(path, policy.root)):
        return "it is hidden from the session"
    guards = list(path_rules.guards_on(path, False, policy, (path.parent,)))
    if is_secret(path) and not path_rules.allowing_rule(path, False, guards, policy):
        return "it may hold secrets"
    return None


def _around_on_disk(path: Path, text: str, line: int) -> tuple[str, str]:
    """Returns what comes before and after a selection in its file, or nothing if the file lacks it."""
    try:
        with content.open_regular(path) as file:
            whole = _unix_lines((content.load(file)[0] or b"").decode(errors="replace"))
    except OSError:
        return "", ""
    line_start = len(whole) - len(whole.split("\n", line - 1)[-1])
    if (at := whole.find(text, line_start)) < 0 and (at := whole.find(text)) < 0:
        return "", ""
    return whole[:at][-MAX_AROUND_SELECTION:], whole[at + len(text) :][:MAX_AROUND_SELECTION]


def _unix_lines(text: str) -> str:
    return text.replace("\r\n", "\n")
