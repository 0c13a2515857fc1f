"""What a session has been told of its instruction files, as part of the fold."""

import msgspec
from msgspec import Struct, field

from harness_server.settings.schema import InstructionSettings
from harness_server.store.values import InstructionSources


class InstructionState(Struct):
    """Paths are real ones."""

    settings: InstructionSettings = field(default_factory=InstructionSettings)
    # The latest opening block. After a reload, the history has an older one until it is compacted.
    opening: str = ""
    opening_files: set[str] = field(default_factory=set)
    # The text of every file as it was first told.
    sources: dict[str, str] = field(default_factory=dict)
    # The files and directories whose text the model has now.
    sent: set[str] = field(default_factory=set)
    announced: dict[str, set[str]] = field(default_factory=dict)
    # Paths that calls have touched since the model's last reply, and directories that a reload left to tell.
    touched: set[str] = field(default_factory=set)
    to_resend: set[str] = field(default_factory=set)
    # Files that were cut or left out for size, which the model may read unasked.
    readable: set[str] = field(default_factory=set)
    # Files whose change the user has been warned of.
    changed: set[str] = field(default_factory=set)

    def apply(self, text: str, briefing: InstructionSources) -> None:
        if briefing.directory is None:
            self.settings = msgspec.convert(briefing.settings, InstructionSettings)
            void = self.opening_files | set(briefing.stale)
            for directory, files in list(self.announced.items()):
                if files.intersection(briefing.stale):
                    void |= self.announced.pop(directory)
                    self.to_resend.add(directory)
            self.sources = {path: source for path, source in self.sources.items() if path not in void}
            self.opening, self.opening_files = text, set(briefing.sources)
            self.sent, self.changed = self.sent - void, set()
        else:
            self.announced.setdefault(briefing.directory, set()).update(briefing.sources)
            self.to_resend.discard(briefing.directory)
            # If this request overflows and is compacted, the directory must be told again.
            self.touched.add(briefing.directory)
        self.sources |= briefing.sources
        self.sent.update(briefing.sources)
        self.readable.update(briefing.readable)

    def forget_nested(self) -> None:
        self.sent, self.announced, self.to_resend = set(self.opening_files), {}, set()
