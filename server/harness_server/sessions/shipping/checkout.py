"""Reads the user's repository, and runs nothing that its config names. Does blocking I/O."""

import os
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from harness_protocol.errors import Conflict, InvalidParams
from harness_server.workspace import git_index, git_status
from harness_server.workspace.worktrees.git import git, line, split

# Variables that would point git at another repository, or let gpg prompt on the user's terminal.
_DROPPED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_NAMESPACE", "GPG_TTY")
_CONFIG_VARIABLES = ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_")
# A file in the git folder, and the command that is unfinished while it exists.
_UNFINISHED = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}


class Repository(Struct, frozen=True):
    top: Path
    git_folder: Path
    # The git folder that linked worktrees share.
    common_folder: Path
    # The session's variables.
    env: dict[str, str]

    def read(self, *arguments: str, feed: bytes = b"", ok_codes: tuple[int, ...] = (0,)) -> bytes:
        env = {name: value for name, value in self.env.items() if name.startswith(_CONFIG_VARIABLES)}
        # A replacement ref would show other commits than those that are pushed.
        env |= git_status.OFFLINE | {"GIT_NO_REPLACE_OBJECTS": "1"}
        return git(self.top, *arguments, env=env, feed=feed, ok_codes=ok_codes)

    def resolve(self, ref: str) -> str | None:
        return line(self.read("rev-parse", "-q", "--verify", f"{ref}^{{commit}}", ok_codes=(0, 1))) or None

    def branch(self) -> str | None:
        ref = line(self.read("symbolic-ref", "-q", "HEAD", ok_codes=(0, 1)))
        return ref.removeprefix("refs/heads/") or None

    def config(self) -> list[tuple[Path | None, str, str]]:
        """Returns each of the user's settings, in order, with the file that it comes from."""
        fields = split(self.read("config", "--list", "--show-origin", "-z"))
        found: list[tuple[Path | None, str, str]] = []
        for origin, entry in zip(fields[::2], fields[1::2], strict=True):
            key, _, value = entry.partition("\n")
            if origin.startswith("file:"):
                found.append((self.top / origin.removeprefix("file:"), key, value))
            elif (key, value) != ("core.hookspath", os.devnull):
                found.append((None, key, value))
        return found

    def hooks_folder(self) -> Path:
        named = [value for _, key, value in self.config() if key == "core.hookspath"]
        if not named:
            return self.common_folder / "hooks"
        home = self.env.get("HOME", "~")
        return self.top / (home + named[-1][1:] if named[-1].startswith("~/") else named[-1])

    def require_branch_name(self, name: str) -> None:
        is_plain = name.isprintable() and not name.startswith("-") and name not in ("HEAD", "@")
        if not (
            is_plain
            and self.read("check-ref-format", "--normalize", f"refs/heads/{name}", ok_codes=(0, 1))
            == f"refs/heads/{name}\n".encode()
        ):
            raise InvalidParams(f"Git does not allow {name!r} as a branch's name. Try one like fix/tax-rate.")

    def require_nothing_unfinished(self) -> None:
        for name, command in _UNFINISHED.items():
            if (self.git_folder / name).exists():
                raise Conflict(
                    f"A {command} is in progress in {self.top}. Finish it with `git {command} --continue`, "
                    f"or give it up with `git {command} --abort`.",
                    kind="git",
                )
        if self.read("ls-files", "--unmerged"):
            raise Conflict(
                f"{self.top} has unresolved conflicts. Settle them, and `git add` the files.", kind="git"
            )


def find(folder: Path, env: Mapping[str, str]) -> Repository:
    if not (top := git_index.find_top(folder)):
        raise InvalidParams(f"{folder} is not in a git repository. Run `git init`.", kind="no_repository")
    asked = "--path-format=absolute", "--show-toplevel", "--git-dir", "--git-common-dir"
    found, own, common = (Path(line(git(top, "rev-parse", asked[0], each))) for each in asked[1:])
    # With a broken `.git`, git could take its config from files that a sandboxed command can write.
    if found != top or own == top:
        raise Conflict(f"Git does not take {top}/.git for this project's repository. Repair it.", kind="git")
    return Repository(top, own, common, {name: env[name] for name in env if name not in _DROPPED})
