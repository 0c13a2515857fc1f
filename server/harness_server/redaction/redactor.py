"""One session's idea of what is secret, applied to a text, a stream or a diff."""

import re
from collections.abc import Mapping, Sequence

from harness_server.redaction import placeholders, private_keys, shapes
from harness_server.redaction.patterns import Patterns
from harness_server.redaction.stream import Ledger, Replacer, Stage, Stream
from harness_server.redaction.values import Values, known

_HUNK = re.compile(r"^(?=@@ )", re.MULTILINE)


class Redactor:
    """Never changes once it is built, so threads can share it."""

    def __init__(
        self,
        env: Mapping[str, str],
        values: Sequence[str] = (),
        variables: Sequence[str] = (),
        patterns: Sequence[str] = (),
    ) -> None:
        self._values = Values(known(env, values, variables))
        self._patterns = Patterns(patterns) if patterns else None

    def redact(self, text: str, found: dict[str, str] | None = None) -> str:
        """Keeps every line break. Each secret is added to `found`, with its name."""
        return self.stream(found).feed(text, final=True)

    def stream(self, found: dict[str, str] | None = None) -> Stream:
        ledger = Ledger(found)
        # Values come first, since a variable's name tells the model more than a shape's.
        stages: list[Stage] = [Replacer(finder, ledger) for finder in (self._values, *shapes.FINDERS)]
        stages.append(private_keys.PrivateKeys(ledger))
        if self._patterns:
            stages.append(Replacer(self._patterns, ledger))
        return Stream(stages)

    def placeholder_in(self, text: str) -> str | None:
        """The first placeholder, even if it is lightly altered."""
        return next(iter(placeholders.lookalikes(text)), None)

    def redact_change(self, old: str, new: str) -> tuple[str, str]:
        """Hides the secrets of `old` in both. What only `new` has is the model's, and is there to be judged."""
        found: dict[str, str] = {}
        old = self.redact(old, found)
        return old, _without(found, new)

    def redact_diff(self, diff: str) -> str:
        """`redact_change` for a unified diff."""
        found: dict[str, str] = {}
        hunks = [self._redact_old_side(hunk, found) for hunk in _HUNK.split(diff)]
        return _without(found, "".join(hunks))

    def _redact_old_side(self, hunk: str, found: dict[str, str]) -> str:
        lines = hunk.split("\n")
        marks = {
            index: line[:1] if line.startswith((" ", "-")) else ""
            for index, line in enumerate(lines)
            if not line.startswith("+")
        }
        old = "\n".join(lines[index].removeprefix(mark) for index, mark in marks.items())
        lead = private_keys.BEGIN if private_keys.starts_inside(old) else ""
        hidden = self.redact(f"{lead}\n{old}", found).split("\n")[1:]
        for (index, mark), line in zip(marks.items(), hidden, strict=False):
            lines[index] = mark + line
        return "\n".join(lines)


def _without(secrets: dict[str, str], text: str) -> str:
    """Hides exactly these, and nothing inside a placeholder."""
    if not secrets:
        return text
    finder = Values(secrets)
    return placeholders.outside(text, lambda part: Stream([Replacer(finder, Ledger(None))]).feed(part, True))
