"""What a hook's exit status and output mean."""

import re
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from harness_protocol.values import HookDecision
from harness_server.common.text import parse_json

_BLOCKS = 2
_DECISION = re.compile(r"""["'](permission_?)?decision["']\s*:\s*["'](deny|block|ask)""", re.IGNORECASE)


class HookOutput(Struct, frozen=True):
    decision: HookDecision = "pass"
    reason: str = ""
    # For the model, and for the user.
    context: str = ""
    message: str = ""


class _Specific(Struct, rename="camel"):
    permission_decision: Literal["allow", "ask", "deny"] | None = None
    permission_decision_reason: str | None = None
    additional_context: str | None = None
    updated_input: Any = None


class _Printed(_Specific, rename="camel"):
    """It also takes `_Specific`'s fields itself: a denial in the wrong place must not pass for consent."""

    go_on: bool = msgspec.field(default=True, name="continue")
    stop_reason: str | None = None
    system_message: str | None = None
    decision: Literal["approve", "allow", "ask", "block", "deny"] | None = None
    reason: str | None = None
    hook_specific_output: _Specific | None = None


def interpret(question: dict[str, Any], status: int, stdout: str, stderr: str) -> HookOutput:
    event = question["hook_event_name"]
    if status == _BLOCKS and event != "SessionStart":
        return HookOutput("deny" if event == "PreToolUse" else "block", stderr.strip() or stdout.strip())
    if status:
        how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
        return HookOutput("failed", f"It {how}. {stderr.strip() or stdout.strip()}".rstrip())
    try:
        printed = _read(stdout.strip(), plain_counts=event == "SessionStart")
    except msgspec.ValidationError as error:
        return HookOutput("failed", f"Its JSON has a bad value: {error}.")
    except (msgspec.DecodeError, RecursionError) as error:
        return HookOutput("failed", f"Its output starts like JSON, but is not: {error}.")
    specific = printed.hook_specific_output or _Specific()
    context = specific.additional_context or printed.additional_context or ""
    return replace(
        _decided(question, printed, specific), context=context, message=printed.system_message or ""
    )


def _read(text: str, *, plain_counts: bool) -> _Printed:
    if text.startswith("{"):
        return _printed(text)
    if plain_counts:
        return _Printed(additional_context=text)
    # A script may say something before its answer.
    try:
        return _printed(text[text.index("\n{") :])
    except msgspec.ValidationError:
        raise
    except ValueError as error:
        # A denial that cannot be read must not pass for consent.
        if _DECISION.search(text):
            raise msgspec.ValidationError(
                "print the decision as one JSON object, last and on its own"
            ) from error
        return _Printed()


def _printed(text: str) -> _Printed:
    fields = _camel_case(parse_json(text))
    if isinstance(specific := fields.get("hookSpecificOutput"), dict):
        fields["hookSpecificOutput"] = _camel_case(specific)
    return msgspec.convert(fields, _Printed)


def _camel_case(fields: dict[str, Any]) -> dict[str, Any]:
    """A hook's input is in snake case, so scripts often answer in it."""
    return {re.sub(r"_(\w)", lambda found: found[1].upper(), name): value for name, value in fields.items()}


def _decided(question: dict[str, Any], printed: _Printed, specific: _Specific) -> HookOutput:
    event = question["hook_event_name"]
    said = {printed.decision, printed.permission_decision, specific.permission_decision}
    reason = specific.permission_decision_reason or printed.permission_decision_reason or printed.reason or ""
    if not printed.go_on:
        return HookOutput("stop", printed.stop_reason or reason)
    if said & {"block", "deny"} and event != "SessionStart":
        return HookOutput("deny" if event == "PreToolUse" else "block", reason)
    if event != "PreToolUse":
        return HookOutput()
    if (specific.updated_input or printed.updated_input) not in (None, question["tool_input"]):
        # It agreed to another call than this one.
        return HookOutput("failed", "It gave `updatedInput`, and a hook cannot change a call.")
    return HookOutput("ask", reason) if "ask" in said else HookOutput()
