"""A subprocess that converts an HTML file to Markdown, in place.

The conversion is pure Python, so in a thread a large page would slow every session, and could not be stopped.
"""

import re
import sys
import warnings
from contextlib import suppress
from pathlib import Path
from urllib.parse import urljoin

from harness_server.common.regex import lazy_regex
from harness_server.tools.resource_limits import limit_resources

# A page with scripts and less text than this probably builds its content with JavaScript.
_MIN_STATIC_TEXT = 500
_REFRESH = lazy_regex(r"""url\s*=\s*['"]?([^\s'"]+)""", re.IGNORECASE)


def _convert(html: bytes, url: str, charset: str) -> str:
    import webencodings
    from bs4 import BeautifulSoup, Tag
    from bs4.dammit import EncodingDetector
    from markdownify import MarkdownConverter

    from harness_server.tools.web import markup

    declared = charset or EncodingDetector.find_declared_encoding(html, is_html=True) or ""
    # Python's own parser does not know which end tags may be left out, and would merge a table's cells.
    soup = BeautifulSoup(webencodings.decode(html, webencodings.lookup(declared) or "utf-8")[0], "lxml")
    title = " ".join(soup.title.get_text().split()) if soup.title else ""
    with suppress(ValueError):
        url = urljoin(url, str(base["href"])) if (base := soup.select_one("base[href]")) else url
    refresh = soup.select_one("meta[http-equiv=refresh i][content]")
    if refresh and (target := _REFRESH.search(str(refresh["content"]))):
        with suppress(ValueError):
            soup.append(f"\n\nThe page sends browsers on to {urljoin(url, target[1])}")
    needs_scripts = bool(soup.select_one("script[src]"))
    markup.prepare(soup, url)

    class Converter(MarkdownConverter):
        def convert_td(self, el: Tag, text: str, parent_tags: set[str]) -> str:
            # A bar would end the cell, as in `str | None`.
            cell: str = super().convert_td(el, text.replace("|", "\\|"), parent_tags)  # type: ignore[misc]
            return cell

        convert_th = convert_td

    converter = Converter(heading_style="atx", bullets="-", escape_underscores=False, escape_asterisks=False)
    try:
        text = converter.convert_soup(soup).strip()
    except RecursionError:
        # Tags that are never closed nest without end.
        text = soup.get_text("\n", strip=True)
    if needs_scripts and len(text) < _MIN_STATIC_TEXT:
        text += "\n\n[The page has scripts, which fetch does not run. They may add more text.]"
    return f"Title: {title}\n\n{text.strip()}".strip() if title else text.strip()


def _main(path: str, url: str, charset: str) -> None:
    limit_resources()
    warnings.simplefilter("ignore")
    Path(path).write_bytes(_convert(Path(path).read_bytes(), url, charset).encode(errors="replace"))


if __name__ == "__main__":
    _main(*sys.argv[1:])
