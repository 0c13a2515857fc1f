"""Text formatting that Harness's own clients share. It is not part of the Python API."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

from harness_protocol import events as ev
from harness_protocol.values import PlanStep, SessionInfo

MODE_DESCRIPTIONS = {
    "read-only": "changes nothing",
    "plan": "changes nothing until you accept a plan",
    "ask": "asks before changing anything",
    "sandbox-edit": "edits, and runs commands in the sandbox",
    "full-access": "does anything, with no sandbox",
}
STEP_MARKS = {"pending": "☐", "active": "▸", "done": "☑", "verified": "✓", "stale": "↻"}
# Control characters, and characters that reorder the text around them.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\u2028\u2029]")
_BLANK_LOOKING = "\u034f\u115f\u1160\u2800\u3164\uffa0"
_INVISIBLE_KINDS = ("Cc", "Cf", "Co", "Cn", "Cs", "Zl", "Zp", "Zs")
# The only emoji that are spelled with tag characters.
_FLAGS = "|".join(
    "\U0001f3f4" + "".join(chr(0xE0000 + ord(letter)) for letter in f"{code}\x7f")
    for code in ("gbeng", "gbsct", "gbwls")
)
# The tools whose text is written for a person to read.
_PROSE_TOOLS = ("question", "plan", "delegate")


def escape_controls(text: str) -> str:
    return _CONTROLS.sub(lambda match: _escape(match[0]), text.replace("\r\n", "\n"))


def escape_invisible(text: str) -> str:
    """Escapes every invisible character, so that nothing can hide in text that a person approves."""
    return re.sub(r"[^\n\t -~]", lambda found: _escape(found[0]) if _hidden(found[0]) else found[0], text)


def escape_prose(text: str) -> str:
    """Escapes what could hide something in prose. Emoji, no-break spaces and direction marks stay."""
    text = text.replace("\r\n", "\n")

    def shown(found: re.Match[str]) -> str:
        part, before = found[0], text[found.start() - 1] if found.start() else " "
        return _escape(part) if len(part) == 1 and _hidden(part) and not _is_writing(before, part) else part

    return re.sub(rf"{_FLAGS}|[^\n\t -~]", shown, text)


def escape_preview(request: ev.ApprovalRequested) -> str:
    prose = request.preview.kind == "text" and request.tool in _PROSE_TOOLS
    return (escape_prose if prose else escape_invisible)(request.preview.text)


def _is_writing(before: str, character: str) -> bool:
    """Whether ordinary writing needs this invisible character here. A run of them could carry a message."""
    kind = unicodedata.category(before)
    if character in "\ufe0e\ufe0f":
        return kind[0] == "S" or before in "#*0123456789\u203c\u2049\u2139\u3030\u303d"
    if character in "\u200b\u200c\u200d":
        return not before.isascii() and kind[0] in "LMS"
    if character in "\u200e\u200f\u061c":
        return kind != "Cf"
    # An emoji may be newer than Python's tables.
    new_emoji = "\U0001f000" <= character <= "\U0001faff"
    return (
        unicodedata.category(character) == "Zs"
        or new_emoji
        or character in "\u0600\u0601\u0602\u0603\u0604\u0605\u06dd"
    )


def _hidden(character: str) -> bool:
    return (
        unicodedata.category(character) in _INVISIBLE_KINDS
        or character in _BLANK_LOOKING
        or unicodedata.name(character, "").startswith("VARIATION SELECTOR")
    )


def _escape(character: str) -> str:
    return character.encode("unicode_escape").decode()


def shorten(text: str, width: int = 200) -> str:
    line = escape_controls(" ".join(text[: width * 4].split()))
    return line if len(line) <= width else f"{line[: width - 1]}…"


def plural(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def longest_backticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)


def code_block(text: str, language: str = "") -> str:
    """Wraps text in a Markdown code block, with a fence that nothing in the text can close."""
    fence, body = "`" * max(3, longest_backticks(text) + 1), text.rstrip("\r\n")
    return f"{fence}{language}\n{body}\n{fence}"


def conflict_lines(conflicts: Mapping[str, str]) -> list[str]:
    return [f"Would conflict: {name}: {reason}" for name, reason in conflicts.items()]


def left_out_lines(left_out: Mapping[str, str]) -> list[str]:
    lines = [f"Not shown, since {reason}: {name}" for name, reason in left_out.items()]
    return [*lines[:20], f"… and {len(lines) - 20:,} more"] if len(lines) > 21 else lines


def offered_rule(request: ev.ApprovalRequested, scope: str = "session") -> str | None:
    return next((offer.rule for offer in request.scopes if offer.scope == scope), None)


def scope_label(scope: str) -> str:
    """Says how far a lasting answer reaches, after "always"."""
    return "in this folder, for the session" if scope == "folder" else f"in this {scope}"


def format_cost(cost: float | None) -> str:
    if cost is None:
        return "cost unknown"
    return f"${cost:.4f}" if 0 < cost < 0.1 else f"${cost:.2f}"


def format_usage(info: SessionInfo) -> str:
    usage, about = info.usage, "about " if info.usage.estimated else ""
    read = f"{about}{usage.input_tokens:,} tokens in ({usage.cache_read_tokens:,} cached)"
    return f"{format_cost(info.cost)} · {read}, {usage.output_tokens:,} out"


def step_line(number: int, step: PlanStep) -> str:
    status = f" ({step.status})" if step.status in ("verified", "stale") else ""
    return f"{STEP_MARKS.get(step.status, '☐')} {number}. {step.text}{status}"


def plan_changes(before: Sequence[PlanStep], after: Sequence[PlanStep]) -> list[str]:
    """Formats a plan update: every step of a new plan, or only the steps whose status changed."""
    same = [step.text for step in before] == [step.text for step in after]
    lines = [step_line(n, step) for n, step in enumerate(after, 1) if not same or step != before[n - 1]]
    return lines if after or same else ["The plan was dropped."]
