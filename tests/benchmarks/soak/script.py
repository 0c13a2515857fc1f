"""What the model says. As in `crash.script`, the last tag in a request decides the whole reply.

A subagent's tags are in braces, since its task and its answer also stand in its parent's requests.
"""

import random
import re

from benchmarks.crash import project
from benchmarks.crash.script import TAG
from support.model_server import Reply, call

CHILD_TAG = re.compile(r"\{(s\d+m\d+)(?: (\d+))?\}")
MAX_STEPS = 5
# The one call that is meant to fail.
MISSING = call("read_file", path="missing.txt")


def place(text):
    """The message, the number of replies to it, and whether it is a subagent's task."""
    own = TAG.findall(text)
    message, step = (own or CHILD_TAG.findall(text))[-1]
    return message, int(step or 0), not own


def tag(message, step, is_child):
    return f"{{{message} {step}}}" if is_child else f"[{message} {step}]"


class Script:
    """Chooses the model's replies. `pace` scales every wait."""

    def __init__(self, seed, marker, pace, site_url):
        self._seed, self._marker, self._pace, self._site_url = seed, marker, pace, site_url
        # Messages whose user has left. A command that waited for a host would keep the daemon from resting.
        self.unattended = set()

    def reply(self, message, step, is_child):
        rng = random.Random(f"{self._seed} {message} {step}")
        text = f"{tag(message, step, is_child)} " + "Thinking aloud. " * rng.choice([2, 10, 90])
        count = rng.randint(1, 3) if step <= rng.randint(1, 2 if is_child else MAX_STEPS) else 0
        calls = [each for index in range(count) for each in self._calls(message, step, index, is_child, rng)]
        return Reply(text.strip(), calls, thinking="Hm. " * rng.choice([0, 30]))

    def _calls(self, message, step, index, is_child, rng):
        effect = f"{message}-{step}-{index}"
        pause, linger = self._sleep(rng.uniform(0, 1)), self._sleep(rng.uniform(2, 10))
        choices = [
            (4, [project.read(rng.choice([1, 40]))]),
            (1, [call("search", pattern=f"line {rng.randrange(1500):04}")]),
            (1, [call("list_files")]),
            (2, [project.command(effect, pause)]),
            (0.5, [project.command(effect, linger, background=True)]),
        ]
        if not is_child:
            choices += [
                (4, [project.read(1), project.edit(effect)]),
                (2, [project.write(effect)]),
                (message not in self.unattended, [project.download(effect, self._site_url)]),
                (0.3, [MISSING]),
                (0.3, [call("read_file", path="part/code.py")]),
                (0.3, [call("job", action="list")]),
                (0.5, [project.command(effect, f"mkdir -p made/{step}/{index}")]),
                (0.3, [project.command(effect, "seq 30000")]),
                (0.3, [project.command(effect, f"({linger} | cat) & {pause}")]),
                (0.6, [call("delegate", task=f"{{{message}000{step}{index}}} Help with this.")]),
            ]
        weights, calls = zip(*choices, strict=True)
        return rng.choices(calls, weights)[0]

    def _sleep(self, seconds):
        # The marker's digits tell this process from others, even once it has lost its parent.
        return f"sleep {seconds * self._pace:.2f}{self._marker}"
