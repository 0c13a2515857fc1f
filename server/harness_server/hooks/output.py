"""Interprets a hook's exit status and output as a decision."""

import re
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from harness_protocol.values import HookDecision
from harness_server.common.regex import lazy_regex
from harness_server.common.text import parse_json

_EXIT_BLOCK = 2
_BEFORE_CALL = ("PreToolUse", "PermissionRequest")
_CANNOT_BLOCK = ("SessionStart", "SubagentStart", "Notification", "SessionEnd")
_TEXT_IS_CONTEXT = ("SessionStart", "UserPromptSubmit")
_DECISION = lazy_regex(
    r"""["']((permission_?)?decision|behavior)["']\s*:\s*["'](deny|block|ask)""", re.IGNORECASE
)


class HookOutput(Struct, frozen=True):
    decision: HookDecision = "pass"
    reason: str = ""
    # `context` is sent to the model, and `message` is shown to the user.
    context: str = ""
    message: str = ""
    # It allowed a call, which a hook cannot do here.
    allowed: bool = False
    timed_out: bool = False


class _Answer(Struct):
    """A `PermissionRequest` hook's decision."""

    behavior: Literal["allow", "deny"]
    message: str | None = None
    interrupt: bool = False


class _SpecificOutput(Struct, rename="camel"):
    decision: Literal["approve", "allow", "ask", "block", "deny"] | _Answer | None = None
    permission_decision: Literal["allow", "ask", "deny"] | None = None
    permission_decision_reason: str | None = None
    additional_context: str | None = None
    updated_input: Any = None


class _JsonOutput(_SpecificOutput, rename="camel"):
    """A hook's JSON. It accepts the nested fields at the top too, so that a misplaced denial still denies."""

    continue_: bool = msgspec.field(default=True, name="continue")
    stop_reason: str | None = None
    system_message: str | None = None
    reason: str | None = None
    hook_specific_output: _SpecificOutput | None = None


def interpret(hook_input: dict[str, Any], status: int, stdout: str, stderr: str) -> HookOutput:
    event = hook_input["hook_event_name"]
    if status == _EXIT_BLOCK and event not in _CANNOT_BLOCK:
        return HookOutput("deny" if event in _BEFORE_CALL else "block", stderr.strip() or stdout.strip())
    if status:
        # A decision to block counts whatever the status.
        if (printed := interpret(hook_input, 0, stdout, "")).decision in ("deny", "block", "stop"):
            return printed
        how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
        return HookOutput("failed", f"It {how}. {stderr.strip() or stdout.strip()}".rstrip())
    try:
        parsed = _parse(stdout.strip(), text_is_context=event in _TEXT_IS_CONTEXT)
    except msgspec.ValidationError as error:
        return HookOutput("failed", f"Its JSON has a bad value: {error}.")
    except (msgspec.DecodeError, RecursionError) as error:
        return HookOutput("failed", f"Its output starts like JSON, but is not: {error}.")
    specific = parsed.hook_specific_output or _SpecificOutput()
    context = specific.additional_context or parsed.additional_context or ""
    decided = _decision(hook_input, parsed, specific)
    return replace(decided, context=context, message=parsed.system_message or "")


def _parse(text: str, *, text_is_context: bool) -> _JsonOutput:
    if text.startswith("{"):
        return _parse_json(text)
    if text_is_context and not ("\n{" in text and _DECISION.search(text)):
        return _JsonOutput(additional_context=text)
    # A script may print other lines before its JSON.
    try:
        return _parse_json(text[text.index("\n{") :])
    except msgspec.ValidationError:
        raise
    except ValueError as error:
        # A denial that cannot be parsed must not count as approval.
        if _DECISION.search(text):
            advice = "print the decision as one JSON object, last and on its own"
            raise msgspec.ValidationError(advice) from error
        return _JsonOutput()


def _parse_json(text: str) -> _JsonOutput:
    fields = _camel_case(parse_json(text))
    if isinstance(specific := fields.get("hookSpecificOutput"), dict):
        fields["hookSpecificOutput"] = _camel_case(specific)
    return msgspec.convert(fields, _JsonOutput)


def _camel_case(fields: dict[str, Any]) -> dict[str, Any]:
    """Converts a hook's output keys to camel case. Its input is in snake case, so scripts often use that."""
    return {re.sub(r"_(\w)", lambda found: found[1].upper(), name): value for name, value in fields.items()}


def _decision(hook_input: dict[str, Any], parsed: _JsonOutput, specific: _SpecificOutput) -> HookOutput:
    event = hook_input["hook_event_name"]
    given = (parsed.decision, specific.decision, parsed.permission_decision, specific.permission_decision)
    answer = next((each for each in given if isinstance(each, _Answer)), None)
    decisions = {each.behavior if isinstance(each, _Answer) else each for each in given}
    reason = specific.permission_decision_reason or parsed.permission_decision_reason or parsed.reason or ""
    reason = (answer and answer.message) or reason
    if not parsed.continue_ or (answer and answer.interrupt and answer.behavior == "deny"):
        return HookOutput("stop", parsed.stop_reason or reason)
    if decisions & {"block", "deny"} and event not in _CANNOT_BLOCK:
        return HookOutput("deny" if event in _BEFORE_CALL else "block", reason)
    if event not in _BEFORE_CALL:
        return HookOutput()
    if (specific.updated_input or parsed.updated_input) not in (None, hook_input["tool_input"]):
        # The hook approved a modified call, which is not the one that would run.
        return HookOutput("failed", "It gave `updatedInput`, and a hook cannot change a call.")
    if "ask" in decisions and event == "PreToolUse":
        return HookOutput("ask", reason)
    return HookOutput(allowed=bool(decisions & {"allow", "approve"}))
