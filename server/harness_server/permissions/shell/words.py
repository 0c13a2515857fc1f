"""Reads a single shell word as bash would: quotes, escapes, braces and expansions."""

import codecs
import glob
import re
from collections.abc import Callable

from msgspec import Struct, field

from harness_server.common.regex import lazy_regex

MAX_BRACE_WORDS = 256
MAX_NESTING = 16

_VARIABLE = lazy_regex(r"\$(?:[A-Za-z_]\w*|[\d@*#?$!-])", re.ASCII)
# The forms of `${...}` that evaluate nothing. A subscript or an offset is arithmetic, which can run commands.
_PLAIN_EXPANSION = lazy_regex(
    r"""\$\{\#?(?:\w+(?:\[(?:[@*]|\d+)\])?|[@*#?])
        (?:(?::?[-+?]|[#%/^,])(?:[^{}$`'"\\()]|\$\w)*|(?::[ \d-]+){1,2})?\}""",
    re.VERBOSE | re.ASCII,
)
_HOME = lazy_regex(r"""(?:~|\$HOME|\$\{HOME\})(?=/|\Z)|(?=")(?="(?:\$HOME|\$\{HOME\})(?:/|"/|"\Z))""")
_BACKTICKS = lazy_regex(r"`((?:\\.|[^`\\])*)`", re.DOTALL)
_ANSI_QUOTES = lazy_regex(r"\$'((?:\\.|[^'\\])*)'", re.DOTALL)
_ANSI_KNOWN = lazy_regex(r"""(?:[ -\[\]-~]|\\[abfnrtv\\'"]|\\x[0-7][0-9a-fA-F]|\\[01][0-7]{2})*""")
_ORDINARY = lazy_regex(r"[^\\$`\"<>]+")
_BRACES = lazy_regex(r"\{([^{},]*+,[^{}]*+)\}")
_SEQUENCE = lazy_regex(r"\{[-\w]++\.\.[-\w.]++\}")
_BRACKETS = {"(": lazy_regex("[()]"), "{": lazy_regex("[{}]")}


class AnalysisError(Exception):
    """Raised when a command cannot be analysed with certainty. The message gives the reason."""


class Word(Struct, frozen=True):
    # The word without quotes and escapes. Expansions stay as they were written.
    text: str
    # False if the word's value is known only at run time.
    known: bool = True
    # Whether the word may expand to several words.
    splits: bool = False
    # The word as a `glob` pattern, if it has unquoted wildcards.
    pattern: str | None = None
    # Whether the word's leading `~` means the user's home.
    home: bool = False


class ExpansionEffects(Struct):
    """The code that bash runs while it expands a command's words, such as `$(…)` substitutions."""

    scripts: list[str] = field(default_factory=list)
    # Arithmetic and similar expressions, which evaluate the contents of variables.
    computed: list[str] = field(default_factory=list)


