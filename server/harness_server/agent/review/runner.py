"""Runs a `/review` turn: delegates the diff to the reviewer, then reports its findings."""

import asyncio
from collections.abc import Awaitable, Callable
from importlib.resources import files
from itertools import islice
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from harness_protocol import events as ev
from harness_protocol.errors import HarnessError
from harness_protocol.values import CallDisplay, ReviewRequest
from harness_server.agent.gate import CallConfig
from harness_server.agent.subagents import findings
from harness_server.agent.tool_runner import ToolRunner
from harness_server.common.text import clip, escape_tags, plural
from harness_server.permissions.decide import may_show
from harness_server.providers.conversation import ModelClient
from harness_server.providers.outcome import BYTES_PER_TOKEN
from harness_server.state import transitions
from harness_server.state.journal import Decide
from harness_server.state.turn import Review
from harness_server.store import metadata as md
from harness_server.store.records import Record, new_id
from harness_server.tools.builtin import delegate
from harness_server.workspace import git_diff

ROLE = "reviewer"
MAX_DIFF_BYTES = 120_000
MAX_LEFT_OUT = 1000
_MAX_NAMES_BYTES = 8000


def compare(config: CallConfig, base: str | None, head: str | None, limit: int) -> git_diff.Comparison:
    """Makes a redacted diff without the files that the model could not read unasked. Does blocking I/O."""
    # `full-access` would let a secret file through, which a change to it is no reason to send.
    policy = replace(config.policy, mode="ask")
    # The old side may have a secret that is now only in git's history.
    config.redactor.refresh(history=True)
    changed = git_diff.changes(policy.root, base, head)
    found = git_diff.compare(
        policy.root, changed, limit, lambda path: may_show(path, policy), config.redactor.redact
    )
    return replace(found, left_out=dict(islice(found.left_out.items(), MAX_LEFT_OUT)))


class ReviewRunner(Struct, frozen=True):
    tool_runner: ToolRunner
    open_model: Callable[[], Awaitable[ModelClient]]

    async def next_records(self, review: Review) -> list[Record] | Decide:
        """Returns the call that starts the reviewer or, once that has its result, the end of the turn."""
        config = await self.tool_runner.call_config()
        if not review.result:
            await self.tool_runner.buffers.save([config.policy.root])
            window = (await self.open_model()).window
            # The reviewer needs most of its window for the code around the change.
            limit = min(MAX_DIFF_BYTES, window * BYTES_PER_TOKEN // 3) if window else MAX_DIFF_BYTES
            return [await asyncio.to_thread(_call, review.request, config, limit)]
        answer, title = await self._answer(review), config.redactor.redact(review.request.title)
        event = findings.build(answer, title, review.left_out, config.policy.root)
        return lambda state: [Record(event), *transitions.finish(state)]

    async def _answer(self, review: Review) -> str:
        """Returns the reviewer's validated answer. Without one it raises, lest that pass for no findings."""
        assert review.result
        child = await self.tool_runner.delegations.subagents.get(review.child_id) if review.child_id else None
        ended = child.state.report.stop if child else None
        if isinstance(ended, ev.TurnEnded) and ended.answer is not None and review.result.status == "ok":
            return ended.answer
        why = clip(review.result.output, 4000)
        if review.result.status == "ok":
            # A user's message has started another turn of the reviewer's, which had no schema.
            why = f"{findings.UNREADABLE} It said:\n{why}"
        raise HarnessError(f"The review did not finish. {why}", kind="review_failed")


def _call(request: ReviewRequest, config: CallConfig, limit: int) -> Record:
    found = compare(config, request.base, request.head, limit)
    if not found.shown and git_diff.TOO_LARGE not in found.left_out.values():
        reasons = "".join(f" {name}: {why}." for name, why in islice(found.left_out.items(), 10))
        raise HarnessError(f"There are no changes that can be reviewed.{reasons}", kind="no_changes")
    title = config.redactor.redact(request.title)
    arguments = {"role": ROLE, "task": _task(replace(request, title=title), found, config.policy.root)}
    display = CallDisplay("other", "Review", title, "collapsed")
    call = ev.ToolCall(new_id(), delegate.TOOL.name, arguments, by_daemon=True, display=display)
    return Record(call, md.ToolCall(review=found.left_out))


def _task(request: ReviewRequest, found: git_diff.Comparison, root: Path) -> str:
    where = "The files on disk are the new version."
    if request.head:
        where = (
            f"The files on disk may differ from it. `git show {request.head[:12]}:PATH` gives its version."
        )
    template = files(__package__).joinpath("task.txt").read_text("utf-8")
    parts = [template.format(title=request.title, root=root, where=where).strip()]
    if large := [name for name, why in found.left_out.items() if why == git_diff.TOO_LARGE]:
        ends = " ".join(commit[:12] for commit in (request.base, request.head) if commit)
        names = clip(msgspec.json.encode(large).decode(), _MAX_NAMES_BYTES)
        parts.append(
            f"{len(large)} more changed files did not fit in the diff. Look at those that matter, with "
            f"`git diff {ends} -- PATH`, or by reading them if they are new: {names}"
        )
    if others := len(found.left_out) - len(large):
        parts.append(f"Also changed, but not for you to read: {plural(others, 'file')}.")
    parts.append(f"<diff>\n{escape_tags(found.diff, 'diff')}</diff>")
    if request.instructions:
        parts.append(f"The user's instructions for this review:\n{request.instructions}")
    return "\n\n".join(parts)
