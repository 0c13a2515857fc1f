"""Parses the patterns of `shell` rules and matches them against commands."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import groupby

from msgspec import Struct

from harness_server.common.regex import lazy_regex
from harness_server.common.text import clean
from harness_server.permissions.shell.programs import base_name, is_standard
from harness_server.permissions.shell.script import Part
from harness_server.permissions.shell.words import Word

# Lone surrogates, which cleaned text never contains, mark wildcards and word boundaries.
_START, _END, _ANY = "\ud800", "\ud801", "\ud802"
_PIECE = lazy_regex(r"""\\(.)|'([^']*)'|"((?:\\.|[^"\\])*)"|([ \t\n]+)|(.)""", re.DOTALL)
_OPERATOR = lazy_regex(r"(\|\||&&|>>|[|;>])")
# Equivalent spellings of an option, for the programs that rules most often restrict.
_SYNONYMS = {
    "rm": {"-R": "-r", "--recursive": "-r", "--force": "-f"},
    "git": {"--force": "-f"},
}


class Pattern(Struct, frozen=True):
    words: tuple[str, ...]

    @property
    def exact(self) -> bool:
        return not any(_ANY in word for word in self.words)

    @property
    def matches_all(self) -> bool:
        return self.words == (_ANY,)

    @property
    def globs(self) -> list[str]:
        """The pattern's arguments, as path globs."""
        return [
            re.sub(r"[*?[\\]", r"\\\g<0>", word).replace(_ANY, "*") for word in self.words[1:] if word != _ANY
        ]

    def allows(self, words: Sequence[Word]) -> bool:
        texts = [word.text for word in words]
        return self.matches(texts) or (
            is_standard(texts[0]) and self.matches([texts[0].rpartition("/")[2], *texts[1:]])
        )

    def restricts(self, words: Sequence[Word]) -> bool:
        """Whether a deny or ask pattern matches this command, in any equivalent spelling."""
        first, *rest = (word.text for word in words)
        names = {first, first.rpartition("/")[2], base_name(first)}
        as_written = any(self.matches([name, *rest]) for name in names)
        return as_written or self._matches_any_order(words, after_expansion=False)

    def restricts_line(self, line: str, parts: Sequence[Part]) -> bool:
        """Whether a multi-command deny or ask pattern, such as `curl * | sh`, matches anywhere in a line."""
        if not (operators := set(filter(_OPERATOR.fullmatch, self.words))):
            return self.matches_all
        tokens = _OPERATOR.sub(r" \1 ", line).split()
        if not operators <= set(tokens):
            return False
        if Pattern((_ANY, *self.words, _ANY)).matches(tokens):
            return True
        # The pattern's commands must match parts of the line in order.
        rest = iter(parts)
        pieces = groupby(self.words, operators.__contains__)
        commands = [Pattern(tuple(words)) for is_operator, words in pieces if not is_operator]
        return operators.isdisjoint((">", ">>")) and all(
            any(any(map(command.restricts, part.layers)) for part in rest) for command in commands
        )

    def may_restrict(self, words: Sequence[Word]) -> bool:
        """Whether the pattern could match this command once its variables and globs are expanded."""
        if all(word.known and not word.pattern for word in words):
            return False
        if any(_ANY in word for word in self.words[:-1]) or _ANY in self.words[0]:
            start = _with_boundaries(self.words).partition(_ANY)[0]
            unknown = not all(word.known for word in words)
            return unknown and (len(start) < 2 or start.startswith(_START + base_name(words[0].text)))
        return self._matches_any_order(words, after_expansion=True)

    def matches(self, texts: Iterable[str]) -> bool:
        command = "".join(_START + clean(text) + _END for text in texts)
        return _wildcard_match(_with_boundaries(self.words), command)

    def _matches_any_order(self, words: Sequence[Word], *, after_expansion: bool) -> bool:
        """Matches a command with its options in any order, skipping those before a subcommand."""
        name = base_name(words[0].text)
        open_ended = self.words[-1] == _ANY
        wanted = [word for word in self.words[1:] if word != _ANY]
        if base_name(self.words[0]) != name or not (open_ended or after_expansion):
            return False
        unknown = after_expansion and not all(word.known for word in words)
        if not unknown and not _options(name, wanted) <= _options(name, [word.text for word in words[1:]]):
            return False
        operands = [word for word in wanted if not word.startswith("-")]
        # Git's global options are removed in a later layer, so `git --no-pager log push` is not a push.
        if name == "git" and operands and words[1:] and words[1].text.startswith("-"):
            return False
        after_option = False
        for word in words[1:]:
            if not operands or (after_expansion and word.splits and not after_option):
                return True
            first = operands[0]
            if _could_be(word, first) if after_expansion else _wildcard_match(first, clean(word.text)):
                operands.pop(0)
            elif not word.text.startswith("-") and not after_option:
                return False
            after_option = word.text.startswith("-")
        return not operands


@lru_cache(maxsize=1024)
def parse(text: str) -> Pattern:
    """Parses a `shell` rule's pattern. Quoting works as in the shell, and an unquoted `*` is a wildcard."""
    words: list[str] = []
    fresh = True
    for found in _PIECE.finditer(clean(text)):
        escaped, single, double, blank, bare = found.groups()
        if fresh and not blank:
            words.append("")
        if not (fresh := bool(blank)):
            unquoted = re.sub(r'\\([$`"\\])', r"\1", double or "")
            words[-1] += escaped or single or unquoted or (bare or "").replace("*", _ANY)
    return Pattern(tuple(words) or ("",))


def literal(words: Iterable[Word]) -> str:
    """Returns a pattern that matches exactly these words."""
    texts = (clean(word.text) for word in words)
    return " ".join(
        "'" + text.replace("'", "'\\''") + "'"
        if re.search(r"""[\s'"\\]|^$""", text)
        else text.replace("*", "\\*")
        for text in texts
    )


def _with_boundaries(words: Iterable[str]) -> str:
    # A lone `*` gets no boundaries, so that it can match zero words.
    return "".join(word if word == _ANY else _START + word + _END for word in words)


def _wildcard_match(pattern: str, text: str) -> bool:
    """Matches text against a wildcard pattern in linear time, which a regex does not guarantee."""
    first, *middle = pattern.split(_ANY)
    if not middle or not text.startswith(first):
        return text == pattern
    last, at = middle.pop(), len(first)
    for piece in middle:
        if (at := text.find(piece, at)) < 0:
            return False
        at += len(piece)
    return text[at:].endswith(last)


def _could_be(word: Word, wanted: str) -> bool:
    if not word.known:
        fixed = re.split(r"[$`{~]", word.text, maxsplit=1)[0]
        return wanted.startswith(fixed) or fixed.startswith(wanted.partition(_ANY)[0])
    return fnmatchcase(wanted, word.pattern) if word.pattern else _wildcard_match(wanted, clean(word.text))


def _options(program: str, texts: Iterable[str]) -> set[str]:
    found: set[str] = set()
    for text in texts:
        if re.fullmatch(r"-[A-Za-z]+", text) and program != "find":
            found.update(f"-{letter}" for letter in text[1:])
        elif text.startswith("-"):
            found.update((text, text.partition("=")[0]))
    return {_SYNONYMS.get(program, {}).get(option, option) for option in found}
