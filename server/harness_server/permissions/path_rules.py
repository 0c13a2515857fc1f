"""Applies `read` and `edit` rules and built-in guards to a path, for file tools and commands alike."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from harness_server.common.text import clean
from harness_server.permissions import globs
from harness_server.permissions.globs import Glob
from harness_server.permissions.paths import is_secret, protected_folder, within
from harness_server.permissions.policy import Policy
from harness_server.permissions.rules import SETTINGS_GUARD, Rule


class Guard(Struct, frozen=True):
    """A built-in reason to ask before using a path. Only an allow rule that names the path overrides it."""

    reason: str
    named_by: Callable[[Glob], bool]


def rule_glob(rule: Rule, policy: Policy) -> Glob:
    return parse_glob(rule.pattern, policy, wide=rule.action != "allow")


def parse_glob(pattern: str, policy: Policy, *, wide: bool) -> Glob:
    """Parses a rule's glob, mapping a worktree onto its project. Relative allows cover only the worktree."""
    glob = globs.parse(pattern, policy.root, policy.user_home, wide=wide)
    names_worktree = within(Path(*glob.base), policy.root) and (not wide or pattern.startswith(("/", "~/")))
    if not policy.project or names_worktree:
        return glob
    glob = globs.parse(pattern, policy.project, policy.user_home, wide=wide)
    return replace(glob, alias=(policy.root, policy.project))


def extended_to(folders: Sequence[Path], rules: Sequence[Rule]) -> list[Rule]:
    """Copies the deny and ask rules that match at any depth, such as `read(*.pem)`, for added folders."""
    if not folders:
        return []
    top = Path("/")
    on_paths = (rule for rule in rules if rule.action != "allow" and rule.kind in ("read", "edit"))
    relative = (rule for rule in on_paths if not rule.pattern.startswith(("/", "~")))
    anywhere = [rule for rule in relative if globs.parse(rule.pattern, top, top, wide=True).matches_anywhere]
    return [
        replace(rule, text=f"{rule.kind}(/{globs.literal(folder, top)}/**/{rule.pattern})")
        for folder in folders
        for rule in anywhere
    ]


def restricting_rule(path: Path, writes: bool, policy: Policy) -> Rule | None:
    """Finds the deny or else ask rule on a path. Read rules cover edits, whose errors quote the file."""
    rules = policy.restrictions("read", "edit") if writes else policy.restrictions("read")
    return next((rule for rule in rules if rule_glob(rule, policy).covers(path)), None)


def rule_on_file_in(folder: Path, policy: Policy) -> Rule | None:
    """Finds the rule that guards a settings file in a folder, which `rm -r` or `mv` would take too."""
    guards = (rule for rule in policy.select("ask", "edit") if rule.source == SETTINGS_GUARD)
    return next((rule for rule in guards if Path(*rule_glob(rule, policy).base).parent == folder), None)


def guards_on(path: Path, writes: bool, policy: Policy, roots: tuple[Path, ...]) -> Iterator[Guard]:
    """Yields the built-in reasons to ask about a path. `roots` are the folders that count as the project."""
    inside = roots if writes else (*roots, *policy.skills)
    root = next((folder for folder in inside if within(path, folder)), None)
    if root is None:
        # A project-relative glob cannot match outside the project, so any match names the path explicitly.
        yield Guard("is outside the project", lambda glob: True)
    if is_secret(path):
        yield Guard("may hold secrets", _names_a_secret)
    if not writes:
        return
    if folder := protected_folder(path, root or Path("/")):
        yield Guard(
            f"is in {folder}, where a write can run code", lambda glob: folder in glob.base + glob.rest
        )
    # A session without a folder works in a scratch folder inside the home.
    if within(path, policy.home) and (policy.root == policy.home or not _in_scratch(path, policy)):
        yield Guard("is among Harness's settings", lambda glob: within(Path(*glob.base), policy.home))


def overrides_guards(glob: Glob, path: Path, guards: list[Guard]) -> bool:
    return glob.covers(path) and all(guard.named_by(glob) for guard in guards)


def allowing_rule(path: Path, writes: bool, guards: list[Guard], policy: Policy) -> Rule | None:
    rules = policy.select("allow", "edit" if writes else "read")
    return next((rule for rule in rules if overrides_guards(rule_glob(rule, policy), path, guards)), None)


def grant_for(path: Path, writes: bool, policy: Policy) -> str:
    return f"{'edit' if writes else 'read'}({globs.literal(path, policy.root)})"


def show(path: Path, policy: Policy) -> str:
    return clean(str(path.relative_to(policy.root) if within(path, policy.root) else path))


def _in_scratch(path: Path, policy: Policy) -> bool:
    return within(policy.root, policy.home) and within(path, policy.root)


def _names_a_secret(glob: Glob) -> bool:
    """Whether a glob explicitly names secret files, as `.env*` and `~/.ssh/**` do and `**` does not."""
    return is_secret(Path(*glob.base, *(name.replace("*", "") or "any" for name in glob.rest)))
