"""Attaches the project's files that a message names by path, which saves the model a step."""

import asyncio
import os
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from harness_protocol import events as ev
from harness_protocol.values import Attachment
from harness_server.agent.gate import CallConfig
from harness_server.agent.tool_runner import ToolRunner
from harness_server.common.named_paths import named_paths
from harness_server.common.safe_files import read_at_most
from harness_server.providers.conversation import Call
from harness_server.providers.outcome import BYTES_PER_TOKEN
from harness_server.state.journal import Journal
from harness_server.state.turn import OpenCall
from harness_server.store import metadata as md
from harness_server.store.records import Record, new_id
from harness_server.tools.builtin import read_file
from harness_server.tools.files import content

MAX_FILES = 8
MAX_FILE_BYTES = 20_000
MAX_BYTES = 40_000
_READ = read_file.TOOL.name


class NamedFiles(Struct, frozen=True):
    journal: Journal
    runner: ToolRunner

    async def pending_records(self, config: CallConfig, room: int | None) -> list[Record]:
        """Returns a record with the files that the model could read unasked, in half of `room` tokens."""
        turn = self.journal.state.turn
        if not (turn and (names := named_paths("\n".join(turn.attachments_due)))):
            return []
        left = MAX_BYTES if room is None else min(MAX_BYTES, room * BYTES_PER_TOKEN // 2)
        files, seen, touched = list[Attachment](), dict[str, str](), list[str]()
        for name in (await asyncio.to_thread(self._unread, names))[: 2 * MAX_FILES]:
            found = await self.read(name, config) if len(files) < MAX_FILES else None
            if found and (size := len(found[0].text.encode())) <= left:
                left -= size
                files.append(found[0])
                seen |= found[1].seen or {}
                touched += found[1].touched
        meta = md.FilesAttached(seen=seen, touched=tuple(touched))
        return [Record(ev.FilesAttached(tuple(files)), meta)] if files else []

    async def read(self, name: str, config: CallConfig) -> tuple[Attachment, md.ToolResult] | None:
        """Reads a small text file of the project's, if the model's own read would need no one's consent."""
        if _READ not in self.runner.tools.offered or _reads_are_hooked(config):
            return None
        if not await asyncio.to_thread(_is_small_text, self.runner.folder / name, config.policy.root):
            return None
        call = OpenCall(new_id(), Call("", _READ, {"path": name}))
        # `full-access` or an allow rule would let a secret file through, on a mere mention.
        rules = tuple(rule for rule in config.policy.rules if rule.action != "allow")
        cautious = replace(config, policy=replace(config.policy, mode="ask", rules=rules))
        if not await self.runner.runs_without_approval(call, cautious):
            return None
        result, meta, _ = await self.runner.run_for_user(call.id, _READ, call.request.arguments)
        return (Attachment(name, result.output), meta) if result.status == "ok" else None

    def _unread(self, names: list[str]) -> list[str]:
        """Keeps one name for each file that exists, unless the model has the file as it is now."""
        seen, by_path = self.journal.state.seen, dict[str, str]()
        for name in names:
            path = os.path.realpath(self.runner.folder / name)
            if os.path.isfile(path) and (path not in seen or content.differs(path, seen[path])):
                by_path.setdefault(path, name)
        return list(by_path.values())


def _reads_are_hooked(config: CallConfig) -> bool:
    """Whether a hook watches reads. It must see each one, so the model is left to make them."""
    names = (_READ, *read_file.TOOL.hook_names)
    return any("ToolUse" in each.hook.event and each.matches(names) for each in config.hooks)


def _is_small_text(path: Path, root: Path) -> bool:
    real = Path(os.path.realpath(path))
    if not (real.is_relative_to(root) and os.path.isfile(real)):
        return False
    try:
        data = read_at_most(str(real), MAX_FILE_BYTES)
    except OSError:
        return False
    return not content.is_binary(data) and not data.startswith(b"%PDF-")
