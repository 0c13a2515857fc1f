"""A command on a real pseudo-terminal."""

import os
import pty
import re
import select
import subprocess

from support.box import HARNESS

# A new session has no controlling terminal until it opens one.
_TAKE = 'exec 3<>"$0" 3>&-; exec "$@"'


class Terminal:
    def __init__(self, box, *args, stdin=None, env=None):
        self._master, slave = pty.openpty()
        self.raw, self._seen = "", 0
        self.process = subprocess.Popen(
            ["sh", "-c", _TAKE, os.ttyname(slave), HARNESS, *args],
            cwd=box.project,
            env=box.env | (env or {}),
            stdin=stdin or slave,
            stdout=slave,
            stderr=slave,
            start_new_session=True,
        )
        os.close(slave)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._master)

    @property
    def text(self):
        """The output so far, without colours."""
        return re.sub(r"\x1b\[[\d;]*m", "", self.raw).replace("\r\n", "\n")

    def expect(self, words):
        while (found := self.text.find(words, self._seen)) < 0:
            assert self._read(), f"{words!r} never came:\n{self.text}"
        self._seen = found + len(words)

    def type(self, keys):
        os.write(self._master, keys.encode())

    def answer(self, question, line):
        self.expect(question)
        self.type(line + "\n")

    def status(self):
        while self._read():
            pass
        return self.process.wait(30)

    def _read(self):
        if not select.select([self._master], [], [], 30)[0]:
            return False
        try:
            data = os.read(self._master, 65536)
        except OSError:
            return False
        self.raw += data.decode(errors="replace")
        return bool(data)
