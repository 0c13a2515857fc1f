"""Resolves the paths that the model sends, formats those that it is shown, and explains file errors."""

import difflib
import errno
import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness_protocol.values import Preview
from harness_server.common.safe_files import RealPath
from harness_server.common.text import clean
from harness_server.permissions.access import Command, Edit, Patch, Read
from harness_server.tools.tool import Context, Proposal, ToolError
from harness_server.workspace import file_index, globs, tree
from harness_server.workspace.file_index import Listing

_MAX_PATH = 4096
_NEAR_MATCH_ENTRIES = 50_000
_ADVICE = {
    errno.ENOSPC: "Free some space, or tell the user.",
    errno.EDQUOT: "Free some space, or tell the user.",
    errno.EISDIR: "Call again with the name of a file as path.",
    errno.ENOTDIR: "A part of the path is a file, not a folder. Check it with list_files.",
    errno.EACCES: "Check its permissions with ls -l, or ask the user.",
}


def resolve(path: str, ctx: Context, *, creates: bool = False) -> Path:
    """Resolves a path from the model to a real, absolute one, which must be the one that the gate checked.

    A path in /tmp is the session's own, unless only the machine has it. A tool that `creates` its file takes
    the machine's only once the model has read that, so that an unrelated file of that name is no obstacle.
    """
    named = _absolute(path, ctx)
    real = Path(os.path.realpath(named))
    if ctx.policy and (tmp := ctx.policy.tmp):
        own = tmp.resolve(named)
        if own == tmp.folder:
            own.mkdir(0o700, parents=True, exist_ok=True)
        only_outside = tmp.holds(own) and not os.path.lexists(own) and os.path.exists(real)
        if not only_outside or (creates and clean(str(real)) not in ctx.seen):
            real = own
    return _as_decided(real, ctx)


def is_link(path: str, ctx: Context) -> bool:
    """Whether the last part of a path from the model is a symbolic link."""
    named, tmp = _absolute(path, ctx), ctx.policy and ctx.policy.tmp
    return os.path.islink(named) or bool(tmp and os.path.islink(tmp.resolve(named.parent) / named.name))


def resolve_cwd(path: str, sandboxed: bool, ctx: Context) -> tuple[Path, Path]:
    """Resolves a command's working folder. Returns it as the command knows it, and as the daemon does."""
    if not (sandboxed and ctx.policy and (tmp := ctx.policy.tmp)):
        real = _as_decided(Path(os.path.realpath(_absolute(path, ctx))), ctx)
        return real, real
    if (own := tmp.resolve(_absolute(path, ctx))) == tmp.folder:
        own.mkdir(0o700, parents=True, exist_ok=True)
    return _as_decided(tmp.name_of(own), ctx), own


def _absolute(path: str, ctx: Context) -> Path:
    if "\0" in path or len(path) > _MAX_PATH:
        raise ToolError("That is not a path: it has a NUL character or is too long. Send a plain path.")
    if (path == "~" or path.startswith("~/")) and (home := ctx.env.get("HOME")):
        path = home + path[1:]
    return ctx.folder / os.path.expanduser(path)


def _as_decided(real: Path, ctx: Context) -> RealPath:
    match ctx.access:
        case Read(decided) | Edit(decided) | Command(cwd=decided) if decided != real:
            raise ToolError(
                f"The path no longer leads to {show(decided, ctx)}, because a link has changed since the "
                "call was allowed. Nothing was done. Check the path, then call again."
            )
        case Patch(allowed) if real not in allowed:
            raise ToolError(
                "A link has changed since the call was allowed. Check the paths, then call again."
            )
    return RealPath(real)


def show(path: Path, ctx: Context) -> str:
    """Formats a path for the model, relative to the session's folder if it is inside."""
    folder, path = os.path.realpath(ctx.folder), ctx.policy.name_of(path) if ctx.policy else path
    name = str(path.relative_to(folder) if path.is_relative_to(folder) else path)
    return clean(f"./{name}" if name.startswith("~") else name)


def prefix(folder: Path, ctx: Context) -> str:
    """Returns the folder's path as shown to the model, ready to be put before its entries' names."""
    name = show(folder, ctx)
    return "" if name == "." else name.rstrip("/") + "/"


def one_line(name: str) -> str:
    """Escapes newlines in a file name, so that it cannot pose as several entries of a listing."""
    return name.replace("\n", "\\n")


@contextmanager
def as_tool_errors(verb: str, path: Path, ctx: Context) -> Iterator[None]:
    """Turns an `OSError` or a timeout into a `ToolError` that says what the model can do next."""
    try:
        yield
    except FileNotFoundError as error:
        near = " or ".join(_near_matches(path, ctx))
        advice = f"Did you mean {near}?" if near else "To see what does, call list_files with no path."
        raise ToolError(f"{show(path, ctx)} does not exist. {advice}") from error
    except TimeoutError as error:
        advice = "Ask for less of it, or use a shell command."
        raise ToolError(f"It took too long to {verb} {show(path, ctx)}. {advice}") from error
    except OSError as error:
        advice = _ADVICE.get(error.errno or 0, "Try another path, or tell the user.")
        raise ToolError(f"Could not {verb} {show(path, ctx)}: {error.strerror}. {advice}") from error


def propose_read(verb: str, path: str, ctx: Context) -> Proposal:
    """Builds the approval preview for a read. A missing path fails here, before anyone is asked."""
    real = resolve(path, ctx)
    with as_tool_errors("read", real, ctx):
        real.stat()
    name = clean(str(real))
    shown = clean(str(ctx.policy.name_of(real))) if ctx.policy else name
    # The fingerprint makes the approval stale if a symlink is changed to point elsewhere.
    return Proposal(Preview("text", f"{verb} {shown}", path=name), fingerprint=name)


def relative_glob(folder: Path, glob: str, ctx: Context) -> str:
    """Makes a glob start at `folder`. Models often write it from the session's, whatever `path` is."""
    for start in (f"{folder}/", f"{show(folder, ctx)}/", "./"):
        if glob.startswith(start):
            return glob[len(start) - 1 :]
    return glob


def scan(folder: Path, glob: str | None, ctx: Context) -> Listing:
    """Lists the files below `folder` that match `glob`. Raises `tree.TooLarge`."""
    try:
        listing = file_index.listing(folder)
    except tree.UnsafeIgnoreFile as error:
        raise ToolError(str(error)) from error
    if listing.is_cut:
        raise tree.TooLarge
    if not glob:
        return listing
    try:
        names = globs.matching(listing, relative_glob(folder, glob, ctx))
    except ValueError as error:
        raise ToolError(str(error)) from error
    return Listing(names, listing.kinds, listing.unreadable)


def _near_matches(wanted: Path, ctx: Context) -> list[str]:
    root = Path(os.path.realpath(ctx.root))
    by_name: dict[str, list[str]] = {}
    for name in filter(None, itertools.islice(tree.walk(root), _NEAR_MATCH_ENTRIES)):
        by_name.setdefault(os.path.basename(name).lower(), []).append(name)

    def shared_folders(path: Path) -> int:
        same = map(str.__eq__, path.parent.parts[::-1], wanted.parent.parts[::-1])
        return sum(itertools.takewhile(bool, same))

    for close in difflib.get_close_matches(wanted.name.lower(), by_name, n=10, cutoff=0.75):
        paths = sorted((root / name for name in sorted(by_name[close])), key=shared_folders, reverse=True)
        allowed = (path for path in paths if ctx.may_show(path))
        if best := [show(path, ctx) for path in itertools.islice(allowed, 3)]:
            return best
    return []
