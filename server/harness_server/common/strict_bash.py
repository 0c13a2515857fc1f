"""Makes a check's script fail when any command in it fails. Bash alone reports only the last one."""

from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

from msgspec import Struct, field

from harness_server.common.regex import lazy_regex

if TYPE_CHECKING:
    from tree_sitter import Node

_SEARCH = lazy_regex(r"([ef]?grep|rg)\s")
# With these options a search stops reading at a match, which can fail the command that feeds it.
_QUIET = lazy_regex(r"\s(-[a-zA-Z]*[qm]\w*|--quiet|--silent|--max-count)\b")
_TEST = lazy_regex(r"(\[\[?|test|[ef]?grep|rg|which|type|hash|command -v)\s|\(\(")
_JUMP = lazy_regex(r"(exit|return)( [1-9]\d*)?|false|continue|break")
_READS_STATUS = lazy_regex(r"\$\{?(\?|PIPESTATUS)")
# tree-sitter misreads the start of such a block as a command's name, and reports no error.
_MISPARSED = lazy_regex(r"(!|\btime)[ \t]+(\{|if|for|while|until|case)\s")
_BLOCKS = {
    "program", "subshell", "compound_statement", "do_group",
    "if_statement", "elif_clause", "else_clause", "case_item", "while_statement",
}  # fmt: skip
_CHAINS = {"list", "pipeline", "redirected_statement", "negated_command"}
_STATEMENTS = {*_CHAINS, "command", "variable_assignment", "subshell", "test_command"}
# `set -e` ignores a failed `a && b` or `! a`, but not a subshell that repeats its status.
_STOP_IF_FAILED = "; (exit $?)"
# Exempts a statement from `set -e`. After a success, PIPESTATUS still has a zero for each stage.
_KEEP_STATUS = " && : | : | : | :"

# An offset in the script's bytes, and the text to put there.
Insertion = tuple[int, str]


class _Command(Struct):
    node: "Node"
    # The command's end offset, including its redirections.
    end: int


class _Pipeline(Struct):
    commands: list[_Command] = field(default_factory=list)
    negated: bool = False
    # The `&&` or `||` before the pipeline.
    operator: str = ""

    @property
    def last(self) -> str:
        return _text(self.commands[-1].node)


def make_strict(script: str) -> str:
    """Rewrites a script to stop at any failure: `set -eo pipefail`, plus a failed `a && b` or `! a`."""
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    source = bytearray(script.encode())
    root = Parser(Language(tree_sitter_bash.language())).parse(bytes(source)).root_node
    if root.has_error or _MISPARSED.search(script) or _joins_lines(root):
        return f"set -e{'' if _SEARCH.search(script) else 'o pipefail'}; {script}"
    for offset, text in sorted(_insertions(root), key=lambda each: each[0])[::-1]:
        source[offset:offset] = text.encode()
    return f"set -eo pipefail; {source.decode()}"


def _joins_lines(node: "Node") -> bool:
    """Whether tree-sitter wrongly joined a line of assignments, such as `a=1 b=2`, to the next command."""
    if node.type == "command":
        source, start = node.text or b"", node.start_byte
        gaps = (source[a.end_byte - start : b.start_byte - start] for a, b in pairwise(node.children))
        if any(b"\n" in gap.replace(b"\\\n", b"") for gap in gaps):
            return True
    return any(map(_joins_lines, node.children))


def _insertions(node: "Node") -> Iterator[Insertion]:
    """Yields the text insertions that make a syntax node strict. Those at one offset come in order."""
    is_condition = node.type in ("if_statement", "elif_clause", "while_statement")
    for child in node.children:
        is_condition &= child.type not in ("then", "do_group")
        is_statement = node.type in _BLOCKS and child.type in _STATEMENTS
        if child.type in _CHAINS or is_statement:
            yield from _in_statement(child, is_condition=is_condition, may_stop=is_statement)
        else:
            yield from _insertions(child)


