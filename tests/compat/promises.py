"""Decides which lines may leave `surface.txt`. docs/internals/contributing.md gives the rules."""

import re
import subprocess
import sys
from dataclasses import dataclass

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

# The protocol's page gives openrpc.json as its reference.
USER_DOCS = ("README.md", "docs", "protocol/harness_protocol/openrpc.json")
# Release 0.1.0 had no folders in docs/.
CONTRIBUTOR_DOCS = ("docs/internals", "docs/architecture.md")
FORMATS_PAGE = "docs/reference/compatibility.md"
_NAME = re.compile(r"(?:vscode )?\w+ (.*?)(?: needs:| may be | result\b| argument \d|: |$)")
_LIMIT = re.compile(r"\b((?:min|max|exclusiveMin)\w*) (-?\d[\d.]*)")


@dataclass(frozen=True)
class Release:
    """The names that the latest release offered, and the words of its user docs."""

    names: set[str]
    words: set[str]

    def promises(self, line):
        # The docs call every error's kind stable, without listing them.
        name, is_error = name_of(line), line.startswith(("kind ", "error "))
        return name in self.names and (is_error or words(name)[-1] in self.words)


def latest_release(root):
    """Reads the latest release from git, since a removed name is gone from today's docs too."""
    page = (root / FORMATS_PAGE).read_text(encoding="utf-8")
    commit = re.findall(r"^\|.*`([0-9a-f]{7,40})` \|$", page, re.MULTILINE)[-1]

    def git(*arguments):
        done = subprocess.run(["git", *arguments], cwd=root, capture_output=True, encoding="utf-8")
        if done.returncode:
            sys.exit(f"Cannot read the release at {commit}. Fetch the full history.\n{done.stderr}")
        return done.stdout

    lines = git("show", f"{commit}:tests/compat/surface.txt").splitlines()
    excluded = [f":!{path}" for path in CONTRIBUTOR_DOCS]
    docs = git("grep", "-h", "-I", "", commit, "--", *USER_DOCS, *excluded)
    return Release(set(map(name_of, lines)), set(words(docs)))


def words(text):
    return re.findall(r"[\w-]+", text)


def name_of(line):
    """What a line is about, as a user would write it: `harness run --steer`, `limits.cost`, `/undo`."""
    if line.startswith("python methods."):
        return line.partition(": ")[2]
    if line.startswith("protocol "):
        return "protocol"
    return _NAME.match(line)[1] or "config.toml"


def names_with_steps(changelog):
    """The code spans of the entries under Unreleased that have an upgrade step."""
    names, section = set(), None
    for block in SyntaxTreeNode(MarkdownIt().parse(changelog)).children:
        if block.tag == "h2":
            section = block.children[0].content
        elif section == "Unreleased" and block.type == "bullet_list":
            for entry in block.children:
                text = " ".join(node.content for node in entry.walk() if node.type == "inline")
                if re.search(r"Upgrade:[\s*]*[^\s*]", text):
                    names |= {node.content for node in entry.walk() if node.type == "code_inline"}
    return names


def is_widened(old, new):
    """Whether the lines differ only in the numbers of their limits, and none is tighter."""
    if _LIMIT.sub(r"\1", old) != _LIMIT.sub(r"\1", new):
        return False
    return all(
        float(after) >= float(before) if limit.startswith("max") else float(after) <= float(before)
        for (limit, before), (_, after) in zip(_LIMIT.findall(old), _LIMIT.findall(new), strict=True)
    )


def without_step(recorded, now, changelog, release):
    """The lines that no longer hold, and that need an upgrade step which the changelog lacks."""
    stepped, added = names_with_steps(changelog), now - recorded
    # What is gone altogether takes its flags, fields and parameters with it.
    gone = (stepped & set(map(name_of, recorded))) - set(map(name_of, now))
    parts = tuple(name + separator for name in gone for separator in " .(")
    return [
        line
        for line in sorted(recorded - now)
        if release.promises(line)
        and (name := name_of(line)) not in stepped
        and not name.startswith(parts)
        and not any(is_widened(line, new) for new in added)
    ]
