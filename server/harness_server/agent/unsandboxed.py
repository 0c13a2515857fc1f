"""Asks for approval before a check or a hook runs model-written code outside the sandbox.

The request is a tool call that the daemon adds to the turn, so it passes the gate like any other.
"""

import asyncio
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct, structs

from harness_protocol import events as ev
from harness_protocol.values import CallDisplay, Check, Hook, Preview
from harness_server.agent.gate import CallConfig
from harness_server.common.text import clean, clip
from harness_server.permissions.access import Unsandboxed
from harness_server.script_trust import references, review
from harness_server.script_trust.references import References
from harness_server.script_trust.trust import ScriptTrust
from harness_server.state.journal import Journal
from harness_server.store.records import Record, digest, new_id
from harness_server.tools.tool import MAX_SUBJECT, Context, Output, Proposal, Tool

CHECKS = f"{review.RULE}.checks"
_TITLE = "Run the model's code outside the sandbox"
_EDITED_CODE = "it runs the project's code, which a model has edited"

# `asked` means that approval was requested. The loop retries the check or hook once the user has answered.
Consent = Literal["given", "asked", "refused"]


class Arguments(Struct, frozen=True):
    command: str
    # The allow rule that would skip this approval.
    rule: str
    # The hook's event, or the checks' names.
    name: str


class UnsandboxedRuns:
    def __init__(self, journal: Journal, trust: ScriptTrust, project: Path) -> None:
        self._journal, self._trust, self._project = journal, trust, project
        # A turn that is open when the session loads may have been interrupted before its edits were recorded.
        self._noted = 0 if journal.state.turn else journal.state.last_edit

    async def consent_for_checks(self, checks: Sequence[Check], config: CallConfig) -> Consent:
        """Gets the user's consent to run checks unsandboxed. One answer covers all, until the turn ends."""
        if review.is_allowed(CHECKS, config.policy):
            return "given"
        command = "\n".join(check.command.strip() for check in checks)
        request = Arguments(command, CHECKS, ", ".join(check.name for check in checks))
        return self._answer(CHECKS) or await self._ask(request)

    async def consent_for_hook(self, hook: Hook, config: CallConfig, *, may_ask: bool = True) -> Consent:
        """Gets the user's consent to run a hook unsandboxed, if a model has changed the code that it runs."""
        rule = f"{review.RULE}.hook-{digest(hook.command.encode())[:8]}"
        if review.is_allowed(rule, config.policy):
            return "given"
        answer = self._answer(rule)

        def is_trusted() -> bool:
            found = hook_references(hook.command, config.policy.root, config.env)
            if not found.runs_project:
                return not self._trust.changed(found.scripts)
            self.note_edits()
            if answer == "given":
                # The user let this hook run the turn's code, so later edits need no new approval.
                self._trust.approve(self._trust.changed(found.scripts))
                self._trust.mark_edits_reviewed(self._project, rule)
            changed = self._trust.changed(found.scripts)
            return not changed and not self._trust.has_unreviewed_edits(self._project, rule)

        if await asyncio.to_thread(is_trusted):
            return "given"
        if answer == "refused" or not may_ask:
            return "refused"
        return await self._ask(Arguments(hook.command, rule, hook.event))

    def note_edits(self) -> None:
        """Records, for every session's hooks, that the model has edited the project. Does blocking I/O."""
        if (latest := self._journal.state.last_edit) > self._noted:
            self._trust.note_edits(self._project)
            self._noted = latest

    def tool(self, request: Arguments, config: CallConfig) -> Tool[Arguments]:
        """Builds the tool that asks for consent, from the scripts' current contents. Does blocking I/O."""
        root, found = config.policy.root, References((), runs_project=True)
        if request.rule != CHECKS:
            found = hook_references(request.command, root, config.env)
        changed = self._trust.changed(found.scripts)
        if request.rule == CHECKS:
            problem = config.policy.no_sandbox
            reason = f"the checks ({request.name}) run the model's code, and no sandbox works here: {problem}"
        else:
            command = clip(" ".join(request.command.split()), 200)
            why = review.describe_changes(changed, root) if changed else _EDITED_CODE
            reason = f"the {request.name} hook `{command}` runs outside the sandbox, and {why}"
        if found.runs_project:
            reason += ". An answer holds until the turn ends"

        def propose(_: Arguments, context: Context) -> Proposal:
            text = review.diff(changed, self._trust, root, context.redactor) if changed else request.command
            preview = Preview("diff" if changed else "command", text, cwd=clean(str(root)))
            # The digests make an approval stale if a script changes again.
            return Proposal(preview, " ".join(each.digest for each in changed), title=_TITLE)

        async def run(_: Arguments, context: Context) -> Output:
            await asyncio.to_thread(self._trust.approve, changed)
            return Output("Allowed to run outside the sandbox.")

        return Tool(review.RULE, "", Arguments, lambda *_: Unsandboxed(reason, request.rule), propose, run)

    def _answer(self, rule: str) -> Consent | None:
        turn = self._journal.state.turn
        allowed = turn.unsandboxed.get(rule) if turn else None
        return None if allowed is None else "given" if allowed else "refused"

    async def _ask(self, request: Arguments) -> Consent:
        subject = clip(request.command, MAX_SUBJECT)
        display = CallDisplay("other", "Run outside the sandbox:", subject, "collapsed")
        call = ev.ToolCall(new_id(), review.RULE, structs.asdict(request), by_daemon=True, display=display)
        await self._journal.record([Record(call)])
        return "asked"


def hook_references(command: str, root: Path, env: Mapping[str, str]) -> References:
    """Finds the scripts that a hook's command runs, and whether it runs project code. Does blocking I/O."""
    return references.find(command, root, {**env, "CLAUDE_PROJECT_DIR": "."})
