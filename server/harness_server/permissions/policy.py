"""The input and output of a permission decision: `Policy` and `Verdict`."""

from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct, field

from harness_server.common.agent_folders import AgentFolders
from harness_server.permissions.globs import Glob
from harness_server.permissions.paths import within
from harness_server.permissions.private_tmp import PrivateTmp
from harness_server.permissions.rules import Action, Rule


class Policy(Struct, frozen=True):
    """The mode, rules and folders that a session's permission decisions depend on. All paths are resolved."""

    mode: str
    root: Path
    home: Path
    state: Path
    spill: Path
    # Truncated instruction files, which the model may read without approval.
    readable: frozenset[Path] = frozenset()
    rules: tuple[Rule, ...] = ()
    # The folders of loaded skills, which count as inside the project for reading.
    skills: tuple[Path, ...] = ()
    user_home: Path = field(default_factory=lambda: Path.home().resolve())
    # The reason that no sandbox is available, or None if one is.
    no_sandbox: str | None = None
    # Folders outside the root that sandboxed commands may write.
    writable: tuple[Path, ...] = ()
    # Folders that the user added to the session, which count as inside the project. They are `writable` too.
    added: tuple[Path, ...] = ()
    # The paths that the sandbox hides.
    hidden: tuple[Path, ...] = ()
    # The paths that the plan says it writes, if it does. Any other edit needs approval.
    write_set: tuple[Glob, ...] | None = None
    # If true, access outside the sandbox or the root is denied rather than asked about.
    confined: bool = False
    # When `root` is in a worktree, the original project's root, which rules are written for.
    project: Path | None = None
    # The hosts and ports at which the daemon can be reached. `localhost` stands for any local address.
    daemon_addresses: frozenset[tuple[str, int]] = frozenset()
    # None if commands see the machine's /tmp.
    tmp: PrivateTmp | None = None
    # A reviewer's commands can write to a throwaway overlay on the project, as its checks need to.
    is_reviewer: bool = False
    # Paths that the session has touched, which decide whether it has a package's skills.
    touched: tuple[str, ...] = ()
    # Where the user's skills for Claude Code and Codex are.
    agent_folders: AgentFolders = AgentFolders()

    def select(self, action: Action, *kinds: str) -> Iterator[Rule]:
        return (rule for rule in self.rules if rule.action == action and rule.kind in kinds)

    def restrictions(self, *kinds: str) -> list[Rule]:
        """Returns the deny rules, then the ask rules, of the given kinds."""
        return [*self.select("deny", *kinds), *self.select("ask", *kinds)]

    def hides(self, path: Path) -> bool:
        """Whether `sandbox.hidden` covers a path in the project or an added folder."""
        if not self.hidden:
            return False
        if not within(path, self.root):
            is_added = any(within(path, folder) for folder in self.added)
            return is_added and any(within(path, each) for each in self.hidden)
        project = self.project or self.root
        named = project / path.relative_to(self.root)
        return any(project in each.parents and within(named, each) for each in self.hidden)

    def in_private_tmp(self, path: Path) -> bool:
        return self.tmp is not None and self.tmp.holds(path)

    def name_of(self, path: Path) -> Path:
        """Returns a real path as the model and rules name it, which differs in the session's /tmp."""
        return self.tmp.name_of(path) if self.tmp else path

    def tool_rule(self, action: Action, tool: str) -> Rule | None:
        return next((rule for rule in self.select(action, "tool") if rule.names_tool(tool)), None)


class Verdict(Struct, frozen=True):
    action: Action
    reason: str = ""
    rule: Rule | None = None
    # The allow rules to offer with "always", which would let this call run without approval.
    grants: tuple[str, ...] = ()
    sandboxed: bool = False
    # Whether the command is to run in the read-only sandbox.
    read_only: bool = False


def by_rule(rule: Rule, subject: str) -> Verdict:
    return Verdict(rule.action, f"{rule} covers {subject}", rule)
