"""Records a session as a case that can be replayed with no model."""

import os
from collections.abc import Sequence
from typing import Any, cast

import msgspec

from harness import Client, Conflict, InvalidParams, Session
from harness_cli.common import all_events, redact
from harness_cli.evals.cases import FORMAT, Answer, Call, Case, CheckRun, Step, Turn
from harness_cli.evals.normalise import PathPlaceholders, map_strings
from harness_cli.evals.unattended import require_local
from harness_protocol import events as ev
from harness_protocol import methods as m
from harness_protocol.limits import MIB
from harness_protocol.params import PageProject, Where
from harness_protocol.results import ProjectFile
from harness_protocol.values import Check, Mode, Profile

MAX_PROJECT_BYTES = 10 * MIB


async def record(client: Client, session: Session) -> tuple[Case, dict[str, str]]:
    """Returns a session's case, and the reason for each file that the case leaves out."""
    require_local(client)
    info, log = await session.info(), [event async for event in all_events(session)]
    if info.status == "running" or info.stop_reason == "awaiting_human":
        raise Conflict("The session is still running. Record it when its turn has ended.", kind="busy")
    if reason := next(filter(None, map(_why_not_replayable, log)), None):
        raise InvalidParams(f"This session cannot be replayed, since {reason}. Record another.")
    if not (turns := [turn for turn in extract_turns(log) if turn.steps]):
        raise InvalidParams("This session has no reply from a model, so there is nothing to record.")
    created = next(event for event in log if isinstance(event, ev.SessionCreated))
    permissions = await client.call(m.PERMISSIONS_GET, Where(session_id=session.id))
    root, rules = permissions.root, permissions.rules
    files, left_out = await project_files(client, session)
    for turn in turns:
        attached = (os.path.relpath(os.path.join(info.folder or root, path), root) for path in turn.attached)
        turn.attached = tuple(path for path in attached if any(file.path == path for file in files))
    modes = _modes_used(log)
    case = Case(
        format=FORMAT,
        model=info.model,
        mode=cast(Mode, modes.pop() if (one_mode := len(modes) == 1) else "ask"),
        compare_approvals=one_mode and all(rule.action != "allow" for rule in rules),
        folder=os.path.relpath(info.folder or root, root),
        tools=created.tools,
        checks=_checks_run(log) if created.checks is None else created.checks,
        deny=tuple(rule.text for rule in rules if rule.action == "deny"),
        ask=tuple(rule.text for rule in rules if rule.action == "ask"),
        turns=turns,
        files={},
        changed={},
    )
    # The daemon has redacted the secrets in files, but not in what the user and the model wrote.
    fields = await _redact_strings(client, session, msgspec.to_builtins(case))
    fields["files"] = {file.path: file.before for file in files if file.before is not None}
    fields["executable"] = [file.path for file in files if file.executable]
    fields["changed"] = {file.path: file.after for file in files if file.changed}
    try:
        case = msgspec.convert(map_strings(fields, (await PathPlaceholders.of(client, root)).hide), Case)
    except msgspec.ValidationError as error:
        raise InvalidParams(f"This session does not fit a case: {error}. Record another.") from error
    return case, left_out


def extract_turns(log: Sequence[ev.Event]) -> list[Turn]:
    """Groups a session's events into a case's turns and steps. Steering messages are left out."""
    turns: list[Turn] = []
    messages: dict[str, ev.UserMessage] = {}
    calls: dict[str, Call] = {}
    for_hosts: set[str] = set()
    step, cut_text = Step(), ""
    for event in log:
        match event:
            case ev.UserMessage():
                messages[event.message_id] = event
            case ev.MessageDelivered() if not step.calls:
                message, cut_text = messages[event.message_id], ""
                attached = tuple(each.path for each in message.attachments)
                # A replay is bare, so it has no skill to expand. Its replies do not depend on the prompt.
                expand = bool(message.prompt) and message.text.split()[0] in ("/init", "/plan")
                turns.append(Turn(message.text or "(an image)", [], attached, message.careful, expand))
            case ev.AssistantMessage(incomplete=True):
                cut_text += event.text
            case ev.AssistantMessage():
                turns[-1].steps.append(
                    step := Step(cut_text + event.text, profile=cast(Profile, event.profile))
                )
                cut_text = ""
            case ev.ToolCall():
                calls[event.call_id] = Call(event.tool, event.arguments)
                if not event.by_daemon:
                    step.calls.append(calls[event.call_id])
            case ev.ApprovalRequested(running=str()):
                for_hosts.add(event.approval_id)
            case ev.ApprovalResolved() if event.approval_id not in for_hosts:
                allow = event.decision == "allow"
                calls[event.call_id].answer = Answer(allow, event.answer if allow else event.reason)
            case ev.ToolResult():
                calls[event.call_id].status, calls[event.call_id].output = event.status, event.output
            case ev.CheckResult():
                step.checks.append(CheckRun(event.name, event.passed, event.output))
    return turns


