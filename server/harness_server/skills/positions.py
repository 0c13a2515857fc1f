"""Decides which of a skill's `$1`, `$2`… are argument placeholders, and which are code or prices.

The format does not say, so this goes by the surrounding text. An unclear one is left as written: the model
still gets the arguments, whereas a rewritten program or price could not be recovered.
"""

import re
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from harness_server.common.regex import lazy_regex

NUMBER = r"(?P<number>\d\d?)(?![.,]?\d)"
_DOLLAR = lazy_regex(rf"\${NUMBER}")
# How far to look on either side of a `$N`, which keeps the work linear in a long line.
_CONTEXT = 300

# Languages in which `$1` is a variable.
_LANGUAGES = {"awk", "gawk", "perl", "pl", "ruby", "rb", "swift", "tcl", "nginx", "apache", "htaccess", "m4"}
# Signs that shell code is a script with arguments of its own.
_SCRIPT = lazy_regex(
    r"""^[ \t]*(?:#!/|shift\b|set -- )|\$#|\bgetopts\b|(?:dirname|basename|[Uu]sage:) "?\$0""", re.MULTILINE
)
_HERE_DOCUMENT = lazy_regex(r"""<<-? ?['"]?(\w+).*?(?:^[ \t]*\1\r?$|\Z)""", re.MULTILINE | re.DOTALL)
_FUNCTION = lazy_regex(r"(?:\bfunction [\w:-]+|\w ?\(\))\s{0,20}\{")
# A quote after two letters is an apostrophe.
_QUOTED = lazy_regex(r"""(?<![a-z]{2})'[^']*+'|"(?:\\.|[^"\\])*+\"""", re.DOTALL)
# A command that takes a program or a replacement as an argument, with all of its arguments.
_INTERPRETER = lazy_regex(
    r"\b(?:[gmn]?awk|perl|ruby|php|rename|sd|(?:ba|z|da)?sh(?= -\w*c\b))[ \t]"
    rf"""(?:\\\r?\n|{_QUOTED.pattern}|[^'"|;&`\n])*+""",
    re.DOTALL,
)
_CAPTURE_GROUP = lazy_regex(
    r"(?<!\\)\([^()\n]*(?:\\[wdsWDS]|[.\]][*+{]|\w\|\w)[^()\n]*\)|/[^/\s]*\(\S*\)\S*/"
)
_REPLACES = lazy_regex(r"replace|rewrite|redirect|substitut|sub\(|\bs/|\s-r\b", re.IGNORECASE)
_SQL = lazy_regex(
    r"\b(?:SELECT|WHERE|VALUES|PREPARE)\b"
    r"|(?i:\bselect\b.{1,200}\bfrom \S+ where\b|\binsert into\b|\bupdate \S+ set\b|\bdelete from \S+ where\b)"
)
_SQL_CLIENT = lazy_regex(r"\b(?:psql|mysql|sqlite3|duckdb)\b")
_BEFORE_SQL_VALUE = lazy_regex(r"(?:[=<>(,+|]|\b(?i:limit|offset|i?like|between|and|select|then))\s*\Z")
_BEFORE_PRICE = lazy_regex(r"(?:\b(?i:costs?|costing|spends?|pays?|(?:fee|budget) of) |\b(?:US|CA|AU))\Z")
_AFTER_PRICE = lazy_regex(
    r"[kKMB]\b| (?:each|apiece|per|USD|dollars?|[mb]illion)\b"
    r"|(?:/| an? )(?:mo|month|year|yr|week|day|hour|hr|user|seat|GB)\b(?![/.]\w)"
)
_MONEY = lazy_regex(
    r"\b(?:cost|pric|fees?\b|free\b|pay|paid|charg|budget|spen[dt]|refund|tip)", re.IGNORECASE
)

# "shell": the program is in double quotes, where a backslash before the `$` is the shell's and has to stay.
LiteralKind = Literal["code", "shell", "price"]


class _Block(Struct, frozen=True):
    start: int
    text: str
    # The code block's language, or None for prose.
    language: str | None


