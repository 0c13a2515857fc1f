"""Slash commands that set how turns run, and show their context, cost and trace."""

from typing import cast, get_args

from harness import InvalidParams
from harness.formatting import MODE_DESCRIPTIONS, format_usage, step_line
from harness_cli.chat.chat import Chat
from harness_cli.chat.paint import paint
from harness_cli.chat.wrapping import wrap
from harness_cli.output.listings import show_context
from harness_cli.traces.render import select_turn, show_trace
from harness_protocol import methods
from harness_protocol.params import InSession, ListModels
from harness_protocol.values import Effort, Mode


async def model(chat: Chat, name: str) -> None:
    """Change this session's model"""
    if not name:
        current = (await chat.session.info()).model
        provider = current.partition("/")[0]
        listed = await chat.client.call(methods.MODEL_LIST, ListModels(chat.client.env, provider))
        if not listed.models:
            raise InvalidParams(f"{provider} lists no models. Name one: /model provider/model")
        names = [each.model for each in listed.models]
        names = names if current in names else [current, *names]
        name = await chat.pick("Models", {each: each for each in names}, current) or ""
    if name:
        await chat.session.configure(model=name)
        if (await chat.session.info()).stop_reason == "model_unavailable":
            await chat.session.resume()


async def mode(chat: Chat, name: str) -> None:
    """Change what runs without asking"""
    if chosen := name or await chat.pick(
        "Modes",
        {mode: f"{mode:14}{description}" for mode, description in MODE_DESCRIPTIONS.items()},
        (await chat.session.info()).mode,
    ):
        await chat.session.configure(mode=cast(Mode, chosen))


async def effort(chat: Chat, name: str) -> None:
    """Change how hard the model thinks"""
    current = (await chat.session.info()).effort
    # Until an effort is chosen there is none, and Enter must not set one.
    levels = ({} if current else {"default": "default"}) | {level: level for level in get_args(Effort)}
    if chosen := name or await chat.pick("Effort", levels, current or "default"):
        if chosen == "default" and not current:
            return
        await chat.session.configure(effort=cast(Effort, chosen))


async def plan(chat: Chat, task: str) -> None:
    """Plan a task first; or show the plan"""
    if task:
        await chat.send(f"/plan {task}", "queue", typed=task, expand=True)
        return
    rows = [paint(step_line(n, step)) for n, step in enumerate((await chat.session.plan()).steps, 1)]
    if rows:
        chat.transcript.block(wrap(rows))
        return
    await chat.session.configure(mode="plan")
    chat.transcript.note("There is no plan yet. Say what to plan; shift+tab leaves plan mode.")


async def go(chat: Chat, _: str) -> None:
    """Resume a paused turn"""
    await chat.session.resume()


async def compact(chat: Chat, _: str) -> None:
    """Summarise the conversation to free up context"""
    await chat.client.call(methods.SESSION_COMPACT, InSession(chat.session.id))


async def context(chat: Chat, _: str) -> None:
    """Show what fills the context window"""
    use = await chat.session.context()
    with chat.display.capture(chat.transcript.block):
        show_context(use)


async def cost(chat: Chat, _: str) -> None:
    """Show tokens and cost"""
    chat.transcript.block([paint(format_usage(await chat.session.info()))])


async def trace(chat: Chat, which: str) -> None:
    """Show each step's time and cost; /trace all"""
    if which not in ("", "all") and not (which.isdecimal() and len(which) < 10):
        raise InvalidParams("/trace takes `all`, a turn's number, or nothing.")
    found = select_turn(await chat.session.trace(), int(which) if which.isdecimal() else None)
    with chat.display.capture(chat.transcript.block):
        show_trace(found, whole=bool(which))
