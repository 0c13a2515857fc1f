"""One session's idea of what is secret, applied to a text, a stream or a diff."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from harness_server.redaction import placeholders, private_keys, shapes
from harness_server.redaction.patterns import Patterns
from harness_server.redaction.stream import Hide, Replacer, Stage, Stream
from harness_server.redaction.values import Values, known

_HUNK = re.compile(r"^(?=@@ )", re.MULTILINE)


def _hide(secret: str, name: str) -> str:
    return placeholders.named(name)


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

    def redact(self, text: str) -> str:
        """Keeps every line break, and changes nothing the second time."""
        return self.stream().feed(text, final=True)

    def stream(self, hide: Hide = _hide) -> Stream:
        # Values come first, since a variable's name tells the model more than a shape's.
        stages: list[Stage] = [Replacer(finder, hide) for finder in (self._values, *shapes.FINDERS)]
        stages.append(private_keys.PrivateKeys(hide))
        if self._patterns:
            # Hiding a match can leave a key at the start of a word, where it was not before.
            stages += Replacer(self._patterns, hide), Replacer(shapes.Prefixed(), hide)
        return Stream(stages)

    def secrets_in(self, text: str) -> Counter[str]:
        found: Counter[str] = Counter()
        self._noting(text, found)
        return found

    def redact_change(self, old: str, new: str) -> tuple[str, str]:
        """Hides the secrets of `old` in both. What only `new` has is the model's, and there to be judged."""
        found: Counter[str] = Counter()
        return self._noting(old, found), self._only(new, found)

    def redact_diff(self, diff: str) -> str:
        """`redact_change` for a unified diff."""
        found: Counter[str] = Counter()
        hunks = [hunk.split("\n") for hunk in _HUNK.split(diff)]
        old = [_side(hunk, "-", lambda text: self._noting(text, found)) for hunk in hunks]
        new = [_side(hunk, "+", lambda text: self._only(text, found)) for hunk in hunks]
        return "".join(
            "\n".join(line for _, line in sorted((added | kept).items()))
            for kept, added in zip(old, new, strict=True)
        )

    def _noting(self, text: str, found: Counter[str]) -> str:
        def hide(secret: str, name: str) -> str:
            found[secret] += 1
            return _hide(secret, name)

        return self.stream(hide).feed(text, final=True)

    def _only(self, text: str, secrets: Counter[str]) -> str:
        def hide(secret: str, name: str) -> str:
            return _hide(secret, name) if secret in secrets else secret

        return self.stream(hide).feed(text, final=True) if secrets else text


def _side(hunk: list[str], mark: str, redact: Callable[[str], str]) -> dict[int, str]:
    """The lines of the old ("-") or the new ("+") file by their place in the hunk, redacted as one text."""
    other = "+" if mark == "-" else "-"
    marks = {
        index: line[:1] if line.startswith((" ", mark)) else ""
        for index, line in enumerate(hunk)
        if not line.startswith(other)
    }
    text = "\n".join(hunk[index][len(sign) :] for index, sign in marks.items())
    lead = private_keys.BEGIN if private_keys.starts_inside(text) else ""
    lines = redact(f"{lead}\n{text}").split("\n")[1:]
    return {index: sign + line for (index, sign), line in zip(marks.items(), lines, strict=False)}
