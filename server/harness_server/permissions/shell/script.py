"""The result of analysing a command line, which the permission decision reads. Does no I/O."""

from pathlib import Path

from msgspec import Struct, field

from harness_server.permissions.shell.words import Word

Words = tuple[Word, ...]

# A placeholder for a folder name known only at run time, so that `cd $x; cd ..` returns to the start.
UNKNOWN_FOLDER = "<unknown>"


class PathUse(Struct, frozen=True):
    """A resolved path that a command reads, writes or runs in."""

    path: Path
    writes: bool = False
    redirect: bool = False
    # The argument that names the path. None if there is none, or if it goes through a symlink.
    argument: str | None = None


class Part(Struct):
    """One simple command within a command line, with the paths that it uses."""

    # The words as written, then with each wrapper removed in turn. Deny and ask rules check them all.
    layers: list[Words]
    # How many leading layers behave the same as the first. Allow rules check only these.
    equivalent_layers: int = 1
    read_only: bool = False
    # True if it looks harmless, though only the read-only sandbox can ensure that.
    query: bool = False
    destructive: bool = False
    # True if the command prints or redirects to a file whose name is known only at run time.
    unknown_path: bool = False
    uses: list[PathUse] = field(default_factory=list)
    # Folders whose file contents the command may print.
    searches: list[Path] = field(default_factory=list)

    @property
    def program(self) -> str:
        return self.layers[-1][0].text.rpartition("/")[2]

    @property
    def text(self) -> str:
        return " ".join(word.text for word in self.layers[0])


class Script(Struct, frozen=True):
    cwd: Path
    parts: tuple[Part, ...]
    # Why `parts` may not be everything that the command runs, or None if the analysis is complete.
    uncertainty: str | None = None

    @property
    def paths(self) -> tuple[Path, ...]:
        """The real paths that the command names or runs in, whether or not they exist."""
        named = (use.path for part in self.parts for use in part.uses)
        return tuple(path for path in dict.fromkeys((self.cwd, *named)) if UNKNOWN_FOLDER not in path.parts)

    @property
    def read_only(self) -> bool:
        writes = any(use.writes for part in self.parts for use in part.uses)
        return not self.uncertainty and not writes and all(part.read_only for part in self.parts)

    @property
    def harmless(self) -> bool:
        """Whether every part only reads or is a query, so that the read-only sandbox should not hinder it."""
        writes = any(use.writes for part in self.parts for use in part.uses)
        return not (self.uncertainty or writes) and all(part.read_only or part.query for part in self.parts)
