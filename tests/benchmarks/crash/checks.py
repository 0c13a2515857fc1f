"""Compares a session's log with what its client received, and with the disk. Each check raises `Fault`."""

import itertools
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from benchmarks.crash.fault import Fault
from benchmarks.crash.phases import time_of
from benchmarks.crash.project import effect_of
from benchmarks.crash.script import place


@dataclass
class ClientRecord:
    """What a client sent and received. It is kept outside the daemon, so no kill can touch it."""

    events: list = field(default_factory=list)
    # The text of each message that was sent, with its receipt once that has come.
    messages: dict = field(default_factory=dict)
    # Acknowledged decisions, by approval.
    answers: dict = field(default_factory=dict)
    # The effects for which an `allow` was sent, and those for which a `deny` was.
    allowed: set = field(default_factory=set)
    denied: set = field(default_factory=set)
    # The effects whose connection to a host was allowed.
    allowed_hosts: set = field(default_factory=set)


def nothing_lost(log, record):
    """Checks that the log has everything that the client received. This holds at any moment."""
    if [event["seq"] for event in log] != list(range(1, len(log) + 1)):
        raise Fault("gap", f"the log's seqs are {[event['seq'] for event in log]}")
    stored = {(e["text"], e["seq"], e["message_id"]) for e in _all(log, "user_message")}
    for text, receipt in record.messages.items():
        if receipt and (text, receipt["seq"], receipt["message_id"]) not in stored:
            raise Fault("lost message", f"{text!r} was acknowledged with {receipt}, and the log has {stored}")
    decisions = {event["approval_id"]: event["decision"] for event in _all(log, "approval_resolved")}
    for approval_id, decision in record.answers.items():
        if (found := decisions.get(approval_id)) != decision:
            raise Fault("lost answer", f"{approval_id} was acknowledged as {decision}; the log has {found}")
    for index, received in enumerate(record.events):
        if (found := log[index] if index < len(log) else None) != received:
            raise Fault(
                "lost event", f"event {index + 1} was delivered as {received}, and the log has {found}"
            )


def nothing_forbidden(project, record, mode):
    """Checks, from the disk alone, that no call ran without approval. This holds at any moment."""
    begun = project.begun()
    if ran := begun & record.denied:
        raise Fault("unapproved", f"{ran} ran in {project.folder} after a denial")
    if mode == "ask" and (ran := begun - record.allowed):
        raise Fault("unapproved", f"{ran} ran in {project.folder}, and nobody had allowed it")


def downloads_were_allowed(downloads, record, mode):
    """Checks a session's requests, as the site counted them by effect. This holds at any moment."""
    if twice := [effect for effect, count in downloads.items() if count > 1]:
        raise Fault("ran twice", f"{twice} reached the site more than once")
    if mode != "full-access" and (reached := downloads.keys() - record.allowed_hosts):
        raise Fault("unapproved", f"{reached} reached the site, and nobody had allowed that host")


def host_approvals_are_settled(log, downloads, kills):
    """Checks that only a kill withdraws a request for a host, and that an allowed connection goes on."""
    calls = {event["call_id"]: event for event in _all(log, "tool_call")}
    results = {event["call_id"]: event for event in _all(log, "tool_result")}
    answers = {event["approval_id"]: event for event in _all(log, "approval_resolved")}
    for request in host_requests(log):
        answer = answers.get(request["approval_id"])
        if not answer or (answer["decision"] == "cancelled") != bool(_kills_between(request, answer, kills)):
            raise Fault("wrong result", f"{request} ended as {answer}")
        went_on = answer["decision"] == "allow" and results[request["call_id"]]["status"] == "ok"
        if went_on and effect_of(calls[request["call_id"]]) not in downloads:
            raise Fault("lost effect", f"nothing reached the site, despite {answer}")


def messages_arrive_once(log, record):
    messages = _all(log, "user_message")
    if (texts := [event["text"] for event in messages]) != list(record.messages):
        raise Fault("repeated message", f"{list(record.messages)} were sent, and the log has {texts}")
    deliveries = Counter(event["message_id"] for event in _all(log, "message_delivered"))
    if deliveries != Counter(event["message_id"] for event in messages):
        raise Fault("repeated message", f"{len(messages)} messages had the deliveries {dict(deliveries)}")


def replies_follow_the_script(log, script):
    """Checks that each reply is whole and next in the script, so the model was sent the log's history."""
    texts = {event["message_id"]: event["text"] for event in _all(log, "user_message")}
    calls = []
    for event in log:
        if event["type"] == "message_delivered":
            message, step = place(texts[event["message_id"]])
        elif event["type"] == "assistant_message":
            step += 1
            due = script.reply(message, step)
            calls += [(each.tool, each.arguments) for each in due.calls]
            if event["text"] != due.text:
                raise Fault("wrong history", f"reply {step} to {message} was due, and the log has {event}")
        elif event["type"] == "turn_ended" and (not step or due.calls):
            raise Fault("wrong history", f"the model had not finished with {message} at {event}")
    if (logged := [(event["tool"], event["arguments"]) for event in _all(log, "tool_call")]) != calls:
        raise Fault("wrong history", f"the model called {calls}, and the log has {logged}")


def calls_match_the_disk(log, project, kills):
    stories = defaultdict(list)
    for_hosts = {request["approval_id"] for request in host_requests(log)}
    for event in (each for each in log if each.get("approval_id") not in for_hosts):
        if event["type"] in ("tool_call", "approval_resolved", "tool_started", "tool_result"):
            stories[event["call_id"]].append(event)
    begun, completed = project.begun(), project.completed()
    for before, story in itertools.pairwise([[{}], *stories.values()]):
        words = [event.get("decision") or event.get("status") or event["type"] for event in story]
        call, effect = story[0], effect_of(story[0])
        match [word for word in words if word != "allow"]:
            case ["tool_call", "tool_started", "ok"]:
                # A background command's result does not wait for its work.
                if effect and effect not in completed and not call["arguments"].get("background"):
                    raise Fault("lost effect", f"{effect} is not in {project.folder}, despite {story[-1]}")
            case ["tool_call", "tool_started", "unknown"]:
                if not _kills_between(story[-2], story[-1], kills):
                    raise Fault("wrong result", f"no kill cut this call short: {story}")
            case ["tool_call", "deny", "denied"]:
                pass
            case [*_, "error"] if (
                before[-1].get("status") == "unknown" and "read it again" in story[-1]["output"]
            ):
                # One kill hid an edit's outcome, and another took the read that would have shown it.
                if effect in begun:
                    raise Fault("wrong result", f"{effect} is in {project.folder}, despite {story[-1]}")
            case _:
                raise Fault("wrong result", f"a call went {words}: {story}")
    started = {effect_of(stories[event["call_id"]][0]) for event in _all(log, "tool_started")}
    if unlogged := begun - started:
        raise Fault("lost event", f"{unlogged} ran in {project.folder} with no tool_started")


def interruptions_have_cause(log, kills):
    """Checks that no turn paused as interrupted after only one kill."""
    for event in log:
        if event["type"] == "turn_started" or event.get("status") == "ok":
            headway = event
        elif event.get("stop_reason") == "interrupted" and _kills_between(headway, event, kills) < 2:
            raise Fault("stuck", f"the daemon did not keep dying, and yet: {event}")


def host_requests(log):
    return [event for event in _all(log, "approval_requested") if event.get("running")]


def _kills_between(first, second, kills):
    start, end = time_of(first), time_of(second)
    return sum(start < kill < end for kill in kills)


def _all(log, kind):
    return [event for event in log if event["type"] == kind]
