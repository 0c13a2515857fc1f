"""Compares a commit with another or with the working tree, and runs nothing that git's config names.

Git only lists the files and gives their stored bytes. The diff is made here, so that each file is redacted
whole. Does blocking I/O.
"""

import errno
import io
import os
import stat
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct, field

from harness_protocol.errors import InvalidParams
from harness_server.common.diff import quote_path
from harness_server.common.safe_files import read_at_most, real_folder
from harness_server.common.text import clean
from harness_server.workspace import git_status
from harness_server.workspace.checkpoints import FileChange, patches
from harness_server.workspace.worktrees.git import git, line, split

HIDDEN = "the rules keep it from the model"
TOO_LARGE = "the diff is too large"
MAX_FILE_BYTES = 2_000_000
# Each file costs a git process or two, so those past this many are only named.
MAX_FILES = 400
_SECONDS = 60
SUBMODULE = 0o160000


class Side(Struct, frozen=True):
    """One version of a file. Without a `blob`, it is the one in the working tree."""

    name: str
    mode: int = 0
    blob: str | None = None


class Change(Struct, frozen=True):
    name: str
    old: Side | None
    new: Side | None
    # The change as it is staged, to show if the working tree has since gone back to `old`.
    staged: "Change | None" = None


class Comparison(Struct):
    diff: str = ""
    # The files in `diff`, and why each other changed file is not.
    shown: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)


def run(top: Path, *arguments: str, ok_codes: tuple[int, ...] = (0,)) -> bytes:
    """Runs a git command that reads no file of the working tree."""
    env = git_status.OFFLINE | {"GIT_WORK_TREE": str(top)}
    return git(top, *arguments, env=env, ok_codes=ok_codes, seconds=_SECONDS)


def require_repository(top: Path) -> None:
    if not os.path.lexists(top / ".git"):
        message = f"{top} is not in a git repository, so there is nothing to compare with. Run `git init`."
        raise InvalidParams(message, kind="no_repository")


def resolve(top: Path, ref: str) -> str | None:
    """Returns the id of the commit that `ref` names, if it names one."""
    if ref.startswith(("-", "^")) or not ref.isprintable() or len(ref) > 1000:
        return None
    # Only a broken repository fails this, so that 128 below means a bad ref, such as a missing upstream.
    run(top, "rev-parse", "--git-dir")
    arguments = "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}"
    return line(run(top, *arguments, ok_codes=(0, 1, 128))) or None


def changes(top: Path, base: str | None, head: str | None) -> list[Change]:
    """Lists what differs between `base`, or nothing, and `head`, or the working tree with its new files."""
    base = base or line(run(top, "hash-object", "-t", "tree", "--stdin"))
    if head:
        return _parse(run(top, "diff-tree", "-r", "--raw", "-z", "-M", base, head, "--"))
    found = {
        each.name: each
        for each in _parse(run(top, "diff-index", "--cached", "--raw", "-z", "-M", base, "--"))
    }
    unstaged = [name for status, name in git_status.uncommitted(top, _SECONDS, "all") if status[1] != " "]
    listed = versions_in(top, base) if unstaged else {}
    for name in (each.removesuffix("/") for each in unstaged):
        old = found[name].old if name in found and found[name].old else listed.get(name)
        new = Side(name) if os.path.lexists(top / name) else None
        found[name] = Change(name, old, new, found.get(name))
    # New files go last, since they may be a build's output, which must not crowd out the rest.
    return sorted((each for each in found.values() if each.old or each.new), key=_order)


def _order(change: Change) -> tuple[bool, str]:
    return bool(not change.old and change.new and not change.new.blob), change.name


def versions_in(top: Path, tree: str) -> dict[str, Side]:
    entries = (entry.split(" ", 2) for entry in split(run(top, "ls-tree", "-r", "-z", tree)))
    rows = ((mode, *rest.split("\t", 1)) for mode, _, rest in entries)
    return {name: Side(name, int(mode, 8), blob) for mode, blob, name in rows}


