"""Works out what a git subcommand reads and writes. `wrappers.py` has removed git's global options."""

from collections.abc import Sequence

from harness_server.permissions.shell.effects import CommandEffects
from harness_server.permissions.shell.options import Arguments, split, word_suffix
from harness_server.permissions.shell.words import Word

_READS = {
    "status", "diff", "log", "show", "blame", "annotate", "grep", "shortlog", "describe", "rev-parse",
    "rev-list", "ls-files", "ls-tree", "cat-file", "show-ref", "for-each-ref", "merge-base", "name-rev",
    "check-ignore", "count-objects", "diff-tree", "whatchanged", "version",
}  # fmt: skip
_UNSAFE = "--output --ext-diff --textconv --filters --open-files-in-pager -O --show-signature --help"
# Subcommands that are read-only when followed by one of these words. "" means no further word.
_READS_WITH = {
    "stash": ("list", "show"),
    "remote": ("", "get-url"),
    "worktree": ("list",),
    "reflog": ("", "show"),
    "submodule": ("status",),
    "config": ("get", "list"),
}
_FILTERS = "--contains --no-contains --merged --no-merged --points-at"
# Subcommands that only list if they have just these options, and no name to create.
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


def effects_of(words: Sequence[Word]) -> CommandEffects:
    name = words[0].text if words else ""
    args = split(words[1:], f"{_TEXT} {_MORE_TEXT.get(name, '')}")
    known = all(word.known for word in words)
    operands = (
        args.operands[1:] if name == "grep" and not args.has("-e -f") and args.dashes != 0 else args.operands
    )
    texts = [*_TEXT.split(), "--format", "--pretty", "-m", "-S", "-G", "-e"]
    values = [value for option, value in args.options if value and option not in texts]
    # `HEAD:path` and `-L1,5:path` name files too.
    blobs = filter(_names_a_blob, (*operands, *values))
    inner = [word_suffix(word, word.text.rpartition(":")[2]) for word in blobs]
    result = CommandEffects(known and _only_reads(name, args), possible_paths=[*operands, *values, *inner])
    result.writes = args.values("--output")
    if _prints_content(name, args):
        result.unknown_path = not known
        limited = args.operands[args.dashes :] if args.dashes is not None else []
        if args.has("--no-index"):
            result.searches = operands or [Word(".")]
        elif limited and not args.has("--full-diff --follow") and not any(map(_is_magic_pathspec, limited)):
            result.searches = limited
        else:
            result.searches_repository = True
    return result


def _only_reads(name: str, args: Arguments) -> bool:
    options = {option for option, _ in args.options}
    if args.may_have(_UNSAFE):
        return False
    if name in _LISTS_WITH:
        listing = args.has(f"-l --list {_FILTERS}") or not args.operands
        return listing and options <= set(_LISTS_WITH[name].split())
    if name == "config" and options - set(_CONFIG_SCOPES.split()):
        return options <= {*_CONFIG_READS.split(), *_CONFIG_SCOPES.split()}
    return name in _READS or (args.operands[0].text if args.operands else "") in _READS_WITH.get(name, ())


def _prints_content(name: str, args: Arguments) -> bool:
    if name in ("grep", "cat-file") or (name == "status" and args.has("-v --verbose")):
        return True
    if name in ("diff", "show") and not args.has(_SUMMARIES):
        return True
    can_print_patch = name in ("diff", "show", "log", "diff-tree", "whatchanged", "stash", "reflog")
    return can_print_patch and args.has(_PATCHES)


def _names_a_blob(word: Word) -> bool:
    return ":" in word.text and "://" not in word.text and not word.text.startswith((":!", ":^", ":(exclude"))


def _is_magic_pathspec(pathspec: Word) -> bool:
    """Whether a pathspec has magic or wildcards, which git itself expands across folders."""
    return pathspec.text.startswith(":") or any(mark in pathspec.text for mark in "*?[")