def _in_statement(statement: "Node", *, is_condition: bool, may_stop: bool) -> Iterator[Insertion]:
    # A here-document's text lies between the parts of its statement, where nothing can be inserted.
    if "<<" in _text(statement).replace("<<<", ""):
        return
    pipelines = _pipelines(statement)
    # In `grep -q TODO a.py && exit 1`, all but the last are a condition.
    jumps = pipelines[-1].operator == "&&" and _jumps(pipelines[-1].commands[0].node)
    around: list[Insertion] = []
    if may_stop and not is_condition and not _is_in_background(statement):
        if _status_is_read(statement):
            around = [(statement.end_byte, _KEEP_STATUS)]
        elif not jumps:
            around = _stop_if_failed(pipelines, statement.end_byte)
    yield from around[:-1]
    for pipeline in pipelines:
        yield from _in_pipeline(pipeline, is_condition=is_condition or jumps)
    yield from around[-1:]


def _stop_if_failed(pipelines: list[_Pipeline], end: int) -> list[Insertion]:
    if not any(each.negated or each.operator == "&&" for each in pipelines):
        return []
    work = next((index for index, each in enumerate(pipelines) if not _is_test(each)), None)
    if not work or pipelines[work].operator != "&&":
        return [(end, _STOP_IF_FAILED)]
    if pipelines[work].negated or any(each.operator == "||" for each in pipelines[work:]):
        return []
    # In `[ -d web ] && lint && test`, the condition may be false, but the rest must pass.
    return [(pipelines[work].commands[0].node.start_byte, "{ "), (end, f"{_STOP_IF_FAILED}; }}")]


def _in_pipeline(pipeline: _Pipeline, *, is_condition: bool) -> Iterator[Insertion]:
    first, last = pipeline.commands[0], pipeline.commands[-1]
    # In `! lint | grep E501` the search gives the answer, and `pipefail` would reverse it.
    judged_by_search = (
        first is not last
        and _SEARCH.match(pipeline.last)
        and (is_condition or pipeline.negated or _QUIET.search(pipeline.last))
    )
    if judged_by_search:
        yield first.node.start_byte, "(set +o pipefail; "
    for command in pipeline.commands:
        text = _text(command.node)
        # A filter that matches nothing has not failed, nor has a `yes` whose reader has exited.
        if command is not last and (_SEARCH.match(text) or text.split()[0] == "yes"):
            yield command.node.start_byte, "{ "
            yield command.end, " || [ $? != 2 ]; }"
        else:
            yield from _insertions(command.node)
    if judged_by_search:
        yield last.end, ")"


def _pipelines(statement: "Node") -> list[_Pipeline]:
    """Splits a statement into pipelines by token order, as tree-sitter nests them wrongly at a redirect."""
    pipelines = [_Pipeline()]
    for node in _flattened(statement):
        if node.type in ("&&", "||"):
            pipelines.append(_Pipeline(operator=node.type))
        elif node.type == "!":
            pipelines[-1].negated = True
        elif node.type.endswith("_redirect") and pipelines[-1].commands:
            pipelines[-1].commands[-1].end = node.end_byte
        elif node.is_named and node.type != "comment":
            pipelines[-1].commands.append(_Command(node, node.end_byte))
    return pipelines


def _flattened(node: "Node") -> Iterator["Node"]:
    if node.type not in _CHAINS:
        yield node
        return
    for child in node.children:
        yield from _flattened(child)


def _is_test(pipeline: _Pipeline) -> bool:
    return len(pipeline.commands) == 1 and bool(_TEST.match(pipeline.last))


def _jumps(node: "Node") -> bool:
    """Whether a command fails or leaves the block, alone or at the end of `{ echo found; exit 1; }`."""
    if node.type in ("compound_statement", "subshell") and node.named_children:
        return _jumps(node.named_children[-1])
    return bool(_JUMP.fullmatch(_text(node)))


def _is_in_background(statement: "Node") -> bool:
    return statement.next_sibling is not None and statement.next_sibling.type == "&"


def _status_is_read(statement: "Node") -> bool:
    """Whether the next command reads this statement's exit status, as in `pytest; [ $? -le 5 ]`."""
    following = statement.next_named_sibling
    while following and following.type == "comment":
        following = following.next_named_sibling
    while following and following.type in (*_CHAINS, "if_statement", "case_statement"):
        following = following.named_children[0]
    return bool(following and _reads_status(following))


def _reads_status(node: "Node") -> bool:
    if node.type in ("simple_expansion", "expansion"):
        return bool(_READS_STATUS.match(_text(node)))
    return node.type not in (*_BLOCKS, "command_substitution") and any(map(_reads_status, node.children))


def _text(node: "Node") -> str:
    return (node.text or b"").decode()
