"""Splits a program's arguments into options and operands."""

from collections.abc import Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from harness_server.common.regex import lazy_regex
from harness_server.permissions.shell.words import Word

_OPTION = lazy_regex(r"--?\w")


class Arguments(Struct):
    options: list[tuple[str, Word | None]] = field(default_factory=list)
    operands: list[Word] = field(default_factory=list)
    # How many operands came before `--`.
    dashes: int | None = None
    # Words that were parsed as values or operands, but that the program may read as options.
    ambiguous: list[str] = field(default_factory=list)

    def has(self, names: str) -> bool:
        return any(_is_one_of(option, names) for option, _ in self.options)

    def may_have(self, names: str) -> bool:
        return self.has(names) or any(_is_one_of(option, names) for option in self.ambiguous)

    def values(self, names: str) -> list[Word]:
        return [value for option, value in self.options if value and _is_one_of(option, names)]


def split(words: Sequence[Word], valued: str = "", *, until_operand: bool = False) -> Arguments:
    """Splits arguments into options and operands. `valued` lists, space-separated, those with a value."""
    args = _split(words, valued, until_operand)
    args.ambiguous = _ambiguous_options(words, valued)
    return args


def _ambiguous_options(words: Sequence[Word], valued: str) -> list[str]:
    """Lists the options that the program may see if an unlisted option consumes the next word.

    Consuming `--` or an option with a value shifts the rest: `sort --random-source -t -o FILE` writes FILE.
    """
    for at in range(1, len(words)):
        if _OPTION.match(words[at - 1].text) and words[at].text.startswith("-"):
            later = (word for word in words[at + 1 :] if _OPTION.match(word.text))
            return [name for word in later for name, _ in _split([word], valued, False).options]
    return []


def _split(words: Sequence[Word], valued: str, until_operand: bool) -> Arguments:
    args, takes_value, rest = Arguments(), valued.split(), iter(words)
    for word in rest:
        text = word.text
        if text == "--":
            args.dashes = len(args.operands)
            args.operands += rest
        elif text.startswith("--"):
            name, equals, value = text.partition("=")
            given = word_suffix(word, value) if equals else next(rest, None) if name in takes_value else None
            args.options.append((name, given))
        elif text.startswith("-") and text != "-":
            for at, letter in enumerate(text[1:], 2):
                if f"-{letter}" in takes_value:
                    given = word_suffix(word, text[at:]) if text[at:] else next(rest, None)
                    args.options.append((f"-{letter}", given))
                    break
                args.options.append((f"-{letter}", None))
        else:
            args.operands += [word, *rest] if until_operand else [word]
    return args


def word_suffix(word: Word, text: str) -> Word:
    """Returns the end of a word as its own `Word`, such as the value in `name=value`."""
    pattern = word.pattern and word.pattern[len(word.text) - len(text) :]
    return replace(word, text=text, pattern=pattern, home=text == "~" or text.startswith("~/"))


def _is_one_of(option: str, names: str) -> bool:
    # Most programs accept a prefix of a long option in place of the whole.
    return any(
        name.startswith(option) if option.startswith("--") else name == option for name in names.split()
    )
