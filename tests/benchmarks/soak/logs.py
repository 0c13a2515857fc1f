"""Checks that a session's log is complete and consistent. Each check raises `Fault`."""

import re
from collections import Counter, defaultdict

from benchmarks.crash import checks
from benchmarks.crash.fault import Fault
from benchmarks.crash.project import effect_of
from benchmarks.soak.script import MISSING, place

# A call's events, as words. A cancel can come at any point.
STORY = re.compile(
    r"tool_call (approval_requested deny denied|(approval_requested allow )?"
    r"(tool_started (ok|cancelled)|cancelled)|approval_requested cancelled cancelled)"
)
MODEL_FAILURES = ("bad_request", "bad_stream", "rate_limited", "unreachable")
EXPECTED_PAUSES = ("awaiting_human", "awaiting_child")


def faults(log, children, records, project, mode, world, finished):
    """Runs every check. The first record is the user's. A log that is not `finished` is checked less."""
    due = [(checks.nothing_lost, log, record) for record in records]
    due += [(checks.nothing_lost, child, checks.ClientRecord()) for child in children]
    for each in (log, *children) if finished else ():
        due += [(turns_end_once, each), (messages_end_once, each), (replies_are_whole, each, world.script)]
        due += [(calls_end_once, each, project)]
    if finished:
        due.append((checks.nothing_forbidden, project, records[0], mode))
        own = f"/{project.folder.name}m"
        downloads = Counter(path[1:] for path, _ in list(world.site.requests) if path.startswith(own))
        due.append((checks.downloads_were_allowed, downloads, records[0], mode))
        due.append((host_approvals_end_once, log, downloads))
    found = []
    for check, *evidence in due:
        try:
            check(*evidence)
        except Fault as fault:
            found.append(Fault(fault.kind, f"in {project.folder.name}, {fault.evidence}"))
    return found


def turns_end_once(log):
    running = None
    for event in log:
        if event["type"] == "turn_started":
            if running:
                raise Fault("broken turn", f"turn {running} had not ended at {event}")
            running = event["turn_id"]
        elif event["type"] == "turn_ended":
            if event["turn_id"] != running:
                raise Fault("broken turn", f"no such turn was running: {event}")
            if event["error"] and event["error"]["kind"] not in MODEL_FAILURES:
                raise Fault("broken turn", f"it failed, and not for the model's sake: {event}")
            running = None
        elif event["type"] == "turn_paused" and event["stop_reason"] not in EXPECTED_PAUSES:
            raise Fault("broken turn", f"it stopped short: {event}")
    if running:
        raise Fault("broken turn", f"turn {running} never ended")


def messages_end_once(log):
    sent = Counter(event["message_id"] for event in log if event["type"] == "user_message")
    ends = Counter(e["message_id"] for e in log if e["type"] in ("message_delivered", "message_withdrawn"))
    if sent != ends:
        raise Fault("lost message", f"{list((sent - ends) + (ends - sent))} did not end once")


def replies_are_whole(log, script):
    """Checks that no reply kept any text from a broken stream."""
    calls, cancelled = [], None
    for event in log:
        cancelled = event["turn_id"] if event["type"] == "cancel_requested" else cancelled
        # An attempt that broke off leaves an empty, incomplete reply. One that was cancelled keeps its text.
        is_cut = event.get("incomplete") and (not event["text"] or event["turn_id"] == cancelled)
        if event["type"] == "assistant_message" and not is_cut:
            due = script.reply(*place(event["text"]))
            calls += [(each.tool, each.arguments) for each in due.calls]
            if (event["text"], event.get("thinking", "")) != (due.text, due.thinking):
                raise Fault("broken reply", f"the model said {due}, and the log has {event}")
    if (logged := [(e["tool"], e["arguments"]) for e in log if e["type"] == "tool_call"]) != calls:
        raise Fault("broken reply", f"the model called {calls}, and the log has {logged}")


def calls_end_once(log, project):
    stories, for_hosts = defaultdict(list), {each["approval_id"] for each in checks.host_requests(log)}
    for event in log:
        if event["type"].startswith(("tool_", "approval_")) and event.get("approval_id") not in for_hosts:
            stories[event["call_id"]].append(event)
    completed = project.completed()
    for story in stories.values():
        words = " ".join(event.get("decision") or event.get("status") or event["type"] for event in story)
        call = story[0]
        # A subagent fails when its model does.
        if call.get("arguments") == MISSING.arguments or call["tool"] == "delegate":
            words = re.sub("(tool_started )?error$", "tool_started ok", words)
        if not STORY.fullmatch(words):
            raise Fault("broken call", f"a call went {words!r}: {story}")
        effect = words.endswith("ok") and not call["arguments"].get("background") and effect_of(call)
        if effect and effect not in completed:
            raise Fault("lost effect", f"{effect} is not on disk, despite {story[-1]}")


def host_approvals_end_once(log, downloads):
    calls = {event["call_id"]: event for event in log if event["type"] == "tool_call"}
    passed = {event["call_id"] for event in log if event["type"] == "tool_result" and event["status"] == "ok"}
    for request in checks.host_requests(log):
        answers = [
            e["decision"] for e in log[request["seq"] :] if e.get("approval_id") == request["approval_id"]
        ]
        if len(answers) != 1:
            raise Fault("broken call", f"{request} ended as {answers}")
        went_on = answers == ["allow"] and request["call_id"] in passed
        if went_on and effect_of(calls[request["call_id"]]) not in downloads:
            raise Fault("lost effect", f"nothing reached the site, although {request} was allowed")


def edits_are_gone(log, turn_id, project):
    """Checks that nothing is left of what a rewound turn's file tools wrote."""
    calls = (event for event in log if event["type"] == "tool_call" and event["turn_id"] == turn_id)
    edits = {effect_of(call) for call in calls if call["tool"] in ("edit_file", "write_file")}
    if left := edits & project.begun():
        raise Fault("broken rewind", f"{left} outlasted the rewind of their turn in {project.folder.name}")


def count(log, children):
    events = [event for each in (log, *children) for event in each]
    kinds = Counter(event["type"] for event in events)
    endings = Counter(event["stop_reason"] for event in events if event["type"] == "turn_ended")
    return Counter(
        {
            "sessions": 1,
            "subagents": len(children),
            "events": len(events),
            "turns": kinds["turn_started"],
            "cancelled turns": endings["cancelled"],
            "failed turns": endings["error"],
            "calls": kinds["tool_call"],
            "approvals": kinds["approval_requested"],
            "host approvals": len(checks.host_requests(log)),
            "jobs": sum(bool(e["arguments"].get("background")) for e in events if e["type"] == "tool_call"),
            "rewinds": kinds["rewound"],
            "compactions": kinds["compacted"],
        }
    )
