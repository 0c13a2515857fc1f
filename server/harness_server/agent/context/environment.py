"""Tells the model where it works: the date, its mode and sandbox, the checks, and the project's state."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from datetime import date
from itertools import islice
from pathlib import Path

from msgspec import Struct

from harness_protocol import events as ev
from harness_protocol.values import Check
from harness_server.agent.gate import CallConfig, visibility_filter
from harness_server.common.text import clean, clip, escape_tags, lines_within
from harness_server.permissions.access import Read
from harness_server.permissions.decide import decide
from harness_server.permissions.modes import MODE_DESCRIPTIONS
from harness_server.state import notices
from harness_server.state.journal import Journal
from harness_server.store import metadata as md
from harness_server.store.records import Record
from harness_server.tools.files.paths import one_line
from harness_server.workspace import build_tools, git_index, git_status, location, tree
from harness_server.workspace.outline import outline
from harness_server.workspace.worktrees.git import WorktreeError

MAX_LISTED = 100
MAX_LISTING_BYTES = 3000
MAX_STATUS_LINES = 20
STATUS_SECONDS = 2
# With a git index of this size, about 5,000 files, a request does not wait for `git status`.
LARGE_INDEX_BYTES = 500_000
# These topics hold text from the project, so they are quoted and not said in the daemon's voice.
_QUOTED = ("folder", "branch", "uncommitted", "toolchain", "files")
# In place of a fact that is still to be gathered.
_LATER = ""

Facts = dict[str, str]


class Environment(Struct):
    """Builds the notice of one session's environment. It is whole at the start and after a compaction."""

    journal: Journal
    tools: Collection[str]
    folder: Path
    checks: Callable[[], Awaitable[tuple[Sequence[Check], Sequence[Check]]]]
    # The `git status` of a large repository, which runs beside a request and is sent with a later one.
    _late_status: asyncio.Task[str | None] | None = None

    @property
    def is_due(self) -> bool:
        return not self.journal.state.environment

    async def pending_records(self, config: CallConfig, room: int | None) -> list[Record]:
        """Returns a record of what the model has yet to be told. Its lists fit a third of `room` tokens."""
        known, (checks, _) = self.journal.state.environment, await self.checks()
        facts = await asyncio.to_thread(self._gather, config, checks, room)
        if facts.get("uncommitted") == _LATER:
            del facts["uncommitted"]
            self._late_status = asyncio.create_task(self._status_before_edits(config, room))
        if known:
            gone = {"checks": "There are no checks now."} if "checks" in known else {}
            facts = {topic: text for topic, text in (gone | facts).items() if known.get(topic) != text}
        return _records(facts, config, "This has changed." if known else "For your information.")

    @property
    def has_late_status(self) -> bool:
        return self._late_status is not None and self._late_status.done()

    def late_records(self, config: CallConfig) -> list[Record]:
        """Returns a record of the `git status` that an earlier request did not wait for."""
        if not (self._late_status and self._late_status.done()):
            return []
        status, self._late_status = self._late_status.result(), None
        return _records({"uncommitted": status} if status else {}, config, "For your information.")

    async def _status_before_edits(self, config: CallConfig, room: int | None) -> str | None:
        last_edit, may_show = self.journal.state.last_edit, visibility_filter(config.policy)
        status = await asyncio.to_thread(_status, self.folder, may_show, _max_bytes(room) // 2)
        # If the model was quicker than git, its own work may be in the list.
        return status if self.journal.state.last_edit == last_edit else None

    def _gather(self, config: CallConfig, checks: Sequence[Check], room: int | None) -> Facts:
        state = self.journal.state
        if state.profile == "tiny":
            return self._for_tiny_model(config)
        facts = {"date": f"Today is {date.today():%A, %Y-%m-%d}."}
        if not self.tools:
            return facts
        # A later change of mode or of added folders has a notice of its own, at the moment that it happens.
        if self.is_due:
            facts["mode"] = f"The mode is {state.mode}. {MODE_DESCRIPTIONS[state.mode]}"
            if config.policy.added:
                facts["added"] = notices.added_folders([str(each) for each in config.policy.added])
        if "shell" in self.tools and state.mode != "read-only":
            facts["sandbox"] = _sandbox(config, state.mode, bool(state.folder))
        if checks:
            commands = ", ".join(_check(check, config) for check in checks[:10])
            facts["checks"] = f"If you change files, these checks run for you when you finish: {commands}."
        if state.folder and self._may_list(config):
            facts |= self._project(config, _max_bytes(room))
        return facts

    def _for_tiny_model(self, config: CallConfig) -> Facts:
        """Gives only the files, since a tiny model takes other facts for a part of its task."""
        if not (self.is_due and self.journal.state.folder and self._may_list(config)):
            return {}
        listing = _listing(self.folder, visibility_filter(config.policy), MAX_LISTING_BYTES // 3)
        return {"files": listing} if listing else {}

    def _may_list(self, config: CallConfig) -> bool:
        """Whether the model could see the project's file names for itself, without asking."""
        tools = (name for name in ("list_files", "search", "shell") if name in self.tools)
        return any(decide(Read(self.folder), config.policy, tool).action == "allow" for tool in tools)

    def _project(self, config: CallConfig, max_bytes: int) -> Iterator[tuple[str, str]]:
        state, may_show = self.journal.state, visibility_filter(config.policy)
        yield "folder", f"Working folder: {one_line(str(self.folder))}"
        if branch := location.branch(self.folder):
            yield "branch", f"Git {'commit' if location.is_detached(branch) else 'branch'}: {branch}"
        if not self.is_due:
            return
        # Once the model has changed files, git no longer tells the user's work from its own.
        # After a rewind to the start, all of it is from before the conversation.
        is_mixed = state.last_edit and any(e.kind in ("reply", "summary") for e in state.history.entries)
        if not is_mixed and _is_large_repository(self.folder):
            yield "uncommitted", _LATER
        elif status := state.uncommitted if is_mixed else _status(self.folder, may_show, max_bytes // 2):
            yield "uncommitted", status
        if "shell" in self.tools:
            yield "toolchain", _toolchain(self.folder, config, may_show)
        if listing := _listing(self.folder, may_show, max_bytes):
            yield "files", listing


def _records(facts: Facts, config: CallConfig, lead: str) -> list[Record]:
    if not facts:
        return []
    facts = {topic: config.redactor.redact(clean(text)) for topic, text in facts.items()}
    said = "\n".join(escape_tags(text) for topic, text in facts.items() if topic not in _QUOTED)
    quoted = "\n".join(text for topic, text in facts.items() if topic in _QUOTED)
    return [Record(ev.EnvironmentSent(notices.notice(said or lead, quoted)), md.EnvironmentSent(facts=facts))]


def _max_bytes(room: int | None) -> int:
    return MAX_LISTING_BYTES if room is None else min(MAX_LISTING_BYTES, room)


def _is_large_repository(folder: Path) -> bool:
    top = git_index.find_top(folder)
    try:
        return bool(top) and os.path.getsize(f"{git_index.git_folder(str(top))}/index") > LARGE_INDEX_BYTES
    except OSError:
        return False


def _shown(name: str) -> str:
    """Formats a file's name, which need not be UTF-8."""
    return one_line(clean(name))


def _check(check: Check, config: CallConfig) -> str:
    scope = f" (only after a change to {clip(' or '.join(check.paths), 200)})" if check.paths else ""
    # A secret that is cut in two is no longer recognised.
    return f"`{clip(config.redactor.redact(check.command), 200)}`{scope}"


def _sandbox(config: CallConfig, mode: str, has_project: bool) -> str:
    policy = config.policy
    if mode == "full-access" or policy.no_sandbox:
        return "Commands do not run in a sandbox."
    own = "the project" if has_project else "the working folder"
    writable = ", ".join([own, "/tmp", *map(str, policy.writable[:5])])
    if config.sandbox_config.settings.network:
        network = "The network is open."
    elif policy.confined:
        network = "There is no network."
    else:
        network = "Downloads and installs work: the user is asked about each new host."
    return f"Commands run in a sandbox, and can write only in: {writable}. Credentials are hidden. {network}"


def _status(folder: Path, may_show: Callable[[Path], bool], max_bytes: int) -> str | None:
    if not (top := git_index.find_top(folder)):
        return None
    try:
        changes = git_status.uncommitted(top, STATUS_SECONDS)
    except WorktreeError:
        return None
    # A repository may reach above the project, where `may_show` is false.
    shown = ((code, top / name, "/" * name.endswith("/")) for code, name in changes if may_show(top / name))
    lines = (f"{code} {_shown(os.path.relpath(path, folder))}{slash}" for code, path, slash in shown)
    kept = lines_within(islice(lines, MAX_STATUS_LINES), max_bytes)
    more = [f"and {len(changes) - len(kept):,} more"] if len(kept) < len(changes) else []
    return "\n".join([f"Uncommitted before you began:{'' if changes else ' nothing'}", *kept, *more])


def _toolchain(folder: Path, config: CallConfig, may_read: Callable[[Path], bool]) -> str:
    search_path = config.env.get("PATH", "")
    tools = build_tools.describe(folder, config.policy.root, search_path, may_read)
    found, lacking = build_tools.common_programs(search_path)
    parts = {"Toolchain": tools, "On PATH": found, "Not on PATH": lacking}
    return "\n".join(f"{label}: {', '.join(items)}" for label, items in parts.items() if items)


def _listing(folder: Path, may_show: Callable[[Path], bool], max_bytes: int) -> str | None:
    try:
        # Thirty bytes is a typical path, so a small window gets fewer levels and not half of the alphabet.
        found = outline(folder, min(MAX_LISTED, max_bytes // 30), may_show)
    except tree.TooLarge:
        return None
    lines = lines_within(map(_shown, found.names), max_bytes)
    more = ["and more"] if found.is_cut or len(lines) < len(found.names) else []
    return "\n".join(["Files:" if lines or more else "Files: none", *lines, *more])
