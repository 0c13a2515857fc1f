"""Extracts a PDF's text, page by page.

This module runs itself as a subprocess to parse. A bad PDF can keep pypdf busy for minutes or fill the
memory, and a process, unlike a thread, can be killed.
"""

import itertools
import logging
import sys
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

from harness_server.common.text import clean, clip, decode
from harness_server.redaction import Redactor
from harness_server.tools.helper_process import run_module
from harness_server.tools.resource_limits import limit_resources
from harness_server.tools.threads import Deadline
from harness_server.tools.tool import OUTPUT_BYTES, ToolError

if TYPE_CHECKING:
    from pypdf import PageObject
    from pypdf.generic import DictionaryObject

# A page's cap is far more than is shown, so that the model's text is cut only after redaction.
_PAGE_CHARACTERS = 4 * OUTPUT_BYTES
_ADVICE = "Try a shell command such as pdftotext, or ask the user for the text."


def read_pages(path: Path, first: int, limit: int, redactor: Redactor, deadline: Deadline) -> str:
    status, text, errors = run_module(__name__, [path, first, limit], deadline)
    if status:
        raise ToolError(errors or f"The PDF needs too much memory or time. {_ADVICE}")
    total, *pages = text.split("\f")
    # Redact all pages together, since a private key can span two. Redaction keeps the line breaks.
    lines = iter(redactor.redact("\n".join(pages)).split("\n"))
    pages = ["\n".join(itertools.islice(lines, page.count("\n") + 1)) for page in pages]
    return _format_pages(pages[1:], first, int(total))


def _format_pages(pages: list[str], first: int, total: int) -> str:
    shown: list[str] = []
    room = OUTPUT_BYTES
    for number, text in enumerate(pages, first):
        page = f"--- Page {number} of {total} ---\n{text}".encode()
        if len(page) > room:
            if not shown:
                shown.append(f"{decode(page[:room])}\n[The rest of this page is cut. {_ADVICE}]")
            break
        shown.append(page.decode())
        room -= len(page) + 1
    if (following := first + len(shown)) <= total:
        shown.append(f"[Continue with offset={following}.]")
    return "\n".join(shown)


def _extract(path: str, first: int, limit: int) -> str:
    """Extracts the page count, the page before `first` and enough pages for a result, with form feeds."""
    import pypdf

    with open(path, "rb") as file:
        try:
            pages = pypdf.PdfReader(file).pages
            total = len(pages)
        except (pypdf.errors.FileNotDecryptedError, pypdf.errors.DependencyError) as error:
            raise ToolError(f"The PDF is encrypted. {_ADVICE}") from error
        except Exception as error:
            raise ToolError(f"The PDF is damaged ({clip(str(error), 200)}). {_ADVICE}") from error
        if first > total:
            raise ToolError(f"offset {first} is past the end: the PDF has {total} pages. Use a smaller one.")
        texts = [_text(pages, first - 1) if first > 1 else ""]
        room = OUTPUT_BYTES
        for number in range(first, min(first + limit, total + 1)):
            texts.append(_text(pages, number))
            # Each page also gets a heading.
            room -= len(texts[-1]) + 20
            if room < 0:
                break
    return "\f".join([str(total), *texts])


def _text(pages: "Sequence[PageObject]", number: int) -> str:
    try:
        page = pages[number - 1]
        text = page.extract_text().strip() or "[No text. It may be a scan.]"
        text = clean("\n".join([text, *_extras(page)]))
    except Exception as error:
        text = f"[Unreadable: {clip(clean(str(error)), 200)}. {_ADVICE}]"
    return text[:_PAGE_CHARACTERS].replace("\f", "\n")


def _extras(page: "PageObject") -> list[str]:
    """Describes a page's form fields, comments, links and images. An error here does not lose its text."""
    lines: list[str] = []
    try:
        for annotation in page.annotations or ():
            lines += _annotation(annotation.get_object())
        if count := len(page.images):
            lines.append(f"[Images on this page, not shown: {count}.]")
    except Exception:  # pypdf raises many types of exception.
        lines.append("[Some of this page's form fields, comments or images could not be read.]")
    # A link that spans lines, and each button of a group, is an annotation of its own.
    return list(dict.fromkeys(lines))


def _annotation(entry: "DictionaryObject") -> Iterator[str]:
    kind = entry.get("/Subtype")
    if kind == "/Widget":
        if value := entry.get_inherited("/V"):
            name = entry.get_inherited("/TU") or entry.get_inherited("/T", "")
            yield f"[Form field {name}: {value}]"
    elif kind == "/Link":
        if "/A" in entry and "/URI" in (action := cast("DictionaryObject", entry["/A"])):
            yield f"[Link: {action['/URI']}]"
    elif kind == "/FileAttachment":
        yield "[An attached file is not shown.]"
    elif kind != "/Popup" and "/Contents" in entry and entry["/Contents"]:
        yield f"[Comment: {entry['/Contents']}]"


def _main(path: str, first: str, limit: str) -> None:
    limit_resources()
    logging.disable()
    warnings.simplefilter("ignore")
    try:
        sys.stdout.buffer.write(_extract(path, int(first), int(limit)).encode() + b"\n")
    except (ToolError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    _main(*sys.argv[1:])
