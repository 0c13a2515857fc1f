"""A session's state, as a pure fold of its log."""

from collections.abc import Iterable
from datetime import datetime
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
from harness_server.state.checks import CheckState
from harness_server.state.file_changes import FileChanges
from harness_server.state.history import Entry, History, Kind
from harness_server.state.hooks import START_NOTICE, SessionStartState
from harness_server.state.instructions import InstructionState
from harness_server.state.plan import PlanState
from harness_server.state.rebase import rebased
from harness_server.state.skills import SkillState
from harness_server.state.subagent import SubagentReport
from harness_server.state.turn import Turn
from harness_server.store import metadata as md
from harness_server.store.records import Record
from harness_server.store.values import Checkout, InstructionSources, Location, Origin, Saved, StoredEnv

_RELOADED = "<harness>The user reloaded the instruction files. These replace the ones at the start.</harness>"


class SessionState(Struct):
    # Where the work is done.
    folder: str | None = None
    root: str | None = None
    # The root whose trust, grants and notes hold. It is `root`, except in a worktree.
    project: str | None = None
    checkout: Checkout | None = None
    # The project as of the turn's start, or of the turn's own last change of branch.
    location: Location | None = None
    bare: bool = False
    model: str = ""
    mode: str = ""
    effort: str | None = None
    limits: Limits = field(default_factory=Limits)
    # In place of those in the settings.
    checks: tuple[Check, ...] | None = None
    # Given with the session, and so part of every opening block.
    instructions: str | None = None
    restrictions: Restrictions = field(default_factory=Restrictions)
    client_tools: tuple[ClientTool, ...] = ()
    # Those still to be played, if they stand in for a model.
    replies: tuple[RecordedReply, ...] | None = None
    # Of a child session. `agent` is the outside agent that does its work, if one does.
    origin: Origin | None = None
    agent: str | None = None
    report: SubagentReport = field(default_factory=SubagentReport)
    mcp_choice: ToolFilter = field(default_factory=ToolFilter)
    prompt_id: str = ""
    env: StoredEnv = field(default_factory=lambda: StoredEnv({}, ()))
    turn: Turn | None = None
    # Why a compaction is under way, if one is.
    compacting: str | None = None
    # Messages that the model has not had yet, oldest first.
    inbox: dict[str, ev.UserMessage] = field(default_factory=dict)
    history: History = field(default_factory=History)
    # The daemon's own words, which wait for a point where they can join the history.
    pending_notices: list[Entry] = field(default_factory=list)
    instruction_state: InstructionState = field(default_factory=InstructionState)
    file_changes: FileChanges = field(default_factory=FileChanges)
    plan_state: PlanState = field(default_factory=PlanState)
    session_start: SessionStartState = field(default_factory=SessionStartState)
    # Until the first reply after the start or a compaction, the index of notes may be told, once.
    index_due: bool = True
    skills: SkillState = field(default_factory=SkillState)
    # By command, whether a check passed on the files as the last turn left them.
    passing: dict[str, bool] = field(default_factory=dict)
    # The seq of the latest event in which the model changed the project, or may have.
    last_edit: int = 0
    # Files as the model last saw them, and those that it knows have changed since.
    seen: dict[str, str] = field(default_factory=dict)
    outdated: set[str] = field(default_factory=set)

    @property
    def parent_id(self) -> str | None:
        return self.origin.parent_id if self.origin else None

    @property
    def write_set(self) -> tuple[Glob, ...] | None:
        return (
            plans.write_set(self.origin.plan)
            if self.origin and self.origin.plan
            else self.plan_state.write_set
        )

    @property
    def running(self) -> Turn | None:
        return self.turn if self.turn and not self.turn.paused else None

    @property
    def needs_resume(self) -> bool:
        """Its turn is paused until a person says to go on."""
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
            written = []
            if isinstance(meta, md.Writing):
                written = _written(meta.saved) if meta.saved else []
                if (written or meta.unsaved) and not isinstance(event, ev.CheckResult | ev.HookResult):
                    self.last_edit = event.seq
            self._apply(event, meta)
            self.plan_state.apply(event, meta, written)
            if turn := self.turn:
                self._apply_in_turn(turn, event, meta)
                turn.check_state.apply(event, meta, written)
                if self.origin:
                    self.report.apply(event, meta, turn)
        return self

    def _apply(self, event: ev.Event, meta: md.Metadata) -> None:
        if meta.notice:
            text = notices.notice(meta.notice, meta.quoted)
            # A compaction drops instructions, and the index is then told afresh.
            afresh = isinstance(event, ev.NotesLoaded | ev.SkillsListed) or meta.notice == START_NOTICE
            kind: Kind = "instructions" if afresh else "notice"
            self.pending_notices.append(Entry(kind, event.seq, UserMessage(text)))
        # A message that joins a turn is no consent to going on elsewhere, and a pause only reports.
        only_reports = self.turn and isinstance(event, ev.UserMessage | ev.TurnPaused)
        if isinstance(meta, md.WithLocation) and meta.location and not only_reports:
            self.location = meta.location
        if isinstance(meta, md.WithTouched):
            self.instruction_state.touched.update(meta.touched)
        self.file_changes.apply(event, meta)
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
                self._instruct(event, meta.sources)
            case ev.NotesLoaded(), _:
                self.index_due = False
                self._flush_notices_before_request()
            case ev.SkillsListed(), _:
                self._flush_notices_before_request()
            case ev.FilesChanged(), _:
                self.outdated.update(event.paths)
                self._flush_notices_before_request()
            case ev.HookResult(), md.HookResult():
                self.seen.update(meta.seen or {})
                self._flush_notices_before_request()
            case ev.Undone() | ev.Redone(), _:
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
            case ev.UserCommand(), _:
                self.passing = {}
                self.pending_notices.append(
                    Entry("notice", event.seq, UserMessage(notices.user_command(event)))
                )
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
        self.checks, self.instructions, self.client_tools = (
            event.checks,
            event.instructions,
            event.client_tools,
        )
        self.prompt_id, self.replies, self.env = meta.prompt_id, meta.replies, meta.env or self.env
        self.folder, self.root, self.project, self.checkout = (
            event.folder,
            meta.root,
            meta.root,
            meta.checkout,
        )
        if self.checkout:
            self.folder, self.root = self.checkout.folder, self.checkout.root
        self.origin, self.agent = meta.origin, event.agent
        self.mcp_choice = ToolFilter.of(event.tools, meta.origin)

    def _compact(self, event: ev.Compacted, meta: md.Compacted) -> None:
        overflows = self.history.overflows + (self.compacting == "overflow")
        entries = msgspec.json.decode(meta.history, type=list[Entry])
        self.history = self.history.compacted(self.instruction_state.opening, entries)
        self.history.overflows, self.compacting, self.index_due = overflows, None, True
        self.pending_notices = [entry for entry in self.pending_notices if entry.kind != "instructions"]
        self.instruction_state.forget_nested()
        self._restate_plan(event.seq)
        self._restate_hooks(event.seq)

    def _move(self, folder: str, root: str, checkout: Checkout | None) -> None:
        """The paths that it knows follow the project, so that undo and the checks find their files."""
        old, self.project, self.checkout = self.project or root, root, checkout
        if not checkout:
            self.folder, self.root = folder, root
        for name in (
            "file_changes",
            "instruction_state",
            "plan_state",
            "skills",
            "report",
            "restrictions",
            "origin",
            "seen",
            "outdated",
        ):
            setattr(self, name, rebased(getattr(self, name), old, root))
        if self.turn:
            self.turn.check_state = rebased(self.turn.check_state, old, root)
            for call in self.turn.calls.values():
                call.checkout = rebased(call.checkout, old, root)

    def _restate_plan(self, seq: int) -> None:
        if self.plan_state.open:
            text = notices.notice(
                "Your plan stands as below.", plans.as_text(self.plan_state.plan, whole=True)
            )
            # Of this kind, so that the next compaction drops it for a fresh one.
            self.pending_notices.append(Entry("instructions", seq, UserMessage(text)))
            self._flush_notices_before_request()

    def _restate_hooks(self, seq: int) -> None:
        for context in self.session_start.lasting:
            self.pending_notices.append(
                Entry("instructions", seq, UserMessage(notices.notice(START_NOTICE, context)))
            )
            self._flush_notices_before_request()

    def _instruct(self, event: ev.Instructions, briefing: InstructionSources) -> None:
        if briefing.directory:
            self.pending_notices.append(Entry("instructions", event.seq, UserMessage(event.text)))
            self._flush_notices()
        elif not self.history.entries:
            self.history.opening = event.text
        elif event.text != self.instruction_state.opening:
            text = f"{_RELOADED}\n\n{event.text or 'There are none now.'}"
            self.pending_notices.append(Entry("instructions", event.seq, UserMessage(text)))
        self.instruction_state.apply(event.text, briefing)

    def _apply_in_turn(self, turn: Turn, event: ev.Event, meta: md.Metadata) -> None:
        turn.apply(event, meta)
        match event, meta:
            case ev.MessageDelivered(), _:
                message = self.inbox.pop(event.message_id)
                self._flush_notices()
                turn.careful |= message.careful
                turn.planning |= message.planning
                text = (message.prompt or message.text) + "".join(
                    map(notices.attachment, message.attachments)
                )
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
                self.index_due = False
            case ev.ToolCall(by_daemon=False), md.ToolCall():
                made = turn.calls[event.call_id].request
                self.history.add_call(
                    Call(made.wire_id, proxy_tool.NAME, meta.wrapper) if meta.wrapper else made
                )
            case ev.ToolResult(), md.ToolResult():
                call = turn.calls.pop(event.call_id)
                if call.checkout:
                    self.pending_notices.append(
                        Entry("notice", event.seq, UserMessage(notices.subagent_merge(event)))
                    )
                elif not call.unsandboxed:
                    result = CallResult(
                        call.request.wire_id, event.output, event.status != "ok", event.images
                    )
                    self.history.append(Entry("result", event.seq, result))
                self.seen.update(meta.seen or {})
                self.outdated.difference_update(meta.seen or {})
                self.outdated.update(meta.changed)
                if not turn.calls and not turn.answered:
                    self._flush_notices()
            case ev.TurnResumed() | ev.Nudge() | ev.PlanUpdated(), _:
                self._flush_notices_before_request()
            case ev.Warned(), md.Warned() if meta.location:
                self._flush_notices_before_request()
            case ev.TurnEnded(), _:
                self.turn, self.passing = None, turn.check_state.known()

    def _flush_notices_before_request(self) -> None:
        """If the turn's next move is a request."""
        if self.turn and not self.turn.calls and not self.turn.answered:
            self._flush_notices()

    def _flush_notices(self) -> None:
        # Only called where no request can be in flight, so that a reply follows exactly what it was sent.
        for entry in self.pending_notices:
            self.history.append(entry)
        self.pending_notices.clear()


def _written(saved: Saved) -> list[str]:
    """In the project. An edit can also reach outside it."""
    paths = (*(path for path, _, _ in saved.changes), *saved.kept)
    return [path for path in paths if Path(path).is_relative_to(saved.root)]
