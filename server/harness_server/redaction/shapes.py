"""Finds secrets by their format: a vendor's key prefix, or the label written just before them."""

import functools
import re
import string
from collections.abc import Iterable, Iterator

from harness_server.common.regex import lazy_regex
from harness_server.redaction import placeholders
from harness_server.redaction.stream import MAX_SECRET_LENGTH, Finder, Secret

# (name, prefixes, pattern for the rest). Every key is 20 or more of `_KEY_CHARACTERS`.
_KEYS = (
    ("anthropic-key", "sk-ant-", r"[\w-]{32,500}"),
    ("openrouter-key", "sk-or-", r"[\w-]{32,500}"),
    ("openai-key", "sk-proj- sk-svcacct- sk-admin-", r"[\w-]{32,500}"),
    ("openai-key", "sk-", r"[A-Za-z0-9]{32,500}"),
    ("google-key", "AIza", r"[\w-]{35,500}"),
    ("google-key", "GOCSPX-", r"[\w-]{24,500}"),
    ("google-token", "ya29.", r"[\w.-]{40,4000}"),
    ("github-token", "ghp_ gho_ ghu_ ghs_ ghr_", r"[A-Za-z0-9]{36,500}"),
    ("github-token", "github_pat_", r"\w{50,500}"),
    ("gitlab-token", "glpat- gldt- glrt- glptt-", r"[\w-]{20,500}(?:\.\w\w\.\w{9})?"),
    ("slack-token", "xoxa- xoxb- xoxe- xoxp- xoxr- xoxs- xapp-", r"\d[A-Za-z0-9-]{20,500}"),
    ("stripe-key", "sk_live_ sk_test_ rk_live_ rk_test_ whsec_", r"[A-Za-z0-9]{24,500}"),
    ("aws-key-id", "AKIA ASIA", r"[A-Z0-9]{16}(?![A-Za-z0-9])"),
    ("npm-token", "npm_", r"[A-Za-z0-9]{36,500}"),
    ("pypi-token", "pypi-Ag", r"[\w-]{50,4000}"),
    ("huggingface-token", "hf_", r"[A-Za-z0-9]{34,500}"),
    ("jwt", "eyJ", r"[\w-]{10,3000}+\.eyJ[\w-]{5,10000}+\.[\w-]{10,2000}"),
)
_KEY_CHARACTERS = string.ascii_letters + string.digits + "_.-"
_KEY_MASK = bytes(chr(byte) in _KEY_CHARACTERS for byte in range(256))
_SHORTEST_KEY = b"\1" * 20
_SHAPES = {
    prefix: (name, lazy_regex(rest, re.ASCII))
    for name, prefixes, rest in _KEYS
    for prefix in prefixes.split()
}
_LONGEST_PREFIX = max(map(len, _SHAPES))
_PREFIX_CHARACTERS = set("".join(_SHAPES))
# Up to this many prefixes, a substring search for each is faster than scanning word by word.
_FEW_PREFIXES = 6
_PARTS_OF_PREFIXES = {prefix[:length] for prefix in _SHAPES for length in range(1, len(prefix))}
# The "n" of an escaped newline, or the end of "%3D", does not make a key part of a word.
_WORD_START = lazy_regex(r"(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2})")
_EXAMPLE = lazy_regex("EXAMPLE|x{8}|X{8}")

_URL_USER = rf"://(?:{placeholders.EXACT.pattern}|[^\s:/?#\[\"'`<>]{{0,128}}):"
_URL_CHARACTER = r"[^\s/\"'`<>\\]"
_URL_PASSWORD = rf"{_URL_CHARACTER}{{1,2000}}(?=@)"
# The placeholders that code and manuals write instead of a real password.
_EXAMPLE_PASSWORD = lazy_regex(
    r"\$[A-Za-z_]+|\$\d|.*(?:\{.*\}|[$%]\(.*\)).*|%s|\[.*\]|[*.…xX]+|[A-Za-z]{1,4}"
    r"|(?i:[a-z_-]*(?:pass|pwd|secret|token|key|changeme|oauth)[a-z_-]*)"
)


