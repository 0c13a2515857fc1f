"""Parses a bash command line into steps: simple commands and groups.

tree-sitter finds the tokens and the nesting. Its tree differs from bash's in places (it attaches arguments to
redirects, and can join two lines), so the tokens are regrouped here. Any character that no token accounts for
makes the result uncertain.
"""

from __future__ import annotations

import functools
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec import Struct, field

from harness_server.common.regex import lazy_regex
from harness_server.permissions.shell import heredocs, masks
from harness_server.permissions.shell.heredocs import Heredoc
from harness_server.permissions.shell.words import AnalysisError, ExpansionEffects, Scanner, Word

if TYPE_CHECKING:
    from tree_sitter import Language, Node

MAX_CHARACTERS = 200_000
# The parser takes quadratic time over a broken pipeline, and cannot be interrupted there.
MAX_PIPES = 2_000
MAX_PARSE_SECONDS = 1.0

_WORDS = {
    "word", "number", "string", "raw_string", "ansi_c_string", "translated_string", "concatenation",
    "simple_expansion", "expansion", "command_substitution", "process_substitution", "arithmetic_expansion",
    "brace_expression", "variable_assignment", "command_name",
}  # fmt: skip
_GROUPS = {
    "subshell": "subshell", "compound_statement": "braces", "function_definition": "function",
    "if_statement": "branch", "case_statement": "branch",
    "while_statement": "loop", "for_statement": "loop", "c_style_for_statement": "loop",
}  # fmt: skip
_SEPARATORS = {
    **dict.fromkeys(
        (";", "(", ")", "{", "}", "if", "then", "fi", "while", "until", "do", "done", "esac"), ";"
    ),
    **dict.fromkeys(("else", "elif", ";;", ";&", ";;&"), "else"),
    "&&": "&&",
    "||": "||",
    "|": "|",
    "|&": "|",
    "&": "&",
}
_OPERATORS = {";", "&&", "||", "|", "|&", "&"}
_REDIRECTS = {"<", ">", ">>", ">|", "&>", "&>>", "<&", ">&", "<<<", "<&-", ">&-"}
_ASSIGNMENT = lazy_regex(r"[A-Za-z_]\w*(\[.*\])?\+?=", re.ASCII)
# tree-sitter reads these as blanks or line joins, or drops them, where bash sees part of a word.
_MISREAD = lazy_regex(r"[^\t\n -~]|(?<=\n)\\(?=[a-z])|(?<= )-(?= +\d[<>])")
# A `[[ ]]` that compares no numbers, and so evaluates nothing.
_PLAIN_TEST = lazy_regex(r"\[\[(?!.*(?:\s-(?:eq|ne|[lg][te]|[vR])\b|\\\n))", re.DOTALL)


class Step(Struct):
    """One simple command, or a group of commands such as a loop or a subshell."""

    # The operator before this step: `;`, `&&`, `||`, `|`, `&`, or `else` at the start of another branch.
    separator: str
    assignments: list[Word] = field(default_factory=list)
    words: list[Word] = field(default_factory=list)
    redirects: list[tuple[str, Word]] = field(default_factory=list)
    # The step's stdin, from a here-document or here-string.
    input: Word | None = None
    effects: ExpansionEffects = field(default_factory=ExpansionEffects)
    negated: bool = False
    # For a group, its kind (a value of `_GROUPS`) and its steps.
    group: str | None = None
    body: list[Step] = field(default_factory=list)


def parse(text: str) -> tuple[list[Step], list[str]]:
    """Parses a command line. Returns its steps, and any reasons why bash might read it differently."""
    if len(text) > MAX_CHARACTERS:
        return [], [f"it has over {MAX_CHARACTERS:,} characters"]
    if text.count("|") > MAX_PIPES:
        return [], [f"it has over {MAX_PIPES:,} `|` signs"]
    here_docs = heredocs.find(text)
    # The data is all ASCII, so that the tree's byte offsets are also offsets into the text.
    data = _MISREAD.sub(".", heredocs.masked(text, here_docs))
    deadline = time.thread_time() + MAX_PARSE_SECONDS
    first = _parse(text, data.encode(), here_docs, deadline)
    if not first[1] or (simpler := masks.masked(data)) == data:
        return first
    second = _parse(text, simpler.encode(), here_docs, deadline)
    return first if second[1] else second


