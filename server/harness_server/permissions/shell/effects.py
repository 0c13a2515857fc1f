"""Describes what one program invocation reads, writes and runs, as far as its arguments show."""

from msgspec import Struct, field

from harness_server.permissions.shell.words import Word


class CommandEffects(Struct):
    read_only: bool = False
    reads: list[Word] = field(default_factory=list)
    writes: list[Word] = field(default_factory=list)
    # Arguments that count as paths only if they look like paths.
    possible_paths: list[Word] = field(default_factory=list)
    # Folders whose file contents the program may print.
    searches: list[Word] = field(default_factory=list)
    searches_repository: bool = False
    # True if the program prints files whose names are known only at run time.
    unknown_path: bool = False
    # Commands that the program starts, as `find -exec` does.
    runs: list[list[Word]] = field(default_factory=list)
