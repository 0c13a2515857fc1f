"""Every relative link in the README, AGENTS.md, the changelog and docs/ leads to a file or heading."""

import re
from functools import cache
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
DOCS = [page for page in sorted((ROOT / "docs").rglob("*.md")) if "node_modules" not in page.parts]
PAGES = [ROOT / "README.md", ROOT / "AGENTS.md", ROOT / "CHANGELOG.md", *DOCS]


@cache
def parse(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def anchors(page):
    """A page's anchors, as GitHub makes them from its headings."""
    for opening, heading in pairwise(parse(page)):
        if opening.type == "heading_open":
            words = "".join(part.content for part in heading.children)
            yield re.sub(r"[^\w\- ]", "", words.lower()).replace(" ", "-")


def links(page):
    for token in parse(page):
        for part in token.children or ():
            address = part.attrs.get("href") or part.attrs.get("src")
            if address and not urlsplit(address).scheme:
                yield unquote(address)


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_every_relative_link_resolves():
    found = [(page, link) for page in PAGES for link in links(page)]
    assert found
    broken = [f"{page.relative_to(ROOT)}: {link}" for page, link in found if not resolves(page, link)]
    assert not broken, "\n".join(broken)


def test_a_missing_file_or_heading_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A `b`, c\n\n| x |\n|---|\n| [1](#a-b-c) [2](page.md#d) ![3](gone.png) |\n")
    assert [link for link in links(page) if not resolves(page, link)] == ["page.md#d", "gone.png"]
