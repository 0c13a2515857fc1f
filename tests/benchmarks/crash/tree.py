"""An `Undoer`'s files: the calls that change them, the user's own edits, and snapshots of the rest.

The agent writes at the top of a file and the user at its end, so a snapshot can leave the user's lines out.
"""

import os
import re

from benchmarks.crash.fault import Fault
from support.model_server import call

# Enough that a kill can land between the first and the last.
FILES = 40
FOLDER = "<folder>"
_USER_LINE = re.compile(r"^user's edit \d+\n", re.MULTILINE)
_TEXT = "top\n" + "".join(f"line {number}\n" for number in range(8))


def start_files():
    return {f"src/{part}/{n}.txt": f"{_TEXT}{part} {n}\n" for part in "ab" for n in range(FILES // 2)}


def file_tool_calls(message, names):
    """Calls that edit `names`, and create as many files."""
    calls = []
    for number, name in enumerate(names):
        calls += [
            call("read_file", path=name, limit=1),
            call("edit_file", path=name, old_string="top\n", new_string=f"top\nby {message}\n"),
            call("write_file", path=f"src/{message}/{number}.txt", content=f"{_TEXT}{message} {number}\n"),
        ]
    return calls


def command(message, doomed, then="true"):
    """A command that rewrites most files, creates some, deletes `doomed`, and runs `then` with one open."""
    steps = [
        f"exec 3> src/{message}.log; echo open >&3",
        f"for part in a b; do sed -i '1a by {message}' src/$part/*.txt; sleep 0.02; done",
        f"mkdir src/{message}",
        f"for n in 1 2 3 4 5; do printf '{_TEXT}' > src/{message}/$n.txt; done",
        f"rm -f {doomed}",
        then,
    ]
    return call("shell", command="; ".join(steps))


class Tree:
    def __init__(self, folder):
        self.folder = folder
        # The file of each line that the user has added.
        self.edits = {}
        self.ever_edited = set()
        self._count = 0

    def snapshot(self):
        """The text of each file, less the user's lines, and `FOLDER` for each folder."""
        found = {}
        for top, folders, files in os.walk(self.folder / "src"):
            folders[:] = [name for name in folders if not name.startswith(".harness-")]
            found[self.name(top)] = FOLDER
            for path in (os.path.join(top, name) for name in files if not name.startswith(".harness-")):
                with open(path) as file:
                    text, edits = _USER_LINE.subn("", file.read())
                if text or not edits:
                    found[self.name(path)] = text
        return found

    def name(self, path):
        return os.path.relpath(self.folder / path, self.folder)

    def can_edit(self, name):
        return (self.folder / name).parent.is_dir() and not (self.folder / name).is_dir()

    def edit(self, name):
        """Adds a line to a file, or creates the file with it. Returns the line."""
        self._count += 1
        line = f"user's edit {self._count}\n"
        with open(self.folder / name, "a") as file:
            file.write(line)
        self.edits[line] = name
        self.ever_edited.add(name)
        return line

    def holds_an_edit(self, name):
        return any(f"{each}/".startswith(f"{name}/") for each in self.ever_edited)

    def give_up(self, lines):
        self.edits = {line: name for line, name in self.edits.items() if line not in lines}

    def check_edits_survive(self, after):
        for line, name in self.edits.items():
            path = self.folder / name
            if not path.is_file() or line not in path.read_text():
                raise Fault("lost edit", f"{path} has lost {line!r}, after {after}")

    def check_no_litter(self):
        # Unlike `rglob`, this copes with a sandbox's placeholder that is removed meanwhile.
        paths = (f"{top}/{name}" for top, folders, files in os.walk(self.folder) for name in folders + files)
        if left := [path for path in paths if os.path.basename(path).startswith(".harness-")]:
            raise Fault("litter", f"{left} were left by writes that were cut off")


def differing(one, other):
    return {name for name in one.keys() | other.keys() if one.get(name) != other.get(name)}


def only_files(snapshot):
    return {name: text for name, text in snapshot.items() if text != FOLDER}