class PrefixFinder:
    def find(self, text: str, start: int) -> Iterator[Secret]:
        for prefix in _prefixes(text, _long_words(text, start)):
            name, rest = _SHAPES[prefix[0]]
            if prefix.start() >= start and (key := rest.match(text, prefix.end())):
                start = key.end()
                if not _EXAMPLE.search(key[0]):
                    yield Secret(prefix.start(), key.end(), name)

    def holdback_start(self, text: str, start: int) -> int:
        start = max(start, len(text) - MAX_SECRET_LENGTH)
        word = start + _mask(text[start:]).rfind(0) + 1
        if prefix := next(_prefixes(text, [(word, len(text))]), None):
            return prefix.start()
        for at in range(max(word, len(text) - _LONGEST_PREFIX), len(text)):
            if text[at:] in _PARTS_OF_PREFIXES and _WORD_START.match(text, at):
                return at
        return len(text)


def _long_words(text: str, start: int) -> Iterator[tuple[int, int]]:
    """Yields the spans of words long enough to be keys, which is far faster than searching all the text."""
    mask = _mask(text) + b"\0"
    while (first := mask.find(_SHORTEST_KEY, start)) >= 0:
        start = mask.find(0, first)
        yield first, start


def _mask(text: str) -> bytes:
    return text.encode("ascii", "replace").translate(_KEY_MASK)


def _prefixes(text: str, words: Iterable[tuple[int, int]]) -> Iterator[re.Match[str]]:
    # Looking for one character is nearly free, and rules out most prefixes in hashes, base64 or filler.
    absent = {character for character in _PREFIX_CHARACTERS if character not in text}
    possible = tuple(filter(absent.isdisjoint, _SHAPES))
    if len(possible) <= _FEW_PREFIXES:
        possible = tuple(prefix for prefix in possible if prefix in text)
    if possible:
        pattern = _any_of(possible)
        for start, end in words:
            while match := pattern.search(text, start, end):
                start = match.end()
                if _WORD_START.match(text, match.start()):
                    yield match


@functools.lru_cache(maxsize=256)
def _any_of(prefixes: tuple[str, ...]) -> re.Pattern[str]:
    return lazy_regex("|".join(map(re.escape, sorted(prefixes, key=len, reverse=True))))


class LabelFinder:
    """Finds a secret that follows a label. Text that contains none of the `hints` is skipped."""

    def __init__(self, name: str, hints: tuple[str, ...], label: str, character: str, secret: str) -> None:
        self._name, self._hints = name, hints
        self._whole = lazy_regex(f"{label}({secret})")
        self._begun = lazy_regex(rf"{label}({character}{{0,2000}}+)\Z")

    def find(self, text: str, start: int) -> Iterator[Secret]:
        if any(hint in text for hint in self._hints):
            for match in self._whole.finditer(text):
                if match.start(1) >= start and not self._is_example(match):
                    yield Secret(*match.span(1), self._name)

    def holdback_start(self, text: str, start: int) -> int:
        begun = self._begun.search(text, max(text.rfind("\n"), len(text) - 2500, 0))
        return begun.start(1) if begun else len(text)

    def _is_example(self, match: re.Match[str]) -> bool:
        return bool(_EXAMPLE.search(match[1]))


class _UrlPassword(LabelFinder):
    def _is_example(self, match: re.Match[str]) -> bool:
        # As in postgres:postgres, where hiding one half would hide nothing.
        return bool(_EXAMPLE_PASSWORD.fullmatch(match[1])) or match[0] == f"://{match[1]}:{match[1]}"


_URLS = _UrlPassword("url-password", ("@",), _URL_USER, _URL_CHARACTER, _URL_PASSWORD)

FINDERS: tuple[Finder, ...] = (
    PrefixFinder(),
    LabelFinder(
        "aws-secret-key",
        ("ecret_access_key", "ECRET_ACCESS_KEY", "ecretAccessKey"),
        r"(?:ecret_access_key|ECRET_ACCESS_KEY|ecretAccessKey)[\"'\\ \t:=]{1,40}+",
        "[A-Za-z0-9/+]",
        "[A-Za-z0-9/+]{40}(?![A-Za-z0-9/+])",
    ),
    LabelFinder(
        "slack-webhook",
        ("hooks.slack.com/services/",),
        r"hooks\.slack\.com/services/",
        "[A-Za-z0-9/]",
        "T[A-Za-z0-9/]{40,200}",
    ),
    _URLS,
)


def url_passwords(text: str) -> list[str]:
    return [text[start:end] for start, end, _ in _URLS.find(text, 0)]
