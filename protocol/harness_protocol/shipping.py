"""The parameters and results of the `git/` methods, which commit and push a session's work."""

from typing import Annotated

from msgspec import Meta, Struct

from harness_protocol.limits import MAX_COMMIT_FILES, MAX_COMMIT_MESSAGE
from harness_protocol.params import InSession, Name, PathText

# The `item_id` of the deltas that carry the output of a running commit or push.
GIT_ITEM = "git"

Paths = Annotated[tuple[PathText, ...], Meta(max_length=MAX_COMMIT_FILES)]


class ChooseFiles(InSession, frozen=True):
    """Chooses what to commit. `paths` start at the checkout's top, and by default are the session's files.

    With `new_branch`, the changes are those of the session's worktree, and not the project's.
    """

    paths: Paths | None = None
    new_branch: bool = False


class Commit(InSession, frozen=True):
    """Commits what the preview with `version` showed. With `branch`, a worktree's changes go on a new branch.

    `allow_unsandboxed` agrees to the preview's `unsandboxed`.
    """

    paths: Paths
    message: Annotated[str, Meta(max_length=MAX_COMMIT_MESSAGE)]
    version: Name
    branch: Name | None = None
    allow_unsandboxed: bool = False
    key: Name | None = None


class ChooseBranch(InSession, frozen=True):
    """Chooses what to push: by default the branch made from the worktree, or else the current one."""

    branch: Name | None = None
    remote: Name | None = None


class Push(InSession, frozen=True):
    """Pushes what the preview with `version` showed. `allow_unsandboxed` agrees to its `unsandboxed`."""

    branch: Name
    remote: Name
    version: Name
    allow_unsandboxed: bool = False
    key: Name | None = None


class UncommittedFile(Struct, frozen=True):
    """A file that could be committed. `status` is `added`, `modified` or `deleted`."""

    path: str
    status: str
    chosen: bool
    # What to know before choosing it, such as that it holds someone else's changes.
    note: str | None = None
    # The session changed it, but it is not chosen by default: it had uncommitted changes before that.
    has_earlier_work: bool = False


class UnsandboxedCode(Struct, frozen=True):
    """Code that git would run outside the sandbox, and that a model may have written."""

    reason: str
    diff: str


class CommitPreview(Struct, frozen=True):
    """What a commit would hold. `left_out` says why a chosen file is not in `diff`.

    `branch` is null on a detached HEAD and for a new branch. `message` is that of a commit that failed.
    """

    branch: str | None
    files: list[UncommittedFile]
    diff: str
    left_out: dict[str, str]
    warnings: list[str]
    unsandboxed: UnsandboxedCode | None
    message: str | None
    version: str

    @property
    def chosen(self) -> list[str]:
        return [each.path for each in self.files if each.chosen]


class ProposedMessage(Struct, frozen=True):
    message: str


class PushPreview(Struct, frozen=True):
    """What a push would send. `commits` has the short id and subject of the latest of `total` commits."""

    remote: str
    # The remote's address, without credentials.
    url: str
    branch: str
    commits: list[str]
    total: int
    # Whether the remote lacks the branch, as of the last fetch.
    is_new: bool
    remotes: list[str]
    unsandboxed: UnsandboxedCode | None
    version: str