class Scanner:
    """Scans shell source into `Word`s. `expansion_end` finds where a `$(`, `${` or `<(` closes, if known."""

    def __init__(
        self, text: str, expansion_end: Callable[[int], int | None], effects: ExpansionEffects
    ) -> None:
        self._source, self._expansion_end, self._effects = text, expansion_end, effects
        # The word so far, and its mask: the character if unquoted, `'` if quoted, `$` or `"` if expanded.
        self._text: list[str] = []
        self._mask: list[str] = []
        self._depth = 0

    def words(self, start: int, end: int) -> list[Word]:
        """Reads one word of the source, which brace expansion can turn into several."""
        self._text, self._mask = [], []
        at = start
        while at < end:
            at = self._scan_unquoted(at, end)
        if at != end:
            raise AnalysisError("a word's end is unclear")
        text, mask = "".join(self._text), "".join(self._mask)
        if home := bool(_HOME.match(self._source[start:end])):
            length = len(text.partition("/")[0])
            text, mask = "~" + text[length:], "'" + mask[length:]
        return [_make_word(*pair, home) for pair in _expand_braces(text, mask)]

    def scan_text(self, start: int, end: int, *, code: bool = False) -> Word:
        """Reads text in which only expansions apply: a here-document or, with `code`, a `[[ ]]` test."""
        if self._depth > MAX_NESTING:
            raise AnalysisError("it is nested too deeply")
        if code and re.search(r"[<>]\(", self._source[start:end]):
            raise AnalysisError("a process substitution is inside an expression")
        outer = self._text, self._mask, self._depth
        self._text, self._mask, self._depth = [], [], self._depth + 1
        while start < end:
            start = self._scan_quoted(start, end, "$`\\")
        word = Word("".join(self._text), known='"' not in "".join(self._mask))
        self._text, self._mask, self._depth = outer
        return word

    def _append(self, text: str, mark: str = "'") -> None:
        self._text.append(text)
        self._mask.append(mark * len(text))

    def _scan_unquoted(self, at: int, end: int) -> int:
        source = self._source
        char, pair = source[at], source[at : min(at + 2, end)]
        if char == "\\":
            self._append(pair[-1].strip("\n"))
            return at + len(pair)
        if char == "'":
            if (close := source.find("'", at + 1, end)) < 0:
                raise AnalysisError("a quote is not closed")
            self._append(source[at + 1 : close])
            return close + 1
        if char == '"' or pair == '$"':
            at = source.index('"', at) + 1
            while at < end and source[at] != '"':
                at = self._scan_quoted(at, end, '$`\\"')
            return at + 1
        if pair == "$'":
            return self._scan_ansi_quote(at, end)
        if pair in ("<(", ">("):
            close = self._find_close(at, end)
            self._effects.scripts.append(source[at + 2 : close - 1])
            self._append("/dev/fd/63")
            return close
        if char in "$`":
            return self._scan_expansion(at, end, "$")
        if char in " \t\n;&|<>()":
            raise AnalysisError("a word's end is unclear")
        self._append(char, char)
        return at + 1

    def _scan_quoted(self, at: int, end: int, escapable: str) -> int:
        source = self._source
        if source[at] in "$`":
            return self._scan_expansion(at, end, '"')
        if source[at] == "\\" and at + 1 < end and source[at + 1] in escapable + "\n":
            self._append(source[at + 1].strip("\n"))
            return at + 2
        stop = found.end() if (found := _ORDINARY.match(source, at, end)) else at + 1
        self._append(source[at:stop])
        return stop

    def _scan_ansi_quote(self, at: int, end: int) -> int:
        if not (found := _ANSI_QUOTES.match(self._source, at, end)):
            raise AnalysisError("a quote is not closed")
        if _ANSI_KNOWN.fullmatch(found[1]):
            # Bash ends the string at a NUL.
            self._append(codecs.decode(found[1], "unicode_escape").partition("\0")[0])
        else:
            self._append(found[0], '"')
        return found.end()

    def _scan_expansion(self, at: int, end: int, mark: str) -> int:
        source = self._source
        opening = source[at : min(at + 3, end)]
        if found := _VARIABLE.match(source, at, end) or _PLAIN_EXPANSION.match(source, at, end):
            close = found.end()
        elif found := _BACKTICKS.match(source, at, end):
            close = found.end()
            self._effects.scripts.append(re.sub(r"\\([$`\\])", r"\1", found[1]))
            if '\\"' in found[1]:
                raise AnalysisError("an escaped quote is inside backticks")
        elif opening == "$((":
            close = self._scan_arithmetic(at, end)
        elif opening.startswith("$("):
            close = self._find_close(at, end)
            self._effects.scripts.append(source[at + 2 : close - 1])
        elif opening.startswith("${"):
            close = self._find_close(at, end)
            if source[at + 2] in " \t\n|" or "@P" in source[at:close]:
                raise AnalysisError("an expansion runs text as code")
            self.scan_text(at + 2, close - 1, code=True)
            self._effects.computed.append(source[at:close])
        elif opening.startswith(("`", "$[", "$\\\n")):
            raise AnalysisError("an expansion's end is unclear")
        else:
            self._append("$")
            return at + 1
        self._append(source[at:close], "$" if "@" in source[at:close] and opening[1] != "(" else mark)
        return close

    def _scan_arithmetic(self, at: int, end: int) -> int:
        close = self._match_bracket(at + 2, end) - 1
        if self._source[close : close + 2] != "))":
            raise AnalysisError("an expansion's end is unclear")
        self.scan_text(at + 3, close)
        if re.search(r"[^\d\s()*/%+-]", self._source[at + 3 : close]):
            self._effects.computed.append(self._source[at : close + 2])
        return close + 2

    def _find_close(self, at: int, end: int) -> int:
        if close := self._expansion_end(at):
            return close
        # tree-sitter does not see here-document bodies, so brackets are counted. A quoted bracket makes the
        # inside fail to parse, but an escaped or commented one would not, so those are checked here.
        close = self._match_bracket(at + 1, end)
        inside = self._source[at + 2 : close - 1]
        in_comment = self._source[at + 1] == "(" and "#" in inside.rpartition("\n")[2]
        if in_comment or inside.endswith("\\"):
            raise AnalysisError("an expansion's end is unclear")
        return close

    def _match_bracket(self, at: int, end: int) -> int:
        """Returns the offset just after the bracket that closes the one at `at`."""
        depth, opening = 0, self._source[at]
        for bracket in _BRACKETS[opening].finditer(self._source, at, end):
            depth += 1 if bracket[0] == opening else -1
            if not depth:
                return bracket.end()
        raise AnalysisError("an expansion's end is unclear")


def _expand_braces(text: str, mask: str) -> list[tuple[str, str]]:
    done: list[tuple[str, str]] = []
    todo = [(text, mask)]
    while todo:
        text, mask = todo.pop()
        if not (found := _BRACES.search(mask)):
            done.append((text, mask))
            continue
        (start, end), stop = found.span(), found.end() - 1
        if len(todo) + len(done) + found[1].count(",") >= MAX_BRACE_WORDS:
            raise AnalysisError("braces make too many words")
        for choice in reversed(found[1].split(",")):
            chosen = text[stop - len(choice) : stop]
            todo.append((text[:start] + chosen + text[end:], mask[:start] + choice + mask[end:]))
            stop -= len(choice) + 1
    # Bash drops an alternative that expands to an empty word.
    return [pair for pair in done if pair[0] or len(done) == 1]


def _make_word(text: str, mask: str, home: bool) -> Word:
    unopened = "," in mask.partition("{")[2].rpartition("}")[0]
    splits = "$" in mask or unopened or bool(_SEQUENCE.search(mask))
    if mask == "~" or mask.startswith("~/"):
        home = True
    elif splits or '"' in mask or mask.startswith("~"):
        return Word(text, known=False, splits=splits)
    if "*" in mask or "?" in mask or "]" in mask.partition("[")[2]:
        if "[:" in text or "[=" in text or "[." in text or ("[" in mask and "'" in mask):
            return Word(text, known=False, splits=True)
        marked = (glob.escape(char) if mark == "'" else char for char, mark in zip(text, mask, strict=True))
        return Word(text, pattern="".join(marked).replace("[^", "[!"), home=home)
    return Word(text, home=home)