def _parse(
    text: str, data: bytes, here_docs: dict[int, Heredoc], deadline: float
) -> tuple[list[Step], list[str]]:
    from tree_sitter import Parser

    def late(*_: object) -> bool:
        return time.thread_time() > deadline

    with suppress(ValueError):
        parser = Parser(_language())
        tree = parser.parse(lambda at, _: b"" if late() else data[at : at + 256], progress_callback=late)
        if not late():
            builder = _StepBuilder(text, tree.root_node, here_docs)
            return builder.read(), builder.uncertainties
    return [], ["it takes too long to parse"]


@functools.cache
def _language() -> Language:
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())


def _tokens(nodes: list[Node]) -> Iterator[Node]:
    """Yields words, operators and whole groups in order. Iterative, as a long `&&` chain is a deep tree."""
    todo = nodes[::-1]
    while todo:
        node = todo.pop()
        whole = node.type in _WORDS or node.type in _GROUPS
        if whole or not node.child_count or node.children[0].type == "[[":
            yield node
        else:
            todo += node.children[::-1]


class _StepBuilder:
    def __init__(self, text: str, root: Node, here_docs: dict[int, Heredoc]) -> None:
        self.uncertainties = ["it does not parse as bash"] if root.has_error else []
        self._text, self._root, self._here_docs = text, root, here_docs
        self._at = 0
        self._steps: list[Step] = []
        self._step: Step | None = None
        self._separator = ";"
        # The span of the word in progress, which is read once the next token does not continue it.
        self._span: tuple[int, int] | None = None
        self._redirect: str | None = None
        # Here-documents whose bodies start on the next line.
        self._pending_heredocs: list[Heredoc] = []

    def read(self) -> list[Step]:
        self._take_all(self._root.children)
        self._skip_to(len(self._text))
        self._end_step(";")
        if self._pending_heredocs:
            self.uncertainties.append("a here-document's end is unclear")
        return self._steps

    def _take_all(self, nodes: list[Node]) -> None:
        for node in _tokens(nodes):
            if node.end_byte > max(node.start_byte, self._at):
                self._take(node)

    def _take(self, node: Node) -> None:
        kind, start = node.type, node.start_byte
        self._skip_to(start)
        if kind in _GROUPS or (self._text.startswith("[[", start) and kind == "test_command"):
            self._take_group(node)
        elif kind == "comment":
            if self._span or self._text[start - 1 : start] == ")":
                self.uncertainties.append("a `#` may not start a comment")
        elif self._text.startswith("<<<", start) and kind in _REDIRECTS:
            self._take_redirect("<<<", start)
            self._at = start + len("<<<")
        elif kind in _REDIRECTS:
            self._take_redirect(kind, start)
        elif kind.startswith(("<<", "heredoc")):
            self.uncertainties.append("a here-document's end is unclear")
        elif kind in _OPERATORS or (kind in _SEPARATORS and not node.is_named):
            self._end_step(_SEPARATORS[kind])
        elif kind == "!" and not self._step and not self._span:
            self._current().negated = True
        else:
            self._span = (self._span[0] if self._span else start, node.end_byte)
        self._at = max(self._at, node.end_byte)

    def _take_redirect(self, kind: str, start: int) -> None:
        before = self._text[slice(*self._span)] if self._span and not self._redirect else ""
        if before.startswith("{") and before.endswith("}"):
            self.uncertainties.append("a redirect sets a variable")
        if numbered := before.isascii() and before.isdecimal() and kind[0] != "&":
            self._span = None
        self._end_word()
        step = self._current()
        if kind[0] == "<":
            step.input = None
        if heredoc := self._here_docs.get(start):
            self._pending_heredocs.append(heredoc)
            self._at, body = heredoc.operator[1], heredoc.body
            content = Word(self._text[slice(*body)]) if heredoc.literal else self._scan_text(*body, step)
            step.input = None if numbered else content
        else:
            self._redirect = None if kind.endswith("&-") else kind

    def _skip_to(self, start: int) -> None:
        gap = self._text[self._at : start]
        if self._pending_heredocs and self._at < (body := self._pending_heredocs[0].body[0]) <= start:
            line_rest, end = self._text[self._at : body], self._pending_heredocs[-1].end
            if line_rest.strip(" \t") == "\n" and end <= start:
                gap, self._pending_heredocs = line_rest + self._text[end:start], []
        gap = gap.replace("\\\n", "")
        if start < self._at or gap.strip(" \t\n"):
            self.uncertainties.append("part of it could not be read")
        if "\n" in gap and (self._step or self._span):
            self._end_step(";")
        elif gap:
            self._end_word()
        self._at = start

    def _current(self) -> Step:
        if not self._step:
            self._step = Step(self._separator)
            self._steps.append(self._step)
        return self._step

    def _end_step(self, separator: str) -> None:
        self._end_word()
        if self._redirect:
            self.uncertainties.append("a redirect has no target")
        if self._step or separator != ";":
            self._separator = separator
        self._step = self._redirect = None

    def _end_word(self) -> None:
        if not self._span:
            return
        (start, end), redirect, step = self._span, self._redirect, self._current()
        self._span = self._redirect = None
        source = self._text[start:end]
        if redirect:
            words = self._words(start, end, step)
            step.redirects += [(redirect, word) for word in words if redirect != "<<<"]
            step.input = words[0] if redirect == "<<<" and words else step.input
        elif (found := _ASSIGNMENT.match(source)) and (found[1] or source.startswith("(", found.end())):
            self._expression(start, end, step)
        elif found and not step.words:
            step.assignments += self._words(start, end, step)
        else:
            step.words += self._words(start, end, step)

    def _words(self, start: int, end: int, step: Step) -> list[Word]:
        try:
            return Scanner(self._text, self._expansion_end, step.effects).words(start, end)
        except AnalysisError as error:
            self.uncertainties.append(str(error))
            return [Word(self._text[start:end], known=False, splits=True)]

    def _scan_text(self, start: int, end: int, step: Step, *, code: bool = False) -> Word | None:
        try:
            return Scanner(self._text, self._expansion_end, step.effects).scan_text(start, end, code=code)
        except AnalysisError as error:
            self.uncertainties.append(str(error))
            return None

    def _expression(self, start: int, end: int, step: Step) -> None:
        self._scan_text(start, end, step, code=True)
        if not _PLAIN_TEST.match(self._text, start, end):
            step.effects.computed.append(self._text[start:end])

    def _expansion_end(self, at: int) -> int | None:
        opening = self._root.descendant_for_byte_range(at, at + 2)
        if opening and opening.end_byte == at + 2 and opening.type == self._text[at : at + 2]:
            whole = opening.parent
            return whole.end_byte if whole and whole.type in _WORDS and not whole.has_error else None
        return None

    def _take_group(self, node: Node) -> None:
        self._end_word()
        step, children = self._current(), node.children
        if step.words and [word.text for word in step.words] != ["time"]:
            self.uncertainties.append("a group of commands is in an odd place")
        if children[0].type in ("[[", "(("):
            self._expression(node.start_byte, node.end_byte, step)
            return
        outer, self._steps, self._step, self._separator = self._steps, step.body, None, ";"
        step.group = _GROUPS[node.type]
        self._take_all(self._after_header(node, step))
        self._end_step(";")
        self._skip_to(node.end_byte)
        self._steps, self._step = outer, step

    def _after_header(self, node: Node, step: Step) -> list[Node]:
        """Reads a group's header, such as a `for` list, and returns the nodes that remain to be read."""
        if node.type == "case_statement":
            self._take_case(node, step)
        if not (body := node.child_by_field_name("body")) or node.type == "while_statement":
            return node.children
        if variable := node.child_by_field_name("variable"):
            name = self._text[variable.start_byte : variable.end_byte]
            for value in node.children_by_field_name("value"):
                for word in self._words(value.start_byte, value.end_byte, step):
                    pattern = word.pattern and f"{name}={word.pattern}"
                    step.assignments.append(Word(f"{name}={word.text}", word.known, pattern=pattern))
            step.assignments = step.assignments or [Word(f"{name}=$@", known=False)]
        else:
            self._expression(node.start_byte, body.start_byte, step)
        self._at = body.start_byte
        return node.children

    def _take_case(self, node: Node, step: Step) -> None:
        for item in node.children:
            if item.type == "case_item":
                close = next((child for child in item.children if child.type == ")"), item)
                self._scan_text(self._at, close.end_byte, step, code=True)
                self._at = close.end_byte
                self._take_all(item.children)
                self._end_step("else")
