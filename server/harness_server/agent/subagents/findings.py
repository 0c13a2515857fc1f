"""Defines the answer that a reviewer must give, and turns it into a ranked report."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

import msgspec
from msgspec import Struct

from harness_protocol import events as ev
from harness_protocol.values import ReviewFinding, Severity
from harness_server.common.file_list import readable_list
from harness_server.common.text import clean, clip

MAX_FINDINGS = 50
UNREADABLE = "The reviewer did not give its findings in the form asked for. Try again, or use another model."
_SEVERITIES = get_args(Severity)
_FINDING = {
    "severity": {"enum": list(_SEVERITIES)},
    "path": {"type": "string", "minLength": 1},
    "line": {"type": "integer", "minimum": 1, "maximum": 1_000_000_000},
    "title": {"type": "string", "minLength": 1},
    "detail": {"type": "string"},
}
SCHEMA: dict[str, Any] = {
    "type": "object",
    "properties": {
        "findings": {
            "type": "array",
            "maxItems": MAX_FINDINGS,
            "items": {"type": "object", "properties": _FINDING, "required": list(_FINDING)},
        },
        "summary": {"type": "string"},
    },
    "required": ["findings", "summary"],
}


class _Answer(Struct):
    findings: list[ReviewFinding]
    summary: str


def build(answer: str, title: str, left_out: Mapping[str, str], root: Path) -> ev.Reviewed:
    """Builds the event from an answer that fits `SCHEMA`."""
    parsed = msgspec.json.decode(answer, type=_Answer, strict=False)
    findings = tuple(
        ReviewFinding(
            each.severity,
            _one_line(each.path.removeprefix(f"{root}/").removeprefix("./"), 500),
            each.line,
            _one_line(each.title, 200),
            clip(clean(each.detail.strip()), 2000),
        )
        for each in sorted(parsed.findings, key=lambda each: _SEVERITIES.index(each.severity))
    )
    summary = clip(clean(parsed.summary.strip()), 4000)
    return ev.Reviewed(
        title, summary, findings, dict(left_out), _markdown(title, summary, findings, left_out)
    )


def _markdown(
    title: str, summary: str, findings: tuple[ReviewFinding, ...], left_out: Mapping[str, str]
) -> str:
    count = "1 finding" if len(findings) == 1 else f"{len(findings) or 'no'} findings"
    parts = [f"Review of {title}: {count}.", summary]
    for number, each in enumerate(findings, 1):
        indent = " " * len(f"{number}. ")
        detail = "".join(f"\n{indent}{line}".rstrip(" ") for line in ("", *each.detail.splitlines()))
        place = _code(f"{each.path}:{each.line}")
        parts.append(f"{number}. [{each.severity}] {place} {each.title}{detail}".rstrip())
    for reason in dict.fromkeys(left_out.values()):
        names = readable_list([name for name, why in left_out.items() if why == reason], None)
        parts.append(f"Not in the reviewer's diff, since {reason}: {_code(names)}")
    return "\n\n".join(filter(None, parts))


def _one_line(text: str, length: int) -> str:
    return clip(" ".join(clean(text).split()), length)


def _code(text: str) -> str:
    """Wraps a name as Markdown code, so that `__init__.py` keeps its underscores."""
    ticks = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"
