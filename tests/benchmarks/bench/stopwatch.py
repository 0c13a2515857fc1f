"""A scripted model that answers at once, and times what an agent does between its replies."""

import json
import time
from dataclasses import dataclass, field
from itertools import pairwise

from support.model_server import Reply

# So little that no agent compacts.
USAGE = (10, 1)
ANSWER = "All is done."


@dataclass
class TimedTurn:
    """Plays the model for one timed turn. Each of `calls` comes with a text that its result must hold."""

    calls: list = field(default_factory=list)
    began: float = field(default_factory=time.perf_counter)
    # When each request had arrived, and when its reply was ready.
    stamps: list = field(default_factory=list)
    prompt_bytes: int = 0
    faults: list = field(default_factory=list)

    def respond(self, request):
        arrived, body, step = time.perf_counter(), request.body, len(self.stamps)
        if not body.get("tools"):
            # opencode asks for a title.
            return Reply("A title", usage=USAGE)
        messages = body.get("messages") or body["input"]
        if step == 0:
            self.prompt_bytes = _prompt_bytes(body, messages)
        elif self.calls[step - 1][1] not in (result := _last_result(messages)):
            self.faults.append(result[:500])
        # The server keeps each request, and this process's collector would pause over so many objects.
        messages.clear()
        body["tools"].clear()
        calls = [each for each, _ in self.calls[step : step + 1]]
        self.stamps.append((arrived, time.perf_counter()))
        return Reply("" if calls else ANSWER, calls, usage=USAGE)

    def checked(self):
        """Asserts that the turn succeeded, since one that failed must not pass for a quick one."""
        assert len(self.stamps) == len(self.calls) + 1, (
            f"{len(self.stamps)} requests for {len(self.calls)} calls"
        )
        assert not self.faults, self.faults[0]
        return self

    @property
    def first_request_ms(self):
        return (self.stamps[0][0] - self.began) * 1000

    @property
    def steps_ms(self):
        return [(arrived - replied) * 1000 for (_, replied), (arrived, _) in pairwise(self.stamps)]


def timed(model, turn, calls=()):
    lap = TimedTurn(list(calls))
    model.respond = lap.respond
    turn()
    model.requests.clear()
    return lap.checked()


def _last_result(messages):
    # A notice may follow the result.
    return json.dumps(next(each for each in reversed(messages) if each.get("role") != "user"))


def _prompt_bytes(body, messages):
    texts = [body.get("instructions") or ""]
    for content in (each["content"] for each in messages if each.get("role") in ("system", "developer")):
        texts += [content] if isinstance(content, str) else [part["text"] for part in content]
    return len(
        "".join([*texts, json.dumps(body["tools"], separators=(",", ":"), ensure_ascii=False)]).encode()
    )
