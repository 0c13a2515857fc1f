"""Tracks which skills the model has been offered, and which it has loaded."""

from msgspec import Struct, field

from harness_protocol import events as ev
from harness_server.store import metadata as md
from harness_server.store.values import LoadedSkill


class SkillState(Struct):
    # Whether to look for new or changed skills before the next request.
    due: bool = True
    # A digest of each description that the model has been sent since the last compaction, by name.
    sent: dict[str, str] = field(default_factory=dict)
    # The names of loaded skills, and their real folders, which may be read without approval.
    loaded: list[str] = field(default_factory=list)
    folders: set[str] = field(default_factory=set)
    warned: set[str] = field(default_factory=set)
    # The touched paths that brought a package's skills, or matched a skill's `paths`, oldest first.
    triggers: list[str] = field(default_factory=list)
    # The skills whose `disallowed-tools` hold in this turn, and those of undelivered messages, by id.
    restricting: list[LoadedSkill] = field(default_factory=list)
    queued: dict[str, LoadedSkill] = field(default_factory=dict)

    def apply(self, event: ev.Event, meta: md.Metadata) -> None:
        if isinstance(meta, md.ToolResult | md.UserMessage) and (skill := meta.skill):
            self.loaded = [*(name for name in self.loaded if name != skill.name), skill.name]
            self.folders.update(filter(None, [skill.folder]))
            if skill.denied and isinstance(event, ev.UserMessage):
                self.queued[event.message_id] = skill
            elif skill.denied:
                self.restricting.append(skill)
        match event:
            case ev.MessageDelivered() if event.message_id in self.queued:
                self.restricting.append(self.queued.pop(event.message_id))
            case ev.MessageWithdrawn():
                self.queued.pop(event.message_id, None)
            case ev.TurnEnded():
                self.restricting = []
            case ev.TurnStarted():
                self.due = True
            case ev.Compacted():
                self.due, self.sent = True, {}
            case ev.SkillsListed() if isinstance(meta, md.SkillsListed):
                self.due, self.sent = False, meta.skills or {}
                self.triggers = [*self.triggers, *meta.triggers]
            case ev.AssistantMessage():
                self.due = False
            case ev.Warned(kind="skill_unusable"):
                self.warned.add(event.message)
