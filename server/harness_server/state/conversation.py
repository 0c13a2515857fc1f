"""The part of a session's state that makes up its conversation with the model."""

import os
from copy import deepcopy
from itertools import islice

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from harness_protocol import events as ev
from harness_server import plans
from harness_server.mcp import proxy_tool
from harness_server.providers.conversation import (
    AssistantMessage,
    Call,
    CallResult,
    NativeBlocks,
    UserMessage,
)
from harness_server.state import notices
from harness_server.state.history import Entry, History, Kind
from harness_server.state.hooks import START_NOTICE, NewPrompt, SessionHookState, SessionStartState
from harness_server.state.instructions import InstructionState
from harness_server.state.plan import PlanState
from harness_server.state.skills import SkillState
from harness_server.state.turn import Review, Turn
from harness_server.state.unsent import Unsent
from harness_server.store import metadata as md
from harness_server.store.values import (
    Conversation,
    InstructionSources,
    Saved,
)

_RELOADED = "<harness>The user reloaded the instruction files. These replace the ones at the start.</harness>"
_MAX_WRITTEN = 1000


class ConversationState(Struct):
    """What the model has been sent, has read and is still to be told. `SessionState.fold` updates it."""

    turn: Turn | None = None
    # The profile of the model that last replied, or else of the session's first.
    profile: str = "capable"
    # The reason for the running compaction, if there is one.
    compacting: str | None = None
    # Messages not yet delivered to the model, by id, oldest first.
    inbox: dict[str, ev.UserMessage] = field(default_factory=dict)
    history: History = field(default_factory=History)
    # The daemon's notices to the model, waiting for a point where they can join the history.
    pending_notices: list[Entry] = field(default_factory=list)
    instruction_state: InstructionState = field(default_factory=InstructionState)
    plan_state: PlanState = field(default_factory=PlanState)
    session_start: SessionStartState = field(default_factory=SessionStartState)
    hooks: SessionHookState = field(default_factory=SessionHookState)
    # The index of notes is sent once, before the first reply after the start or a compaction.
    index_due: bool = True
    skills: SkillState = field(default_factory=SkillState)
    # What the model has been told of its environment since the start or a compaction, by topic.
    environment: dict[str, str] = field(default_factory=dict)
    # Digests of files as the model last saw them, by path, and the files that it knows have changed since.
    seen: dict[str, str] = field(default_factory=dict)
    outdated: set[str] = field(default_factory=set)
    # Those of them that the session itself has changed since the model's last reply.
    rewritten: set[str] = field(default_factory=set)
    # The digests that attached files replaced in `seen`.
    before_attached: dict[str, str] = field(default_factory=dict)
    # The content id of each seen file that only the session's own commands and hooks have changed since.
    own_versions: dict[str, str] = field(default_factory=dict)
    # By the message's id.
    unsent: dict[str, Unsent] = field(default_factory=dict)

    def _note_unsent(self, message_id: str, meta: md.UserMessage) -> None:
        skill, known = meta.skill, self.skills
        self.unsent[message_id] = Unsent(
            {path: (digest, self.seen.get(path)) for path, digest in (meta.seen or {}).items()},
            set(meta.touched) - self.instruction_state.touched,
            skill.name if skill and skill.name not in known.loaded else None,
            skill.folder if skill and skill.folder not in known.folders else None,
        )

    def _forget_unsent(self, unsent: Unsent) -> None:
        for path, (digest, before) in unsent.seen.items():
            if self.seen.get(path) == digest and before:
                self.seen[path] = before
            elif self.seen.get(path) == digest:
                del self.seen[path]
                self.own_versions.pop(path, None)
        self.instruction_state.touched -= unsent.touched
        self.skills.loaded = [name for name in self.skills.loaded if name != unsent.skill]
        self.skills.folders = {each for each in self.skills.folders if each != unsent.skill_folder}

    def _note_seen(self, seen: dict[str, str] | None) -> None:
        for path, digest in (seen or {}).items():
            self.seen[path] = digest
            self.own_versions.pop(path, None)
            self.before_attached.pop(path, None)

    def _note_own_versions(self, event: ev.Event, saved: Saved) -> None:
        """Follows each seen file through the session's own changes, until someone else's comes between."""
        # An untraced command's changes are uncertain too, but they were made while it ran.
        doubted = set(saved.uncertain) if isinstance(event, ev.Checkpoint) else ()
        for path, before, after in saved.changes:
            known = self.own_versions.pop(path, None) or self.seen.get(path)
            # A version ends in the content's id, which is the start of its digest.
            if known and before and after and path not in doubted and known.startswith(before.split()[-1]):
                self.own_versions[path] = after.split()[-1]

    def _note_writes(self, saved: Saved | None, written: list[str]) -> None:
        """Notes what the next request may have to say about the files that the session has changed."""
        if saved:
            # Of a great many files, one stands for each folder.
            by_folder = {os.path.dirname(path): path for path in written}
            self.instruction_state.written.update(
                written[:_MAX_WRITTEN], islice(by_folder.values(), _MAX_WRITTEN)
            )
            changed = {path for path, _, _ in saved.changes}.difference(saved.uncertain)
            self.rewritten |= changed & self.seen.keys()

    def _compact(self, event: ev.Compacted, meta: md.Compacted) -> None:
        overflows = self.history.overflows + (self.compacting == "overflow")
        entries = msgspec.json.decode(meta.history, type=list[Entry])
        self.history = self.history.compacted(self.instruction_state.opening, entries)
        self.history.overflows, self.compacting, self.index_due = overflows, None, True
        self.pending_notices = [entry for entry in self.pending_notices if entry.kind != "instructions"]
        self.instruction_state.forget_nested()
        # Attached files are dropped, while an older read of the same file may stay.
        self.seen |= self.before_attached
        self.environment, self.before_attached = {}, {}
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
        self.rewritten, self.own_versions, self.environment = set(), {}, new.environment
        self.before_attached = new.before_attached
        self.skills = replace(
            self.skills,
            due=True,
            sent=new.skills_listed,
            loaded=new.skills_loaded,
            folders=new.skill_folders,
            triggers=new.skill_triggers,
        )
        self.session_start = SessionStartState(new.start_source, new.start_hooks, new.start_context)
        kept = {entry.seq for entry in self.history.entries}
        self.hooks.prompts = [prompt for prompt in self.hooks.prompts if prompt.seq in kept]

    def _withdraw(self, message_id: str) -> None:
        """Drops a queued message, or one that a hook has blocked before any request could carry it."""
        self.inbox.pop(message_id, None)
        if unsent := self.unsent.pop(message_id, None):
            self._forget_unsent(unsent)
        for prompt in [each for each in self.hooks.prompts if each.message_id == message_id]:
            self.hooks.prompts.remove(prompt)
            # Its other hooks' context goes too, since that may quote it.
            seqs, old = {prompt.seq, *prompt.hook_results.values()}, self.history
            self.history = History(old.opening, measured=old.measured)
            for entry in old.without_opening():
                if entry.seq not in seqs:
                    self.history.append(entry)
                elif entry.preamble:
                    # The environment went with the message, so it is due again.
                    self.environment = {}
            self.pending_notices = [entry for entry in self.pending_notices if entry.seq not in seqs]
            if self.turn and prompt.task in self.turn.attachments_due:
                self.turn.attachments_due.remove(prompt.task)
            if (turn := self.turn) and turn.task == prompt.task:
                turn.task, turn.review = prompt.earlier_task, None
                turn.answered = bool(self.history.entries) and self.history.entries[-1].kind == "reply"

    def _add_instructions(self, event: ev.Instructions, sources: InstructionSources) -> None:
        if sources.directory:
            self._queue("instructions", event, event.text)
            self._flush_notices()
        elif not self.history.entries:
            self.history.opening = event.text
        elif event.text != self.instruction_state.opening:
            self._queue("instructions", event, f"{_RELOADED}\n\n{event.text or 'There are none now.'}")
        self.instruction_state.apply(event.text, sources)

    def _extend_history(self, turn: Turn, event: ev.Event, meta: md.Metadata) -> None:
        match event, meta:
            case ev.MessageDelivered(), _:
                message = self.inbox.pop(event.message_id)
                self._flush_notices()
                turn.careful |= message.careful
                turn.planning |= message.planning
                turn.review = Review(message.review) if message.review else turn.review
                text = message.prompt or message.text
                if message.by:
                    self.hooks.prompts.append(
                        NewPrompt(event.message_id, message.seq, message.text, text, turn.task)
                    )
                turn.task = text
                turn.attachments_due.append(text)
                text += "".join(map(notices.attachment, message.attachments))
                text += "".join(map(notices.editor_context, message.context))
                if message.schema is not None:
                    turn.schema, turn.schema_retries = message.schema, 0
                    text += notices.output_schema(message.schema)
                self.history.append(Entry("user", message.seq, UserMessage(text, message.images)))
            case ev.EnvironmentSent(), md.EnvironmentSent():
                self.environment |= meta.facts or {}
                self._add_preamble(event, event.text)
            case ev.FilesAttached(), md.FilesAttached():
                self._add_preamble(event, notices.named_files(event.attachments, self.profile))
                earlier = self.seen | self.before_attached
                self._note_seen(meta.seen)
                self.before_attached |= {path: earlier[path] for path in meta.seen or () if path in earlier}
                self.outdated.difference_update(meta.seen or {})
            case ev.AssistantMessage(), md.AssistantMessage():
                if not event.usage.estimated:
                    self.history.measured = event.usage.input_tokens, self.history.tokens
                native = NativeBlocks(*meta.native) if meta.native else None
                self.history.append(Entry("reply", event.seq, AssistantMessage(event.text, native=native)))
                self.instruction_state.touched.clear()
                self.instruction_state.written.clear()
                self.rewritten.clear()
                self.index_due, self.profile = False, event.profile
                self.unsent = {key: each for key, each in self.unsent.items() if key in self.inbox}
            case ev.Reviewed(), _:
                # It stands as the reply, since some chat templates refuse two user messages in a row.
                report = AssistantMessage(f"The reviewer reports:\n\n{event.text}")
                self.history.append(Entry("reply", event.seq, report))
            case ev.ToolCall(by_daemon=False), md.ToolCall():
                request = turn.calls[event.call_id].request
                if meta.wrapper:
                    request = Call(request.wire_id, proxy_tool.NAME, meta.wrapper)
                elif meta.written:
                    request = Call(request.wire_id, *meta.written)
                self.history.add_call(request)
            case ev.ToolResult(), md.ToolResult():
                call = turn.calls.pop(event.call_id)
                if call.checkout:
                    self._queue("notice", event, notices.subagent_merge(event))
                elif call.review and event.status != "ok":
                    self._queue("notice", event, notices.notice("That review did not finish.", event.output))
                elif not call.unsandboxed and not call.review:
                    failed = event.status != "ok"
                    result = CallResult(call.request.wire_id, event.output, failed, event.images)
                    self.history.append(Entry("result", event.seq, result))
                self._note_seen(meta.seen)
                self.outdated.difference_update(meta.seen or {})
                self.rewritten.difference_update(meta.seen or {})
                self.outdated.update(meta.changed)
                self._flush_notices_before_request()
            case ev.Nudge(), md.Nudge(seen=dict(seen)):
                self.seen.update(seen)
                self._flush_notices_before_request()
            case ev.TurnResumed() | ev.Nudge() | ev.PlanUpdated(), _:
                self._flush_notices_before_request()
            case ev.Warned(), md.Warned() if meta.location or meta.setup:
                self._flush_notices_before_request()

    def _add_preamble(self, event: ev.Event, text: str) -> None:
        if not self.history.add_preamble(text):
            self._queue("instructions", event, text)
            self._flush_notices_before_request()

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
