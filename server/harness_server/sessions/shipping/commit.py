"""Commits chosen files through an index of its own, so that whatever else is staged stays staged."""

import asyncio
import shutil
import tempfile
from collections.abc import Awaitable, Callable, Collection
from contextlib import ExitStack, suppress
from pathlib import Path

from harness_protocol import events as ev
from harness_protocol.errors import Conflict
from harness_server.common.file_list import readable_list
from harness_server.common.text import clean, clip, plural
from harness_server.sessions.shipping.checkout import Repository
from harness_server.sessions.shipping.runner import GitFailed, GitRunner
from harness_server.sessions.shipping.selection import Selection
from harness_server.state.file_changes import enclosing
from harness_server.workspace.worktrees.git import WorktreeError, git, joined, line, split

_NOTHING = "Nothing was committed."
_CAUSES = {
    "Please tell me who you are|empty ident name": "Git does not know who you are. "
    "On the daemon's machine, run `git config --global user.name NAME` and `git config --global user.email "
    "ADDRESS`.",
    "failed to sign|failed to write commit object": "Git could not sign or write the commit. It has no "
    "terminal here to ask for a passphrase, so unlock your key in its agent first.",
    "nothing (added )?to commit|no changes added to commit": "The chosen files are as in the last commit.",
}
_REFUSED = "Git or one of its hooks refused. Fix what it reports, and commit again."
_INDEX_RETRY_SECONDS = (0, 0.2, 1, 3)


def require_new_branch(repo: Repository, name: str) -> None:
    repo.require_branch_name(name)
    for ref in line(repo.read("for-each-ref", "--format=%(refname:strip=2)", "refs/heads")).splitlines():
        if f"{ref}/".startswith(f"{name}/") or name.startswith(f"{ref}/"):
            raise Conflict(clean(f"There is already a branch {ref}. Choose another name."), kind="git")


async def commit(
    runner: GitRunner,
    repo: Repository,
    selection: Selection,
    message: str,
    new_branch: str | None,
    require_unchanged: Callable[[], Awaitable[object]],
) -> ev.GitResult:
    """Commits on the checkout's HEAD, or on `new_branch`, which is made only if the commit succeeds."""
    index, folder = runner.temp / "index", selection.folder
    with ExitStack() as stack:
        env, options = await asyncio.to_thread(_prepare, stack, repo, selection, index, bool(new_branch))

        async def run(*arguments: str, feed: bytes = b"") -> bool:
            return await runner.run(folder, env, *options, *arguments, feed=feed)

        def read(*arguments: str) -> str:
            where = {name: value for name, value in env.items() if name.startswith("GIT_")}
            return line(git(folder, *arguments, env=where, ok_codes=(0, 1)))

        removed = joined(each.name for each in selection.chosen if not each.new)
        added = joined(each.name for each in selection.chosen if each.new)
        if not (
            await run("read-tree", *(("--reset", selection.parent) if selection.parent else ("--empty",)))
            and await run("update-index", "--force-remove", "-z", "--stdin", feed=removed)
            and await run("update-index", "--add", "-z", "--stdin", feed=added)
        ):
            raise runner.failure(_NOTHING, {}, "Git could not stage the files.")
        # A file that was saved while it was being staged is not the one that was shown.
        await require_unchanged()
        shown = await asyncio.to_thread(read, "write-tree")
        staged = [] if new_branch else await asyncio.to_thread(_stage_ahead, repo, selection, shown)
        succeeded = await run("commit", "--quiet", "--cleanup=whitespace", "--file=-", feed=message.encode())
        made = await asyncio.to_thread(read, "rev-parse", "-q", "--verify", "HEAD")
        # A stopped `post-commit` hook leaves a commit. A HEAD that someone else has moved is not one.
        if made == (selection.parent or "") or not (
            succeeded
            or await asyncio.to_thread(lambda: read("write-tree") == read("rev-parse", "HEAD^{tree}"))
        ):
            failure = runner.failure(_NOTHING, _CAUSES, _REFUSED)
            if staged and not await _retried(lambda: _reset_index(repo, repo.resolve("HEAD"), staged)):
                raise GitFailed(f"{failure.message} The chosen files are still staged.")
            raise failure
    by_hooks = await asyncio.to_thread(_differences, repo, shown, made)
    names = [each.name for each in selection.chosen]
    if new_branch:
        await asyncio.to_thread(_create_branch, repo, new_branch, made)
        where, after = f"the new branch {new_branch}", " The worktree and your checkout are as they were."
    else:
        where, after = selection.branch or "a detached HEAD", await _update_index(repo, shown, made, names)
    if by_hooks:
        after += f" Git's hooks changed {readable_list(by_hooks, None)} in the commit."
    subject = clip(
        line(await asyncio.to_thread(repo.read, "log", "-1", "--no-show-signature", "--format=%s", made)), 200
    )
    paths = tuple(map(clean, dict.fromkeys((*names, *by_hooks))))
    text = f"Committed {plural(len(paths), 'file')} to {where} as {made[:8]}, “{subject}”.{after}"
    branch = new_branch or selection.branch
    return ev.GitResult(
        "branch" if new_branch else "commit",
        "ok",
        clean(text),
        commit=made,
        branch=branch and clean(branch),
        paths=paths[:1000],
    )


