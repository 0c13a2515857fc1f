"""One session's idea of what is secret, applied to a text, a stream or a diff."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from harness_server.redaction import classify, placeholders, private_keys, shapes
from harness_server.redaction.fingerprints import FingerprintFinder
from harness_server.redaction.fragments import FragmentFinder
from harness_server.redaction.patterns import PatternFinder
from harness_server.redaction.project import LiveFinder, ScanDepth, SecretFiles
from harness_server.redaction.stream import Finder, Hide, Replacer, Stage, Stream
from harness_server.redaction.values import Value, ValueFinder

_HUNK = re.compile(r"^(?=@@ )", re.MULTILINE)


def _hide(secret: str, name: str) -> str:
    return placeholders.for_name(name)


class Redactor:
    """Threads can share it. Only what it knows of `files` changes once it is built."""

    def __init__(
        self,
        env: Mapping[str, str],
        values: Sequence[str] = (),
        variables: Sequence[str] = (),
        patterns: Sequence[str] = (),
        fingerprints: Mapping[str, Sequence[str]] | None = None,
        files: Sequence[SecretFiles] = (),
    ) -> None:
        own = (line for value in values for line in classify.lines(value) if len(line) >= classify.SHORTEST)
        known = ValueFinder(
            [*classify.secrets_in_env(env, variables), *(Value(line, "secret") for line in own)]
        )
        self._files = files
        self._values: list[Finder] = [known, *(LiveFinder(each, lambda now: now.values) for each in files)]
        self._values += [FingerprintFinder(fingerprints, known.texts)] if fingerprints else []
        self._values += (LiveFinder(each, lambda now: now.former) for each in files)
        self._parts: list[Finder] = [LiveFinder(each, lambda now: now.key_lines) for each in files]
        self._parts += (
            FragmentFinder(known.texts),
            *(LiveFinder(each, lambda now: now.fragments) for each in files),
        )
        self._patterns = PatternFinder(patterns) if patterns else None

    def refresh(self, scan: ScanDepth = ScanDepth.QUICK) -> None:
        """Learns what is new in the secret files. Blocks."""
        for each in self._files:
            each.refresh(scan)

    def redact(self, text: str) -> str:
        """Keeps every line break, and changes nothing the second time."""
        return self.stream().feed(text, final=True)

    def stream(self, hide: Hide = _hide) -> Stream:
        # Values come first, since a variable's name tells the model more than a shape's.
        stages: list[Stage] = [Replacer(finder, hide) for finder in (*self._values, *shapes.FINDERS)]
        stages.append(private_keys.PrivateKeyStage(hide))
        # After whole keys, since two keys can have lines in common.
        stages += (Replacer(finder, hide) for finder in self._parts)
        if self._patterns:
            # Hiding a match can leave a key at the start of a word, where it was not before.
            stages += Replacer(self._patterns, hide), Replacer(shapes.PrefixFinder(), hide)
        return Stream(stages)

    def secrets_in(self, text: str) -> Counter[str]:
        found: Counter[str] = Counter()
        self._redact_and_collect(text, found)
        return found

    def redact_change(self, old: str, new: str) -> tuple[str, str]:
        """Hides the secrets of `old` in both. What only `new` has is the model's, and there to be judged."""
        found: Counter[str] = Counter()
        return self._redact_and_collect(old, found), self._redact_only(new, found)

    def redact_diff(self, diff: str) -> str:
        """`redact_change` for a unified diff."""
        found: Counter[str] = Counter()
        hunks = [hunk.split("\n") for hunk in _HUNK.split(diff)]
        old = [_redact_side(hunk, "-", lambda text: self._redact_and_collect(text, found)) for hunk in hunks]
        new = [_redact_side(hunk, "+", lambda text: self._redact_only(text, found)) for hunk in hunks]
        return "".join(
            "\n".join(line for _, line in sorted((added | kept).items()))
            for kept, added in zip(old, new, strict=True)
        )

    def _redact_and_collect(self, text: str, found: Counter[str]) -> str:
        def hide(secret: str, name: str) -> str:
            found[secret] += 1
            return _hide(secret, name)

        return self.stream(hide).feed(text, final=True)

    def _redact_only(self, text: str, secrets: Counter[str]) -> str:
        def hide(secret: str, name: str) -> str:
            return _hide(secret, name) if secret in secrets else secret

        return self.stream(hide).feed(text, final=True) if secrets else text


def _redact_side(hunk: list[str], mark: str, redact: Callable[[str], str]) -> dict[int, str]:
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
