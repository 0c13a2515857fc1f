"""Git operations on the user's own repository for worktrees. Its index, stash and branches are only read."""

import os
import shutil
import stat
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from harness_server.workspace.worktrees.git import WorktreeError, git, line, split

_SUBMODULE = "160000 "
_LOCK_REASON = "A Harness session works here. `harness worktree discard` removes it."


def top_of(folder: Path) -> Path:
    """Returns the top of the checkout that holds `folder`. Raises if no worktree can be made from it."""
    try:
        top = Path(line(git(folder, "rev-parse", "--show-toplevel")))
    except WorktreeError as error:
        if "not a git repository" not in error.message:
            raise
        raise WorktreeError(
            f"{folder} is not in a git repository. Run `git init` and commit, or work without a worktree."
        ) from error
    if not folder.is_relative_to(top):
        raise WorktreeError(f"git keeps this repository's files in {top}. Start the session there.")
    if not head(top):
        raise WorktreeError(
            f"{top} has no commit yet, and a worktree needs one. "
            "`git commit --allow-empty -m start` is enough."
        )
    if folder != top and git(folder, "check-ignore", ".", ok_codes=(0, 1)):
        raise WorktreeError(
            f"git ignores {folder}, so a worktree would not hold it. Work without a worktree."
        )
    return top


def head(top: Path) -> str:
    return line(git(top, "rev-parse", "--quiet", "--verify", "HEAD", ok_codes=(0, 1)))


def git_folder(top: Path) -> Path:
    return Path(line(git(top, "rev-parse", "--absolute-git-dir")))


def link(top: Path, path: Path) -> Path:
    """Registers a linked worktree at `path`, with no files yet, and returns its git folder."""
    # A checkout would run filters. The lock keeps git from pruning it where a sandbox hides it.
    git(top, "worktree", "add", "--detach", "--no-checkout", "--lock", "--reason", _LOCK_REASON, path, "HEAD")
    source, admin_dir = git_folder(top), git_folder(path)
    # Copying the index makes `git status` in the worktree match the project's.
    for index in (source / "index", *source.glob("sharedindex.*")):
        with suppress(FileNotFoundError):
            shutil.copy2(index, admin_dir)
    return admin_dir


def unlink(admin_dir: Path, path: Path) -> None:
    """Unregisters a worktree from the repository, unless the user has moved it elsewhere."""
    with suppress(OSError):
        if is_linked(admin_dir, path):
            shutil.rmtree(admin_dir)


def is_linked(admin_dir: Path, path: Path) -> bool:
    """Whether `admin_dir` is the git folder of a worktree at `path`."""
    try:
        return os.path.normpath(admin_dir / line((admin_dir / "gitdir").read_bytes())) == str(path / ".git")
    except OSError:
        return False


def repair(top: Path, admin_dir: Path) -> None:
    """Resets a restored worktree's HEAD and index if git has pruned their objects. Its files are untouched.

    A worktree that names a missing object would make `git gc` and `git log --all` fail in the project.
    """
    env, ref = as_worktree(admin_dir), f"worktrees/{admin_dir.name}/HEAD"
    walk = ("rev-list", "--quiet", "--objects", "--indexed-objects", "--missing=allow-promisor")
    try:
        git(top, *walk, ref, "--not", "--branches", env=env)
    except WorktreeError:
        commit = head(top)
        (admin_dir / "logs/HEAD").unlink(missing_ok=True)
        git(top, "update-ref", "--no-deref", ref, commit)
        git(top, "read-tree", commit, env=env)


def as_worktree(admin_dir: Path) -> dict[str, str]:
    """Returns git variables that select a worktree's index without trusting its `.git` file."""
    return {"GIT_DIR": str(admin_dir.parent.parent), "GIT_INDEX_FILE": str(admin_dir / "index")}


def names(
    top: Path, env: Mapping[str, str], empty_repo: Mapping[str, str], untracked: bool = True
) -> Iterator[str]:
    """Yields the files that git tracks or would add, including in submodules and nested repositories.

    `empty_repo` selects an empty repository, used for a submodule whose files have none.
    """
    top = top.resolve()
    env = {**env, "GIT_WORK_TREE": str(top)}
    nested = []
    for entry in split(git(top, "ls-files", "-z", "--stage", env=env)):
        name = entry.partition("\t")[2]
        if entry.startswith(_SUBMODULE):
            nested.append(name)
        yield name
    for name in split(git(top, "ls-files", "-z", "--others", "--exclude-standard", env=env)):
        if name.endswith("/"):
            nested.append(name[:-1])
        if untracked:
            yield name
    for name in set(nested):
        if (inner := top / name).is_dir() and os.path.realpath(inner) == str(inner):
            env = {"GIT_DIR": str(inner / ".git")} if os.path.exists(inner / ".git") else empty_repo
            yield from (f"{name}/{each}" for each in names(inner, env, empty_repo, untracked))


def present(top: Path, wanted: set[str]) -> set[str]:
    """Returns the `wanted` names that exist as files or links, and are not inside a linked folder."""
    top = top.resolve()
    folders = {os.path.dirname(name) for name in wanted}
    real = {each for each in folders if os.path.realpath(top / each) == str(top / each)}
    return {name for name in wanted if os.path.dirname(name) in real and _is_file(f"{top}/{name}")}


def _is_file(path: str) -> bool:
    try:
        return stat.S_IFMT(os.lstat(path).st_mode) in (stat.S_IFREG, stat.S_IFLNK)
    except (FileNotFoundError, NotADirectoryError):
        return False
