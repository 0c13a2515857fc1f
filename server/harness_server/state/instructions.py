"""Tracks a session's instruction files, such as AGENTS.md, across reloads and compactions."""

import msgspec
from msgspec import Struct, field

from harness_server.settings.schema import InstructionSettings
from harness_server.store.values import InstructionSources


class InstructionState(Struct):
    """Which instruction files the model has been sent. All paths have their symlinks resolved."""

    settings: InstructionSettings = field(default_factory=InstructionSettings)
    # The latest opening block. After a reload, the history has an older one until it is compacted.
    opening: str = ""
    opening_files: set[str] = field(default_factory=set)
    # The text of each file as it was first sent, by path.
    sources: dict[str, str] = field(default_factory=dict)
    # The files and directories whose text the model has now.
    sent: set[str] = field(default_factory=set)
    # A rule with `paths` is listed under the file that it matched.
    files_by_directory: dict[str, set[str]] = field(default_factory=dict)
    # Paths that calls have touched since the model's last reply, and those to touch again after a reload.
    touched: set[str] = field(default_factory=set)
    to_resend: set[str] = field(default_factory=set)
    # Files that the session has changed since that reply.
    written: set[str] = field(default_factory=set)
    # Files that were cut or left out for size, which the model may read without approval.
    readable: set[str] = field(default_factory=set)
    # Files whose change the user has been warned of.
    changed: set[str] = field(default_factory=set)

    def apply(self, text: str, block: InstructionSources) -> None:
        if block.directory is None:
            self.settings = msgspec.convert(block.settings, InstructionSettings)
            dropped = self.opening_files | set(block.stale)
            for directory, files in list(self.files_by_directory.items()):
                if files.intersection(block.stale):
                    dropped |= self.files_by_directory.pop(directory)
                    self.to_resend.add(directory)
            self.sources = {path: source for path, source in self.sources.items() if path not in dropped}
            self.opening, self.opening_files = text, set(block.sources)
            self.sent, self.changed = self.sent - dropped, set()
        else:
            self.files_by_directory.setdefault(block.directory, set()).update(block.sources)
            self.to_resend.discard(block.directory)
            # If this request overflows and is compacted, the directory's files must be sent again.
            self.touched.add(block.directory)
        self.sources |= block.sources
        self.sent.update(block.sources)
        self.readable.update(block.readable)

    def forget_nested(self) -> None:
        self.sent, self.files_by_directory, self.to_resend = set(self.opening_files), {}, set()
