"""Redacts a session's secrets from a text, a stream or a diff."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from harness_server.common.regex import lazy_regex
from harness_server.redaction import classify, placeholders, private_keys, shapes
from harness_server.redaction.fingerprints import FingerprintFinder
from harness_server.redaction.fragments import FragmentFinder
from harness_server.redaction.patterns import PatternFinder
from harness_server.redaction.project import LiveFinder, SecretFiles
from harness_server.redaction.stream import Finder, Hide, Replacer, Stage, Stream
from harness_server.redaction.values import Value, ValueFinder

_HUNK = lazy_regex(r"^(?=@@ )", re.MULTILINE)
# Masks are characters of the last private use area.
_FIRST_MASK = 0x100000
_UNMASKED = lazy_regex("[^\n\U00100000-\U0010ffff]")


def _hide(secret: str, name: str) -> str:
    return placeholders.for_name(name)


class Redactor:
    """Replaces known and recognisable secrets with placeholders. Thread-safe: only `files` ever changes."""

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
        from_env = classify.secrets_in_env(env, variables)
        known = ValueFinder([*from_env, *(Value(line, "secret") for line in own)])
        self._files = files
        self._values: list[Finder] = [known, *(LiveFinder(each, lambda now: now.values) for each in files)]
        named = [(each, name) for name, stored in (fingerprints or {}).items() for each in stored]
        self._values += [FingerprintFinder(named, known.texts)] if named else []
        self._values += (LiveFinder(each, lambda now: now.rotated) for each in files)
        self._parts: list[Finder] = [LiveFinder(each, lambda now: now.key_lines) for each in files]
        self._parts.append(FragmentFinder(known.texts))
        self._parts += (LiveFinder(each, lambda now: now.fragments) for each in files)
        self._patterns = PatternFinder(patterns) if patterns else None

    def refresh(self, history: bool = False) -> None:
        """Rescans the secret files for new values; with `history`, their past versions too. Blocking I/O."""
        for each in self._files:
            each.refresh(history)

    @property
    def scan_seconds(self) -> float:
        """The CPU time that the last scan of the secret files took, whichever thread made it."""
        return sum(each.scan_seconds for each in self._files)

    def redact(self, text: str) -> str:
        """Replaces the secrets in a text with placeholders. Keeps every line break, and is idempotent."""
        return self.stream().feed(text, final=True)

    def redact_part(self, before: str, text: str, after: str) -> str:
        """Redacts `text`, including its part of any secret that begins in `before` or ends in `after`."""
        masks: dict[str, str] = {}

        # A mask is as long as its secret, so that `text` stays where it was. Its character gives the name.
        def mask(secret: str, name: str) -> str:
            character = masks.setdefault(name, chr(_FIRST_MASK + len(masks)))
            return _UNMASKED.sub(character, secret)

        part = self.stream(mask).feed(before + text + after, final=True)[
            len(before) : len(before) + len(text)
        ]
        for name, character in masks.items():
            part = re.sub(f"{character}+", placeholders.for_name(name), part)
        return self.redact(part)

    def stream(self, hide: Hide = _hide) -> Stream:
        # Known values come first, since a variable's name says more to the model than a key's type.
        stages: list[Stage] = [Replacer(finder, hide) for finder in (*self._values, *shapes.FINDERS)]
        stages.append(private_keys.PrivateKeyStage(hide))
        # Single key lines come after whole keys, since two keys can have lines in common.
        stages += (Replacer(finder, hide) for finder in self._parts)
        if self._patterns:
            # Redacting a pattern can leave a prefixed key at the start of a word, so look for those again.
            stages += Replacer(self._patterns, hide), Replacer(shapes.PrefixFinder(), hide)
        return Stream(stages)

    def secrets_in(self, text: str) -> Counter[str]:
        found: Counter[str] = Counter()
        self._redact_and_collect(text, found)
        return found

    def redact_change(self, old: str, new: str) -> tuple[str, str]:
        """Redacts `old`'s secrets in both versions. Those only in `new` are the model's, and stay visible."""
        found: Counter[str] = Counter()
        return self._redact_and_collect(old, found), self._redact_only(new, found)

    def redact_diff(self, diff: str) -> str:
        """Redacts a unified diff, leaving visible the secrets that only its added lines contain."""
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
    """Redacts a hunk's old ("-") or new ("+") side as one text. Returns the lines by index in the hunk."""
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
