"""A session's commits and pushes: their previews, and running one at a time with its result in the log."""

import asyncio
import os
import tempfile
from collections.abc import Awaitable, Callable, Collection
from functools import partial
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from harness_protocol import events as ev
from harness_protocol.errors import Conflict, InvalidParams
from harness_protocol.shipping import (
    GIT_ITEM,
    ChooseBranch,
    ChooseFiles,
    Commit,
    CommitPreview,
    Push,
    PushPreview,
)
from harness_protocol.values import Actor
from harness_server.agent import location_guard
from harness_server.agent.gate import CallConfig
from harness_server.common.text import clean, clip
from harness_server.permissions.decide import may_show
from harness_server.sessions.changes.actions import SessionChanges
from harness_server.sessions.shipping import checkout, commit, consent, proposal, push, selection
from harness_server.sessions.shipping.checkout import Repository
from harness_server.sessions.shipping.push import Outgoing
from harness_server.sessions.shipping.runner import GitFailed, GitRunner
from harness_server.store import metadata as md
from harness_server.store.records import Record, digest
from harness_server.workspace import git_diff

MAX_DIFF = 400_000
MAX_OUTPUT_FOR_MODEL = 4000
_HAS_SECRETS = "A chosen file holds a secret. It is hidden here, but the commit will have the real value."


class _Plan(Struct, frozen=True):
    config: CallConfig
    repo: Repository
    consent: consent.Consent
    version: str


