"""How the model server delivers the script: slowly, and now and then not at all."""

import random
import time
from collections import Counter
from dataclasses import replace

from benchmarks.soak.script import place, tag
from support.model_server import Fail, HangUp, Reply, sse
from support.model_streams import BY_PATH, HOLD

APIS = ("chat", "responses", "anthropic")
FAILURES = (
    "server error",
    "rate limit",
    "refusal",
    "hang-up",
    "silence",
    "hang in a stream",
    "dropped stream",
    "early end",
    "bad JSON",
    "error event",
)
MISHAP_SHARE = 0.12
FLOOD_SHARE = 0.02
# More than the daemon queues for a client that has stopped reading.
FLOOD = "flood " * 1_000_000


class Model:
    """An unreliable model. `idle` is the daemon's `idle_timeout`. `served` counts paths and outcomes."""

    def __init__(self, seed, script, pace, idle):
        self._seed, self._script, self._pace, self._idle = seed, script, pace, idle
        self._attempts = Counter()
        self.served = Counter()

    def floods(self, message):
        """Whether the first answer to this message is a flood of text that then breaks off."""
        return random.Random(f"{self._seed} {message} flood").random() < FLOOD_SHARE

    def respond(self, request):
        message, step, is_child = place(request.raw.decode())
        self._attempts[message, step] += 1
        attempt = self._attempts[message, step]
        rng = random.Random(f"{self._seed} {message} {step} {attempt}")
        if request.body.get("tools"):
            reply = self._script.reply(message, step + 1, is_child)
        else:
            reply = Reply(f"{tag(message, step, is_child)} is where the work stands.")
        if (step, attempt) == (0, 1) and self.floods(message):
            outcome, reply = "dropped stream", Reply(FLOOD * 2)
        else:
            outcome = rng.choice(FAILURES) if rng.random() < MISHAP_SHARE else "reply"
        self.served[request.path, outcome] += 1
        return self._deliver(outcome, reply, request, rng)

    def _deliver(self, outcome, reply, request, rng):
        events = list(BY_PATH[request.path](reply, "m", 0, (1, 1)))
        half = events[: events.index(HOLD)]
        match outcome:
            case "reply":
                return replace(reply, hold=_Hold(rng.uniform(0.5, 5) * self._pace))
            case "server error":
                return Fail(rng.choice([500, 503, 529]))
            case "rate limit":
                return Fail(429, headers={"retry-after-ms": str(round(1000 * self._pace))})
            case "refusal":
                return Fail(400)
            case "hang-up":
                return HangUp()
            case "silence":
                time.sleep(self._idle * 1.2)
                return HangUp()
            case "hang in a stream":
                return replace(reply, hold=_Hold(float("inf")))
            case "dropped stream":
                return sse(*half, drop=True)
            case "early end":
                return sse(*half)
            case "bad JSON":
                return sse(*half, '{"type": "cut sho')
            case "error event":
                return sse(*half, {"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}})


class _Hold:
    """Holds a stream halfway for a time. It sleeps, or fifty streams would spend a core on polling."""

    def __init__(self, seconds):
        self._until = time.monotonic() + seconds

    def is_set(self):
        time.sleep(min(max(self._until - time.monotonic(), 0), 0.5))
        return time.monotonic() >= self._until
