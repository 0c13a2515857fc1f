"""How Harness's own clients put things into words. It is not part of the Python API."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

from harness_protocol import events as ev
from harness_protocol.values import PlanStep, SessionInfo

MODE_DESCRIPTIONS = {
    "read-only": "changes nothing",
    "ask": "asks before edits and commands",
    "sandbox-edit": "edits, and runs commands in the sandbox",
    "full-access": "does anything, with no sandbox",
}
_VERDICTS = {
    "verified": ("✓", "the checks passed"),
    "failed": ("✗", "the checks did not pass"),
    "unchecked": ("○", "no check vouches for these changes"),
}
STEP_MARKS = {"pending": "☐", "active": "▸", "done": "☑", "verified": "✓", "stale": "↻"}
_HOOK_DECISIONS = {
    "ask": "asks",
    "deny": "denied the call",
    "block": "objects",
    "stop": "stopped the turn",
    "failed": "failed",
}
# Control characters, and those that reorder the text around them.
_ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\u2028\u2029]")
_BLANK_LOOKING = "\u034f\u115f\u1160\u2800\u3164\uffa0"
_INVISIBLE_KINDS = ("Cc", "Cf", "Co", "Cn", "Cs", "Zl", "Zp", "Zs")


def escape_controls(text: str) -> str:
    return _ACTIVE.sub(lambda match: _spelled(match[0]), text.replace("\r\n", "\n"))


def escape_invisible(text: str) -> str:
    """For what a person approves: nothing in it may be invisible."""
    return re.sub(r"[^\n\t -~]", lambda match: _spelled(match[0]) if _hides(match[0]) else match[0], text)


def _hides(character: str) -> bool:
    return (
        unicodedata.category(character) in _INVISIBLE_KINDS
        or character in _BLANK_LOOKING
        or unicodedata.name(character, "").startswith("VARIATION SELECTOR")
    )


def _spelled(character: str) -> str:
    return character.encode("unicode_escape").decode()


def shorten(text: str, width: int = 200) -> str:
    line = escape_controls(" ".join(text[: width * 4].split()))
    return line if len(line) <= width else f"{line[: width - 1]}…"


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def longest_backticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)


def code_block(text: str, language: str = "") -> str:
    """Markdown that holds the text as it is, in a fence that nothing in it can close."""
    fence, body = "`" * max(3, longest_backticks(text) + 1), text.rstrip("\r\n")
    return f"{fence}{language}\n{body}\n{fence}"


def format_decision(event: ev.ApprovalResolved, client_name: str | None = None) -> str:
    words = {"allow": "allowed", "deny": "denied", "stale": "not run: its target changed after the preview"}
    who = f" by {event.by.name} ({event.by.client})" if event.by and event.by.client != client_name else ""
    lasting = f", for the {event.scope}" if event.scope not in (None, "once") else ""
    if event.answer:
        return f"answered{who}: {event.answer}"
    return words.get(event.decision, event.decision) + who + lasting


def notes_loaded_line(event: ev.NotesLoaded) -> str:
    some = f"{len(event.names)} of " if len(event.names) < event.total else ""
    return f"memory: {some}{plural(event.total, 'note')}"


def skills_listed_line(event: ev.SkillsListed) -> str:
    more = f"{event.total} on offer"
    if not event.names:
        return f"skills: {more}"
    return f"skills: {shorten(', '.join(event.names), 60)}" + f" ({more})" * (event.total > 1)


def conflict_lines(conflicts: Mapping[str, str]) -> list[str]:
    return [f"Would conflict: {name}: {reason}" for name, reason in conflicts.items()]


def offered_rule(request: ev.ApprovalRequested) -> str | None:
    return next((offer.rule for offer in request.scopes if offer.rule), None)


def format_cost(cost: float | None) -> str:
    if cost is None:
        return "cost unknown"
    return f"${cost:.4f}" if 0 < cost < 0.1 else f"${cost:.2f}"


def format_usage(info: SessionInfo) -> str:
    usage = info.usage
    read = (
        f"{'about ' * usage.estimated}{usage.input_tokens:,} tokens in ({usage.cache_read_tokens:,} cached)"
    )
    return f"{format_cost(info.cost)} · {read}, {usage.output_tokens:,} out"


def verdict_line(event: ev.TurnEnded) -> str:
    mark, usual = _VERDICTS.get(event.verdict or "", ("○", "see the trace"))
    return f"{mark} {event.verdict}: {event.verdict_reason or usual}"


def check_outcome(result: ev.CheckResult) -> str:
    return "passed" if result.passed else "failed" + ", as it did before this turn" * result.failed_before


def hook_label(event: ev.HookStarted | ev.HookResult) -> str:
    return f"{event.event} hook ({shorten(event.command, 50)})"


def hook_outcome(result: ev.HookResult) -> list[str]:
    """Nothing, for a hook that had nothing to say."""
    decided = _HOOK_DECISIONS.get(result.decision, result.decision)
    # The approval that follows a question gives its reason.
    reason = "" if result.decision == "ask" else result.reason
    said = [] if result.decision == "pass" else [": ".join(filter(None, (decided, reason)))]
    said += [f"added context: {result.context}"] * bool(result.context)
    said += [f"says: {result.message}"] * bool(result.message)
    return [f"{hook_label(result)} {shorten(each, 400)}" for each in said]


def step_line(number: int, step: PlanStep) -> str:
    status = f" ({step.status})" * (step.status in ("verified", "stale"))
    return f"{STEP_MARKS.get(step.status, '☐')} {number}. {step.text}{status}"


def plan_changes(before: Sequence[PlanStep], after: Sequence[PlanStep]) -> list[str]:
    """All of a new plan, or the steps of the old one that have moved."""
    same = [step.text for step in before] == [step.text for step in after]
    lines = [step_line(n, step) for n, step in enumerate(after, 1) if not same or step != before[n - 1]]
    return lines if after or same else ["The plan was dropped."]
