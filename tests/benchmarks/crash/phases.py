"""What a session is in the middle of, as a fold of its public events."""

from datetime import datetime

from benchmarks.crash.project import is_server

# Each phase, with the most seconds that an aimed kill waits after it begins: about its length.
PHASES = {
    "start-up": 0,
    "recovery": 0.03,
    "send": 0.003,
    "answer": 0.003,
    "acknowledgement": 0,
    "queued message": 0.02,
    "steering message": 0.02,
    "stream": 0.04,
    "approval": 0.02,
    "host approval": 0.02,
    "edit": 0.004,
    "command": 0.06,
    "background command": 0.2,
    "server": 0.05,
    "requested compaction": 0.1,
    "automatic compaction": 0.01,
    "cancel": 0.02,
    # These four begin once their transaction is on disk.
    "undo": 0.005,
    "redo": 0.005,
    "rewind": 0.005,
    "accept": 0.005,
}
# The phases that only an `Undoer` has.
UNDOER_PHASES = ("cancel", "undo", "redo", "rewind", "accept")


def time_of(event):
    return datetime.fromisoformat(event["time"]).timestamp()


class Progress:
    def __init__(self, events=()):
        self.in_turn = False
        # These hold the event that began the wait.
        self.pause = self.approval = self.compaction = None
        # The result of the call that started a server in this turn.
        self.server = None
        self.inbox, self.open_calls = {}, {}
        self.started = set()
        for event in events:
            self.apply(event)

    def apply(self, event):
        match event["type"]:
            case "user_message":
                self.inbox[event["message_id"]] = event
            case "message_delivered" | "message_withdrawn":
                self.inbox.pop(event["message_id"], None)
            case "turn_started" | "turn_resumed":
                self.in_turn, self.pause = True, None
            case "turn_paused":
                self.pause = event
            case "turn_ended":
                self.in_turn, self.server = False, None
            case "tool_call":
                self.open_calls[event["call_id"]] = event
            case "tool_started":
                self.started.add(event["call_id"])
            case "tool_result":
                call = self.open_calls.pop(event["call_id"], None)
                if call and is_server(call) and event["status"] == "ok":
                    self.server = event
            case "approval_requested":
                self.approval = event
            case "approval_resolved":
                self.approval = None
            case "compaction_started":
                self.compaction = event
            case "compacted":
                self.compaction = None
            case "warning" if event.get("kind") == "compaction_failed":
                self.compaction = None

    @property
    def at_rest(self):
        return not (self.in_turn or self.compaction or self.inbox)

    @property
    def phases(self):
        found = {_call_phase(call) for call_id, call in self.open_calls.items() if call_id in self.started}
        for message in self.inbox.values():
            found.add("steering message" if message["delivery"] == "steer" else "queued message")
        if self.approval:
            found.add("host approval" if self.approval.get("running") else "approval")
        if self.server:
            found.add("server")
        if self.compaction:
            requested = self.compaction["reason"] == "request"
            found.add("requested compaction" if requested else "automatic compaction")
        elif self.in_turn and not self.pause and not self.open_calls:
            found.add("stream")
        return found - {None}


def phases_at(events, last_kill, kill):
    """The phases that a session was in at a kill. Both kills are times at which no daemon ran."""
    before = [event for event in events if time_of(event) < kill]
    progress = Progress(before)
    found = progress.phases
    if progress.server and time_of(progress.server) < last_kill:
        found.remove("server")
    # The daemon had loaded the session, and had yet to resume it.
    its_own = [event for event in before if time_of(event) > last_kill]
    if its_own and all(event["type"] == "warning" or event.get("status") == "unknown" for event in its_own):
        found.add("recovery")
    return found


def _call_phase(call):
    if call["tool"] == "shell":
        return "background command" if call["arguments"].get("background") else "command"
    return "edit" if call["tool"] in ("edit_file", "write_file") else None
