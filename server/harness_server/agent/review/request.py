"""Reads what follows `/review`, and finds the commits that it means. Does blocking I/O."""

import re
from pathlib import Path

from harness_protocol.errors import InvalidParams
from harness_protocol.values import ReviewRequest
from harness_server.common.regex import lazy_regex
from harness_server.common.text import clean, clip
from harness_server.workspace import git_diff
from harness_server.workspace.git_diff import resolve
from harness_server.workspace.worktrees.git import line

HINT = "[commit [REF] | branch [NAME] | --base REF] [instructions]"
MAX_INSTRUCTIONS = 20_000
_KEYWORDS = ("uncommitted", "commit", "branch")
_OPTIONS = {f"--{name}": name for name in (*_KEYWORDS, "base")}
_USUAL_BASES = ("origin/HEAD", "origin/main", "origin/master", "main", "master", "trunk", "develop")
# A first word like this is a ref, even if git does not know it.
_SURELY_A_REF = lazy_regex(r"(?=.*\d)[0-9a-f]{7,64}|HEAD([~^@]\S*)?|\S+[~^]\d*|(origin|upstream|refs)/\S+")
_RANGE = lazy_regex(r"(\S*[^\s.])\.\.\.?([^\s.]\S*)")


def parse(text: str, top: Path) -> ReviewRequest:
    """Returns the request, or raises if there is nothing to review."""
    git_diff.require_repository(top)
    given, instructions = _options(text.strip(), top)
    if len(instructions) > MAX_INSTRUCTIONS:
        raise InvalidParams(f"The instructions have over {MAX_INSTRUCTIONS:,} characters. Shorten them.")
    if len(given) > 1 and given.keys() != {"branch", "base"}:
        raise InvalidParams("Review one thing at a time: uncommitted work, a commit or a branch.")
    advice = ""
    head: str | None
    if "commit" in given:
        title, base, head = _commit(top, given["commit"] or "HEAD")
    elif "branch" in given or "base" in given:
        title, base, head = _branch(top, given.get("branch", ""), given.get("base", ""))
        advice = " Name another base with --base."
    else:
        title, base, head = "uncommitted changes", resolve(top, "HEAD"), None
        advice = " To review what is committed, add `--commit HEAD` or `--base BRANCH`."
    if not git_diff.changes(top, base, head):
        what = f"changes in {title}" if given.keys() - {"uncommitted"} else title
        raise InvalidParams(f"There are no {what}.{advice}", kind="no_changes")
    return ReviewRequest(clean(title), base, head, instructions)


def _options(text: str, top: Path) -> tuple[dict[str, str], str]:
    """Splits off the leading options, each with its ref or "". The rest are the instructions."""
    given: dict[str, str] = {}
    while text:
        word, rest = _first_word(text)
        option, equals, ref = word.partition("=")
        if word == "--":
            return given, rest
        if name := _OPTIONS.get(option) or (word if word in _KEYWORDS and not given else None):
            following = _first_word(rest)[0]
            if not equals and name != "uncommitted" and following not in ("--", *_OPTIONS):
                ref, rest = _first_word(rest)
            if name == "base" and not ref:
                raise InvalidParams("Say what to compare with, as in: --base main")
            given[name] = ref
        elif word.startswith("--"):
            raise InvalidParams(f"There is no option {clip(word, 80)}. Write: /review {HINT}")
        elif given or not (given := _bare_ref(word, top, alone=not rest)):
            break
        text = rest
    return given, text


def _first_word(text: str) -> tuple[str, str]:
    word, rest = [*text.split(None, 1), "", ""][:2]
    return word, rest


def _bare_ref(word: str, top: Path, *, alone: bool) -> dict[str, str]:
    """Takes a first word as a ref if it can hardly be the start of instructions."""
    if alone and re.fullmatch(r"#?\d{1,6}|https?://\S+/pull/\d+\S*", word) and not resolve(top, word):
        raise InvalidParams("Harness does not fetch pull requests. Check it out, then use /review branch.")
    if (ends := _RANGE.fullmatch(word)) and (alone or resolve(top, ends[1])):
        return {"base": ends[1], "branch": ends[2]}
    is_sure = bool(_SURELY_A_REF.fullmatch(word))
    if not is_sure and not ((alone or word in _USUAL_BASES) and resolve(top, word)):
        return {}
    if word in _USUAL_BASES or word.startswith("upstream/"):
        return {"base": word}
    is_branch = word != "HEAD" and any(resolve(top, f"refs/{kind}/{word}") for kind in ("heads", "remotes"))
    return {"branch" if is_branch and not re.search("[~^]", word) else "commit": word}


def _require(top: Path, ref: str) -> str:
    if not (commit := resolve(top, ref)):
        raise InvalidParams(
            f"This repository has no commit or branch {clip(ref, 80)!r}. "
            "Check its spelling or fetch it. If it begins your instructions, put -- before it.",
            kind="unknown_ref",
        )
    return commit


def _commit(top: Path, ref: str) -> tuple[str, str | None, str]:
    commit = _require(top, ref)
    headers, _, message = git_diff.run(top, "cat-file", "commit", commit).partition(b"\n\n")
    # The commit itself is read, since git hides the parents of the oldest commit of a shallow clone.
    parent = re.search(rb"^parent (\w+)$", headers, re.MULTILINE)
    base = resolve(top, parent[1].decode()) if parent else None
    if parent and not base:
        raise InvalidParams(f"This clone lacks the parent of {commit[:8]}. Run `git fetch --deepen=1`.")
    subject = clip(message.decode(errors="replace").partition("\n")[0], 72)
    return f"commit {commit[:8]} ({subject})", base, commit


def _branch(top: Path, name: str, base: str) -> tuple[str, str, str | None]:
    """Compares a branch with where it left its base. The current branch includes its uncommitted work."""
    current = line(git_diff.run(top, "symbolic-ref", "--quiet", "--short", "HEAD", ok_codes=(0, 1))) or "HEAD"
    tip = _require(top, name or "HEAD")
    if not (base := base or next((each for each in _USUAL_BASES if resolve(top, each)), "")):
        raise InvalidParams("There is no main or master branch to compare with. Name one with --base.")
    if not (fork := line(git_diff.run(top, "merge-base", _require(top, base), tip, ok_codes=(0, 1)))):
        raise InvalidParams(
            f"{name or current} and {base} have no commit in common. "
            "In a shallow clone, run `git fetch --unshallow`. Or name another base with --base."
        )
    if base == "origin/HEAD":
        base = line(git_diff.run(top, "rev-parse", "--abbrev-ref", base))
    return f"{name or current} against {base}", fork, None if name in ("", current) else tip
