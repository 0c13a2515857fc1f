"""The `list_files` tool, which lists the files below a folder."""

import asyncio
import os
import stat
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from harness_server.common.text import lines_within
from harness_server.permissions.access import Read
from harness_server.tools.files import ignored, paths
from harness_server.tools.tool import FOLDER_ALIASES, OUTPUT_BYTES, Aliases, Context, Output, Tool, ToolError
from harness_server.workspace import tree

MAX_LISTED = 500
# Past this many entries, a listing does not count what each folder holds, so its cost stops growing.
MAX_COUNTED = 2000


class Arguments(Struct, frozen=True):
    path: str = "."
    glob: Annotated[str, Meta(description="Such as *.py or src/**/*.{ts,tsx}")] | None = None


class _Entries(NamedTuple):
    lines: list[str]
    # Whether some lines stand for folders whose files are not listed.
    collapsed: bool
    unreadable: int


def top_level(folder: Path, ctx: Context) -> str:
    try:
        names = sorted(filter(None, tree.within_limits(tree.walk(folder, 1))))
    except tree.TooLarge:
        return "[It has too many entries to list. Use a shell command such as find.]"
    shown = [_entry(folder, name) for name in names if ctx.may_show(folder / name)]
    return _format_entries(shown, folder, ctx)


def _list(args: Arguments, ctx: Context) -> Output:
    folder = paths.resolve(args.path, ctx)
    name = paths.show(folder, ctx)
    with paths.as_tool_errors("list", folder, ctx):
        if not stat.S_ISDIR(folder.stat().st_mode):
            return Output(name)
        os.scandir(folder).close()
    try:
        entries, collapsed, unreadable = _matching(folder, args.glob, ctx) if args.glob else _all(folder, ctx)
    except tree.UnsafeIgnoreFile as error:
        raise ToolError(str(error)) from error
    except tree.TooLarge as error:
        top = top_level(folder, ctx)
        raise ToolError(f"{name} is too large to walk. Give one of these as path:\n{top}") from error
    if not entries:
        if args.glob and (only_ignored := ignored.note(folder, args.glob, ctx)):
            return Output(only_ignored)
        what = f"Nothing in {name} matches {args.glob[:200]}" if args.glob else f"{name} has no files"
        return Output(f"{what}. Ignored files are left out; ls in the shell shows them.")
    notes = ["[Deep folders are summed up. Give one as path to see into it.]"] if collapsed else []
    if unreadable:
        notes.append(f"[Left out: {unreadable} closed folders or names that are not UTF-8.]")
    return Output("\n".join([_format_entries(entries, folder, ctx), *notes]))


def _all(folder: Path, ctx: Context) -> _Entries:
    """Lists a small tree whole, and a large one down to the greatest depth that fits."""
    if (found := _if_few(tree.walk(folder))) is not None:
        return _Entries(*_collapse(_leaves(found, folder, ctx)), found.count(None))
    found = list(tree.within_limits(tree.walk(folder, depth := 1)))
    while (deeper := _down_to(folder, depth := depth + 1)) and len(deeper) > len(found):
        if len(_without_parents(deeper)) > MAX_LISTED:
            break
        found = deeper
    entries = _leaves(found, folder, ctx)
    return _Entries(entries, any(entry.endswith("/") for entry in entries), found.count(None))


def _matching(folder: Path, glob: str, ctx: Context) -> _Entries:
    listing = paths.scan(folder, glob, ctx)
    if len(listing.names) > MAX_COUNTED:
        names = _without_parents(listing.names)
        if cut := _collapse_uncounted(names, lambda name: ctx.may_show(folder / name)):
            entries = [name if name.endswith("/") else _entry(folder, name) for name in cut]
            return _Entries(entries, any(name.endswith("/") for name in cut), listing.unreadable)
    return _Entries(*_collapse(_leaves(listing.names, folder, ctx)), listing.unreadable)


