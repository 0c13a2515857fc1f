"""Turns hooks' results into refusals, approval requests and notices to the model."""

from collections.abc import Collection

from msgspec.structs import replace

from harness_protocol import events as ev
from harness_server.common.text import clip
from harness_server.permissions.policy import Verdict
from harness_server.state.hooks import START_EVENTS, START_NOTICE, STOP_EVENTS
from harness_server.store import metadata as md
from harness_server.store.records import Record

MAX_SENT_BACK = 5
UNTRUSTED = (
    "the project's settings file that has it has changed or gone since it was trusted. "
    "Run `harness trust`, or `harness trust --revoke` to do without it."
)
NOT_APPROVED = "It was not run: it would run a model's code outside the sandbox, and that was not allowed."
_PROMPT_NOTICE = "One of the user's hooks gives this context for their message."
_REWROTE = "rewrote what you wrote, as this diff shows. Base further edits on the new text"


def describe(result: ev.HookResult) -> str:
    return f"the hook `{clip(' '.join(result.command.split()), 80)}`"


def refusal(results: Collection[ev.HookResult]) -> str | None:
    for each in results:
        if each.decision == "failed":
            return (
                f"Not run: {describe(each)} must approve this call, and it failed. {each.reason}\n"
                "Do not work around it. Tell the user, who can fix the hook or remove it from the settings."
            )
        if each.decision in ("deny", "stop"):
            return f"Denied by a hook: {each.reason or 'it gave no reason.'}"
    return None


def allow_ignored(result: ev.HookResult) -> Record:
    advice = "a hook can only restrict. To let such calls run without asking, add an allow rule."
    return Record(ev.Warned(f'The "allow" of {describe(result)} is ignored: {advice}'))


def apply_asks(verdict: Verdict, results: Collection[ev.HookResult]) -> Verdict:
    """Makes a call need approval if a hook asked for it. No grant is offered: the hook would ask again."""
    asking = [each for each in results if each.decision == "ask"]
    reasons = [verdict.reason] if verdict.action == "ask" else []
    for each in asking:
        reasons.append(f"{describe(each)} asks" + (f": {each.reason.rstrip('.')}" if each.reason else ""))
    return replace(verdict, action="ask", reason=", and ".join(reasons), grants=()) if asking else verdict


def notice(result: ev.HookResult, tool: str, diff: str) -> tuple[str | None, str | None]:
    """Builds the notice that reports a hook's result to the model, and the hook's text for it to quote."""
    if result.event in START_EVENTS:
        return (START_NOTICE, result.context) if result.context else (None, None)
    if result.event == "UserPromptSubmit":
        return (
            (_PROMPT_NOTICE, result.context) if result.context and result.decision == "pass" else (None, None)
        )
    if result.event in ("PreCompact", "Notification", "SessionEnd"):
        return None, None
    which = f"A hook of the user's on your {tool} call" if tool else "A hook of the user's"
    parts = {action: text for action, text in (("adds context", result.context), (_REWROTE, diff)) if text}
    # A `Stop` hook's objection is reported by `send_back`.
    if result.decision == "block" and (result.background or result.event not in STOP_EVENTS):
        parts = {"objects to what it did": result.reason} | parts
    quoted = "\n\n".join(filter(None, parts.values()))
    return (f"{which} {', and '.join(parts)}.", quoted) if parts else (None, None)


def send_back(objections: list[ev.HookResult], times: int) -> Record:
    if times >= MAX_SENT_BACK:
        why = f"After {MAX_SENT_BACK} more tries, {describe(objections[0])} still does not let the turn end."
        return Record(ev.TurnPaused("looping", why))
    return Record(
        ev.Nudge("hook", f"Sent back to work by a hook, {times + 1} of {MAX_SENT_BACK} times."),
        md.Nudge(
            notice="A hook of the user's says that the work is not done yet. Deal with what it says.",
            quoted="\n\n".join(each.reason or "It gave no reason." for each in objections),
        ),
    )
