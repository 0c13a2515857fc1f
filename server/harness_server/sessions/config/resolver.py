"""Resolves what a session takes from outside its log: settings, environment, rules and the model."""

import asyncio
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from harness_protocol import events as ev
from harness_protocol.params import Configure
from harness_protocol.values import Check, Grant, Limits
from harness_server.agent import budget
from harness_server.agent.gate import CallConfig
from harness_server.hooks.matching import ActiveHook
from harness_server.permissions import path_rules
from harness_server.permissions.denied_paths import denied_paths
from harness_server.permissions.network_rules import allowed_host_ports
from harness_server.permissions.policy import Policy
from harness_server.permissions.rules import Rule
from harness_server.processes.sandbox.config import SandboxConfig
from harness_server.providers import catalog
from harness_server.providers.conversation import ModelClient
from harness_server.providers.replay import ReplayModel
from harness_server.redaction import Redactor
from harness_server.sessions import added_folders
from harness_server.sessions.config import claude_files, hooks, rules
from harness_server.sessions.config.secrets import SessionSecrets
from harness_server.sessions.environment import Environment, checked
from harness_server.sessions.services import Services, provider_of
from harness_server.settings.schema import Settings, WorktreeSettings
from harness_server.skills import rendering
from harness_server.state.session import SessionState
from harness_server.store.records import Record
from harness_server.workspace.worktrees import search_paths

T = TypeVar("T")

MAX_VARIABLES_NAMED = 12


