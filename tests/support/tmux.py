"""Real terminals, on a tmux server of the test's own."""

import itertools
import os
import shlex
import signal
import subprocess
import tempfile
import time

from harness_cli.chat.approval import QUIET_BEFORE
from support.box import HARNESS, alive, wait_for

_SANE = '$([ "$(stty -g)" = "$was" ] && echo sane)'


class Tmux:
    def __init__(self, box):
        self._box = box
        # A socket's path must be short.
        self._folder = tempfile.TemporaryDirectory(dir="/tmp")
        self._names = itertools.count()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        """Closes every terminal, and checks that this ends the chat in it."""
        shells = ",".join(self.run("list-panes", "-a", "-F", "#{pane_pid}", check=False).split())
        chats = (
            subprocess.run(["pgrep", "-P", shells], capture_output=True, text=True).stdout.split()
            if shells
            else []
        )
        self.run("kill-server", check=False)
        self._folder.cleanup()
        try:
            wait_for(lambda: not any(map(alive, chats)), 15)
        finally:
            for pid in filter(alive, chats):
                os.kill(int(pid), signal.SIGKILL)

    def run(self, *args, check=True, stdin=None):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", f"{self._folder.name}/socket", *args]
        return subprocess.run(
            command, env=self._box.env, input=stdin, capture_output=True, text=True, check=check
        ).stdout

    def open(self, *args, columns=100, rows=40, env=None, ready="›"):
        """Runs `harness` in a new window, which later shows its status and whether the tty was restored."""
        variables = [f"{name}={value}" for name, value in (env or {}).items()]
        harness = shlex.join(["env", *variables, HARNESS, *args])
        script = f'was=$(stty -g); {harness}; echo "status $? {_SANE}"; sleep 600'
        window = Window(self, f"w{next(self._names)}")
        size = ["-x", str(columns), "-y", str(rows)]
        self.run(
            "new-session", "-d", "-s", window.name, *size, "-c", str(self._box.project), "sh", "-c", script
        )
        window.expect(ready)
        return window


class Window:
    def __init__(self, tmux, name):
        self._tmux, self.name = tmux, name

    def tmux(self, command, *args, **options):
        return self._tmux.run(command, "-t", self.name, *args, **options)

    def text(self, *flags):
        """The scrollback and the screen, with wrapped lines joined."""
        return "\n".join(
            line.rstrip() for line in self.tmux("capture-pane", "-p", "-J", "-S", "-", *flags).split("\n")
        )

    def property(self, name):
        return self.tmux("display-message", "-p", f"#{{{name}}}").strip()

    def until(self, holds, what):
        deadline = time.monotonic() + 30
        while not holds(text := self.text()):
            assert time.monotonic() < deadline, f"waited for {what}:\n{text.rstrip()}"
            # Each poll starts a process.
            time.sleep(0.08)
        return text

    def expect(self, words, times=1):
        return self.until(lambda text: text.count(words) >= times, repr(words))

    def expect_gone(self, words):
        return self.until(lambda text: words not in text, f"{words!r} to go")

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def type(self, text):
        self.tmux("send-keys", "-l", "--", text)

    def send(self, text, key="Enter"):
        self.type(text)
        self.press(key)

    def paste(self, text):
        self._tmux.run("load-buffer", "-", stdin=text)
        self.tmux("paste-buffer", "-p")

    def answer(self, key):
        """Answers an approval after the pause in which the chat ignores keys."""
        self.expect(" r  ")
        time.sleep(QUIET_BEFORE + 0.2)
        self.type(key)
        self.expect_gone("no, and say why")
