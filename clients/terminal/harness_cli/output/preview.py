"""Prints an approval request: the tool, the reason, and a preview of the command or diff."""

import shutil
from datetime import datetime

from harness.formatting import escape_invisible, escape_preview, escape_prose, offered_rule
from harness_cli.output.screen import display_path, echo, escape_line
from harness_protocol.events import ApprovalRequested

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def format_heading(request: ApprovalRequested) -> str:
    preview = request.preview
    where = display_path(preview.path) if preview.path else ""
    if preview.cwd and not preview.path:
        folder = display_path(preview.cwd)
        where = "in this folder" if folder == "." else f"in {folder}"
    if request.sandboxed is not None:
        where += ", sandboxed" if request.sandboxed else ", NOT sandboxed"
    return escape_line(f"? {request.tool} {where}".rstrip())


def format_reason(request: ApprovalRequested) -> str:
    return escape_line(f"  {request.reason}")


def show_request(request: ApprovalRequested, *, err: bool = True) -> None:
    preview = request.preview
    echo(format_heading(request), err=err, fg="yellow", bold=True)
    echo(format_reason(request), err=err, fg="yellow")
    if preview.kind == "diff":
        show_diff(preview.text, err=err)
    else:
        # Every line gets a bar, so that none can be mistaken for Harness's own output.
        for line in escape_preview(request).split("\n"):
            echo(f"  │ {line}", err=err)
    if preview.text.count("\n") > shutil.get_terminal_size().lines - 8:
        # Repeat the heading, which a long preview has scrolled away.
        echo(f"{format_heading(request)} (it starts further up)", err=err, fg="yellow", bold=True)
    for number, choice in enumerate(request.choices or (), 1):
        echo(escape_prose(f"  {number}. {choice}").replace("\n", "\\n"), err=err)
    if rule := offered_rule(request):
        echo(escape_line(f"  allowing it for the session or project adds: {rule}"), err=err, dim=True)
    if rule := offered_rule(request, "folder"):
        echo(escape_line(f"  allowing it for the folder adds, for the session: {rule}"), err=err, dim=True)
    for mode in request.modes:
        echo(escape_line(f"  approving it with --mode {mode} carries it out in that mode"), err=err, dim=True)
    if request.expires:
        expires = datetime.fromisoformat(request.expires).astimezone()
        echo(f"  it expires at {expires:%H:%M:%S}", err=err, dim=True)


def diff_colour(line: str) -> str | None:
    return _COLOURS.get(line[:1])


def diff_lines(diff: str) -> list[str]:
    lines = diff.removesuffix("\n").split("\n")
    # In a file that is CRLF throughout, the carriage returns are only noise.
    crlf = all(line.endswith("\r") for line in lines[2:] if line[:1] in "+- ")
    return [line.removesuffix("\r") for line in lines] if crlf else lines


def show_diff(diff: str, *, err: bool = True) -> None:
    for line in diff_lines(diff):
        echo(f"  │ {escape_invisible(line)}", err=err, fg=diff_colour(line))
