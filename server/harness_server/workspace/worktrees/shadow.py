"""A private git repository in which the daemon snapshots, compares and merges a worktree and its project.

It has no config but ours and takes files byte for byte, so no filter or merge driver runs and line endings
stay as they are. It shares no objects, so nothing that is done to the user's repository can harm it.
"""

import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from harness_server.common.regex import lazy_regex
from harness_server.workspace.worktrees.git import WorktreeError, git, joined, line, split

MAX_BYTES = 500_000_000
# The suffix for the project's copy of a file whose conflict cannot be marked inside the file.
PROJECT_SUFFIX = "~project"
_NO_USER_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
_MARKER = "^<<<<<<< worktree"
_SIDE_SUFFIX = lazy_regex(r"~(project|worktree)$")
_CONFIG = """
[core]
    looseCompression = 1
[pack]
    compression = 1
[merge]
    directoryRenames = false
[user]
    name = Harness
    email = harness@localhost
"""
# Conflict reasons, keyed by which of the base (1), the worktree (2) and the project (3) have the file.
_REASONS = {
    "123": "both changed it",
    "23": "both added it",
    "12": "the worktree changed it, and the project removed it",
    "13": "the project changed it, and the worktree removed it",
}


class Difference(NamedTuple):
    """One file's change between two git trees. A side is "MODE OBJECT_ID", or None for no file."""

    name: str
    old: str | None
    new: str | None


class Merged(Struct, frozen=True):
    # The id of the merged tree, with conflict markers in it.
    tree: str
    # The reason for each conflict, by file name.
    conflicts: dict[str, str]
    # The project's version of each conflicting file that both sides have.
    theirs: dict[str, str]


def check_sizes(sizes: Iterable[int], culprit: str = "the largest") -> None:
    if sum(sizes) > MAX_BYTES:
        raise WorktreeError(
            f"The changed files hold over {MAX_BYTES // 1_000_000} MB. Keep a copy of {culprit} elsewhere, "
            "and put it back as it was; or, if it is new, list it in .gitignore. Or discard the worktree.",
            cli_advice="`harness worktree discard --yes` gives up all of its changes.",
        )


