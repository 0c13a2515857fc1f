"""Works out what a push would send, and pushes exactly that, never by force."""

import asyncio
from contextlib import suppress

from msgspec import Struct

from harness_protocol import events as ev
from harness_protocol.errors import InvalidParams, NotFound
from harness_server.common.text import clean, clip, plural
from harness_server.sessions.shipping.checkout import Repository
from harness_server.sessions.shipping.runner import GitFailed, GitRunner, without_login
from harness_server.workspace.worktrees.git import WorktreeError, line

MAX_COMMITS_NAMED = 200
_NOTHING = "Nothing was pushed."
_CAUSES = {
    r"\[rejected\]": "The remote's branch has commits that yours lacks, and Harness never forces a push. "
    "Pull them in, then push again.",
    r"\[remote rejected\]": "The remote refused it, as it does for a protected branch. Its reason is in "
    "git's output.",
    r"terminal prompts disabled|Authentication failed|Permission denied \(|Host key verification failed": (
        "Git could not sign in, and cannot ask here. On the daemon's machine, set up a credential helper or "
        "an SSH agent, and push once by hand."
    ),
    "returned error: 403": "The remote refused this account. Check that it may write there.",
    "Could not read from remote|unable to access": "The remote cannot be reached. Check its address.",
}
_REFUSED = "Git or its pre-push hook refused. Fix what it reports, and push again."


class Outgoing(Struct, frozen=True):
    remote: str
    urls: list[str]
    branch: str
    tip: str
    # The ids of the commits that the remote lacked at the last fetch, the latest first.
    commits: list[str]
    is_new: bool
    remotes: list[str]

    @property
    def address(self) -> str:
        return clean(", ".join(without_login(url).partition("?")[0] for url in self.urls))


def outgoing(repo: Repository, branch: str | None, remote: str | None) -> Outgoing:
    """Finds what a push of a branch would send, without contacting the remote. Does blocking I/O."""
    if not (branch := branch or repo.branch()):
        raise InvalidParams(
            "HEAD is detached, so there is no branch to push. Make one: `git switch -c NAME`."
        )
    repo.require_branch_name(branch)
    if not (tip := repo.resolve(f"refs/heads/{branch}")):
        raise NotFound(f"There is no commit on a branch {branch}. Commit first, or name another branch.")
    if not (remotes := line(repo.read("remote")).splitlines()):
        raise NotFound("This repository has no remote. Add one with `git remote add origin ADDRESS`.")
    settings = {key: value for _, key, value in repo.config()}
    keys = f"branch.{branch}.pushremote", "remote.pushdefault", f"branch.{branch}.remote"
    usual = (*(settings.get(key, "") for key in keys), "origin", remotes[0])
    remote = remote or next(each for each in usual if each in remotes)
    if remote not in remotes:
        raise NotFound(clean(f"There is no remote {remote}. There is: {', '.join(remotes)}."))
    urls = line(repo.read("remote", "get-url", "--push", "--all", "--", remote)).splitlines()
    known = repo.resolve(f"refs/remotes/{remote}/{branch}")
    commits = line(repo.read("rev-list", tip, "--not", known or f"--remotes={remote}", "--")).split()
    return Outgoing(remote, urls, branch, tip, commits, not known, remotes)


def subjects(repo: Repository, found: Outgoing) -> list[str]:
    if not (named := found.commits[:MAX_COMMITS_NAMED]):
        return []
    text = line(repo.read("log", "--no-walk=unsorted", "--no-show-signature", "--format=%h %s", *named, "--"))
    return [clean(clip(each, 200)) for each in text.split("\n")]


async def push(runner: GitRunner, repo: Repository, found: Outgoing) -> ev.GitResult:
    for url in found.urls:
        heads = runner.temp / "heads"
        if not await runner.run(repo.top, repo.env, "ls-remote", "--heads", "--", url, stdout=heads):
            raise runner.failure(_NOTHING, _CAUSES, "The remote cannot be read.")
        await asyncio.to_thread(_require_no_more, repo, found, await asyncio.to_thread(heads.read_bytes))
    # The commit is named by its id, since the branch may move. No setting may add tags or other refs.
    options = "--no-follow-tags", "--recurse-submodules=no", "--", found.remote
    mirror, refspec = f"remote.{found.remote}.mirror=false", f"{found.tip}:refs/heads/{found.branch}"
    if not await runner.run(repo.top, repo.env, "-c", mirror, "push", *options, refspec):
        unsure = runner.stopped or len(found.urls) > 1
        raise runner.failure("The push did not finish." if unsure else _NOTHING, _CAUSES, _REFUSED)
    where = f"{found.branch} at {found.remote} ({found.address})"
    text = f"Pushed {plural(len(found.commits), 'commit')} to {where}."
    if await asyncio.to_thread(_set_upstream, repo, found):
        text += " That is now the branch's upstream."
    return ev.GitResult("push", "ok", clean(text), commit=found.tip, branch=found.branch)


def _set_upstream(repo: Repository, found: Outgoing) -> bool:
    """Lets `git pull` and `git status` follow the pushed branch, unless it follows another already."""
    wanted = {"remote": found.remote, "merge": f"refs/heads/{found.branch}"}
    wanted = {f"branch.{found.branch}.{key}": value for key, value in wanted.items()}
    # The push has succeeded, even if the config is locked.
    with suppress(WorktreeError):
        if not any(key in wanted for _, key, _ in repo.config()):
            for key, value in wanted.items():
                repo.read("config", "--local", "--", key, value)
            return True
    return False


def _require_no_more(repo: Repository, found: Outgoing, heads: bytes) -> None:
    """Refuses if the remote lacks commits that were not shown, as when one was removed from it."""
    rows = [row.split(b"\t") for row in heads.splitlines()]
    sizes = repo.read("cat-file", "--batch-check", feed=b"".join(tip + b"\n" for tip, _ in rows)).splitlines()
    tracking = f"refs/remotes/{found.remote}/".encode()
    # A branch that has moved on to commits that are not here yet still holds those of the last fetch.
    there = (
        tracking + ref.removeprefix(b"refs/heads/") if size.endswith(b"missing") else tip
        for (tip, ref), size in zip(rows, sizes, strict=True)
    )
    feed = b"".join(b"^" + each + b"\n" for each in there)
    sent = line(repo.read("rev-list", "--ignore-missing", found.tip, "--stdin", feed=feed)).split()
    if more := set(sent) - set(found.commits):
        raise GitFailed(
            f"{_NOTHING} It would send {plural(len(more), 'commit')} more than you were shown, because the "
            f"remote has changed. Run `git fetch --prune {found.remote}`, and look again."
        )
