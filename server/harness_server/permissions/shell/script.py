"""A command line as the decision sees it. Nothing here looks at files."""

from pathlib import Path

from msgspec import Struct, field

from harness_server.permissions.shell.words import Word

Words = tuple[Word, ...]

# Stands for a folder whose name is known only when the command runs, so that `cd $x; cd ..` comes back.
UNKNOWN_FOLDER = "<unknown>"


class PathUse(Struct, frozen=True):
    """A real path that a command names or works in."""

    path: Path
    writes: bool = False
    redirect: bool = False
    # The argument that names it. None if none does, or if it leads there through a link.
    argument: str | None = None


class Part(Struct):
    """One simple command."""

    # As written, then without each wrapper in turn. Deny and ask rules are tried on them all.
    layers: list[Words]
    # How many of the layers do the same as the first. Allow rules are tried on these.
    equivalent_layers: int = 1
    read_only: bool = False
    destructive: bool = False
    # It prints or redirects to a file whose name is known only when it runs.
    unknown_path: bool = False
    uses: list[PathUse] = field(default_factory=list)
    # Folders whose files' content it may print.
    searches: list[Path] = field(default_factory=list)

    @property
    def text(self) -> str:
        return " ".join(word.text for word in self.layers[0])


class Script(Struct, frozen=True):
    cwd: Path
    parts: tuple[Part, ...]
    # Why the parts may not be all that it runs.
    uncertainty: str | None = None

    @property
    def paths(self) -> tuple[Path, ...]:
        """The real paths that it names and the folders that it works in, existing or not."""
        named = (use.path for part in self.parts for use in part.uses)
        return tuple(path for path in dict.fromkeys((self.cwd, *named)) if UNKNOWN_FOLDER not in path.parts)

    @property
    def read_only(self) -> bool:
        writes = any(use.writes for part in self.parts for use in part.uses)
        return not self.uncertainty and not writes and all(part.read_only for part in self.parts)