class SessionConfig:
    def __init__(self, session_id: str, state: SessionState, services: Services) -> None:
        self._id = session_id
        self._state = state
        self._services = services
        self._turn_settings: Settings | None = None
        # The restrictions that Claude Code's settings files have had in a turn, by its id.
        self._turn_rules: dict[str, dict[Rule, None]] = {}
        # A cached environment, and the overrides that point its variables at the worktree.
        self._redirects: tuple[dict[str, str], dict[str, str]] | None = None
        # A subagent shares its parent's scratch folder, /tmp, environment and grants.
        self.top_session_id = state.parent_id or session_id
        self._spill, self._temp = services.spill(session_id), services.temp(self.top_session_id)
        self.folder = Path(state.folder) if state.folder else services.scratch(self.top_session_id)
        self.root = Path(state.root or self.folder)
        # The root whose trust, grants and notes apply. It differs from `root` in a worktree.
        self.project = Path(state.project or self.root)
        place = services.place(state.folder, state.root)
        self.worktree = services.worktree(state.checkout) if state.checkout else None
        env = services.environments.setdefault(self.top_session_id, Environment.restored(state.env))
        env.adopt(state.env)
        self.place = rules.with_read_rules(services, place, self.project, state.restrictions, env.values)
        self.secrets = SessionSecrets(services, self.top_session_id, (self.project, self.root))

    @property
    def env(self) -> Environment:
        return self._services.environments[self.top_session_id]

    @property
    def bare(self) -> bool:
        return self._state.bare

    def begin_work(self) -> list[Record]:
        """Forgets the last turn's settings, and warns once of the variables that a restart lost."""
        self._turn_settings = self._redirects = None
        records = self.secrets.begin_work(self._state.env)
        lost = [] if self.env.warned else sorted(self.env.missing - self._key_variables())
        self.env.warned = True
        if not lost:
            return records
        # Secrets are the likeliest to be missed.
        lost.sort(key=lambda name: not re.search("KEY|TOKEN|SECRET|PASS", name))
        more = f" and {len(lost) - MAX_VARIABLES_NAMED} more" if len(lost) > MAX_VARIABLES_NAMED else ""
        message = (
            "The daemon restarted, so commands lack these variables: "
            f"{', '.join(lost[:MAX_VARIABLES_NAMED])}{more}. "
            f"`harness attach {self.top_session_id}` supplies them again."
        )
        return [*records, Record(ev.Warned(message))]

    def pause_reason(self) -> str | None:
        """Returns why the first work after a restart must wait for the user, if it could leak secrets."""
        return None if self.env.warned else self.secrets.pause_reason()

    def lost_variables(self) -> list[str]:
        """Returns the variables that a restart lost, unless a client has offered its own since."""
        return [] if self.env.offered else sorted(self.env.missing - self._key_variables())

    def is_redirected(self) -> bool:
        """Whether variables that pointed into the original checkout were redirected to the worktree."""
        return bool(self._redirects and self._redirects[1])

    def supplied(self, change: Configure) -> dict[str, str]:
        """Returns the variables to accept from a client's `session/configure`."""
        # A client that only watches a turn, or answers its approval, must not change whose key it uses.
        turn = self._state.turn
        spending = turn and turn.paused != "no_credentials"
        wanted = self.env.missing | (self._key_variables() - (self.env.values.keys() if spending else set()))
        offered = {name: value for name, value in checked(change.offer_env or {}).items() if name in wanted}
        return offered | checked(change.env or {})

    def variables(self, names: Sequence[str]) -> dict[str, str]:
        """Returns the named variables, including providers' keys, which commands do not get."""
        known = {**self._services.daemon_env, **self.env.values}
        return {name: known[name] for name in names if name in known}

    def limits(self) -> Limits:
        return budget.effective_limits(self._settings().limits, self._state.limits)

    async def checks(self) -> tuple[Sequence[Check], Sequence[Check]]:
        """Returns the checks to run, and the project's untrusted ones. A project's check wins by name."""
        if self._state.checks is not None:
            return self._state.checks, ()
        inputs = self._services, self.project, await self._services.trusted(self.project)
        theirs, untrusted = await asyncio.to_thread(rules.project_checks, *inputs)
        own = (check for check in self._settings().checks if all(check.name != each.name for each in theirs))
        return [*own, *theirs], untrusted

    async def worktree_settings(self) -> WorktreeSettings:
        found = await asyncio.to_thread(rules.worktree_settings, self._services, self.project)
        return replace(found, setup=None) if self._state.bare else found

    async def hooks(self) -> Sequence[ActiveHook]:
        """Returns the hooks as of the turn's start. `PreToolUse` hooks come fresh with each `CallConfig`."""
        if self._state.bare:
            return ()
        found = hooks.of_user(self._settings().hooks)
        return found + await hooks.load_project_hooks(self._services, self.project, self.env.values)

    async def open_model(self, settings: Settings | None = None) -> ModelClient:
        state, settings = self._state, settings or self._settings()
        if state.replies is not None and state.model == ReplayModel.name:
            return ReplayModel(state.replies)
        if state.model.partition("/")[0] not in catalog.names(settings):
            # The provider may have been added, and chosen, since this turn began.
            settings = self._turn_settings = self._services.settings.load().settings
        key = self._services.key(provider_of(state.model, settings), self.env.values)
        env = self._services.provider_env(self.env.values)
        return await self._services.providers.open(
            state.model, settings, key.value if key else None, env, effort=state.effort, cache_key=self._id
        )

    async def call_config(self) -> CallConfig:
        """Returns the current config for tool calls. Raises on broken settings, which may hide a rule."""
        return await self._with_call_config(lambda call_config: call_config)

    async def policy(self) -> Policy:
        """Returns the permission policy, without waiting for a search for secret files."""
        return await self._with_call_config(lambda call_config: call_config.policy, redacts=False)

    async def for_calls(self, work: Callable[[CallConfig], T]) -> T:
        """Runs `work` in a thread with the current config for tool calls. Raises if the worktree is gone."""
        if self.worktree and not self.worktree.exists:
            raise self.worktree.removed_error()
        return await self._with_call_config(work)

    async def _with_call_config(self, work: Callable[[CallConfig], T], redacts: bool = True) -> T:
        grants = await self._services.store.grant_store.grants()
        grants = rules.grants_for(grants, self.project, self.top_session_id)
        trusted = await self._services.trusted(self.project)
        parent_id = self._state.parent_id
        folders = (await self._services.store.info(parent_id) if parent_id else self._state).added_folders
        return await asyncio.to_thread(lambda: work(self._call_config(grants, trusted, folders, redacts)))

    def _call_config(
        self, grants: Sequence[Grant], trusted: str | None, folders: Sequence[str], redacts: bool
    ) -> CallConfig:
        services, state, spill = self._services, self._state, self._spill
        settings = rules.narrowed(services.settings.load().settings, state.restrictions)
        added = added_folders.usable(folders)
        settings = rules.with_added_folders(settings, added)
        # A file that is being saved can be empty for a moment, so a rule's removal waits for the next turn.
        earlier = rules.rules_of(self._turn_settings or settings, "your settings", allow=False)
        active = [*rules.gather(services, settings, self.project, grants, trusted), *earlier]
        files, folder = self.claude_files(), self._folder_in_project()
        if turn := state.turn:
            current = dict.fromkeys(claude_files.restrictions(files, self.project, folder))
            kept = self._turn_rules.get(turn.id, {}) | current
            self._turn_rules = {turn.id: kept}
            active += kept
        active += rules.of_claude(services, files, self.project, folder)
        beside = claude_files.of_added(added)
        active += (*claude_files.restrictions(beside, self.project, folder), *claude_files.faults(beside))
        active = rules.restricted(active, state.restrictions, self.project)
        active += path_rules.extended_to(added, active)
        active += (rule for skill in state.skills.restricting.copy() for rule in rendering.deny_rules(skill))
        if state.careful:
            active = [rule for rule in active if rule.action != "allow"]
        policy = replace(
            rules.policy(services, settings, self.root, state.effective_mode, spill, active),
            readable=frozenset(map(Path, state.instruction_state.readable)),
            added=added,
            write_set=state.write_set,
            confined=state.restrictions.confined,
            skills=tuple(map(Path, state.skills.folders.copy())),
            touched=(*state.skills.triggers, *sorted(state.instruction_state.touched.copy())),
            agent_folders=self.place.agent_folders,
            project=self.project if self.worktree else None,
            is_reviewer=bool(state.origin and state.origin.reviews),
        )
        resources = rules.resource_limits(services, settings, self.project, trusted)
        sandbox = SandboxConfig(
            self.root,
            policy.home,
            services.socket,
            spill,
            self._temp,
            policy.user_home,
            settings.sandbox,
            policy.project,
            partial(denied_paths, policy),
            host_ports=allowed_host_ports(policy),
            limits=resources,
            added=added,
            guarded=tuple(file.path for file in claude_files.guarded([*files, *beside])),
        )
        own = hooks.of_user((*settings.hooks, *(self._turn_settings or settings).hooks))
        theirs = (
            *hooks.of_project(services, self.project, trusted),
            *hooks.of_claude(services, files, self.project),
        )
        guards = () if state.bare else (*own, *theirs)
        env = self.env.for_commands(services.daemon_env, catalog.key_variables(settings))
        env = env | self._redirected(env)
        policy = replace(policy, tmp=rules.private_tmp(policy, sandbox, env))
        expiry = settings.permissions.expiry_minutes
        redactor = self.secrets.redactor(settings, added) if redacts else Redactor({})
        return CallConfig(
            policy, env, redactor, sandbox, expiry, settings.agents, self._id, guards, resources
        )

    def claude_files(self) -> list[claude_files.SettingsFile]:
        """Reads Claude Code's settings files. A worktree follows its project's. Does blocking I/O."""
        return claude_files.find(self._services, self.project, self._folder_in_project(), self.env.values)

    def _folder_in_project(self) -> Path:
        return self.project / self.folder.relative_to(self.root) if self.project != self.root else self.folder

    def _redirected(self, env: dict[str, str]) -> dict[str, str]:
        if not (tree := self.worktree):
            return {}
        if not (known := self._redirects) or known[0] != env:
            # A subagent's worktree may have been made from its parent's, but the variables name the project.
            origin = tree.origin if self.project.is_relative_to(tree.origin) else self.project
            known = self._redirects = env, search_paths.env_overrides(env, origin, tree.path, tree.local())
        return known[1]

    def _settings(self) -> Settings:
        """Returns the settings as read when work started, so that saving them cannot upset a turn halfway."""
        if self._turn_settings is None:
            self._turn_settings = self._services.settings.load().settings
        return self._turn_settings

    def _key_variables(self) -> set[str]:
        return catalog.key_variables(self._services.settings.last_good())
