"""A session's folder, the calls that change it, and the evidence that each leaves there."""

import json
import re
import sys
from collections import Counter

from benchmarks.crash.fault import Fault
from support.model_server import call

# An effect's id: session, message, step, and place in the batch.
EFFECT = re.compile(r"s\d+m\d+-\d+-\d+")
# Long enough that writing it takes a moment, in which a kill can land.
PADDING = "".join(f"line {number:04} of the padding, which no edit touches\n" for number in range(1500))
LEDGER = re.compile(rf"((?:{EFFECT.pattern}\n)*)END\n")
_SERVER = "import socket; server = socket.create_server(('127.0.0.1', 0)); server.accept()"


def edit(effect):
    """An edit that would add its line twice if it ran twice."""
    return call("edit_file", path="ledger.txt", old_string="END\n", new_string=f"{effect}\nEND\n")


def read(lines):
    return call("read_file", path="ledger.txt", limit=lines)


def write(effect):
    return call("write_file", path=f"written/{effect}.txt", content=_content(effect))


def command(effect, work, **options):
    line = f"echo {effect} >> began.txt; echo working; {work}; echo {effect} >> ended.txt"
    return call("shell", command=line, **options)


def download(effect, url):
    """A command that needs an approval for its host, unless it runs outside the sandbox."""
    return command(effect, f"curl -s --noproxy '' {url}/{effect}")


def server(effect, marker):
    return command(effect, f'{sys.executable} -S -c "{_SERVER}" {marker}', background=True)


def is_server(tool_call):
    return _SERVER in tool_call["arguments"].get("command", "")


def effect_of(tool_call):
    """The id of the change that a call makes, or None if it changes nothing."""
    found = EFFECT.search(json.dumps(tool_call["arguments"]))
    return found and found[0]


def _content(effect):
    return f"{effect} was written whole\n" * 20


class Project:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        (folder / "ledger.txt").write_text(f"{PADDING}END\n")

    def begun(self):
        """The effects that have left any trace. Raises if one came twice or a file is torn."""
        counts = Counter([*self._words("began.txt"), *self._edits(), *self._writes()])
        if twice := [effect for effect, count in counts.items() if count > 1]:
            raise Fault("ran twice", f"{twice} left their mark more than once in {self.folder}")
        return set(counts)

    def completed(self):
        return {*self._words("ended.txt"), *self._edits(), *self._writes()}

    def files(self):
        return {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}

    def drafts(self):
        """The temporary files that writes had not yet renamed into place when a kill came."""
        return list(self.folder.rglob(".*.tmp"))

    def _words(self, name):
        path = self.folder / name
        return path.read_text().split() if path.exists() else []

    def _edits(self):
        path = self.folder / "ledger.txt"
        text = path.read_text()
        whole = text.startswith(PADDING) and LEDGER.fullmatch(text, len(PADDING))
        if not whole:
            raise Fault("half written", f"{path} has {len(text)} characters, and ends in {text[-60:]!r}")
        return whole[1].split()

    def _writes(self):
        paths = list(self.folder.glob("written/s*.txt"))
        for path in paths:
            if (text := path.read_text()) != _content(path.stem):
                raise Fault("half written", f"{path} has {len(text)} characters, and ends in {text[-60:]!r}")
        return [path.stem for path in paths]