def _parse(raw: bytes) -> list[Change]:
    fields, found = iter(split(raw)), []
    for header in fields:
        old_mode, new_mode, old_blob, new_blob, status = header[1:].split()
        old_name = next(fields)
        name = next(fields) if status[0] in "RC" else old_name
        old = Side(old_name, int(old_mode, 8), old_blob) if int(old_mode) else None
        found.append(Change(name, old, Side(name, int(new_mode, 8), new_blob) if int(new_mode) else None))
    return found


def compare(
    top: Path,
    changed: list[Change],
    limit: int,
    may_show: Callable[[Path], bool],
    redact: Callable[[str], str],
) -> Comparison:
    """Makes a diff of at most `limit` bytes. A file is in it whole, or else is named as left out."""
    result, parts = Comparison(), []
    for index, change in enumerate(changed):
        name = redact(clean(change.name))
        if not all(may_show(top / side.name) for side in (change.old, change.new) if side):
            result.left_out[name] = HIDDEN
            continue
        try:
            patch = _patch(top, change, redact) if index < MAX_FILES else None
        except OSError as error:
            too_large = error.errno == errno.EFBIG
            result.left_out[name] = TOO_LARGE if too_large else f"it cannot be read ({error.strerror})"
            continue
        if patch is None or (size := len(patch.encode())) > limit:
            result.left_out[name] = TOO_LARGE
        elif patch:
            limit -= size
            parts.append(patch)
            result.shown.append(name)
    result.diff = "".join(parts)
    return result


def _patch(top: Path, change: Change, redact: Callable[[str], str]) -> str | None:
    """Returns one file's diff, or None if its versions are too large to compare."""
    (old_mode, old), (new_mode, new) = (_read(top, side) for side in (change.old, change.new))
    # Git may store with LF what it checks out with CRLF.
    if change.new and not change.new.blob and old and b"\r" not in old:
        new = new if (converted := new.replace(b"\r\n", b"\n")) == old else converted
    contents = {"old": old, "new": new}
    before = f"{old_mode:o} old" if old_mode else None
    after = f"{new_mode:o} {'old' if old_mode and old == new else 'new'}" if new_mode else None
    file = FileChange(str(top / change.name), before, after)
    text = patches.render(lambda key: io.BytesIO(contents[key]), top, [file], 4 * MAX_FILE_BYTES, redact)
    if patches.is_truncated(text) or "\nLarge files " in text:
        return None
    if change.old and change.old.name != change.name:
        a, b = quote_path(f"a/{change.name}"), quote_path(f"b/{change.name}")
        moved = clean(f"diff --git {a} {b}\nrename from {quote_path(change.old.name)}\n")
        return moved + text.partition("\n")[2]
    return _patch(top, change.staged, redact) if change.staged and not text else text


def _read(top: Path, side: Side | None) -> tuple[int, bytes]:
    """Returns a version's mode, which is 0 if there is none, and its bytes. Follows no link."""
    if not side:
        return 0, b""
    if side.mode == SUBMODULE:
        return side.mode, f"Subproject commit {side.blob}\n".encode()
    if side.blob:
        if int(run(top, "cat-file", "-s", side.blob)) > MAX_FILE_BYTES:
            raise OSError(errno.EFBIG, "it is too large")
        return side.mode, run(top, "cat-file", "blob", side.blob)
    path = top / side.name
    with real_folder(path.parent) as folder:
        mode = os.lstat(path.name, dir_fd=folder).st_mode
        if stat.S_ISLNK(mode):
            return stat.S_IFLNK, os.fsencode(os.readlink(path.name, dir_fd=folder))
        if stat.S_ISDIR(mode) and not os.path.lexists(path / ".git"):
            return 0, b""
        if not stat.S_ISREG(mode):
            raise OSError(
                errno.EINVAL, "it is a repository of its own" if stat.S_ISDIR(mode) else "it is no file"
            )
        data = read_at_most(path.name, MAX_FILE_BYTES, os.O_NOFOLLOW, folder)
    return (0o100755 if mode & stat.S_IXUSR else 0o100644), data
