"""Brings back the git objects that a turn deleted, and says which objects a repository will then have."""

import os
import struct
import subprocess
import tempfile
from collections.abc import Collection, Iterable
from pathlib import Path

from harness_server.common.regex import lazy_regex
from harness_server.workspace.checkpoints.git_state.folder import GitFolder, is_file
from harness_server.workspace.checkpoints.values import CheckpointError

_OID = lazy_regex(r"[0-9a-f]{40}|[0-9a-f]{64}")
_LOOSE = lazy_regex(r"objects/([0-9a-f]{2})/([0-9a-f]{38}|[0-9a-f]{62})")
_PACK = lazy_regex(r"(objects/pack/[^/.]*-([0-9a-f]{40}|[0-9a-f]{64}))\.\w+")
_RAW_CHANGE = lazy_regex(rb":\d+ \d+ (\w+) (\w+) \w\0([^\0]*)\0")
_SHA256 = "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n"
_RECENT_COMMITS = 50
_SECONDS = 60


def is_oid(value: str | None) -> bool:
    return bool(value and _OID.fullmatch(value) and value.strip("0"))


def is_object(name: str) -> bool:
    """Whether a file is named by its content, so that it is harmless to keep and others may rest on it."""
    is_shared_index = os.path.basename(name).startswith("sharedindex.")
    return bool(_LOOSE.fullmatch(name) or _PACK.fullmatch(name)) or is_shared_index or name.startswith("lfs/")


class Objects:
    def __init__(self, folder: GitFolder) -> None:
        self._folder = folder
        self._restored = {oid for name in folder.restored for oid in self._held_by(name) or ()}

    def plan(self) -> None:
        """Plans to restore what the turn deleted or damaged, unless it only repacked."""
        folder = self._folder
        names = sorted(name for name in folder.files if is_object(name) and is_file(folder.before(name)))
        deleted = [name for name in names if folder.was_deleted(name) and not folder.exists(name)]
        damaged = [name for name in names if not folder.was_deleted(name) and folder.is_as_left(name)]
        held = {name: self._held_by(name) for name in (*deleted, *damaged)}
        everything = {oid for name in deleted for oid in held[name] or ()}
        if all(held[name] is not None for name in deleted) and not self.missing(everything):
            deleted = []
        for name in (*deleted, *damaged):
            if folder.contents.has(folder.before(name) or ""):
                folder.write(name, folder.before(name))
                self._restored.update(held[name] or ())
            else:
                folder.leave(name, folder.why_lost(folder.before(name)))
        if folder.targets:
            folder.plan.done.append("deleted objects")

    def missing(self, values: Iterable[str | None]) -> set[str]:
        """Returns the object ids among `values` that the repository lacks even after the plan."""
        if not (oids := {value for value in values if value and is_oid(value)} - self._restored):
            return set()
        found = self._git(oids, "cat-file", "--batch-check=%(objectname)", feed="\n".join(oids)) or b""
        return oids - set(found.decode().splitlines())

    def was_created(self, oid: str) -> bool:
        return self._folder.was_created(f"objects/{oid[:2]}/{oid[2:]}")

    def has_history(self, commit: str) -> bool:
        """Whether all of a commit's ancestors are there."""
        return self._git([commit], "rev-list", "--quiet", commit) is not None

    def stashed(self, commit: str) -> tuple[set[str], bool]:
        """Returns the files that an entry of the stash holds, and whether any of their changes was staged."""
        command = "diff-tree", "-r", "-z", "--name-only", "--no-commit-id", "--root"
        edited, staged, untracked = (
            self._git([commit], *command, *each) or b""
            for each in ((f"{commit}^1", commit), (f"{commit}^1", f"{commit}^2"), (f"{commit}^3",))
        )
        return set(os.fsdecode(edited + staged + untracked).split("\0")) - {""}, bool(staged)

    def latest_changes(self, commit: str) -> dict[bytes, tuple[str, str]]:
        """Returns each path's blobs before and after its latest change in the commits up to `commit`."""
        options = "--raw", "-z", "--no-abbrev", "--no-renames", "--first-parent", "-m", "--format="
        log = self._git([commit], "log", *options, f"-{_RECENT_COMMITS}", commit, shallow=True) or b""
        return {path: (old.decode(), new.decode()) for old, new, path in reversed(_RAW_CHANGE.findall(log))}

    def _held_by(self, name: str) -> list[str] | None:
        """Returns the objects that a deleted file held, or None if that is not known."""
        if loose := _LOOSE.fullmatch(name):
            return [loose[1] + loose[2]]
        if not (pack := _PACK.fullmatch(name)):
            return None
        if not name.endswith((".pack", ".idx")):
            return []
        folder, index, size = self._folder, f"{pack[1]}.idx", len(pack[2]) // 2
        versions = [
            folder.restored.get(n) or (folder.before(n) if n in folder.steps else None)
            for n in (index, f"{pack[1]}.pack")
        ]
        if not all(folder.contents.has(version) for version in versions if version):
            return None
        # Version 2 of gitformat-pack(5): a header, 256 running counts, and the sorted ids.
        data, start = folder.read(versions[0] or folder.now(index)), 8 + 256 * 4
        if not data.startswith(b"\xfftOc\0\0\0\2") or len(data) < start:
            return None
        end = min(len(data), start + size * struct.unpack_from(">I", data, start - 4)[0])
        return [data[at : at + size].hex() for at in range(start, end, size)]

    def _git(
        self, oids: Collection[str], *arguments: str, feed: str = "", shallow: bool = False
    ) -> bytes | None:
        """Runs git on the objects from an empty repository, so that none of the project's config applies."""
        with tempfile.TemporaryDirectory(prefix="harness-git-") as empty:
            Path(empty, "refs").mkdir()
            Path(empty, "HEAD").write_text("ref: refs/heads/main\n")
            Path(empty, "config").write_text(_SHA256 if any(len(oid) == 64 for oid in oids) else "")
            if shallow:
                Path(empty, "shallow").write_bytes(self._folder.read(self._folder.now("shallow")))
            env = {name: os.environ[name] for name in ("PATH", "DEVELOPER_DIR") if name in os.environ}
            env |= {"GIT_DIR": empty, "GIT_OBJECT_DIRECTORY": self._folder.full("objects")}
            env |= {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull}
            command = "git", "-c", "core.commitGraph=false", *arguments
            try:
                done = subprocess.run(
                    command, cwd=empty, env=env, input=feed.encode(), capture_output=True, timeout=_SECONDS
                )
            except (OSError, subprocess.TimeoutExpired) as error:
                raise CheckpointError(f"git could not be run to check its objects ({error})") from error
        return None if done.returncode else done.stdout
