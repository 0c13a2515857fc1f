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
        turn, offered = self.journal.state.turn, self.runner.tools.offered
        if not (turn and turn.attachments_due and _READ in offered) or _reads_are_hooked(config):
            return []
        if not (names := named_paths(turn.task)):
            return []
        left = MAX_BYTES if room is None else min(MAX_BYTES, room * BYTES_PER_TOKEN // 2)
        # `full-access` would let a secret file through, which a mere mention is no reason to send.
        cautious = replace(config, policy=replace(config.policy, mode="ask"))
        files, seen, touched = list[Attachment](), dict[str, str](), list[str]()
        for name in await asyncio.to_thread(self._unread_text_files, names, config.policy.root):
            call = OpenCall(new_id(), Call("", _READ, {"path": name}))
            if len(files) == MAX_FILES or not await self.runner.runs_without_approval(call, cautious):
                continue
            result, meta, _ = await self.runner.run_for_user(call.id, _READ, call.request.arguments)
            if result.status == "ok" and not result.images and (size := len(result.output.encode())) <= left:
                left -= size
                files.append(Attachment(name, result.output))
                seen |= meta.seen or {}
                touched += meta.touched
        meta_of_all = md.FilesAttached(seen=seen, touched=tuple(touched))
        return [Record(ev.FilesAttached(tuple(files)), meta_of_all)] if files else []

    def _unread_text_files(self, names: list[str], root: Path) -> list[str]:
        """Keeps the names of the project's small text files, unless the model has them as they are now."""
        seen, by_path = self.journal.state.seen, dict[str, str]()
        for name in names:
            path = os.path.realpath(self.runner.folder / name)
            if not (Path(path).is_relative_to(root) and os.path.isfile(path)):
                continue
            if (path not in seen or content.differs(path, seen[path])) and _is_small_text(path):
                by_path.setdefault(path, name)
        return list(by_path.values())


def _reads_are_hooked(config: CallConfig) -> bool:
    """Whether a hook watches reads. It must see each one, so the model is left to make them."""
    names = (_READ, *read_file.TOOL.hook_names)
    return any("ToolUse" in each.hook.event and each.matches(names) for each in config.hooks)


def _is_small_text(path: str) -> bool:
    try:
        data = read_at_most(path, MAX_FILE_BYTES)
    except OSError:
        return False
    return not content.is_binary(data) and not data.startswith(b"%PDF-")
