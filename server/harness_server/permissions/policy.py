"""What a decision is made from, and what it gives."""

from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct, field

from harness_server.permissions.globs import Glob
from harness_server.permissions.paths import within
from harness_server.permissions.rules import Action, Rule


class Policy(Struct, frozen=True):
    """All of these are real paths."""

    mode: str
    root: Path
    home: Path
    state: Path
    spill: Path
    # Instruction files that the model was told to read on in.
    readable: frozenset[Path] = frozenset()
    rules: tuple[Rule, ...] = ()
    # The folders of loaded skills, which count as inside the project for reading.
    skills: tuple[Path, ...] = ()
    user_home: Path = field(default_factory=lambda: Path.home().resolve())
    # Why no sandbox works; None if one does.
    no_sandbox: str | None = None
    # Folders beside the root that the sandbox may write.
    writable: tuple[Path, ...] = ()
    # The paths that the sandbox hides.
    hidden: tuple[Path, ...] = ()
    # If a plan says what it writes, any other edit asks.
    write_set: tuple[Glob, ...] | None = None
    # What would leave the sandbox or the root is denied, where it might have asked.
    confined: bool = False
    # If `root` is in a worktree: the project's own root, which rules are written for.
    project: Path | None = None

    def select(self, action: Action, *kinds: str) -> Iterator[Rule]:
        return (rule for rule in self.rules if rule.action == action and rule.kind in kinds)

    def restrictions(self, *kinds: str) -> list[Rule]:
        """The deny rules, then the ask rules."""
        return [*self.select("deny", *kinds), *self.select("ask", *kinds)]

    def hides(self, path: Path) -> bool:
        """Whether `sandbox.hidden` covers a path in the project, where file tools would not even ask."""
        if not self.hidden or not within(path, self.root):
            return False
        project = self.project or self.root
        named = project / path.relative_to(self.root)
        return any(project in each.parents and within(named, each) for each in self.hidden)

    def tool_rule(self, action: Action, tool: str) -> Rule | None:
        return next((rule for rule in self.select(action, "tool") if rule.names_tool(tool)), None)


class Verdict(Struct, frozen=True):
    action: Action
    reason: str = ""
    rule: Rule | None = None
    # Allow rules that would let this call run unasked. Empty when there are none to offer.
    grants: tuple[str, ...] = ()
    sandboxed: bool = False


def by_rule(rule: Rule, subject: str) -> Verdict:
    return Verdict(rule.action, f"{rule} covers {subject}", rule)
