"""A session's state, as a pure fold of its log."""

from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from msgspec import field

from harness_protocol import events as ev
from harness_protocol.values import Check, ClientTool, Limits, RecordedReply, Restrictions
from harness_server import plans
from harness_server.mcp.tool_filter import ToolFilter
from harness_server.permissions.globs import Glob
from harness_server.state import notices
from harness_server.state.baseline import BaselineState
from harness_server.state.checks import CheckState
from harness_server.state.conversation import ConversationState
from harness_server.state.file_changes import FileChanges
from harness_server.state.hooks import START_NOTICE
from harness_server.state.host_approvals import HostApprovals
from harness_server.state.jobs import JobState
from harness_server.state.rebase import rebased
from harness_server.state.subagent import SubagentReport
from harness_server.state.summary import folders_after
from harness_server.state.timeline import Timeline
from harness_server.state.turn import Turn
from harness_server.store import metadata as md
from harness_server.store.records import Record
from harness_server.store.values import (
    Checkout,
    Location,
    Origin,
    Saved,
    StoredEnv,
)


class SessionState(ConversationState):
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
    added_folders: tuple[str, ...] = ()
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
    role: str | None = None
    report: SubagentReport = field(default_factory=SubagentReport)
    mcp_choice: ToolFilter = field(default_factory=ToolFilter)
    prompt_id: str = ""
    env: StoredEnv = field(default_factory=lambda: StoredEnv({}, ()))
    host_approvals: HostApprovals = field(default_factory=HostApprovals)
    jobs: JobState = field(default_factory=JobState)
    timeline: Timeline = field(default_factory=Timeline)
    file_changes: FileChanges = field(default_factory=FileChanges)
    baseline: BaselineState = field(default_factory=BaselineState)
    # The last segment of the write trace that is in the log.
    traced_through: int = 0
    # Whether each check passed on the files as the last turn left them, by command.
    passing: dict[str, bool] = field(default_factory=dict)
    # The seq of the latest event in which the model changed the project, or may have.
    last_edit: int = 0
    # What the model was told of the user's uncommitted work, before its own changes were mixed in.
    uncommitted: str | None = None
    # The message of a commit that failed, and the last branch that was made from the worktree.
    commit_message: str | None = None
    worktree_branch: str | None = None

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
    def planning(self) -> bool:
        """Whether nothing may change until a person accepts a plan."""
        return self.mode == "plan" or bool(self.turn and self.turn.planning)

    @property
    def effective_mode(self) -> str:
        if self.planning:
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
            if isinstance(event, ev.HookStarted | ev.HookResult) and event.background:
                self._apply_background_hook(event, meta)
                continue
            written = []
            if isinstance(meta, md.Writing):
                written = _written(meta.saved) if meta.saved else []
                if (written or meta.unsaved) and not isinstance(event, ev.CheckResult | ev.HookResult):
                    self.last_edit = event.seq
                self._note_writes(meta.saved, written)
                if meta.saved:
                    self._note_own_versions(event, meta.saved)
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

    def _apply_background_hook(self, event: ev.HookStarted | ev.HookResult, meta: md.Metadata) -> None:
        """Applies an event that can come in the middle of a call or a request, and must not disturb it."""
        turn = self.turn
        call = turn.calls.get(event.call_id or "") if turn else None
        if isinstance(event, ev.HookStarted) and isinstance(meta, md.HookStarted):
            # It counts as passed from its start, so that nothing waits for it or runs it again.
            passed = ev.HookResult(
                event.hook_id, event.event, event.command, "pass", 0, event.call_id, seq=event.seq
            )
            ran = md.HookResult(hook=meta.hook)
            self.session_start.apply(passed, ran)
            self.hooks.apply(passed, ran)
            if turn:
                turn.hooks.apply(passed, ran)
            if call:
                call.hook_results[meta.hook] = passed
        elif isinstance(event, ev.HookResult) and isinstance(meta, md.HookResult):
            if meta.notice:
                self._queue("notice", event, notices.notice(meta.notice, meta.quoted))
            if meta.allowed:
                self.hooks.allowing.add(event.command)
            if turn and call and event.decision in ("deny", "stop"):
                call.hook_results[event.hook_id] = event
                turn.hooks.stopped_by = event if event.decision == "stop" else turn.hooks.stopped_by

    def _apply(self, event: ev.Event, meta: md.Metadata) -> None:
        if meta.notice:
            # A compaction drops "instructions" entries, which suits notices that are sent again after one.
            resent = isinstance(event, ev.NotesLoaded | ev.SkillsListed) or meta.notice == START_NOTICE
            self._queue(
                "instructions" if resent else "notice", event, notices.notice(meta.notice, meta.quoted)
            )
        if isinstance(event, ev.UserMessage) and isinstance(meta, md.UserMessage):
            self._note_unsent(event.message_id, meta)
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
        self.hooks.apply(event, meta)
        match event, meta:
            case ev.SessionCreated(), md.SessionCreated():
                self._create(event, meta)
            case ev.SessionForked(), _:
                self.origin = None
            case ev.SessionConfigured(), md.SessionConfigured():
                self.model = event.model or self.model
                self.mode = event.mode or self.mode
                self.effort = event.effort or self.effort
                self.added_folders = folders_after(self.added_folders, event)
                self.env = meta.env or self.env
                if event.folder and meta.root:
                    self._move(event.folder, meta.root, meta.checkout)
            case ev.Instructions(), md.Instructions() if meta.sources:
                self._add_instructions(event, meta.sources)
            case ev.NotesLoaded(), _:
                self.index_due = False
                self._flush_notices_before_request()
            case ev.EnvironmentSent(), md.EnvironmentSent(facts={"uncommitted": uncommitted}):
                self.uncommitted = uncommitted
            case ev.SkillsListed() | ev.JobEnded(), _:
                self._flush_notices_before_request()
            case ev.FilesChanged(), _:
                self.outdated.update(event.paths)
                self._flush_notices_before_request()
            case ev.HookResult(), md.HookResult():
                self._note_seen(meta.seen)
                self._flush_notices_before_request()
            case ev.FilesRestored(), _:
                # Files that return along with the conversation are as the model remembers them.
                if not (isinstance(meta, md.WithConversation) and meta.conversation):
                    self.outdated.update(event.restored)
                self.passing = {}
            case ev.WorktreeChanged(action="updated" | "renewed" | "restored" | "reverted" | "redone"), _:
                self.passing = {}
            case ev.GitResult(), _:
                if event.action != "push":
                    self.commit_message = event.commit_message
                    if event.status == "ok":
                        self.worktree_branch = event.branch if event.action == "branch" else None
                self._flush_notices_before_request()
            case ev.UserMessage(), md.UserMessage():
                self.inbox[event.message_id] = event
                if self.origin and not event.by:
                    self.report.task = event.text
                self._note_seen(meta.seen)
                self.outdated.difference_update(meta.seen or {})
            case ev.UserCommand(setup=True), _:
                self._queue("notice", event, notices.worktree_setup(event))
                self._flush_notices_before_request()
            case ev.UserCommand(), _:
                self.passing = {}
                self._queue("notice", event, notices.user_command(event))
            case ev.MessageWithdrawn(), _:
                self._withdraw(event.message_id)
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
        self.checks, self.client_tools, self.profile = event.checks, event.client_tools, event.profile
        self.prompt_id, self.instructions = meta.prompt_id, event.instructions
        self.replies, self.env = meta.replies, meta.env or self.env
        self.project, self.checkout = meta.root, meta.checkout
        self.folder = meta.checkout.folder if meta.checkout else event.folder
        self.root = meta.checkout.root if meta.checkout else meta.root
        self.origin, self.agent, self.role = meta.origin, event.agent, event.role
        if meta.origin and self.root:
            self.skills.triggers = [f"{self.root}/{path}" for path in meta.origin.skill_triggers]
        self.mcp_choice = ToolFilter.of(event.tools, meta.origin)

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
        self.own_versions = rebased(self.own_versions, old, root)
        self.before_attached = rebased(self.before_attached, old, root)
        if self.turn:
            self.turn.check_state = rebased(self.turn.check_state, old, root)
            for call in self.turn.calls.values():
                call.checkout = rebased(call.checkout, old, root)

    def _apply_in_turn(self, turn: Turn, event: ev.Event, meta: md.Metadata) -> None:
        turn.apply(event, meta)
        self._extend_history(turn, event, meta)
        if isinstance(event, ev.AssistantMessage):
            self.replies = self.replies and self.replies[1:]
        elif isinstance(event, ev.TurnEnded):
            self.turn, self.passing = None, turn.check_state.outcomes()


def _written(saved: Saved) -> list[str]:
    """Returns the paths that a checkpoint shows were written, leaving out those that checks do not cover."""
    paths, ignored = (*(path for path, _, _ in saved.changes), *saved.kept), set(saved.ignored)
    return [path for path in paths if path not in ignored and Path(path).is_relative_to(saved.root)]