async def project_files(client: Client, session: Session) -> tuple[list[ProjectFile], dict[str, str]]:
    files: list[ProjectFile] = []
    left_out: dict[str, str] = {}
    cursor = None
    while True:
        page = await client.call(m.SESSION_PROJECT, PageProject(session.id, cursor))
        files, left_out = files + page.files, left_out | page.left_out
        if sum(len(file.before or "") + len(file.after or "") for file in files) > MAX_PROJECT_BYTES:
            raise InvalidParams(
                f"The project holds over {MAX_PROJECT_BYTES // MIB} MiB of text. "
                "List the bulk in its .gitignore.",
                kind="too_large",
            )
        if not (cursor := page.cursor):
            return files, left_out


def _why_not_replayable(event: ev.Event) -> str | None:
    match event:
        case ev.SessionForked():
            return "it is a fork, which does not know the files that it began with"
        case ev.SessionCreated(parent_id=str()) | ev.ToolStarted(child_id=str()):
            return "part of its work was done in another session, by a subagent or its parent"
        case ev.Undone():
            return "a turn of it was undone"
        case ev.Rewound():
            return "it was rewound"
        case ev.UserCommand(setup=True):
            return "`worktree.setup` ran in it, and a replay runs none"
        case ev.UserCommand():
            return "you ran a command of your own in it"
        case ev.ToolResult(status="cancelled" | "unknown"):
            return "one of its calls was cut off"
        case ev.HookResult() if event.decision != "pass":
            return "a hook stepped in, and a replay runs none"
        case ev.SessionCreated() if event.client_tools:
            return "a program gave it tools of its own"
        case ev.ToolResult() if event.tool.partition("__")[0] == "mcp":
            return "it used an MCP server, and a replay has none"
        case ev.Nudge(reason="schema"):
            return "an answer was sent back to fit a schema"
        case ev.ApprovalRequested(running=str()):
            return "one of its commands asked to reach a host, and a replay reaches none"
        case ev.ApprovalResolved() if event.edited:
            return "the user changed one of its edits before allowing it"
        case ev.ApprovalResolved(decision="stale" | "expired"):
            return f"one of its approvals ended as {event.decision}"
    return None


def _modes_used(log: Sequence[ev.Event]) -> set[str]:
    """Returns the permission modes that were in effect for the session's tool calls."""
    mode, used = "", set()
    for event in log:
        if isinstance(event, ev.SessionCreated | ev.SessionConfigured):
            mode = event.mode or mode
        elif isinstance(event, ev.ToolCall | ev.ToolResult):
            used.add(mode)
    return used or {mode}


def _checks_run(log: Sequence[ev.Event]) -> tuple[Check, ...]:
    """Returns the checks that ran, from the log, since the settings may have changed."""
    ran = {event.name: event.command for event in log if isinstance(event, ev.CheckStarted)}
    return tuple(Check(name, command) for name, command in ran.items())


async def _redact_strings(client: Client, session: Session, value: Any) -> Any:
    redacted: dict[str, str] = {}
    map_strings(value, lambda text: redacted.setdefault(text, ""))
    for text in redacted:
        redacted[text] = await redact(client, session.id, text)
    return map_strings(value, redacted.__getitem__)