class ShadowRepo:
    def __init__(self, path: Path) -> None:
        self.path = path
        # The variables that point git at this repository, with an empty index.
        self.env = {"GIT_DIR": str(path)}

    def create(self) -> None:
        git(self.path.parent, "init", "--quiet", "--bare", "--template=", self.path, env=_NO_USER_CONFIG)
        with open(self.path / "config", "a") as config:
            config.write(_CONFIG)
        (self.path / "info").mkdir(exist_ok=True)
        (self.path / "info/attributes").write_text(
            "* -text -eol -filter -ident !working-tree-encoding !diff !merge !conflict-marker-size\n"
        )

    def save(self, top: Path, side: str, names: set[str]) -> str:
        """Stores these files as a git tree and returns its id. Each `side` has an index, as a stat cache."""
        # A lock file can only be left from a crash, since callers are serialised.
        (self.path / f"{side}.index.lock").unlink(missing_ok=True)
        stale = set(split(self._git_in(top, side, "ls-files", "-z"))) - names
        if stale:
            self._git_in(top, side, "update-index", "--force-remove", "-z", "--stdin", feed=joined(stale))
        # The first time, everything goes into one pack rather than a file each.
        packed = () if any((self.path / "objects/pack").iterdir()) else ("-c", "core.bigFileThreshold=1")
        adding = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
        self._git_in(top, side, *packed, *adding, feed=joined(sorted(names)))
        return line(self._git_in(top, side, "write-tree"))

    def check_out(self, tree: str, top: Path, side: str) -> None:
        self._git_in(top, side, "read-tree", tree)
        self._git_in(top, side, "checkout-index", "--all", "--index")

    def names(self, tree: str) -> set[str]:
        return set(split(self._git("ls-tree", "-r", "-z", "--name-only", tree)))

    def entries(self, tree: str) -> dict[str, str]:
        rows = (row.partition("\t") for row in split(self._git("ls-tree", "-r", "-z", tree)))
        return {name: " ".join(header.split()[::2]) for header, _, name in rows}

    def store(self, data: bytes) -> str:
        return line(self._git("hash-object", "-w", "--stdin", feed=data))

    def sizes(self, tree: str) -> dict[str, int]:
        """Returns the size in bytes of each file in a tree, by name."""
        rows = (row.partition("\t") for row in split(self._git("ls-tree", "-r", "-z", "--long", tree)))
        return {name: int(header.split()[-1]) for header, _, name in rows}

    def differences(self, old: str, new: str, *options: str) -> list[Difference]:
        fields = split(self._git("diff-tree", "-r", "-z", "--no-renames", *options, old, new))
        found = []
        for header, name in zip(fields[::2], fields[1::2], strict=True):
            old_mode, new_mode, old_id, new_id, status = header[1:].split()
            sides = f"{old_mode} {old_id}", f"{new_mode} {new_id}"
            found.append(
                Difference(name, None if status == "A" else sides[0], None if status == "D" else sides[1])
            )
        return found

    def contents(self, entries: Iterable[str | None]) -> dict[str, bytes]:
        """Returns the bytes of each file version, keyed by its "MODE OBJECT_ID" entry."""
        wanted = list(set(filter(None, entries)))
        feed = "".join(f"{entry.split()[1]}\n" for entry in wanted).encode()
        sizes = [
            int(size) for size in self._git("cat-file", "--batch-check=%(objectsize)", feed=feed).split()
        ]
        check_sizes(sizes)
        output, at, found = self._git("cat-file", "--batch", feed=feed), 0, {}
        for entry, size in zip(wanted, sizes, strict=True):
            start = output.index(b"\n", at) + 1
            found[entry], at = output[start : start + size], start + size + 1
        return found

    def merge(self, base: str, worktree: str, project: str) -> Merged:
        parent = line(self._git("commit-tree", "-m", "base", base))
        for name, tree in (("worktree", worktree), ("project", project)):
            # The branches' names label the sides of a conflict.
            commit = self._git("commit-tree", "-m", name, "-p", parent, tree)
            (self.path / "refs/heads" / name).write_bytes(commit)
        merging = ("merge-tree", "--write-tree", "-z", "--no-messages", "worktree", "project")
        tree, *rows = split(self._git(*merging, ok_codes=(0, 1)))
        stages: dict[str, dict[str, str]] = {}
        for row in rows:
            header, _, name = row.partition("\t")
            stages.setdefault(name, {})[header[-1]] = header[:-2]
        conflicts = {_SIDE_SUFFIX.sub("", name): _reason(name, each) for name, each in stages.items()}
        return Merged(
            tree, conflicts, {name: each["3"] for name, each in stages.items() if {"2", "3"} <= set(each)}
        )

    def unresolved(self, base: str, tree: str, changes: Collection[Difference]) -> dict[str, str]:
        """Returns the conflicts from an earlier update that are still in the worktree, with reasons."""
        found = {
            name: "it is one side of a conflict. Keep what you want of it, and delete it"
            for name, old, new in changes
            if not old and _SIDE_SUFFIX.search(name)
        }
        marked = [each for each in self.differences(base, tree, f"-G{_MARKER}") if each.new]
        texts = self.contents(each.new for each in marked) if marked else {}
        for name, _, new in marked:
            if re.search(_MARKER.encode(), texts[new or ""], re.MULTILINE):
                found[name] = "it still has conflict markers"
        return found

    def _git_in(self, top: Path, side: str, *arguments: str, feed: bytes = b"") -> bytes:
        where = {"GIT_WORK_TREE": str(top), "GIT_INDEX_FILE": str(self.path / f"{side}.index")}
        return git(top, *arguments, env=_NO_USER_CONFIG | self.env | where, feed=feed)

    def _git(self, *arguments: str, feed: bytes = b"", ok_codes: tuple[int, ...] = (0,)) -> bytes:
        return git(self.path, *arguments, env=_NO_USER_CONFIG | self.env, feed=feed, ok_codes=ok_codes)


def _reason(name: str, stages: Collection[str]) -> str:
    if _SIDE_SUFFIX.search(name):
        return "it is not the same kind of file on both sides"
    return _REASONS.get("".join(sorted(stages)), "one side renamed it, and the other renamed or removed it")
