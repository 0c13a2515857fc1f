"""What the model and the user are told of a hook's answer."""

from collections.abc import Collection

from msgspec.structs import replace

from harness_protocol import events as ev
from harness_server.common.text import clip
from harness_server.permissions.policy import Verdict
from harness_server.state.hooks import START_NOTICE
from harness_server.store import metadata as md
from harness_server.store.records import Record

MAX_SENT_BACK = 5
UNTRUSTED = (
    "It was not run: .harness/config.toml has changed or gone since it was trusted. "
    "Run `harness trust`, or `harness trust --revoke` to do without it."
)
NOT_APPROVED = "It was not run: it would run a model's code outside the sandbox, and that was not allowed."


def describe(result: ev.HookResult) -> str:
    return f"the hook `{clip(' '.join(result.command.split()), 80)}`"


def refusal(results: Collection[ev.HookResult]) -> str | None:
    for each in results:
        if each.decision == "failed":
            return (
                f"Not run: {describe(each)} has to pass this call, and it failed. {each.reason}\n"
                "Do not work around it. Tell the user, who can mend the hook or take it out of the settings."
            )
        if each.decision in ("deny", "stop"):
            return f"Denied by a hook: {each.reason or 'it gave no reason.'}"
    return None


def apply_asks(verdict: Verdict, results: Collection[ev.HookResult]) -> Verdict:
    """No grant is offered, since none would stop the hook from asking again."""
    asking = [
        f"{describe(each)} asks{': ' * bool(each.reason)}{each.reason.rstrip('.')}"
        for each in results
        if each.decision == "ask"
    ]
    if not asking:
        return verdict
    reasons = [verdict.reason] * (verdict.action == "ask") + asking
    return replace(verdict, action="ask", reason=", and ".join(reasons), grants=())


def notice(result: ev.HookResult, tool: str, diff: str) -> tuple[str | None, str | None]:
    """The daemon's words, and the text that they quote."""
    if result.event == "SessionStart":
        return (START_NOTICE, result.context) if result.context else (None, None)
    which = f"A hook of the user's on your {tool} call" if tool else "A hook of the user's"
    # A turn-end hook's objection comes with `send_back`.
    objects = result.decision == "block" and result.event != "Stop"
    did = ["objects to what it did"] * objects + ["adds context"] * bool(result.context)
    did += ["rewrote what you wrote, as this diff shows. Base further edits on the new text"] * bool(diff)
    quoted = "\n\n".join(filter(None, (result.reason * objects, result.context, diff)))
    return (f"{which} {', and '.join(did)}.", quoted) if did else (None, None)


def send_back(objections: list[ev.HookResult], times: int) -> Record:
    if times >= MAX_SENT_BACK:
        message = (
            f"After {MAX_SENT_BACK} more tries, {describe(objections[0])} still does not let the turn end."
        )
        return Record(ev.TurnPaused("looping", message))
    return Record(
        ev.Nudge("hook", f"Sent back to work by a hook, {times + 1} of {MAX_SENT_BACK} times."),
        md.Metadata(
            notice="A hook of the user's says that the work is not done yet. Deal with what it says.",
            quoted="\n\n".join(each.reason or "It gave no reason." for each in objections),
        ),
    )
