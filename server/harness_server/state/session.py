"""A session's state, as a pure fold of its log."""

import os
from collections.abc import Iterable
from copy import deepcopy
from datetime import datetime
from itertools import islice
from pathlib import Path

import msgspec
from msgspec import Struct, field

from harness_protocol import events as ev
from harness_protocol.values import Check, ClientTool, Limits, RecordedReply, Restrictions
from harness_server import plans
from harness_server.mcp import proxy_tool
from harness_server.mcp.tool_filter import ToolFilter
from harness_server.permissions.globs import Glob
from harness_server.providers.conversation import (
    AssistantMessage,
    Call,
    CallResult,
    NativeBlocks,
    UserMessage,
)
from harness_server.state import notices
from harness_server.state.baseline import BaselineState
from harness_server.state.checks import CheckState
from harness_server.state.file_changes import FileChanges
from harness_server.state.history import Entry, History, Kind
from harness_server.state.hooks import START_NOTICE, SessionStartState
from harness_server.state.host_approvals import HostApprovals
from harness_server.state.instructions import InstructionState
from harness_server.state.jobs import JobState
from harness_server.state.plan import PlanState
from harness_server.state.rebase import rebased
from harness_server.state.skills import SkillState
from harness_server.state.subagent import SubagentReport
from harness_server.state.timeline import Timeline
from harness_server.state.turn import Turn
from harness_server.store import metadata as md
from harness_server.store.records import Record
from harness_server.store.values import (
    Checkout,
    Conversation,
    InstructionSources,
    Location,
    Origin,
    Saved,
    StoredEnv,
)

_RELOADED = "<harness>The user reloaded the instruction files. These replace the ones at the start.</harness>"
_MAX_WRITTEN_FOLDERS = 1000


