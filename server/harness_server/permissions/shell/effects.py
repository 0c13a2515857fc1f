"""What one run of a program does, as far as its arguments tell."""

from msgspec import Struct, field

from harness_server.permissions.shell.words import Word


class CommandEffects(Struct):
    read_only: bool = False
    reads: list[Word] = field(default_factory=list)
    writes: list[Word] = field(default_factory=list)
    # Words that are paths only if they look like it.
    possible_paths: list[Word] = field(default_factory=list)
    # Folders whose files' content it may print.
    searches: list[Word] = field(default_factory=list)
    searches_repository: bool = False
    # It prints files, and which ones is known only when it runs.
    unknown_path: bool = False
    # Commands that it starts.
    runs: list[list[Word]] = field(default_factory=list)
