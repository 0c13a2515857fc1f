"""Tracks which skills the model has been offered, and which it has loaded."""

from msgspec import Struct, field

from harness_protocol import events as ev
from harness_server.store import metadata as md


class SkillState(Struct):
    # Whether to look for new or changed skills before the next request.
    due: bool = True
    # A digest of each description that the model has been sent since the last compaction, by name.
    sent: dict[str, str] = field(default_factory=dict)
    # The names of loaded skills, and their real folders, which may be read without approval.
    loaded: list[str] = field(default_factory=list)
    folders: set[str] = field(default_factory=set)
    warned: set[str] = field(default_factory=set)

    def apply(self, event: ev.Event, meta: md.Metadata) -> None:
        if isinstance(meta, md.ToolResult | md.UserMessage) and (skill := meta.skill):
            self.loaded = [*(name for name in self.loaded if name != skill.name), skill.name]
            self.folders.update(filter(None, [skill.folder]))
        match event:
            case ev.TurnStarted():
                self.due = True
            case ev.Compacted():
                self.due, self.sent = True, {}
            case ev.SkillsListed() if isinstance(meta, md.SkillsListed):
                self.due, self.sent = False, meta.skills or {}
            case ev.AssistantMessage():
                self.due = False
            case ev.Warned(kind="skill_unusable"):
                self.warned.add(event.message)