class SessionState(Struct):
    """Everything that the daemon knows about one session, rebuilt from its log by `fold`."""

    # The session's working folder, and the root of the project or worktree that contains it.
    folder: str | None = None
    root: str | None = None
    # The project whose trust, grants and notes apply. It equals `root`, except in a worktree.
    project: str | None = None
    checkout: Checkout | None = None
    # The project's identity and branch at the turn's start, or after the turn itself switched branch.
    location: Location | None = None
    bare: bool = False
    model: str = ""
    mode: str = ""
    effort: str | None = None
    limits: Limits = field(default_factory=Limits)
    # The session's own checks, which replace those in the settings.
    checks: tuple[Check, ...] | None = None
    # Instructions given when the session was created. Every opening block includes them.
    instructions: str | None = None
    restrictions: Restrictions = field(default_factory=Restrictions)
    client_tools: tuple[ClientTool, ...] = ()
    # Recorded replies not yet used, in a session that replays a case.
    replies: tuple[RecordedReply, ...] | None = None
    # For a subagent: the call that started it, and the external agent that does its work, if any.
    origin: Origin | None = None
    agent: str | None = None
    report: SubagentReport = field(default_factory=SubagentReport)
    mcp_choice: ToolFilter = field(default_factory=ToolFilter)
    prompt_id: str = ""
    env: StoredEnv = field(default_factory=lambda: StoredEnv({}, ()))
    turn: Turn | None = None
    host_approvals: HostApprovals = field(default_factory=HostApprovals)
    jobs: JobState = field(default_factory=JobState)
    # The reason for the running compaction, if there is one.
    compacting: str | None = None
    # Messages not yet delivered to the model, by id, oldest first.
    inbox: dict[str, ev.UserMessage] = field(default_factory=dict)
    timeline: Timeline = field(default_factory=Timeline)
    history: History = field(default_factory=History)
    # The daemon's notices to the model, waiting for a point where they can join the history.
    pending_notices: list[Entry] = field(default_factory=list)
    instruction_state: InstructionState = field(default_factory=InstructionState)
    file_changes: FileChanges = field(default_factory=FileChanges)
    baseline: BaselineState = field(default_factory=BaselineState)
    # The last segment of the write trace that is in the log.
    traced_through: int = 0
    plan_state: PlanState = field(default_factory=PlanState)
    session_start: SessionStartState = field(default_factory=SessionStartState)
    # The index of notes is sent once, before the first reply after the start or a compaction.
    index_due: bool = True
    skills: SkillState = field(default_factory=SkillState)
    # Whether each check passed on the files as the last turn left them, by command.
    passing: dict[str, bool] = field(default_factory=dict)
    # The seq of the latest event in which the model changed the project, or may have.
    last_edit: int = 0
    # Digests of files as the model last saw them, by path, and the files that it knows have changed since.
    seen: dict[str, str] = field(default_factory=dict)
    outdated: set[str] = field(default_factory=set)
    # Those of them that the session itself has changed since the model's last reply.
    rewritten: set[str] = field(default_factory=set)

    @property
    def parent_id(self) -> str | None:
        return self.origin.parent_id if self.origin else None

    @property
    def write_set(self) -> tuple[Glob, ...] | None:
        inherited = self.origin.plan if self.origin else None
        return plans.write_set(inherited) if inherited else self.plan_state.write_set

    @property
    def running(self) -> Turn | None:
        return self.turn if self.turn and not self.turn.paused else None

    @property
    def needs_resume(self) -> bool:
        """Whether the turn is paused until a person resumes it, not for an approval or a subagent."""
        return bool(self.turn and self.turn.paused not in (None, "awaiting_human", "awaiting_child"))

    @property
    def careful(self) -> bool:
        return bool(self.turn and self.turn.careful)

    @property
    def effective_mode(self) -> str:
        if self.turn and self.turn.planning:
            return "read-only"
        return "ask" if self.careful and self.mode != "read-only" else self.mode

    @property
    def has_work(self) -> bool:
        return bool(self.running or self.compacting)

    @property
    def steering(self) -> list[ev.UserMessage]:
        return [message for message in self.inbox.values() if message.delivery == "steer"]

    def fold(self, records: Iterable[Record]) -> "SessionState":
        for record in records:
            event, meta = record.event, record.meta
            if self.host_approvals.apply(event, meta):
                if self.turn:
                    self.turn.track_host_wait(event, meta)
                continue
            written = []
            if isinstance(meta, md.Writing):
                written = _written(meta.saved) if meta.saved else []
                if (written or meta.unsaved) and not isinstance(event, ev.CheckResult | ev.HookResult):
                    self.last_edit = event.seq
                self._note_writes(meta.saved, written)
            if isinstance(meta, md.WithConversation) and meta.conversation:
                self._replace_conversation(meta.conversation)
            self._apply(event, meta)
            self.plan_state.apply(event, meta, written)
            if self.origin:
                self.report.track_changes(event, meta)
            if turn := self.turn:
                self._apply_in_turn(turn, event, meta)
                turn.check_state.apply(event, meta, written)
                if self.origin:
                    self.report.apply(event, meta, turn)
        return self

    def _note_writes(self, saved: Saved | None, written: list[str]) -> None:
        """Notes what the next request may have to say about the files that the session has changed."""
        if saved:
            folders = dict.fromkeys(map(os.path.dirname, written))
            self.instruction_state.written.update(islice(folders, _MAX_WRITTEN_FOLDERS))
            changed = {path for path, _, _ in saved.changes}.difference(saved.uncertain)
            self.rewritten |= changed & self.seen.keys()

    def _apply(self, event: ev.Event, meta: md.Metadata) -> None:
        if meta.notice:
            # A compaction drops "instructions" entries, which suits notices that are sent again after one.
            resent = isinstance(event, ev.NotesLoaded | ev.SkillsListed) or meta.notice == START_NOTICE
            self._queue(
                "instructions" if resent else "notice", event, notices.notice(meta.notice, meta.quoted)
            )
        # Neither a pause nor a message sent during a turn accepts a change of folder or branch.
        only_reports = self.turn and isinstance(event, ev.UserMessage | ev.TurnPaused)
        if isinstance(meta, md.WithLocation) and meta.location and not only_reports:
            self.location = meta.location
        if isinstance(meta, md.WithTouched):
            self.instruction_state.touched.update(meta.touched)
        self.file_changes.apply(event, meta)
        self.baseline.apply(event, meta)
        if isinstance(meta, md.Writing) and meta.saved:
            self.traced_through = max(self.traced_through, meta.saved.segment)
        self.timeline.apply(event, self.inbox)
        self.jobs.apply(event, meta)
        self.skills.apply(event, meta)
        self.session_start.apply(event, meta)
        match event, meta:
            case ev.SessionCreated(), md.SessionCreated():
                self._create(event, meta)
            case ev.SessionForked(), _:
                self.origin = None
            case ev.SessionConfigured(), md.SessionConfigured():
                self.model = event.model or self.model
                self.mode = event.mode or self.mode
                self.effort = event.effort or self.effort
                self.env = meta.env or self.env
                if event.folder and meta.root:
                    self._move(event.folder, meta.root, meta.checkout)
            case ev.Instructions(), md.Instructions() if meta.sources:
                self._add_instructions(event, meta.sources)
            case ev.NotesLoaded(), _:
                self.index_due = False
                self._flush_notices_before_request()
            case ev.SkillsListed() | ev.JobEnded(), _:
                self._flush_notices_before_request()
            case ev.FilesChanged(), _:
                self.outdated.update(event.paths)
                self._flush_notices_before_request()
            case ev.HookResult(), md.HookResult():
                self.seen.update(meta.seen or {})
                self._flush_notices_before_request()
            case ev.FilesRestored(), _:
                # Files that return along with the conversation are as the model remembers them.
                if not (isinstance(meta, md.WithConversation) and meta.conversation):
                    self.outdated.update(event.restored)
                self.passing = {}
            case ev.WorktreeChanged(action="updated" | "renewed" | "restored"), _:
                self.passing = {}
            case ev.UserMessage(), md.UserMessage():
                self.inbox[event.message_id] = event
                if self.origin and not event.by:
                    self.report.task = event.text
                self.seen.update(meta.seen or {})
                self.outdated.difference_update(meta.seen or {})
            case ev.UserCommand(setup=True), _:
                self._queue("notice", event, notices.worktree_setup(event))
                self._flush_notices_before_request()
            case ev.UserCommand(), _:
                self.passing = {}
                self._queue("notice", event, notices.user_command(event))
            case ev.MessageWithdrawn(), _:
                del self.inbox[event.message_id]
            case ev.TurnStarted(), _:
                self.turn = Turn(
                    event.turn_id or "",
                    datetime.fromisoformat(event.time),
                    at_root=self.folder == self.root,
                    check_state=CheckState(dict(self.passing)),
                )
            case ev.CompactionStarted(), _:
                self.compacting = event.reason
            case ev.Compacted(), md.Compacted():
                self._compact(event, meta)
            case ev.Warned(kind="compaction_failed"), _:
                self.compacting = None
            case ev.Warned(kind="instructions_deferred"), _:
                self._flush_notices()
            case ev.Warned(), md.Warned():
                self.instruction_state.changed.update(meta.changed)

    def _create(self, event: ev.SessionCreated, meta: md.SessionCreated) -> None:
        self.model, self.mode, self.effort, self.bare = event.model, event.mode, event.effort, event.bare
        self.limits, self.restrictions = event.limits or Limits(), event.restrictions or Restrictions()
        self.checks, self.client_tools = event.checks, event.client_tools
        self.prompt_id, self.instructions = meta.prompt_id, event.instructions
        self.replies, self.env = meta.replies, meta.env or self.env
        self.project, self.checkout = meta.root, meta.checkout
        self.folder = meta.checkout.folder if meta.checkout else event.folder
        self.root = meta.checkout.root if meta.checkout else meta.root
        self.origin, self.agent = meta.origin, event.agent
        self.mcp_choice = ToolFilter.of(event.tools, meta.origin)

    def _compact(self, event: ev.Compacted, meta: md.Compacted) -> None:
        overflows = self.history.overflows + (self.compacting == "overflow")
        entries = msgspec.json.decode(meta.history, type=list[Entry])
        self.history = self.history.compacted(self.instruction_state.opening, entries)
        self.history.overflows, self.compacting, self.index_due = overflows, None, True
        self.pending_notices = [entry for entry in self.pending_notices if entry.kind != "instructions"]
        self.instruction_state.forget_nested()
        # An open plan and the hooks' lasting context are sent again, since the summary may omit them.
        resent = [(START_NOTICE, context) for context in self.session_start.lasting]
        if self.plan_state.open:
            resent.insert(0, ("Your plan stands as below.", plans.as_text(self.plan_state.plan, whole=True)))
        for text, quoted in resent:
            self._queue("instructions", event, notices.notice(text, quoted))
            self._flush_notices_before_request()

    def _replace_conversation(self, stored: Conversation) -> None:
        """Replaces what the model has been sent and believes. `state/rewind.py` builds `stored`."""
        new, known = deepcopy(stored), self.instruction_state
        self.history = History(new.opening, measured=new.measured)
        for entry in msgspec.json.decode(new.history, type=list[Entry]):
            self.history.append(entry)
        self.pending_notices = msgspec.json.decode(new.pending, type=list[Entry])
        self.seen, self.outdated, self.index_due = new.seen, new.outdated, new.notes_due
        self.plan_state = PlanState(new.plan, new.plan_open, unannounced=new.plan != self.plan_state.plan)
        known.sent, known.files_by_directory = new.instructions_sent, new.instructions_by_directory
        known.to_resend, known.touched, known.written = set(), new.instructions_due, set()
        self.rewritten = set()
        self.skills = SkillState(
            True, new.skills_listed, new.skills_loaded, new.skill_folders, self.skills.warned
        )
        self.session_start = SessionStartState(new.start_source, new.start_hooks, new.start_context)

    def _move(self, folder: str, root: str, checkout: Checkout | None) -> None:
        """Rewrites the state's paths after the project has moved, so that undo and checks find the files."""
        old, self.project, self.checkout = self.project or root, root, checkout
        if not checkout:
            self.folder, self.root = folder, root
        self.file_changes = rebased(self.file_changes, old, root)
        self.baseline = rebased(self.baseline, old, root)
        self.instruction_state = rebased(self.instruction_state, old, root)
        self.plan_state = rebased(self.plan_state, old, root)
        self.skills = rebased(self.skills, old, root)
        self.restrictions = rebased(self.restrictions, old, root)
        self.origin, self.report = rebased((self.origin, self.report), old, root)
        self.seen, self.outdated = rebased((self.seen, self.outdated), old, root)
        if self.turn:
            self.turn.check_state = rebased(self.turn.check_state, old, root)
            for call in self.turn.calls.values():
                call.checkout = rebased(call.checkout, old, root)

    def _add_instructions(self, event: ev.Instructions, sources: InstructionSources) -> None:
        if sources.directory:
            self._queue("instructions", event, event.text)
            self._flush_notices()
        elif not self.history.entries:
            self.history.opening = event.text
        elif event.text != self.instruction_state.opening:
            self._queue("instructions", event, f"{_RELOADED}\n\n{event.text or 'There are none now.'}")
        self.instruction_state.apply(event.text, sources)

    def _apply_in_turn(self, turn: Turn, event: ev.Event, meta: md.Metadata) -> None:
        turn.apply(event, meta)
        match event, meta:
            case ev.MessageDelivered(), _:
                message = self.inbox.pop(event.message_id)
                self._flush_notices()
                turn.careful |= message.careful
                turn.planning |= message.planning
                text = message.prompt or message.text
                text += "".join(map(notices.attachment, message.attachments))
                if message.schema is not None:
                    turn.schema, turn.schema_retries = message.schema, 0
                    text += notices.output_schema(message.schema)
                self.history.append(Entry("user", message.seq, UserMessage(text, message.images)))
            case ev.AssistantMessage(), md.AssistantMessage():
                self.replies = self.replies and self.replies[1:]
                if not event.usage.estimated:
                    self.history.measured = event.usage.input_tokens, self.history.tokens
                native = NativeBlocks(*meta.native) if meta.native else None
                self.history.append(Entry("reply", event.seq, AssistantMessage(event.text, native=native)))
                self.instruction_state.touched.clear()
                self.instruction_state.written.clear()
                self.rewritten.clear()
                self.index_due = False
            case ev.ToolCall(by_daemon=False), md.ToolCall():
                request = turn.calls[event.call_id].request
                if meta.wrapper:
                    request = Call(request.wire_id, proxy_tool.NAME, meta.wrapper)
                self.history.add_call(request)
            case ev.ToolResult(), md.ToolResult():
                call = turn.calls.pop(event.call_id)
                if call.checkout:
                    self._queue("notice", event, notices.subagent_merge(event))
                elif not call.unsandboxed:
                    failed = event.status != "ok"
                    result = CallResult(call.request.wire_id, event.output, failed, event.images)
                    self.history.append(Entry("result", event.seq, result))
                self.seen.update(meta.seen or {})
                self.outdated.difference_update(meta.seen or {})
                self.rewritten.difference_update(meta.seen or {})
                self.outdated.update(meta.changed)
                self._flush_notices_before_request()
            case ev.TurnResumed() | ev.Nudge() | ev.PlanUpdated(), _:
                self._flush_notices_before_request()
            case ev.Warned(), md.Warned() if meta.location or meta.setup:
                self._flush_notices_before_request()
            case ev.TurnEnded(), _:
                self.turn, self.passing = None, turn.check_state.outcomes()

    def _queue(self, kind: Kind, event: ev.Event, text: str) -> None:
        self.pending_notices.append(Entry(kind, event.seq, UserMessage(text)))

    def _flush_notices_before_request(self) -> None:
        """Adds the pending notices to the history, if the turn's next step is a model request."""
        if self.turn and not self.turn.calls and not self.turn.answered:
            self._flush_notices()

    def _flush_notices(self) -> None:
        # Only called where no request can be in flight, so that a reply follows exactly what it was sent.
        for entry in self.pending_notices:
            self.history.append(entry)
        self.pending_notices.clear()


def _written(saved: Saved) -> list[str]:
    """Returns the paths that a checkpoint shows were written, leaving out those that checks do not cover."""
    paths, ignored = (*(path for path, _, _ in saved.changes), *saved.kept), set(saved.ignored)
    return [path for path in paths if path not in ignored and Path(path).is_relative_to(saved.root)]