def find_literals(body: str, declared: int) -> dict[int, LiteralKind]:
    """Finds, by offset, each `$N` that is not a placeholder. `declared` counts the named arguments. Slow."""
    found: dict[int, LiteralKind] = {}
    # Each remaining `$N`: its offset, its number, and whether its sentence is about money.
    undecided: list[tuple[int, int, bool]] = []
    for block in _blocks(body) if _DOLLAR.search(body) else ():
        kinds = _literals_in_programs(block)
        is_sql = "sql" in (block.language or "") or bool(_SQL.search(block.text))
        for match in _DOLLAR.finditer(block.text):
            at = match.start()
            before = block.text[max(0, at - _CONTEXT) : at]
            after = block.text[match.end() : match.end() + _CONTEXT].partition("\n")[0]
            if kind := kinds.get(at) or _classify_by_context(before, after, is_sql):
                found[block.start + at] = kind
            elif not before.endswith("\\"):
                sentence = re.split(r"[.!?]\s|\n", before)[-1] + re.split(r"[.!?]\s", after)[0]
                about_money = block.language is None and bool(_MONEY.search(sentence))
                undecided.append((block.start + at, int(match["number"]), about_money))
    # Placeholders count up from the first argument, so a `$5` with no `$3` or `$4` is an amount.
    used = {*range(declared + 1), *(int(each) for each in re.findall(r"\$ARGUMENTS\[(\d\d?)\]", body))}
    for at, number, about_money in sorted(undecided, key=lambda each: each[1]):
        if number - 1 in used or (not about_money and (number == 0 or number - 2 in used)):
            used.add(number)
        else:
            found[at] = "price"
    return found


def _blocks(body: str) -> Iterator[_Block]:
    from markdown_it import MarkdownIt

    starts = [0, *(match.end() for match in re.finditer(r"\r\n?|\n", body)), len(body)]
    # To CommonMark, a fence right under `<example>` is HTML. Authors mean code.
    parser = MarkdownIt("commonmark").disable(["inline", "text_join", "reference", "html_block"])
    for token in parser.parse(body):
        if token.map and token.type in ("fence", "code_block", "inline"):
            start, end = (starts[line] for line in token.map)
            language = None if token.type == "inline" else token.info.strip().lower().partition(" ")[0]
            yield _Block(start, body[start:end], language)


def _literals_in_programs(block: _Block) -> dict[int, LiteralKind]:
    """Finds each `$N` inside a script, a shell function, or the quoted program of a tool such as awk."""
    text = block.text
    programs = [(0, len(text))] if block.language in _LANGUAGES else list(_functions(text))
    if block.language is not None:
        programs += _scripts(text, programs)
    spans: list[tuple[int, int, LiteralKind]] = [(start, end, "code") for start, end in programs]
    for command in _INTERPRETER.finditer(text):
        for quoted in _QUOTED.finditer(text, *command.span()):
            if quoted[0].startswith("'"):
                spans.append((*quoted.span(), "code"))
            else:
                escaped = re.compile(r"(?<!\\)\\\$\d+").finditer(text, *quoted.span())
                spans += ((*each.span(), "shell") for each in escaped)
    return {match.start(): kind for start, end, kind in spans for match in _DOLLAR.finditer(text, start, end)}


def _scripts(text: str, functions: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Returns the spans of here-documents that are scripts, or the whole text if it is itself a script."""
    saved = [each.span() for each in _HERE_DOCUMENT.finditer(text) if _SCRIPT.search(each[0])]
    edges = [0, *(edge for span in sorted(saved + functions) for edge in span), len(text)]
    rest = zip(edges[::2], edges[1::2], strict=True)
    return [(0, len(text))] if any(_SCRIPT.search(text, start, end) for start, end in rest) else saved


def _functions(text: str) -> Iterator[tuple[int, int]]:
    end = 0
    while opening := _FUNCTION.search(text, end):
        depth, end = 1, len(text)
        for brace in re.compile("[{}]").finditer(text, opening.end()):
            depth += 1 if brace[0] == "{" else -1
            if not depth:
                end = brace.end()
                break
        yield opening.end(), end


def _classify_by_context(before: str, after: str, is_sql: bool) -> LiteralKind | None:
    """Recognises a regular expression's replacement, an SQL parameter and a price."""
    lines = before.split("\n")
    if _REPLACES.search(lines[-1]) and _CAPTURE_GROUP.search("\n".join(lines[-2:]) + after):
        # A word after the quoted replacement, such as a file name, is a shell argument again.
        is_last_word = re.search(r"""['"] +"?\Z""", before)
        return None if is_last_word else "code"
    # A command-line client binds no parameters, except in a prepared statement.
    binds = is_sql and ("PREPARE" in before or not _SQL_CLIENT.search(before))
    if binds and _BEFORE_SQL_VALUE.search(before[-40:]):
        return "code"
    return "price" if _BEFORE_PRICE.search(before[-20:]) or _AFTER_PRICE.match(after) else None
