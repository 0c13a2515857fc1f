"""Sends the model the list of skills at a session's start, after a compaction, and when the list changes."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from harness_protocol import events as ev
from harness_server.agent.gate import CallConfig
from harness_server.instructions.place import Place
from harness_server.skills import discovery, index, sources
from harness_server.skills.discovery import Catalog
from harness_server.skills.skill import TOOL_NAME
from harness_server.state.journal import Journal
from harness_server.store import metadata as md
from harness_server.store.records import Record, digest

MAX_LIST_BYTES = 8000
MAX_WARNINGS = 5
_MAX_NAMED = 10
_FIRST = "These skills are on offer. When one fits the task, load it with the skill tool, and follow it."
_CHANGED = "These skills are new or have changed. When one fits the task, load it with the skill tool."
_GONE = "(This skill is gone.)"
# The most that the text around the list takes, apart from the names of loaded skills.
_FRAME_BYTES = 250


class SkillIndex(Struct):
    journal: Journal
    offered: bool
    folder: Path
    place: Place
    call_config: Callable[[], Awaitable[CallConfig]]
    # The last catalog, and the triggers that it was found with, to tell cheaply whether a touch changes it.
    _last: tuple[Catalog, list[str]] | None = None

    async def pending_records(self, room: int | None = None, touched: Collection[str] = ()) -> list[Record]:
        """Lists new or changed skills in about a third of `room` tokens, and warns of broken ones.

        `touched` are the paths that the session has touched since the model's last reply.
        """
        known, paths = self.journal.state.skills, sorted(touched)
        if self.journal.state.bare or not (known.due or paths):
            return []
        if not await asyncio.to_thread(self.may_have_changed, paths):
            return []
        config = await self.call_config()
        max_bytes = MAX_LIST_BYTES if room is None else min(MAX_LIST_BYTES, room - _FRAME_BYTES)

        def gather() -> list[Record]:
            catalog = discovery.discover(
                self.folder, replace(config.policy, touched=(*known.triggers, *paths))
            )
            new = [path for path in dict.fromkeys(catalog.triggers) if path not in known.triggers]
            self._last = catalog, [*known.triggers, *new]
            return [*self._warnings(catalog), *self._listing(catalog, config, max_bytes, new)]

        return await asyncio.to_thread(gather)

    def may_have_changed(self, touched: list[str]) -> bool:
        """Whether the list may differ from what was sent, judged cheaply. Does blocking I/O."""
        known, place = self.journal.state.skills, self.place
        root = place.root or self.folder
        if not known.due and self._last and self._last[1] == known.triggers:
            return self._last[0].grows_with(self.folder, root, touched)
        if known.sent or known.triggers or sources.of_packages(self.folder, root, touched):
            return True
        homes = place.home, place.user_home, place.agent_folders
        return self.offered and bool(sources.standing(self.folder, root, *homes))

    def _warnings(self, catalog: Catalog) -> list[Record]:
        broken = [f"{each.path} is left out: {each.reason}." for each in catalog.left_out if each.broken]
        if len(broken) > MAX_WARNINGS:
            more = len(broken) - MAX_WARNINGS
            broken[MAX_WARNINGS:] = [f"More skills or commands are left out ({more}): see `harness skills`."]
        warned = self.journal.state.skills.warned
        return [Record(ev.Warned(each, kind="skill_unusable")) for each in broken if each not in warned]

    def _listing(
        self, catalog: Catalog, config: CallConfig, max_bytes: int, triggers: list[str]
    ) -> list[Record]:
        known, denied = self.journal.state.skills, config.policy.tool_rule("deny", TOOL_NAME)
        # A skill's own restriction ends with the turn, so it does not withdraw the list.
        offered = catalog.offered() if self.offered and (not denied or denied.model_only) else {}
        digests = {name: digest(text.encode())[:12] for name, text in offered.items()}
        changed = (name for name in offered if known.sent.get(name) != digests[name])
        updates = {name: config.redactor.redact(offered[name]) for name in changed}
        lines = index.format_lines(updates, max_bytes)
        names, gone = tuple(updates)[: len(lines)], [name for name in known.sent if name not in offered]
        lines += [f"- {name}: {_GONE}" for name in gone[:_MAX_NAMED]]
        if not lines:
            # A package may have only commands for the user, which must outlast the touch too.
            quiet = md.SkillsListed(skills=known.sent, triggers=tuple(triggers))
            return [Record(ev.SkillsListed((), len(catalog.skills)), quiet)] if triggers else []
        words = _CHANGED if known.sent else _FIRST
        if len(names) < len(updates):
            words += f' There are {len(updates) - len(names)} more, which skill(name="?") lists.'
        if not known.sent and (earlier := [name for name in known.loaded if name in offered]):
            words += f" Load these again if you still need their text: {', '.join(earlier[-_MAX_NAMED:])}."
        meta = md.SkillsListed(
            notice=words, quoted="\n".join(lines), skills=digests, triggers=tuple(triggers)
        )
        return [Record(ev.SkillsListed(names, len(offered)), meta)]
