"""Builds a session's log in memory, so that a test of the fold reads as "these events, then this state"."""

from datetime import UTC, datetime, timedelta

import msgspec
from msgspec.structs import replace

from harness_protocol import events as ev
from harness_protocol.values import Preview, Usage
from harness_server.sessions.log import stamp
from harness_server.state.session import SessionState
from harness_server.store.records import Record
from harness_server.store.values import Checkout, Saved

EPOCH = datetime(2030, 1, 1, tzinfo=UTC)
WORKTREE = Checkout("/tree", "/p", "/tree/sub", "/tree")


class Log:
    """A log and its state. Its clock stands still except at a `wait`."""

    def __init__(self, *items):
        self.records, self.state, self._time = [], SessionState(), EPOCH
        self.add(*items)

    def add(self, *items):
        """Appends events, records, lists of them, and transitions (functions of the state)."""
        for item in items:
            if isinstance(item, timedelta):
                self._time += item
            elif isinstance(item, list):
                self.add(*item)
            elif callable(item):
                self.add(item(self.state))
            else:
                self._append(item if isinstance(item, Record) else Record(item))
        return self.state

    def _append(self, record):
        turn = self.state.turn
        (record,) = stamp([record], "session", len(self.records), turn and turn.id)
        record = replace(record, event=replace(record.event, time=self._time.isoformat()))
        self.records.append(record)
        # Every test also shows that a snapshot, taken at any point of its log, loses nothing.
        restored = through_snapshot(self.state)
        assert restored.fold([record]) == self.state.fold([record])


def through_snapshot(state):
    return msgspec.json.decode(msgspec.json.encode(state), type=SessionState)


def fold(*items):
    """Returns the state of a new session in /p after these items."""
    return Log(created(), *items).state


def in_turn(*items):
    """Returns the state of a new session in /p after the message "go" and these items."""
    return fold(start(), *items)


def texts(state):
    """Returns the text of each message that the model would be sent."""
    return [each.output if hasattr(each, "output") else each.text for each in state.history.messages]


def record(event, **meta):
    return Record(event, type(Record(event).meta)(**meta))


def wait(seconds):
    return timedelta(seconds=seconds)


def created(folder="/p", mode="full-access", event=None, **meta):
    return record(ev.SessionCreated(folder, "test/m", mode, **event or {}), root="/p", **meta)


def message(text, delivery="queue", by=None, **fields):
    """A user's message, whose id is its text."""
    return ev.UserMessage(text, text, by, delivery, **fields)


def start(text="go", **fields):
    began = record(ev.TurnStarted(turn_id=text), records_folders=True)
    return [message(text, **fields), began, ev.MessageDelivered(text)]


def steer(text="also", **fields):
    return [message(text, "steer", **fields), ev.MessageDelivered(text)]


def end():
    return ev.TurnEnded("done", None)


def reply(text="", cost=0.0, usage=None, **meta):
    return record(ev.AssistantMessage("item", "test/m", text, cost, 0, usage or Usage()), **meta)


def call(call_id="c", tool="shell", **arguments):
    return ev.ToolCall(call_id, tool, arguments or {"command": "make"})


def started(call_id="c", child_id=None, **meta):
    return record(ev.ToolStarted(call_id, "tool", child_id), **meta)


def result(call_id="c", status="ok", output="out", diff=None, **meta):
    return record(ev.ToolResult(call_id, "tool", status, output, 0, diff=diff), **meta)


def approval(call_id="c", **meta):
    return record(ev.ApprovalRequested("ask", call_id, "shell", "why", Preview("text", ""), ()), **meta)


def answer(decision, call_id="c", **fields):
    return ev.ApprovalResolved("ask", call_id, decision, None, **fields)


def saved(*changes, **fields):
    """A checkpoint in /p. A change is (path, before, after), or the path of a file that goes from 0 to 1."""
    triples = tuple((each, "0", "1") if isinstance(each, str) else each for each in changes)
    return Saved("/p", changes=triples, **fields)


def shell(command="make", status="ok", output="out", arguments=None, **meta):
    """A whole step in which the model runs one command."""
    request = call(command=command, **arguments or {})
    return [reply(), request, started(), result("c", status, output, **meta)]


def edit(path="/p/a", before="0", after="1"):
    """A whole step in which the model edits one file."""
    changed = result(diff="diff", saved=saved((path, before, after)))
    return [reply(), call(tool="edit_file", path=path), started(), changed]


def delegated(child_id="child", **meta):
    """A whole step in which a subagent does a task."""
    return [reply(), call(tool="delegate"), started(child_id=child_id), result(**meta)]


def merge_call(child_id="child"):
    """The daemon's call that brings back a subagent's changes."""
    event = ev.ToolCall("merge", "accept_changes", {"session_id": child_id}, by_daemon=True)
    return record(event, checkout=WORKTREE)


def check(name="tests", passed=True, wrote=(), **meta):
    """A whole run of a check, whose command is "run NAME"."""
    outcome = ev.CheckResult(name, name, f"run {name}", passed, "", 0)
    return [ev.CheckStarted(name, name, f"run {name}"), record(outcome, **{"saved": saved(*wrote)} | meta)]


def hook(event, decision="pass", call_id=None, context="", **meta):
    outcome = ev.HookResult("h", event, "hook.sh", decision, 0, call_id, context=context)
    return record(outcome, **{"hook": "key"} | meta)


def nudge(reason, **meta):
    return record(ev.Nudge(reason, ""), **meta)


def pause(reason="step_limit", **meta):
    return record(ev.TurnPaused(reason), **meta)


def restart():
    return record(ev.Warned("Restarted.", kind="restarted"), recovered=True)


def undone(*paths, turn="go"):
    return ev.Undone(turn, paths, {})


def redone(*paths):
    return ev.Redone("go", paths, {})


def compaction(reason="full", usage=None, cost=0.0):
    """A whole compaction, which leaves one entry: "summary"."""
    history = '[{"kind": "summary", "seq": 1, "message": {"type": "user", "text": "summary"}}]'
    compacted = ev.Compacted(9, 1, usage or Usage(), cost, "summary")
    return [ev.CompactionStarted(reason), record(compacted, history=history)]
