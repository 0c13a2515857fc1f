"""The scripted model. It keeps no state, since a request comes again after a kill.

Every message and reply opens with a tag that says where the work stands: `[s3m1]` is a user's message, and
`[s3m1 2]` the second reply to it. The last tag in a request, with the seed, decides the whole reply.
"""

import random
import re
import threading
import time

from benchmarks.crash import project
from support.model_server import Fail, Reply

TAG = re.compile(r"\[([su]\d+m\d+)(?: (\d+))?\]")
MAX_STEPS = 4


def place(text):
    """The message, and the number of replies to it, by the last tag in a text."""
    message, step = TAG.findall(text)[-1]
    return message, int(step or 0)


class Script:
    def __init__(self, seed, marker, site_url):
        self._seed, self._marker, self._site_url = seed, marker, site_url
        # The marker's digits put this process's origin in its command line, in a sandbox too.
        self.linger = f"sleep 600.{marker}"
        # For an `Undoer`'s messages: the calls to answer each with, and the messages that came with it.
        self.orders, self.conversations = {}, {}

    def respond(self, request):
        text = request.raw.decode()
        message, step = place(text)
        mentioned = sorted({name for name, _ in TAG.findall(text)})
        if not request.body.get("tools"):
            # A summary only has to carry the messages that it replaces, and the place.
            earlier = "".join(f"[{name} 0] " for name in mentioned)
            return Reply(f"{earlier}[{message} {step}] is where the work stands.", hold=_After(0.1))
        messages = [name for name, step in TAG.findall(text) if not step]
        if len(messages) != len(set(messages)):
            return Fail(400, f"The model was given a message twice: {messages}")
        if message in self.orders:
            self.conversations[message] = set(mentioned)
            return Reply(f"[{message} {step + 1}] " + "Working. " * 80, [] if step else self.orders[message])
        return self.reply(message, step + 1)

    def reply(self, message, step):
        rng = random.Random(f"{self._seed} {message} {step}")
        # Compaction cannot put a reply's text aside, so long ones force summaries.
        text = f"[{message} {step}] " + "Thinking aloud. " * rng.choice([2, 10, 90])
        count = rng.randint(1, 3) if step <= rng.randint(1, MAX_STEPS) else 0
        calls = [each for index in range(count) for each in self._calls(f"{message}-{step}-{index}", rng)]
        return Reply(text.strip(), calls, hold=_After(rng.uniform(0, 0.08)))

    def _calls(self, effect, rng):
        pause, linger = f"sleep {rng.uniform(0.02, 0.2):.2f}", self.linger
        # The read keeps an edit valid after one whose outcome was unknown, and fills the window.
        edit = [project.read(rng.choice([1, 40])), project.edit(effect)]
        choices = [
            (5, edit),
            (2, [project.write(effect)]),
            (3, [project.command(effect, pause)]),
            (2, [project.download(effect, self._site_url)]),
            (1, [project.server(effect, self._marker)]),
            (1, [project.command(effect, linger, background=True)]),
            (1, [project.command(effect, f"({linger} | cat) & {pause}")]),
            # A child that has its own process group and ignores SIGTERM.
            (1, [project.command(effect, f"set -m; (trap '' TERM; {linger}) & {pause}")]),
        ]
        weights, calls = zip(*choices, strict=True)
        return rng.choices(calls, weights)[0]


class _After(threading.Event):
    """Holds a stream halfway for a time, with no thread to end."""

    def __init__(self, seconds):
        super().__init__()
        self._when = time.monotonic() + seconds

    def is_set(self):
        return time.monotonic() >= self._when
