"""What a git command reads and writes. Its global options have been taken off, as a wrapper's are."""

from collections.abc import Sequence

from harness_server.permissions.shell.effects import Conduct
from harness_server.permissions.shell.options import Arguments, split, tail
from harness_server.permissions.shell.words import Word

_READS = {
    "status", "diff", "log", "show", "blame", "annotate", "grep", "shortlog", "describe", "rev-parse",
    "rev-list", "ls-files", "ls-tree", "cat-file", "show-ref", "for-each-ref", "merge-base", "name-rev",
    "check-ignore", "count-objects", "diff-tree", "whatchanged", "version",
}  # fmt: skip
_UNSAFE = "--output --ext-diff --textconv --filters --open-files-in-pager -O --show-signature --help"
# These only read with one of the given words next. An empty one stands for none.
_READS_WITH = {
    "stash": ("list", "show"),
    "remote": ("", "get-url"),
    "worktree": ("list",),
    "reflog": ("", "show"),
    "submodule": ("status",),
    "config": ("get", "list"),
}
_FILTERS = "--contains --no-contains --merged --no-merged --points-at"
# These list when every option is one of the given ones, and no name is left over to be created.
_LISTS_WITH = {
    "branch": f"-a -r -v -l --all --remotes --verbose --list --show-current --sort --format {_FILTERS}",
    "tag": f"-l -n --list --sort --format {_FILTERS}",
}
_CONFIG_READS = "--get --get-all --get-regexp --list -l"
_CONFIG_SCOPES = "--local --global --system --show-origin --show-scope"
# Options whose value is text. Few are short, as a letter's meaning changes with the subcommand.
_TEXT = "--message --grep --author --since --until --sort"
_MORE_TEXT = {
    "commit": "-m",
    "tag": "-m",
    "merge": "-m",
    "stash": "-m",
    "log": "-S -G -L -n",
    "grep": "-e -f",
}
_SUMMARIES = "--stat --numstat --shortstat --name-only --name-status --quiet --no-patch -s"
_PATCHES = (
    "-p -u -U -L -c --patch --unified --cc --patch-with-stat --patch-with-raw --word-diff --color-words"
)


def conduct(words: Sequence[Word]) -> Conduct:
    name = words[0].text if words else ""
    found = split(words[1:], f"{_TEXT} {_MORE_TEXT.get(name, '')}")
    known = all(word.known for word in words)
    operands = (
        found.operands[1:]
        if name == "grep" and not found.has("-e -f") and found.dashes != 0
        else found.operands
    )
    texts = [*_TEXT.split(), "--format", "--pretty", "-m", "-S", "-G", "-e"]
    values = [value for option, value in found.options if value and option not in texts]
    # `HEAD:path` and `-L1,5:path` name files too.
    inner = [tail(word, word.text.rpartition(":")[2]) for word in (*operands, *values) if _names_a_blob(word)]
    result = Conduct(known and _only_reads(name, found), guesses=[*operands, *values, *inner])
    result.writes = found.values("--output")
    if _prints_content(name, found):
        result.blind = not known
        limited = found.operands[found.dashes :] if found.dashes is not None else []
        if found.has("--no-index"):
            result.searches = operands or [Word(".")]
        elif limited and not found.has("--full-diff --follow") and not any(map(_is_magic, limited)):
            result.searches = limited
        else:
            result.searches_repository = True
    return result


def _only_reads(name: str, found: Arguments) -> bool:
    options = {option for option, _ in found.options}
    if found.may_have(_UNSAFE):
        return False
    if name in _LISTS_WITH:
        listing = found.has(f"-l --list {_FILTERS}") or not found.operands
        return listing and options <= set(_LISTS_WITH[name].split())
    if name == "config" and options - set(_CONFIG_SCOPES.split()):
        return options <= {*_CONFIG_READS.split(), *_CONFIG_SCOPES.split()}
    return name in _READS or (found.operands[0].text if found.operands else "") in _READS_WITH.get(name, ())


def _prints_content(name: str, found: Arguments) -> bool:
    if name in ("grep", "cat-file") or (name == "status" and found.has("-v --verbose")):
        return True
    if name in ("diff", "show") and not found.has(_SUMMARIES):
        return True
    return name in ("diff", "show", "log", "diff-tree", "whatchanged", "stash", "reflog") and found.has(
        _PATCHES
    )


def _names_a_blob(word: Word) -> bool:
    return ":" in word.text and "://" not in word.text and not word.text.startswith((":!", ":^", ":(exclude"))


def _is_magic(pathspec: Word) -> bool:
    """Git expands these itself, across folders."""
    return pathspec.text.startswith(":") or any(mark in pathspec.text for mark in "*?[")
