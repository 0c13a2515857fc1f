"""The text of events as a person searches it: what is indexed, what a query means, and a match's excerpt."""

import re
import unicodedata
from functools import cache

from harness_protocol import events as ev
from harness_server.common.regex import lazy_regex

Searched = (
    ev.UserMessage | ev.AssistantMessage | ev.Reviewed | ev.ToolCall | ev.ToolResult | ev.UserCommand
    | ev.CheckResult
)  # fmt: skip
MAX_CHARACTERS = 200_000
_EXCERPT = 160
_LEAD = 30
_TERM = lazy_regex(r'["“]([^"“”]+)["”](?!\S)|(\S+)')


def text_of(event: Searched) -> tuple[str, str]:
    """Returns who wrote an event, and the text that its row in a transcript shows, on one line."""
    match event:
        case ev.UserMessage():
            source, parts = "user", [event.text]
        case ev.AssistantMessage():
            source, parts = "model", [event.text, event.thinking]
        case ev.Reviewed():
            source, parts = "model", [event.text]
        case ev.ToolCall():
            source, parts = "tool", [str(value) for value in event.arguments.values()]
        case ev.ToolResult():
            source, parts = "tool", [event.output]
        case _:
            source, parts = "tool", [event.command, event.output]
    return source, tidy(re.sub(r"\x1b\[[\d;?]*[A-Za-z]", "", " ".join(parts)[:MAX_CHARACTERS]))


def tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).replace("\0", " ").split())


def fold(text: str) -> str:
    """Drops case and accents. Each character stays one character, so an offset fits the original too."""
    return text.lower() if text.isascii() else "".join(map(_fold_character, text))


@cache
def _fold_character(character: str) -> str:
    parts = unicodedata.normalize("NFD", character)
    plain = parts[0] if all("\u0300" <= mark <= "\u036f" for mark in parts[1:]) else character
    return plain.lower()[0].replace("\u03c2", "\u03c3")  # Greek has a final sigma.


def terms_of(query: str) -> list[str]:
    """Splits a query into folded words and quoted phrases. The web app's `matches.js` does the same."""
    found = _TERM.findall(fold(tidy(query)))
    terms = (phrase.strip() or word.strip('"“”').rstrip("*?,") or word for phrase, word in found)
    return list(dict.fromkeys(filter(None, terms)))


def excerpt(text: str, terms: list[str]) -> list[str]:
    """Cuts out the text around the first match, and splits it so that the odd parts are the matches."""
    # An English word matches only at a word's start, as in the index.
    patterns = (
        ("(?<![a-z0-9])" if re.match("[a-z0-9]", term) else "") + re.escape(term)
        for term in sorted(terms, key=len, reverse=True)
    )
    pattern, folded = re.compile("|".join(patterns)), fold(text)
    first = pattern.search(folded)
    start = at = max(0, first.start() - _LEAD) if first else 0
    end = max(start + _EXCERPT, first.end() if first else 0)
    parts = []
    for found in pattern.finditer(folded, start, end):
        parts += [text[at : found.start()], text[found.start() : found.end()]]
        at = found.end()
    parts.append(text[at:end] + ("…" if end < len(text) else ""))
    return [("…" if start else "") + parts[0], *parts[1:]]
