"""The `search` tool, which finds the lines that match a regular expression."""

import functools
import itertools
import stat
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from harness_server.common.text import clean, clip
from harness_server.permissions.access import Read
from harness_server.redaction.lines import RedactedLines
from harness_server.tools.files import content, paths, search_gaps
from harness_server.tools.files.grep import Grep, Hit
from harness_server.tools.threads import Deadline, run_cancellable
from harness_server.tools.tool import OUTPUT_BYTES, Context, Output, Tool, ToolError
from harness_server.workspace import tree

MAX_HITS = 200
_MAX_TEXT = 300
_SECONDS = 30
_NARROW = "Narrow the search with path, glob or a longer pattern."


class Arguments(Struct, frozen=True):
    pattern: Annotated[str, Meta(max_length=10_000, description="Regular expression; (?i) ignores case")]
    path: Annotated[str, Meta(description="File or folder")] = "."
    glob: Annotated[str, Meta(description="Only these files, such as *.py")] | None = None


def _search(args: Arguments, ctx: Context, deadline: Deadline) -> Output:
    if not args.pattern or "\n" in args.pattern or "\0" in args.pattern:
        raise ToolError("pattern must be one line, and not empty. To find files by name, use list_files.")
    path = paths.resolve(args.path, ctx)
    grep = Grep(args.pattern, ctx, deadline)
    lines: list[str] = []
    room = OUTPUT_BYTES
    with paths.as_tool_errors("search", path, ctx):
        folder, listing = _files(path, args.glob, ctx)
        names = listing.names
        prefix = paths.prefix(folder, ctx)
        # A file that was asked for by name has passed the gate.
        may_show = functools.cache(lambda name: folder != path or ctx.may_show(folder / name))
        try:
            with (
                closing(grep.hits(folder, names, may_show)) as hits,
                closing(_with_text(hits, folder, ctx, deadline)) as found,
            ):
                for hit, text in found:
                    line = clean(f"{paths.one_line(prefix + hit.name)}:{hit.line}:{text}")
                    room -= len(line.encode()) + 1
                    if room < 0 or len(lines) == MAX_HITS:
                        lines.append(f"[There are more matches. {_NARROW}]")
                        break
                    lines.append(line)
        except TimeoutError:
            return Output("\n".join([*lines, f"[Stopped after {_SECONDS} s. {_NARROW}]"]), failed=not lines)
    if args.glob and not names:
        return Output(f"No matches: no file fits the glob {clip(args.glob, 200)}.")
    if folder != path:
        advice = "read_file shows the file."
    elif args.glob:
        advice = f"Only {clip(args.glob, 200)} was searched. To search all files, leave glob out."
    else:
        advice = "Ignored files, and those that you may not read, are not searched."
    notes = search_gaps.notes(grep.gaps, args.pattern, folder, listing, prefix, may_show, bool(lines))
    return Output("\n".join([*(lines or [f"No matches. {advice}"]), *notes]))


def _with_text(
    hits: Iterator[Hit], folder: Path, ctx: Context, deadline: Deadline
) -> Generator[tuple[Hit, str], None, None]:
    """Reads and redacts each hit's line from its file, where it can be seen to be part of a private key."""
    for name, group in itertools.groupby(hits, lambda hit: hit.name):
        try:
            file = content.open_regular(folder / name)
        except OSError:
            continue  # The file was deleted after it was searched.
        with file:
            lines = RedactedLines(content.decoded(file, deadline), ctx.redactor, _MAX_TEXT + 1)
            for hit in group:
                if found := lines.get(hit.line):
                    yield hit, clip(found[0], _MAX_TEXT)


def _files(path: Path, glob: str | None, ctx: Context) -> tuple[Path, tree.Listing]:
    if not stat.S_ISDIR(path.stat().st_mode):
        content.open_regular(path).close()
        return path.parent, tree.Listing([path.name], 0)
    try:
        return path, paths.scan(path, glob, ctx)
    except tree.TooLarge as error:
        raise ToolError(f"{paths.show(path, ctx)} is too large to search. Give a folder in it.") from error


TOOL = Tool(
    "search",
    "Find the lines that match a pattern, as path:line:text. Files that git ignores are left out.",
    Arguments,
    lambda args, ctx: Read(paths.resolve(args.path, ctx)),
    lambda args, ctx: paths.propose_read(f"Search for {args.pattern} in", args.path, ctx),
    lambda args, ctx: run_cancellable(functools.partial(_search, args, ctx), _SECONDS),
    kind="search",
    verb="Search for",
    hook_names=("Grep",),
)
