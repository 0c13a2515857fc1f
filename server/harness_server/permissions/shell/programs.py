"""Classifies programs that are not read-only: what they write, and whether they are destructive."""

import re
from collections.abc import Sequence

from harness_server.permissions.shell import git, read_only
from harness_server.permissions.shell.effects import CommandEffects
from harness_server.permissions.shell.options import split, word_suffix
from harness_server.permissions.shell.words import Word

SHELLS = {"sh", "bash", "dash", "zsh", "ksh", "ash"}
# Programs whose arguments are code, or name a file of code.
INTERPRETERS = SHELLS | {
    "python", "pypy", "ipython", "node", "nodejs", "deno", "tsx", "ts-node", "ruby", "perl", "php", "lua",
    "Rscript", "R", "julia", "java", "fish", "pwsh", "osascript", "expect", "tclsh", "gawk", "mawk", "source",
    ".", "sqlite3", "psql", "mysql", "redis-cli", "mongosh", "ssh", "gdb", "vim", "vi", "nvim", "ed", "emacs",
}  # fmt: skip
# Programs that write all of their operands, and those that write the last one.
_WRITERS = {"rm", "rmdir", "unlink", "mv", "touch", "mkdir", "tee", "truncate", "shred", "chmod", "chown"}
_COPIERS = {"cp", "ln", "install", "rsync"}

_RECURSIVE = "-R --recursive"
# Commands that are hard to undo, each with the options that make it so. "" means always.
DESTRUCTIVE = {
    "rm": f"-r {_RECURSIVE}", "chmod": _RECURSIVE, "chown": _RECURSIVE, "chgrp": _RECURSIVE, "crontab": "",
    "rsync": "--delete-before --delete-after --delete-during --delete-excluded --remove-source-files",
    "git push": "", "git clean": "", "git restore": "", "git reset": "--hard --merge",
    "git checkout": "-f -B --force --ours --theirs", "git switch": "-f -C --force --discard-changes",
    "git branch": "-D -M -C -f --force", "git rm": "-f --force", "git gc": "--prune", "git prune": "",
    "git stash drop": "", "git stash clear": "", "git reflog expire": "", "git reflog delete": "",
    "git filter-branch": "", "git filter-repo": "", "git update-ref": "", "git checkout-index": "-f --force",
    "git read-tree": "--reset", "git worktree remove": "-f --force", "git submodule deinit": "-f --force",
    **dict.fromkeys((
        "shred", "truncate", "dd", "mkfs", "wipefs", "fdisk", "parted", "rimraf", "dropdb", "shutdown",
        "reboot", "poweroff", "halt", "npm publish", "npm unpublish", "pnpm publish",
        "yarn publish", "cargo publish", "uv publish", "poetry publish", "twine upload", "gem push",
        "docker push", "docker rm", "docker rmi", "docker system prune", "docker volume rm",
        "docker volume prune", "kubectl delete", "helm uninstall", "terraform apply", "terraform destroy",
        "gh repo delete", "gh release delete", "gh pr merge", "aws s3 rm", "aws s3 rb",
    ), ""),
}  # fmt: skip
_DRY_RUNS = {"git clean": "-n --dry-run", "git push": "--dry-run"}


def base_name(program: str) -> str:
    """Strips a program's folder and version: `/usr/bin/python3.12` is `python`, `mkfs.ext4` is `mkfs`."""
    name = program.rpartition("/")[2]
    return match[1] if (match := re.fullmatch(r"(python|pypy|pip|mkfs)(?:[\d.]+|\.\w+)", name)) else name


def is_standard(program: str) -> bool:
    """Whether a program name refers to the system's program, as `ls` does and `./ls` does not."""
    return "/" not in program or program.rpartition("/")[0] in ("/bin", "/usr/bin")


def effects_of(name: str, words: Sequence[Word]) -> CommandEffects:
    if known := read_only.effects_of(name, words):
        return known
    if name == "git":
        return git.effects_of(words)
    args = split(words, "-t --target-directory" if name in ("cp", "mv", "ln", "install") else "")
    targets = args.values("-t --target-directory")
    if name in _WRITERS:
        return CommandEffects(writes=args.operands + targets)
    if name in _COPIERS:
        sources = args.operands if targets else args.operands[:-1]
        return CommandEffects(reads=sources, writes=targets or args.operands[-1:], searches=sources)
    # A path may also be the value in `--file=x`, `if=x` or `@x`.
    keyed = [word for word in words if re.search("=|^@", word.text)]
    values = [word_suffix(word, re.split("[=@]", word.text)[-1]) for word in keyed]
    outputs = [word_suffix(word, word.text[3:]) for word in keyed if name == "dd" and word.text[:3] == "of="]
    return CommandEffects(possible_paths=args.operands + values, writes=outputs)


def is_destructive(name: str, words: Sequence[Word]) -> bool:
    args = split(words, "-e --exclude" if name == "git" else "")
    operands = [word.text for word in args.operands]
    match [name, *operands]:
        case ["find", *_]:
            return any(word.text == "-delete" for word in words)
        case ["rm", *_] if _may_be_many(args.operands):
            return True
        case ["git", *_] if args.operands and not args.operands[0].known:
            return True
        case ["git", "checkout", *rest] if not args.has("-b -B --orphan -t --track"):
            # Given paths, `git checkout` discards the changes to them.
            if args.dashes is not None or len(rest) > 1 or any(map(_looks_like_a_file, rest)):
                return True
        case ["git", "restore", *_] if args.has("-S --staged") and not args.has("-W --worktree"):
            return False
    # An option's value may come before the subcommand, as in `kubectl -n x delete`.
    for skipped in (0,) if name == "git" or not args.options else (0, 1, 2):
        for length in range(3):
            command = " ".join([name, *operands[skipped : skipped + length]])
            if command in DESTRUCTIVE and not args.has(_DRY_RUNS.get(command, "")):
                return not DESTRUCTIVE[command] or args.has(DESTRUCTIVE[command])
    return False


def _may_be_many(operands: Sequence[Word]) -> bool:
    """Whether `rm`'s operands may expand to `-r` or many files. A single quoted variable cannot."""
    unknown = [word for word in operands if not word.known]
    return bool(unknown) and (len(operands) > 1 or unknown[0].splits or "{}" in unknown[0].text)


def _looks_like_a_file(text: str) -> bool:
    return bool(re.search(r"^[.:]|/$|\*|\.[A-Za-z]{1,5}$", text))