def _prepare(
    stack: ExitStack, repo: Repository, selection: Selection, index: Path, detached: bool
) -> tuple[dict[str, str], tuple[str, ...]]:
    """Returns the variables and options of a commit. A `detached` one gets a HEAD of its own too."""
    env = repo.env | {"GIT_INDEX_FILE": str(index)}
    if not detached:
        if (lock := repo.git_folder / "index.lock").exists():
            raise GitFailed(f"{_NOTHING} Another git is at work here. If none is, delete {lock}.")
        # The copy's time stamps spare git from reading every file.
        with suppress(FileNotFoundError):
            shutil.copy2(repo.git_folder / "index", index)
        return env, ()
    # It lies in the repository, so that config which is included by `gitdir` applies.
    own = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="harness-", dir=repo.common_folder)))
    (own / "HEAD").write_text(f"{selection.parent}\n")
    (own / "commondir").write_text("..\n")
    env |= {
        "GIT_DIR": str(own),
        "GIT_COMMON_DIR": str(repo.common_folder),
        "GIT_WORK_TREE": str(selection.folder),
    }
    # A worktree lacks the hooks that git ignores, such as Husky's. Until the branch exists, gc must not run.
    return env, (
        "-c",
        f"core.hooksPath={repo.hooks_folder()}",
        "-c",
        "gc.auto=0",
        "-c",
        "maintenance.auto=false",
    )


def _differences(repo: Repository, old: str, new: str) -> list[str]:
    return split(repo.read("diff-tree", "-r", "-z", "--name-only", "--no-renames", old, new))


def _create_branch(repo: Repository, name: str, made: str) -> None:
    try:
        repo.read("update-ref", "-m", "branch: from a worktree", f"refs/heads/{name}", made, "")
    except WorktreeError as error:
        raise GitFailed(
            f"The commit {made[:12]} was made, but not its branch. Run `git branch NAME {made[:12]}`. "
            f"{error.message}"
        ) from error


def _stage_ahead(repo: Repository, selection: Selection, shown: str) -> list[str]:
    """Stages the chosen files in the user's index too, and returns their names.

    If the daemon died after the commit, an index left behind would stage the commit's reversal.
    """
    own = _staged(repo, selection.parent) if selection.parent else set(split(repo.read("ls-files", "-z")))
    # What the user has staged must outlast a failure, also where a file and a folder have swapped places.
    folders = {str(folder) for name in own for folder in Path(name).parents}
    names = [each.name for each in selection.chosen]
    names = [name for name in names if not (name in own or name in folders or enclosing(name, own))]
    with suppress(WorktreeError):
        _reset_index(repo, shown, names)
        return names
    return []


async def _update_index(repo: Repository, shown: str, made: str, names: list[str]) -> str:
    """Brings the committed files up to date in the user's index. Returns a warning if it cannot."""

    def update() -> None:
        # A file that a hook added keeps whatever the user had staged of it.
        _reset_index(repo, made, {*names, *(set(_differences(repo, shown, made)) - _staged(repo, shown))})

    if await _retried(update):
        return ""
    return " Git's index could not be updated: run `git reset -- FILE` for each committed file."


def _staged(repo: Repository, tree: str) -> set[str]:
    return set(split(repo.read("diff-index", "--cached", "-z", "--name-only", "--no-renames", tree)))


def _reset_index(repo: Repository, tree: str | None, names: Collection[str]) -> None:
    """Makes the named entries of the user's index as they are in `tree`."""
    wanted, rows = set(names), split(repo.read("ls-tree", "-r", "-z", tree)) if tree else []
    present = {name: row for row in rows if (name := row.partition("\t")[2]) in wanted}
    repo.read("update-index", "--force-remove", "-z", "--stdin", feed=joined(wanted - present.keys()))
    repo.read("update-index", "-z", "--index-info", feed=joined(present.values()))


async def _retried(change_index: Callable[[], None]) -> bool:
    """Returns whether the change was made. Another git, such as an editor's, may hold the lock briefly."""
    for seconds in _INDEX_RETRY_SECONDS:
        await asyncio.sleep(seconds)
        with suppress(WorktreeError):
            await asyncio.to_thread(change_index)
            return True
    return False
