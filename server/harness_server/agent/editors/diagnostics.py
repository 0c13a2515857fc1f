"""Tells the model of the errors that editors' language servers have found since its edits."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from harness_protocol import events as ev
from harness_protocol.editors import Diagnostic
from harness_protocol.errors import HarnessError
from harness_server.agent.editors.buffers import Buffers
from harness_server.agent.gate import CallConfig
from harness_server.common.file_list import readable_list
from harness_server.common.text import clean, clip, plural
from harness_server.permissions.decide import may_show
from harness_server.store import metadata as md
from harness_server.store.records import Record

MAX_SHOWN = 20
MAX_MESSAGE = 400


class Diagnostics(Struct):
    _buffers: Buffers
    _folder: Path
    _call_config: Callable[[], Awaitable[CallConfig]]
    # The errors that the model knows of, without their lines, which move.
    _sent: set[tuple[str, str]] = field(default_factory=set)
    _reported: set[tuple[str, str]] = field(default_factory=set)

    async def pending_records(self) -> list[Record]:
        if not self._buffers.changed:
            self._reported = set()
            return []
        answers = await self._buffers.ask("diagnose", self._buffers.changed)
        found = [each for _, answer in answers.given for each in answer.diagnostics]
        self._reported = set(map(_key, found)) | (self._sent if answers.missing else set())
        if not (new := [each for each in found if _key(each) not in self._sent]):
            return []
        try:
            config = await self._call_config()
        except HarnessError:
            # Broken settings may hide a read rule. The model's next call reports them.
            return []
        return await asyncio.to_thread(self._records, new, config)

    def mark_sent(self) -> None:
        self._sent = self._reported

    def _records(self, found: Sequence[Diagnostic], config: CallConfig) -> list[Record]:
        # A message can quote its file, and `full-access` would let a secret file's through.
        policy = replace(config.policy, mode="ask")
        real = {replace(each, path=os.path.realpath(each.path)) for each in found if "\0" not in each.path}
        folders = (policy.root, *policy.added)
        ours = [each for each in real if any(Path(each.path).is_relative_to(top) for top in folders)]
        shown = [each for each in ours if may_show(Path(each.path), policy)]
        if not shown:
            return []
        shown.sort(key=lambda each: (each.path not in self._buffers.changed, each.path, each.line))
        lines = [self._line(each, config) for each in shown[:MAX_SHOWN]]
        lines += [f"[and {len(shown) - MAX_SHOWN} more]"] if len(shown) > MAX_SHOWN else []
        errors = plural(len(shown), "new error")
        files = readable_list(list(dict.fromkeys(clean(each.path) for each in shown)), self._folder)
        notice = (
            f"The user's editor reports {errors} since your changes. Fix those that you caused, "
            "unless a change that you have yet to make will."
        )
        nudge = ev.Nudge("diagnostics", f"The model was sent {errors} from the editor, in {files}.")
        return [Record(nudge, md.Nudge(notice=notice, quoted="\n".join(lines)))]

    def _line(self, found: Diagnostic, config: CallConfig) -> str:
        source = f" ({found.source})" if found.source else ""
        # Redacted before it is cut, since a cut can split a secret.
        message = " ".join(config.redactor.redact(clean(found.message + source)).split())
        return (
            f"{readable_list([clean(found.path)], self._folder)}:{found.line}: {clip(message, MAX_MESSAGE)}"
        )


def _key(found: Diagnostic) -> tuple[str, str]:
    return found.path, found.message
