"""Makes a check's script fail when any command in it fails. Bash alone reports only the last one."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Node

# The script looks at exit statuses itself, as in `pytest; [ $? -le 5 ]`.
_HANDLES_STATUS = re.compile(r"\$\?|\$\{\?\}|PIPESTATUS|\bset \+e")
# `pipefail` would change the answer of a pipeline that searches output, and fail one that `yes` feeds.
_JUDGED_BY_ITS_END = re.compile(r"(?<!\|)\|&?\s*([ef]?grep|rg)\b(?!\s+-\w*v)|\byes\b[^|\n]*\|")
_TEST = r"(\[\[?|\(\(|test|grep|which|type|hash|command -v)\s"
# `[ -f .env ] && . ./.env` and `grep -q TODO a.py && exit 1` are conditions, and may be false.
_CONDITION = re.compile(
    rf"^(! )?{_TEST}.*&&\s*(?!\s|(! )?{_TEST})|&&.*\b(exit( [1-9]|\s*$)|false|continue|break)", re.S
)
_BLOCKS = {
    "program", "subshell", "compound_statement", "do_group",
    "if_statement", "elif_clause", "else_clause", "case_item",
}  # fmt: skip
_CHAINS = {"list", "pipeline", "redirected_statement", "negated_command"}


def strict(script: str) -> str:
    """Like a CI step under `set -eo pipefail`, but a failed `a && b` or `! a` stops it too."""
    if _HANDLES_STATUS.search(script):
        return script
    options = "set -e" if _JUDGED_BY_ITS_END.search(script) else "set -eo pipefail"
    if "&&" not in script and "!" not in script:
        return f"{options}; {script}"
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    source = bytearray(script.encode())
    root = Parser(Language(tree_sitter_bash.language())).parse(bytes(source)).root_node
    for end in () if root.has_error else sorted(_ends_of_unguarded(root), reverse=True):
        # `set -e` ignores such a statement's status, but not that of a subshell that repeats it.
        source[end:end] = b"; (exit $?)"
    return f"{options}; {source.decode()}"


def _ends_of_unguarded(node: "Node") -> Iterator[int]:
    for child in node.named_children:
        text, after = (child.text or b"").decode(), child.next_sibling
        if node.type in _BLOCKS and child.type in _CHAINS and ("&&" in text or text.startswith("!")):
            in_background = after is not None and after.type == "&"
            if not (in_background or "<<" in text.replace("<<<", "") or _CONDITION.search(text)):
                yield child.end_byte
        if child.type != "command_substitution":
            yield from _ends_of_unguarded(child)
