"""The `search` tool, which finds the lines that match a regular expression."""

import functools
import itertools
import stat
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

from harness_server.common.text import clean, clip
from harness_server.permissions.access import Read
from harness_server.redaction.lines import RedactedLines
from harness_server.tools.files import content, ignored, paths, search_gaps
from harness_server.tools.files.grep import Grep, Hit
from harness_server.tools.search_aliases import ALIASES
from harness_server.tools.threads import Deadline, run_cancellable
from harness_server.tools.tool import OUTPUT_BYTES, Context, Output, Tool, ToolError
from harness_server.workspace import tree
from harness_server.workspace.file_index import Listing

MAX_HITS = 200
_MAX_TEXT = 300
_SECONDS = 30
_NARROW = "Narrow the search with path, glob or a longer pattern."


class Arguments(Struct, frozen=True):
    pattern: Annotated[str, Meta(max_length=10_000, description="Regular expression, unless literal")]
    path: Annotated[str, Meta(description="File or folder")] = "."
    glob: Annotated[str, Meta(description="Only these files, such as *.py")] | None = None
    ignore_case: bool = False
    literal: bool = False
    context: Annotated[int, Meta(ge=0, description="Lines around each match")] = 0
    output: Literal["lines", "files", "count"] = "lines"
    limit: Annotated[int, Meta(ge=0)] = MAX_HITS


# A line of the result, and the hit that it shows. Context has none, and does not count towards the limit.
Row = tuple[str, Hit | None]


class _Results(Struct):
    lines: list[str] = []
    hits: list[Hit] = []
    # There are, or may be, more matches than these.
    partial: bool = False


def _search(args: Arguments, ctx: Context, deadline: Deadline) -> Output:
    if not args.pattern or "\n" in args.pattern or "\0" in args.pattern:
        raise ToolError("pattern must be one line, and not empty. To find files by name, use list_files.")
    path = paths.resolve(args.path, ctx)
    by_file = args.output != "lines"
    results = _Results()
    lines = results.lines
    with paths.as_tool_errors("search", path, ctx):
        grep = Grep(
            args.pattern, ctx, deadline, ignore_case=args.ignore_case, literal=args.literal, count=by_file
        )
        folder, listing = _files(path, args.glob, ctx)
        prefix = paths.prefix(folder, ctx)
        # A file that was asked for by name has passed the gate.
        may_show = functools.cache(lambda name: folder != path or ctx.may_show(folder / name))
        try:
            with closing(grep.hits(folder, listing, may_show)) as hits:
                if by_file:
                    rows = _file_rows(hits, prefix, with_counts=args.output == "count")
                else:
                    rows = _line_rows(hits, folder, prefix, args.context, ctx, deadline)
                with closing(rows):
                    _fill(results, rows, min(args.limit or MAX_HITS, MAX_HITS))
        except TimeoutError:
            results.partial = True
            text = "\n".join([*lines, f"[Stopped after {_SECONDS} s. {_NARROW}]"])
            return Output(text, failed=not lines, summary=_summary(args, path, folder, results, ctx))
    summary = _summary(args, path, folder, results, ctx)
    if args.glob and not lines and not any(map(may_show, listing.names)):
        only_ignored = ignored.note(folder, args.glob, ctx)
        text = only_ignored or f"No matches: no file fits the glob {clip(args.glob, 200)}."
        return Output(text, summary=summary)
    if folder != path:
        advice = "read_file shows the file."
    elif args.glob:
        advice = f"Only {clip(args.glob, 200)} was searched. To search all files, leave glob out."
    else:
        advice = "Ignored files, and those that you may not read, are not searched."
    notes = search_gaps.notes(grep.gaps, args.pattern, folder, listing, prefix, may_show, bool(lines))
    return Output("\n".join([*(lines or [f"No matches. {advice}"]), *notes]), summary=summary)


def _summary(args: Arguments, path: Path, folder: Path, results: _Results, ctx: Context) -> str:
    """Says where the search looked and what it found, such as "in src (*.py): 7 matches in 2 files"."""
    place = clip(paths.show(path, ctx), 200) if path != ctx.folder else "./"
    place += f" ({clip(args.glob, 80)})" if args.glob and folder == path else ""
    if not (hits := results.hits):
        return f"in {place}: {'stopped early' if results.partial else 'no matches'}"
    count = len(hits) if args.output == "lines" else sum(hit.number for hit in hits)
    files, more = len({hit.name for hit in hits}), "+" if results.partial else ""
    found = f"{count:,}{more} {'match' if count == 1 and not more else 'matches'}"
    if folder == path:
        found += f" in {files:,}{more} {'file' if files == 1 and not more else 'files'}"
    return f"in {place}: {found}"


def _fill(results: _Results, rows: Iterator[Row], limit: int) -> None:
    """Adds the rows that fit to `results`, which keeps them if the search then times out."""
    room = OUTPUT_BYTES
    for text, hit in rows:
        line = clean(text)
        room, limit = room - len(line.encode()) - 1, limit - bool(hit)
        if room < 0 or limit < 0:
            results.lines.append(f"[There are more matches. {_NARROW}]")
            results.partial = True
            return
        results.lines.append(line)
        results.hits += [hit] if hit else []


def _file_rows(hits: Iterator[Hit], prefix: str, *, with_counts: bool) -> Generator[Row, None, None]:
    files = total = 0
    for hit in hits:
        files, total = files + 1, total + hit.number
        yield paths.one_line(prefix + hit.name) + (f":{hit.number}" if with_counts else ""), hit
    if with_counts and files > 1:
        yield f"[{total:,} lines in {files:,} files.]", None


def _line_rows(
    hits: Iterator[Hit], folder: Path, prefix: str, context: int, ctx: Context, deadline: Deadline
) -> Generator[Row, None, None]:
    """Reads and redacts each line from its file, where it can be seen to be part of a private key."""
    last: tuple[str, int] | None = None
    for name, group in itertools.groupby(hits, lambda hit: hit.name):
        try:
            file = content.open_regular(folder / name)
        except OSError:
            continue  # The file was deleted after it was searched.
        with file:
            lines = RedactedLines(content.decoded(file, deadline), ctx.redactor, _MAX_TEXT + 1)
            for number, is_match in _with_context(group, context):
                if not (found := lines.get(number)):
                    break
                if context and last and last != (name, number - 1):
                    yield "--", None
                last, mark = (name, number), ":" if is_match else "-"
                yield (
                    f"{paths.one_line(prefix + name)}{mark}{number}{mark}{clip(found[0], _MAX_TEXT)}",
                    Hit(name, number) if is_match else None,
                )


def _with_context(hits: Iterator[Hit], context: int) -> Iterator[tuple[int, bool]]:
    """Yields the numbers of one file's lines to show, each once, and whether it is a match."""
    after = range(1, 1)
    for hit in hits:
        trailing = range(after.start, min(after.stop, hit.number))
        leading = range(max(trailing.stop, hit.number - context), hit.number)
        yield from ((number, False) for number in itertools.chain(trailing, leading))
        yield hit.number, True
        after = range(hit.number + 1, hit.number + 1 + context)
    yield from ((number, False) for number in after)


def _files(path: Path, glob: str | None, ctx: Context) -> tuple[Path, Listing]:
    if not stat.S_ISDIR(path.stat().st_mode):
        content.open_regular(path).close()
        return path.parent, Listing([path.name])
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
    hook_arguments={"ignore_case": "-i", "context": "-C", "limit": "head_limit"},
    aliases=ALIASES,
)
