"""Rewrites the HTML that markdownify would drop, run together or misplace. Runs in the subprocess only."""

from contextlib import suppress
from urllib.parse import urljoin

from bs4 import BeautifulSoup, Tag

# `[hidden]` elements are kept: they contain a code sample's other tabs, or all of a streamed page.
_NO_TEXT = "script, style, title, template:not([shadowrootmode])"
_BLOCKS = "address aside details fieldset figure footer header legend main nav summary"
_EMBEDS = ["iframe", "frame", "embed", "object", "video", "audio"]
_MAX_SPAN = 100


def prepare(soup: BeautifulSoup, url: str) -> None:
    for tag in soup.select(_NO_TEXT):
        tag.extract()
    # markdownify skips a template's text.
    for tag in soup.find_all("template"):
        tag.replace_with(" ".join(tag.stripped_strings))
    _describe_non_text(soup, url)
    _resolve_links(soup, url)
    for tag in soup.find_all(["sup", "sub"]):
        # 10<sup>6</sup> is not 106.
        text = tag.get_text().strip()
        if text and not tag.find_parent("pre"):
            tag.insert(0, ("^" if tag.name == "sup" else "_") + ("" if text.isalnum() else "("))
            tag.append("" if text.isalnum() else ")")
    for tag in soup.find_all(["option", "button", "textarea", "label"]):
        tag.insert_after(" ")
    for table in soup.find_all("table"):
        if table.find(["table", "pre"]):
            _table_to_blocks(table)
        else:
            _expand_row_spans(soup, table)
    _move_menus_to_the_end(soup)
    for tag in soup.find_all(_BLOCKS.split()):
        tag.name = "div"


def _describe_non_text(soup: BeautifulSoup, url: str) -> None:
    for tag in soup.find_all(_EMBEDS):
        source = (tag.select_one("source[src]") or tag).get("src") or tag.get("data")
        target = _absolute(str(source or ""), url)
        tag.replace_with(f" [Embedded {tag.name}, not fetched: {target}] " if target else "")
    for tag in soup.find_all("svg"):
        # An SVG without labels is an icon.
        labels = "; ".join(each.get_text(" ", strip=True) for each in tag.find_all(["text", "foreignobject"]))
        tag.replace_with(f" [Drawing, with the labels: {labels}] " if labels else "")
    for tag in soup.find_all("math"):
        annotation = tag.select_one("annotation")
        tex = annotation.get_text().strip() if annotation else tag.get("alttext")
        tag.replace_with(f"${tex}$" if tex else str(tag))
    for tag in soup.find_all("input"):
        kind = str(tag.get("type", "text")).lower()
        if kind == "checkbox" and tag.find_parent(["li", "td"]):
            tag.replace_with("[x] " if tag.has_attr("checked") else "[ ] ")
        elif kind == "text" and tag.get("value"):
            tag.replace_with(f" {tag['value']} ")


def _resolve_links(soup: BeautifulSoup, url: str) -> None:
    for name, attribute in (("a", "href"), ("img", "src")):
        for tag in soup.select(f"{name}[{attribute}]"):
            if target := _absolute(str(tag.attrs.pop(attribute)), url):
                tag[attribute] = target
    for tag in soup.select("a[href][aria-label]"):
        if not tag.get_text().strip():
            tag.append(str(tag["aria-label"]))


def _absolute(link: str, url: str) -> str | None:
    if (link := link.strip()) and not link.lower().startswith(("data:", "javascript:", "about:", "#")):
        with suppress(ValueError):
            return urljoin(url, link)
    return None


def _table_to_blocks(table: Tag) -> None:
    """Turns a table into plain blocks, since a one-line Markdown cell would flatten nested code or tables."""
    parts = table.find_all(["thead", "tbody", "tr", "th", "td"])
    for tag in [table, *(part for part in parts if part.find_parent("table") is table)]:
        tag.name = "div"


def _expand_row_spans(soup: BeautifulSoup, table: Tag) -> None:
    """Copies a cell that spans rows into each of them, since Markdown tables have no row spans."""
    # By column: the last row that a cell covers, its width and its text.
    spanning: dict[int, tuple[int, int, str]] = {}
    for number, row in enumerate(table.find_all("tr")):
        cells, column = list(row.find_all(["td", "th"], recursive=False))[::-1], 0
        while True:
            last, width, text = spanning.get(column, (-1, 1, ""))
            if last >= number:
                cell = soup.new_tag("td", colspan=str(width), string=text)
            elif cells:
                cell = cells.pop()
                width = _span(cell, "colspan")
                if (height := _span(cell, "rowspan")) > 1:
                    spanning[column] = number + height - 1, width, cell.get_text(" ", strip=True)
            else:
                break
            if spanning:
                row.append(cell)
            column += width


def _span(cell: Tag, attribute: str) -> int:
    value = str(cell.get(attribute, ""))
    return min(max(int(value[:9]), 1), _MAX_SPAN) if value.isdecimal() else 1


def _move_menus_to_the_end(soup: BeautifulSoup) -> None:
    """Moves `<nav>` menus to the end, so that they cannot push the page's text out of the result."""
    menus = [nav for nav in soup.find_all("nav") if not nav.find_parent("nav") and nav.get_text().strip()]
    if menus:
        soup.append(soup.new_tag("p", string="[The page's navigation:]"))
        soup.extend(menus)