def _if_few(names: Iterator[str | None]) -> list[str | None] | None:
    found = list(islice(names, MAX_COUNTED + 1))
    return found if len(found) <= MAX_COUNTED else None


def _down_to(folder: Path, depth: int) -> list[str | None] | None:
    """Returns the names down to `depth`, or None as soon as it is clear that they are too many to list."""
    found, deepest = list[str | None](), 0
    for name in tree.walk(folder, depth):
        found.append(name)
        deepest += name is not None and name.count("/") + 1 == depth
        if deepest > MAX_LISTED or len(found) > MAX_COUNTED:
            return None
    return found


def _without_parents(found: Sequence[str | None]) -> list[str]:
    """Sorts the names. A folder's files imply the folder, so it is kept only if it has nothing to show."""
    names = sorted(filter(None, found))
    parents = {name.rpartition("/")[0] for name in names}
    return [name for name in names if name not in parents]


def _leaves(found: Sequence[str | None], folder: Path, ctx: Context) -> list[str]:
    return [_entry(folder, name) for name in _without_parents(found) if ctx.may_show(folder / name)]


def _collapse_uncounted(names: list[str], may_show: Callable[[str], bool]) -> list[str] | None:
    """Like `_collapse`, but checks only one visible file in each folder. None if no depth is of use."""
    best: dict[str, None] = {}
    for depth in range(1, max(name.count("/") for name in names) + 2):
        entries: dict[str, None] = {}
        for name in names:
            if (entry := _cut(name, depth)) not in entries and may_show(name):
                entries[entry] = None
                if len(entries) > MAX_LISTED:
                    return list(best) if len(best) > 1 else None
        best = entries
    return list(best)


def _entry(folder: Path, name: str) -> str:
    return f"{name}/" if os.path.isdir(folder / name) else name


def _collapse(names: list[str]) -> tuple[list[str], bool]:
    """Shortens a long listing by collapsing folders at the greatest depth that fits. Also says if it did."""
    if len(names) <= MAX_LISTED:
        return names, False
    best: Counter[str] = Counter()
    for depth in range(1, max(name.count("/") for name in names) + 2):
        counts = Counter(_cut(name, depth) for name in names)
        if best and len(counts) > MAX_LISTED:
            break
        best = counts
    # If one line is left, the model asked for that folder's files, so show the first ones instead.
    if len(best) == 1:
        return names, False
    whole = set(names)
    entries = [name if name in whole else f"{name} ({count:,} inside)" for name, count in best.items()]
    return entries, not whole.issuperset(best)


def _cut(name: str, depth: int) -> str:
    parts = name.split("/", depth)
    return name if len(parts) <= depth else "/".join(parts[:depth]) + "/"


def _format_entries(entries: list[str], folder: Path, ctx: Context) -> str:
    prefix = paths.prefix(folder, ctx)
    lines = lines_within((paths.one_line(prefix + entry) for entry in entries[:MAX_LISTED]), OUTPUT_BYTES)
    if rest := len(entries) - len(lines):
        lines.append(f"[{rest:,} more. Narrow the listing with path or glob.]")
    return "\n".join(lines)


TOOL = Tool(
    "list_files",
    "List the files below a folder (by default the working folder), without those that git ignores.",
    Arguments,
    lambda args, ctx: Read(paths.resolve(args.path, ctx)),
    lambda args, ctx: paths.propose_read("List the files in", args.path, ctx),
    lambda args, ctx: asyncio.to_thread(_list, args, ctx),
    kind="search",
    verb="List",
    hook_names=("Glob",),
    hook_arguments={"glob": "pattern"},
    aliases=Aliases(
        ("ls", "list", "list_dir", "list_directory", "find"),
        FOLDER_ALIASES | {"pattern": "glob"},
        ignored=("limit", "depth"),
        defaults={"recursive": (True,), "ignore": ([],), "offset": (0, 1)},
    ),
)
