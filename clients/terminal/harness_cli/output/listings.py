"""Tables and listings that both a subcommand and a slash command of the chat print."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import Job, Session, SessionInfo
from harness.formatting import format_cost
from harness.job_commands import format_ports, running
from harness_cli.output.screen import (
    echo,
    echo_err,
    escape_line,
    format_time,
    one_line,
    print_table,
    short_id,
    warn,
)
from harness_protocol.results import ContextUse, Permissions, SettingsView
from harness_protocol.search import FoundSession
from harness_protocol.values import Grant, Hit, NoteInfo

_STATE_LABELS = {
    "awaiting_human": "needs approval",
    "awaiting_child": "delegating",
    "repair_limit": "checks failing",
    "no_credentials": "no API key",
}


def session_row(info: SessionInfo) -> tuple[str, ...]:
    verdict = None if info.verdict == "unchecked" else info.verdict
    state = (verdict or info.status) if info.stop_reason in (None, "done") else info.stop_reason or ""
    state = "awaiting_human" if info.host_approvals else state
    return (
        short_id(info.session_id),
        _STATE_LABELS.get(state, state.replace("_", " ")),
        format_time(info.updated),
        "?" if info.cost is None else format_cost(info.cost),
        one_line(Path(info.folder).name, 24) if info.folder else "-",
        one_line(("↳ " if info.parent_id else "") + (info.title or ""), 60),
    )


def show_found_session(found: FoundSession) -> None:
    """Prints a session's row, and under it each match with the `seq` of its event."""
    name, state, active, _, folder, title = session_row(found.session)
    state = "unaccepted" if found.unaccepted and state in ("idle", "verified") else state
    echo("  ".join((name, state, active, folder, title)), bold=True)
    for match in found.matches:
        echo(f"  {match.seq:>5} {match.source:<5} ", end="", dim=True)
        for index, part in enumerate(match.excerpt):
            echo(part, end="", fg="yellow" if index % 2 else None)
        echo()
    if more := found.match_count - len(found.matches):
        echo(f"        and {more:,} more", dim=True)


def mention_running_jobs(jobs: list[Job], session: Session) -> None:
    """Says which jobs outlast the command that is ending, and how to open and stop them."""
    for job in running(jobs):
        name = f"{job.number} {short_id(session.id)}"
        echo_err(f"Job {job.number} is still running: {one_line(job.command, 60)}")
        if job.ports and session.jobs.may_preview:
            echo_err(f"  It listens on {format_ports(job)}. To open it: harness jobs open {name}")
        if session.jobs.may_stop:
            echo_err(f"  To stop it: harness jobs stop {name}")


def show_context(use: ContextUse) -> None:
    rows = [*use.parts.items(), ("total", use.total)]
    whole = use.window or use.total
    cells = [(name.replace("_", " "), f"{size:7,}", f"{size / whole:5.0%}") for name, size in rows]
    print_table(("PART", " TOKENS", "SHARE"), cells)
    if use.window:
        echo(f"The window is {use.window:,} tokens, and compaction starts past {use.compacts_at:,}.")
        if use.window_note:
            echo(use.window_note)
    else:
        echo("The window's size is not known. Set `context_window` for the model.")


def show_settings(view: SettingsView, prefix: str = "", *, defaults: bool = False) -> None:
    echo(f"# {view.path}", dim=True)
    explicit = dict(flatten_settings(view.values))
    merged = (dict(flatten_settings(view.defaults)) if defaults else {}) | explicit
    if prefix and not any(key.startswith(prefix) for key in merged):
        echo(f"Nothing that starts with {prefix} is set.")
    for key, value in merged.items():
        if key.startswith(prefix) and (value is not None or prefix):
            shown = "(not set)" if value is None else json.dumps(value, ensure_ascii=False)
            echo(f"{key} = {shown}", dim=key not in explicit)
    show_settings_warnings(view)


def flatten_settings(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in table.items():
        key = prefix + (name if re.fullmatch(r"[\w-]+", name, re.ASCII) else json.dumps(name))
        if isinstance(value, dict):
            yield from flatten_settings(value, f"{key}.")
        else:
            yield key, value


def show_settings_warnings(view: SettingsView) -> None:
    for warning in view.warnings:
        warn(warning)


def show_notes(notes: list[NoteInfo], edit_command: str) -> None:
    if notes:
        rows = [(each.name, format_time(each.updated), one_line(each.first_line, 70)) for each in notes]
        print_table(("NAME", "CHANGED", "FIRST LINE"), rows)
    else:
        echo_err(f"This project has no notes. Ask the model to remember something, or use `{edit_command}`.")


def show_hits(hits: list[Hit]) -> None:
    for hit in hits:
        message = f"session {short_id(hit.session_id or '')}, the {hit.author}"
        source = f"note {hit.note}" if hit.note else message
        echo(f"{source} · {format_time(hit.time)}", bold=True)
        echo(f"  {hit.text}")
        if hit.reply:
            echo(f"  → {hit.reply}", dim=True)
    if not hits:
        echo_err("No note or session of this project has those words.")


def show_permissions(here: Permissions, grants: list[Grant], revoke_command: str) -> None:
    echo(f"Mode {here.mode}, in {here.root}")
    if here.no_sandbox:
        echo(f"There is no sandbox: {here.no_sandbox}.", fg="yellow")
    echo()
    if here.rules:
        rows = [(rule.action, escape_line(rule.text), rule.source) for rule in here.rules]
        print_table(("RULE", "", "FROM"), rows)
    else:
        echo("No rules.")
    for warning in here.warnings:
        echo(escape_line(warning), fg="yellow")
    if grants:
        echo()
        rows = [
            (
                short_id(each.grant_id),
                escape_line(each.rule),
                f"session {short_id(each.session_id)}" if each.session_id else each.root,
            )
            for each in grants
        ]
        print_table(("GRANT", "ALLOWS", "IN"), rows)
        echo_err(f"`{revoke_command} GRANT` revokes one.", dim=True)