class Shipping:
    def __init__(self, changes: SessionChanges) -> None:
        self._changes = changes
        self._log, self._services = changes.log, changes.services
        self._running: asyncio.Task[ev.GitResult] | None = None
        self._key: str | None = None
        self._stop = asyncio.Event()

    @property
    def busy(self) -> bool:
        return bool(self._running and not self._running.done())

    async def wait(self) -> None:
        if self._running and self.busy:
            await asyncio.wait([self._running])

    async def stop(self) -> None:
        self._stop.set()
        await self.wait()

    async def preview_commit(self, wanted: ChooseFiles) -> CommitPreview:
        self._require_not_running()
        await self._changes.flush_if_idle()
        plan, found = await self._plan_commit(wanted.paths, wanted.new_branch)
        redactor, policy = plan.config.redactor, replace(plan.config.policy, mode="ask")
        tree, warnings = self._changes.config.worktree, dict.fromkeys(found.warnings)

        def redact(text: str) -> str:
            if (hidden := redactor.redact(text)) != text:
                warnings[_HAS_SECRETS] = None
            return hidden

        def is_shown(path: Path) -> bool:
            return may_show(tree.path / path.relative_to(found.folder) if tree else path, policy)

        await asyncio.to_thread(redactor.refresh, history=True)
        shown = await asyncio.to_thread(
            git_diff.compare, found.folder, found.chosen, MAX_DIFF, is_shown, redact
        )
        branch, kept = found.branch and clean(found.branch), self._log.state.commit_message
        return CommitPreview(
            branch,
            found.files,
            shown.diff,
            shown.left_out,
            list(warnings),
            plan.consent.question,
            kept,
            plan.version,
        )

    async def propose_message(self, wanted: ChooseFiles) -> str:
        preview, config = await self.preview_commit(wanted), self._changes.config
        if not preview.chosen:
            raise InvalidParams("Choose at least one file first.")
        call_config, repo = await self._open()
        recent = await asyncio.to_thread(proposal.recent_messages, repo)
        model = await config.open_model(self._services.settings.load().settings)
        return await proposal.propose(model, self._log, preview, recent, call_config.redactor)

    async def commit(self, wanted: Commit, by: Actor) -> ev.GitResult:
        if not wanted.message.strip() or "\0" in wanted.message or not wanted.paths:
            raise InvalidParams("A commit needs at least one file, and a message of plain text.")

        async def checked() -> tuple[_Plan, selection.Selection]:
            plan, found = await self._plan_commit(wanted.paths, bool(wanted.branch))
            if plan.version != wanted.version or not found.chosen:
                raise Conflict(
                    "The files or the branch changed after they were shown. Look again.", kind="stale"
                )
            return plan, found

        async def work() -> ev.GitResult:
            plan, found = await checked()
            if wanted.branch:
                await asyncio.to_thread(commit.require_new_branch, plan.repo, wanted.branch)
            message = plan.config.redactor.redact(wanted.message)
            failed = ev.GitResult(
                "branch" if wanted.branch else "commit", "failed", "", commit_message=message, by=by
            )
            return await self._run(
                plan,
                wanted,
                failed,
                lambda runner: commit.commit(
                    runner, plan.repo, found, wanted.message, wanted.branch, checked
                ),
            )

        return await self._once(wanted.key, work)

    async def preview_push(self, wanted: ChooseBranch) -> PushPreview:
        self._require_not_running()
        plan, found = await self._plan_push(wanted.branch or self._log.state.worktree_branch, wanted.remote)
        redact = plan.config.redactor.redact
        named = await asyncio.to_thread(lambda: list(map(redact, push.subjects(plan.repo, found))))
        return PushPreview(
            found.remote,
            redact(found.address),
            found.branch,
            named,
            len(found.commits),
            found.is_new,
            found.remotes,
            plan.consent.question,
            plan.version,
        )

    async def push(self, wanted: Push, by: Actor) -> ev.GitResult:
        async def work() -> ev.GitResult:
            plan, found = await self._plan_push(wanted.branch, wanted.remote)
            if plan.version != wanted.version:
                raise Conflict(
                    "The branch or the remote changed after it was shown. Look again.", kind="stale"
                )
            failed = ev.GitResult("push", "failed", "", by=by)
            return await self._run(plan, wanted, failed, lambda runner: push.push(runner, plan.repo, found))

        return await self._once(wanted.key, work)

    async def _open(self) -> tuple[CallConfig, Repository]:
        await self._changes.agent.location.require_folder()
        config = self._changes.config
        call_config = await config.call_config()
        folder = config.worktree.origin if config.worktree else config.root
        return call_config, await asyncio.to_thread(checkout.find, folder, call_config.env)

    async def _plan_commit(
        self, paths: Collection[str] | None, new_branch: bool
    ) -> tuple[_Plan, selection.Selection]:
        tree, changes = self._changes.config.worktree, self._log.state.file_changes.copy()
        if new_branch and not tree:
            raise InvalidParams(
                "This session has no worktree to make a branch of. Commit its changes instead.",
                kind="no_worktree",
            )
        config, repo = await self._open()

        def plan() -> tuple[_Plan, selection.Selection]:
            if tree and new_branch:
                found = selection.in_worktree(repo, tree, paths)
            else:
                top = tree.path if tree else repo.top
                steps = {os.path.relpath(path, top): each for path, each in changes.steps(None).items()}
                found = selection.in_project(
                    repo, steps, self._services.checkpoints, paths, accepted_only=bool(tree)
                )
            asked = consent.needed(
                repo, found.folder, consent.COMMIT_HOOKS, config, self._services.script_trust
            )
            return _Plan(config, repo, asked, _version(found.fingerprint(), asked)), found

        try:
            return await asyncio.to_thread(plan)
        except OSError as error:
            raise Conflict(clean(f"Cannot read {error.filename}: {error.strerror}."), kind="git") from error

    async def _plan_push(self, branch: str | None, remote: str | None) -> tuple[_Plan, Outgoing]:
        config, repo = await self._open()
        found = await asyncio.to_thread(push.outgoing, repo, branch, remote)
        asked = await asyncio.to_thread(
            consent.needed,
            repo,
            repo.top,
            consent.PUSH_HOOKS,
            config,
            self._services.script_trust,
            found.urls,
        )
        return _Plan(config, repo, asked, _version(found, asked)), found

    def _require_not_running(self) -> None:
        if self.busy:
            raise Conflict("A commit or push is running. Wait for it, or stop it.", kind="git_running")

    async def _once(self, key: str | None, work: Callable[[], Awaitable[ev.GitResult]]) -> ev.GitResult:
        """Runs `work`, unless a call with this key has: then the result is that call's."""

        async def run() -> ev.GitResult:
            stored = key and await self._services.store.event_with_key(
                self._log.info.session_id, f"git {key}"
            )
            if isinstance(stored, ev.GitResult):
                return stored
            state = self._log.state
            if state.has_work or (state.turn and state.turn.delegated):
                raise Conflict("The session is working. Wait for it, or cancel it first.", kind="busy")
            if self._changes.tree:
                await self._changes.tree.require_idle()
            return await work()

        if not (self._running and self.busy and key and key == self._key):
            self._require_not_running()
            self._key, self._stop = key, asyncio.Event()
            self._running = asyncio.create_task(run())
        # Shielded, so that a client which disconnects neither stops git nor keeps its result out of the log.
        return await asyncio.shield(self._running)

    async def _run(
        self,
        plan: _Plan,
        wanted: Commit | Push,
        failed: ev.GitResult,
        work: Callable[[GitRunner], Awaitable[ev.GitResult]],
    ) -> ev.GitResult:
        state, services, redactor = self._log.state, self._services, plan.config.redactor
        plan.consent.require(wanted.allow_unsandboxed)
        before = await asyncio.to_thread(location_guard.observe, state)
        (private := services.pipes(self._log.info.session_id)).mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=private, ignore_cleanup_errors=True) as temp:
            send = partial(services.broadcaster.delta, self._log.info.session_id, GIT_ITEM)
            runner = GitRunner(
                services.reaper, Path(temp), redactor, self._stop, partial(send, "tool_output")
            )
            try:
                result = await work(runner)
            except GitFailed as error:
                result = replace(
                    failed, status="stopped" if runner.stopped else "failed", message=error.message
                )
            finally:
                if runner.output:
                    send("discard", "")
        await asyncio.to_thread(services.script_trust.approve, plan.consent.scripts)
        result = replace(
            result, message=redactor.redact(result.message), output=runner.output.strip(), by=failed.by
        )
        # A commit moves a detached HEAD, which a paused turn must not take for a switch of branch.
        location = await asyncio.to_thread(location_guard.changed_since, state, before)
        quoted = clip(f"{result.message}\n{result.output}".strip(), MAX_OUTPUT_FOR_MODEL)
        meta = md.GitResult(
            notice="For your information, the user ran git.", quoted=quoted, location=location
        )
        (event,) = await self._log.write([Record(result, meta, key=wanted.key and f"git {wanted.key}")])
        assert isinstance(event, ev.GitResult)
        return event


def _version(shown: object, asked: consent.Consent) -> str:
    return digest(ascii((shown, asked.fingerprint)).encode())
