"""The `list_files` tool, which lists the files below a folder."""

import asyncio
import os
import stat
from collections import Counter
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from harness_server.common.text import lines_within
from harness_server.permissions.access import Read
from harness_server.tools.files import ignored, paths
from harness_server.tools.tool import FOLDER_ALIASES, OUTPUT_BYTES, Aliases, Context, Output, Tool, ToolError
from harness_server.workspace import tree

MAX_LISTED = 500


class Arguments(Struct, frozen=True):
    path: str = "."
    glob: Annotated[str, Meta(description="Such as *.py or src/**/*.{ts,tsx}")] | None = None


def top_level(folder: Path, ctx: Context) -> str:
    try:
        names = tree.scan(folder, depth=1).names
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
        listing = paths.scan(folder, args.glob, ctx)
    except tree.TooLarge as error:
        top = top_level(folder, ctx)
        raise ToolError(f"{name} is too large to walk. Give one of these as path:\n{top}") from error
    # A folder's files imply the folder, so it gets a line only if it has nothing to show.
    parents = {os.path.dirname(name) for name in listing.names}
    leaves = [name for name in listing.names if name not in parents and ctx.may_show(folder / name)]
    entries, collapsed = _collapse([_entry(folder, name) for name in leaves])
    if not entries:
        if args.glob and (only_ignored := ignored.note(folder, args.glob, ctx)):
            return Output(only_ignored)
        what = f"Nothing in {name} matches {args.glob[:200]}" if args.glob else f"{name} has no files"
        return Output(f"{what}. Ignored files are left out; ls in the shell shows them.")
    notes = ["[Deep folders are summed up. Give one as path to see into it.]"] if collapsed else []
    if listing.unreadable:
        notes.append(f"[Left out: {listing.unreadable} closed folders or names that are not UTF-8.]")
    return Output("\n".join([_format_entries(entries, folder, ctx), *notes]))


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
