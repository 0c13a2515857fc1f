"""Real git repositories."""

import os
import subprocess

from msgspec import structs

from harness_server.sessions.changes.outcomes import causes_of
from harness_server.workspace.checkpoints.transaction import ALL
from support.undoing import write_all

LINES = "".join(f"line {number}\n" for number in range(1, 21))


def git(folder, *args):
    command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *args]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def repository(folder, files):
    folder.mkdir(exist_ok=True)
    write(folder, files)
    git(folder, "init", "-q")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "start")
    return folder


def hook(folder, name, text):
    write(folder, {name: f"#!/bin/sh\n{text}\n"})
    (folder / name).chmod(0o755)


def identify(project):
    with open(project / ".git/config", "a") as config:
        config.write("[user]\nname = Ann\nemail = ann@example.com\n")


def replace(path, old, new):
    assert old.encode() in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old.encode(), new.encode(), 1))


def contents(folder):
    """Each file's bytes and whether it may be run, and each link's target."""
    found = (path for path in folder.rglob("*") if ".git" not in path.relative_to(folder).parts)
    return {
        str(path.relative_to(folder)): os.readlink(path)
        if path.is_symlink()
        else (path.read_bytes(), os.access(path, os.X_OK))
        for path in found
        if path.is_symlink() or path.is_file()
    }


def git_state(folder):
    """A snapshot of the parts of a repository that Harness must not change."""
    return (folder / ".git/index").read_bytes(), git(folder, "for-each-ref"), git(folder, "rev-parse", "HEAD")


def accept(tree):
    """Accepts a worktree's changes as a session does, and returns the merge with what stopped it."""
    merge = tree.plan(tree.pending())
    return (
        merge
        if merge.conflicts
        else structs.replace(merge, conflicts=_write_merge(tree, merge, update=False))
    )


def update(tree):
    merge = tree.plan_update(tree.pending())
    assert not _write_merge(tree, merge, update=True)
    return merge


def _write_merge(tree, merge, update):
    patch, writes = tree.writes(merge, update=update)
    return causes_of(
        write_all(tree.path.parent.parent / "intents", writes, patch.open, [ALL]), str(patch.top)
    )
