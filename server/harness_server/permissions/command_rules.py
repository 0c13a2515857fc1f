"""Decides whether a shell command may run. Each part and path gets a verdict, and the strictest wins."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from harness_server.common.text import clean, clip
from harness_server.permissions import path_rules
from harness_server.permissions.access import Command, Escalated
from harness_server.permissions.denied_paths import covered_paths
from harness_server.permissions.path_rules import Guard
from harness_server.permissions.paths import within
from harness_server.permissions.policy import Policy, Verdict, by_rule
from harness_server.permissions.private_tmp import TMP
from harness_server.permissions.rules import Rule
from harness_server.permissions.shell import grants, patterns
from harness_server.permissions.shell.process_lists import PROCESS_LISTERS
from harness_server.permissions.shell.script import Part, PathUse, Script
from harness_server.workspace import git_index

_MAX_QUOTED = 120


def decide_command(command: Command, script: Script, policy: Policy, tool: str) -> Verdict:
    if policy.no_sandbox:
        parts = (replace(p, read_only=False) if p.program in PROCESS_LISTERS else p for p in script.parts)
        script = replace(script, parts=tuple(parts))
    verdict = _CommandEvaluator(script, policy, tool).verdict(command)
    if _suits_read_only_sandbox(command, script, policy, verdict):
        inside = _CommandEvaluator(script, policy, tool, read_only_sandbox=True).verdict(command)
        if policy.mode == "read-only" or inside.action == "allow":
            verdict = replace(inside, read_only=inside.action != "deny")
    confined = policy.mode != "full-access" and command.sandbox and verdict.action != "deny"
    if confined and policy.no_sandbox and not (script.read_only and verdict.action == "allow"):
        verdict = replace(verdict, reason=f"{verdict.reason}, and no sandbox works here: {policy.no_sandbox}")
    return replace(verdict, sandboxed=confined and policy.no_sandbox is None)


def _suits_read_only_sandbox(command: Command, script: Script, policy: Policy, usual: Verdict) -> bool:
    """Whether to judge a command again for the read-only sandbox, given its verdict for the ordinary one."""
    if policy.no_sandbox or not command.sandbox or policy.mode == "full-access":
        return False
    if policy.mode != "read-only":
        return usual.action == "ask" and script.harmless and not isinstance(command, Escalated)
    if usual.action == "deny":
        return True
    # Under a read rule, a reviewer's git would find no history there.
    runs_git = any(part.program == "git" for part in script.parts)
    if isinstance(command, Escalated) or (runs_git and any(policy.restrictions("read"))):
        return False
    # What earlier commands wrote to /tmp, or a reviewer's to the project, exists only in that sandbox.
    in_tmp = policy.tmp is not None and any(map(policy.tmp.covers, script.paths))
    lists_processes = any(part.program in PROCESS_LISTERS for part in script.parts)
    return (in_tmp or policy.is_reviewer) and not lists_processes and not usual.rule


def _is_tracked(path: Path) -> bool:
    if not (top := git_index.find_top(path.parent)):
        return False
    return path.name in git_index.tracked(str(top)).names_in(str(path.parent))


def _quote(text: str) -> str:
    return f"`{clip(clean(' '.join(text.split())), _MAX_QUOTED)}`"


def _ask(reason: str, grant: str | None = None) -> Verdict:
    return Verdict("ask", reason, grants=(grant,) if grant else ())


class _PartContext(Struct, frozen=True):
    """What the path checks of one simple command share, computed once since it can name thousands."""

    subject: str
    exact: str | None = None
    allows: Sequence[tuple[Rule, patterns.Pattern]] = ()


class _CommandEvaluator:
    def __init__(self, script: Script, policy: Policy, tool: str, read_only_sandbox: bool = False) -> None:
        self._script, self._policy, self._read_only_sandbox = script, policy, read_only_sandbox
        self._sandboxed = False
        self._roots = (policy.root, *(policy.added if policy.no_sandbox else policy.writable))
        self._auto_allowed = policy.mode == "sandbox-edit" and policy.no_sandbox is None
        self._allows = [(rule, patterns.parse(rule.pattern)) for rule in policy.select("allow", "shell")]
        if rule := policy.tool_rule("allow", tool):
            self._allows.append((rule, patterns.parse("*")))

    def verdict(self, command: Command) -> Verdict:
        policy, script = self._policy, self._script
        self._sandboxed = command.sandbox and policy.mode != "full-access" and not policy.no_sandbox
        restrictions = list(self._restrictions(command.text))
        if denial := next((verdict for verdict in restrictions if verdict.action == "deny"), None):
            return denial
        if policy.mode == "read-only" and (reason := self._why_not_read_only(command)):
            return Verdict("deny", f"the session is in read-only mode, and {reason}")
        if restrictions:
            return restrictions[0]
        verdicts = list(self._search_verdicts())
        if policy.mode != "full-access":
            if script.uncertainty and not self._read_only_sandbox:
                return _ask(f"the command cannot be analysed, as {script.uncertainty}")
            if not command.sandbox:
                return _ask("the command is to run outside the sandbox")
            verdicts += self._path_verdicts(PathUse(script.cwd), _PartContext("the command runs in"))
            verdicts += (verdict for part in script.parts for verdict in self._part_verdicts(part))
        if asks := [verdict for verdict in verdicts if verdict.action == "ask"]:
            offered = dict.fromkeys(grant for verdict in asks for grant in verdict.grants)
            return replace(asks[0], grants=tuple(offered) if all(verdict.grants for verdict in asks) else ())
        if self._read_only_sandbox:
            return Verdict("allow", "the command can change nothing in the read-only sandbox")
        if verdicts:
            return verdicts[0]
        if script.read_only and policy.mode != "full-access":
            return Verdict("allow", f"the command only reads, which runs in {policy.mode} mode")
        return Verdict("allow", f"commands run in {policy.mode} mode")

    def _restrictions(self, text: str) -> Iterator[Verdict]:
        """Yields the verdicts of the deny and ask rules: definite matches first, then possible ones."""
        policy, script = self._policy, self._script
        rules = [(rule, patterns.parse(rule.pattern)) for rule in policy.restrictions("shell")]
        for rule, pattern in rules:
            matched = (part.text for part in script.parts if any(map(pattern.restricts, part.layers)))
            if subject := next(matched, text if pattern.restricts_line(text, script.parts) else None):
                yield by_rule(rule, _quote(subject))
        uses = [("where it runs", [PathUse(script.cwd)])]
        uses += [(f"in {_quote(part.text)}", part.uses) for part in script.parts]
        for where, use in ((where, use) for where, own in uses for use in own):
            if not within(use.path, policy.spill) and (
                restriction := path_rules.restricting_rule(use.path, use.writes, policy)
                or (use.writes and path_rules.rule_on_file_in(use.path, policy))
            ):
                yield by_rule(restriction, f"{path_rules.show(use.path, policy)}, {where}")
        for rule, pattern in rules:
            if script.uncertainty:
                reason = f"{rule} may cover the command, which cannot be analysed, as {script.uncertainty}"
                yield Verdict("ask", reason, rule)
            for part in script.parts:
                if not part.read_only and any(map(pattern.may_restrict, part.layers)):
                    yield Verdict("ask", f"{rule} may cover {_quote(part.text)} once it is expanded", rule)

    def _why_not_read_only(self, command: Command) -> str | None:
        if not command.sandbox:
            return "the command is to run outside the sandbox"
        if self._script.uncertainty and not self._read_only_sandbox:
            return f"the command cannot be analysed, as {self._script.uncertainty}"
        for part in self._script.parts:
            if not self._read_only_sandbox and (not part.read_only or any(use.writes for use in part.uses)):
                return f"{_quote(part.text)} is not known to be read-only"
            if rule := self._rule_reached_by_search(part):
                return f"{_quote(part.text)} could print files that {rule} covers"
        return None

    def _rule_reached_by_search(self, part: Part) -> Rule | None:
        # The sandbox hides the files, but git can print them from its history.
        if self._read_only_sandbox and self._policy.mode == "read-only" and part.program != "git":
            return None
        for rule in self._policy.restrictions("read"):
            reached = any(map(path_rules.rule_glob(rule, self._policy).reaches_into, part.searches))
            if reached and (not rule.from_claude or rule.action == "ask" or self._may_print(part, rule)):
                return rule
        return None

    def _may_print(self, part: Part, rule: Rule) -> bool:
        """Whether a search meets a denied file that exists, and that the sandbox does not keep from it."""
        policy = self._policy
        met = [
            path
            for path in covered_paths(path_rules.rule_glob(rule, policy), policy)
            if path.exists() and any(within(path, base) or within(base, path) for base in part.searches)
        ]
        if part.program == "git" and any(map(_is_tracked, met)):
            return True
        reads_disk = part.program != "git" or "--no-index" in part.text or "--untracked" in part.text
        return bool(met) and reads_disk and not self._sandboxed

    def _search_verdicts(self) -> Iterator[Verdict]:
        """Yields a verdict for each search that may print restricted files. Only an exact rule allows one."""
        for part in self._script.parts:
            if not (restriction := self._rule_reached_by_search(part)):
                continue
            if rule := self._allowing_rule(part, exactly=True):
                yield by_rule(rule, _quote(part.text))
            else:
                reason = f"{_quote(part.text)} could print files that {restriction} covers"
                yield replace(_ask(reason, grants.exact(part)), rule=restriction)

    def _matching_allows(self, part: Part) -> Iterator[tuple[Rule, patterns.Pattern]]:
        layers = part.layers[: part.equivalent_layers]
        return ((rule, pattern) for rule, pattern in self._allows if any(map(pattern.allows, layers)))

    def _allowing_rule(self, part: Part, *, exactly: bool = False) -> Rule | None:
        rules = (rule for rule, pattern in self._matching_allows(part) if pattern.exact or not exactly)
        return next(rules, None)

    def _part_verdicts(self, part: Part) -> list[Verdict]:
        quoted, exact, policy = _quote(part.text), grants.exact(part), self._policy
        context = _PartContext(f"{quoted} names", exact, list(self._matching_allows(part)))
        verdicts = [verdict for use in part.uses for verdict in self._path_verdicts(use, context)]
        if policy.no_sandbox and any(within(policy.state, base) for base in part.searches):
            verdicts.append(_ask(f"{quoted} could print the daemon's own state"))
        if part.read_only or self._read_only_sandbox:
            return verdicts
        # A wildcard rule such as `cat *` does not allow a file whose name is unknown until the command runs.
        rule = self._allowing_rule(part, exactly=part.unknown_path)
        if rule := rule or self._allow_all_rule():
            return [*verdicts, by_rule(rule, quoted)]
        if self._auto_allowed and not part.destructive:
            return verdicts
        already_offered = any(exact in verdict.grants for verdict in verdicts)
        grant = exact if already_offered else grants.prefix(part) or exact
        what = "is hard to undo" if part.destructive else "is not known to be read-only"
        verdict = _ask(f"{quoted} {what}, which needs approval in {policy.mode} mode", grant)
        return [verdict, *verdicts] if part.destructive else [*verdicts, verdict]

    def _allow_all_rule(self) -> Rule | None:
        return next((rule for rule, pattern in self._allows if pattern.matches_all), None)

    def _path_verdicts(self, use: PathUse, context: _PartContext) -> list[Verdict]:
        policy, path = self._policy, use.path
        if use.writes and self._read_only_sandbox:
            return []
        if not use.writes and (within(path, policy.spill) or path in policy.readable):
            return []
        shown = path_rules.show(path, policy)
        subject = f"{context.subject} {shown}"
        if within(path, policy.state):
            return [_ask(f"{subject}, which is the daemon's own state")]
        private = policy.tmp is not None and policy.tmp.covers(path)
        guards = list(path_rules.guards_on(path, use.writes, policy, (TMP,) if private else self._roots))
        if not guards and (private or self._auto_allowed or not (use.redirect and use.writes)):
            return []
        rule = path_rules.allowing_rule(path, use.writes, guards, policy)
        rule = rule or (self._rule_naming_path(use, context, guards) if guards else self._allow_all_rule())
        if rule:
            return [by_rule(rule, shown)]
        grant = (use.argument and context.exact) or path_rules.grant_for(path, use.writes, policy)
        if guards:
            return [_ask(f"{subject}, which {' and '.join(guard.reason for guard in guards)}", grant)]
        return [_ask(f"a redirect writes {shown}, which needs approval in {policy.mode} mode", grant)]

    def _rule_naming_path(self, use: PathUse, context: _PartContext, guards: list[Guard]) -> Rule | None:
        """Finds a shell rule that allows the command and names the path explicitly, as `cat /etc/*` does."""
        for rule, pattern in () if use.redirect else context.allows:
            if use.argument and (pattern.exact or use.argument in pattern.words):
                return rule
            globs = (path_rules.parse_glob(text, self._policy, wide=False) for text in pattern.globs)
            if any(path_rules.overrides_guards(glob, use.path, guards) for glob in globs):
                return rule
        return None
