"""The large projects that trials work in: generated ones, and the Linux source. Each is a git repository."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

_SUFFIXES = ("py", "ts", "md", "json")
NO_MATCH = "no_such_identifier_anywhere"


@dataclass(frozen=True)
class Tree:
    name: str
    # A file far down the tree, and a text in it that few other files hold.
    file: str
    text: str
    files: int = 0
    per_folder: int = 0


def _path(number, per_folder):
    package, module = divmod(number // per_folder, 20)
    return f"pkg{package}/mod{module}/file{number}.{_SUFFIXES[number % 4]}"


def _generated(name, files, per_folder):
    return Tree(name, _path(files - 1, per_folder), f"text of {files - 1} here", files, per_folder)


SMALL, LARGE = _generated("8,000 files", 8_000, 100), _generated("80,000 files", 80_000, 100)
# The same numbers of files, four to a folder.
SMALL_SPARSE, LARGE_SPARSE = _generated("2,100 folders", 8_000, 4), _generated("21,000 folders", 80_000, 4)
LINUX = Tree("Linux", "virt/lib/irqbypass.c", "IRQ bypass manager utility module")


def linux_archive():
    if not (found := sorted(Path("/usr/src").glob("linux-source-*.tar.xz"))):
        sys.exit("The benchmark needs /usr/src/linux-source-*.tar.xz. On Debian: apt install linux-source")
    return found[-1]


def git(path, *args):
    subprocess.run(["git", *args], cwd=path, check=True, capture_output=True)


def commit_all(path):
    git(path, "init")
    # This streams the files into one pack, so no repack is needed.
    git(path, "-c", "core.bigFileThreshold=1", "-c", "core.compression=1", "add", "--force", ".")
    git(path, "-c", "user.name=x", "-c", "user.email=x@localhost", "-c", "gc.auto=0", "commit", "-qm.")


class Trees:
    """Makes each tree in `folder` when it is first needed, unless an earlier run left it there."""

    def __init__(self, folder):
        self._folder = folder

    @contextmanager
    def use(self, tree):
        """Gives the tree's path, and afterwards takes back what trials write there."""
        path = self._folder / tree.name.replace(",", "").replace(" ", "-").lower()
        if not path.exists():
            print(f"making the tree: {tree.name}", file=sys.stderr)
            shutil.rmtree(partial := path.with_suffix(".partial"), ignore_errors=True)
            partial.mkdir(parents=True)
            _unpack_linux(partial) if tree is LINUX else _generate(partial, tree)
            commit_all(partial)
            partial.rename(path)
            # Otherwise the log's syncs would wait for all these files.
            os.sync()
        try:
            yield path
        finally:
            (path / "made.txt").unlink(missing_ok=True)
            if tree.text not in (path / tree.file).read_text():
                git(path, "checkout", tree.file)


def _generate(path, tree):
    for number in range(tree.files):
        file = path / _path(number, tree.per_folder)
        if number % tree.per_folder == 0:
            file.parent.mkdir(parents=True)
        file.write_text("a line of no interest\n" * 19 + f"text of {number} here\n")


def _unpack_linux(path):
    subprocess.run(["tar", "-xf", linux_archive(), "--strip-components=1"], cwd=path, check=True)
    # Debian adds a rule that ignores the whole tree.
    rules = path / ".gitignore"
    rules.write_text(rules.read_text().partition("# Debian packaging")[0])
