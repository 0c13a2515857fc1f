"""Formats what an undo, redo or rewind did or asks about, and the turns that a session can be rewound to."""

import shutil
import sys
from collections import Counter
from collections.abc import Sequence

from harness import Conflict
from harness import events as ev
from harness.formatting import plural, shorten
from harness.notices import restore_actions, restore_heading
from harness_cli.output.preview import show_diff
from harness_cli.output.screen import (
    display_path,
    echo,
    echo_err,
    escape_line,
    format_time,
    print_table,
    short_id,
)
from harness_protocol.results import RewindPoint

# How many files of one kind a terminal is shown. Piped output has them all.
MAX_SHOWN = 20


def print_report(event: ev.FilesRestored) -> None:
    """Prints one line on stdout for each thing that was done, and the turn and what to do next on stderr."""
    echo_err(restore_heading(event), bold=True)
    for verb, subjects in restore_actions(event, display_path).items():
        shown = subjects[:MAX_SHOWN] if sys.stdout.isatty() else subjects
        colour = "yellow" if verb == "left" else None
        for subject in shown:
            echo(f"{verb:8}  {escape_line(subject)}", fg=colour)
        if rest := subjects[len(shown) :]:
            echo(f"{verb:8}  … {_summary(rest)}. Pipe the output, or use --json, to list them.", fg=colour)
    if isinstance(event, ev.Rewound) or (isinstance(event, ev.Undone) and (event.restored or event.git)):
        echo_err("`harness redo` takes this back.", dim=True)


def _summary(names: Sequence[str]) -> str:
    """Counts files, and names the folders that hold most of them."""
    folders = Counter(name.partition("/")[0] for name in names if "/" in name.partition(": ")[0])
    most = [f"{count:,} in {shorten(folder, 30)}/" for folder, count in folders.most_common(3)]
    return f"{len(names):,} more" + (f" ({', '.join(most)})" if most else "")


def uncertain_lines(error: Conflict, limit: int | None = MAX_SHOWN) -> list[str]:
    """A heading, and then the files of an `uncertain` conflict."""
    names = [display_path(path) for path in error.data.get("paths", ())]
    lines = [f"  {escape_line(name)}" for name in names[:limit]]
    more = [f"  … {_summary(rest)}"] if (rest := names[len(lines) :]) else []
    return ["These changed while the agent worked, but someone else may have changed them:", *lines, *more]


def print_uncertain(error: Conflict, *, with_diff: bool) -> None:
    if with_diff and (diff := error.data.get("diff")):
        show_diff(diff)
    for line in uncertain_lines(error, MAX_SHOWN if sys.stderr.isatty() else None):
        echo_err(line, fg="yellow")


def changed_files(turn: RewindPoint) -> str:
    if not turn.files:
        return "no changes"
    shown = map(display_path, turn.paths[:3])
    # The way to a file elsewhere, as in a worktree, would crowd out its name.
    near = (name.rpartition("/")[2] if name.startswith(("/", "~/", "../")) else name for name in shown)
    names = ", ".join(shorten(name, 30) for name in near)
    files = names if turn.files <= 3 else f"{plural(turn.files, 'file')}: {names}, …"
    return f"(undone) {files}" if turn.undone else files


def print_turns(turns: Sequence[RewindPoint], session_id: str) -> None:
    if not turns:
        echo_err("This session has no turn to rewind to.")
        return
    room = max(20, (shutil.get_terminal_size().columns - 24) // 2)
    rows = [
        (str(each.turn), format_time(each.time), shorten(each.text, room), shorten(changed_files(each), room))
        for each in turns
    ]
    print_table(("TURN", "STARTED", "MESSAGE", "CHANGED"), rows)
    echo_err(f"To return to just before one: harness rewind {short_id(session_id)} --turn N", dim=True)
