"""Runs the hooks that no turn waits for: `Notification` when a person is needed, and `SessionEnd`."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

from harness_protocol import events as ev
from harness_server.agent.hooks.runner import HookRunner
from harness_server.hooks.matching import ActiveHook, next_due

IDLE_SECONDS = 60
# A client that reconnects, or a script between two turns, has not left.
LEFT_SECONDS = 3
# How long `SessionEnd` hooks may hold up a deletion or the daemon's stop.
END_SECONDS = 3


class LifecycleHooks:
    """Follows one session's commits. Only a new event starts a notification, so a restart repeats none."""

    def __init__(self, hooks: HookRunner, is_watched: Callable[[], bool]) -> None:
        self._hooks, self._executor, self._state = hooks, hooks.executor, hooks.journal.state
        self._is_watched = is_watched
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._ending = asyncio.Lock()
        self._closed = False

    @property
    def running(self) -> bool:
        return bool(self._executor.tasks)

    def on_commit(self, events: Sequence[ev.Event]) -> None:
        if self._state.parent_id or self._closed:
            return
        for event in events:
            match event:
                case (ev.ApprovalRequested() as request) | ev.ChildApproval(
                    event=ev.ApprovalRequested() as request
                ):
                    if request.choices is None:
                        kind, message = (
                            "permission_prompt",
                            f"Harness needs your permission to use {request.tool}",
                        )
                    else:
                        kind, message = "elicitation_dialog", "Harness has a question for you"
                    self._executor.spawn(self._notify(kind, message))
                case ev.TurnStarted() | ev.TurnResumed():
                    self._cancel_timers()
                case ev.TurnEnded() | ev.TurnPaused() if not self._state.turn or self._state.needs_resume:
                    self._after(IDLE_SECONDS, "idle", self._notify_idle)
                    if not self._is_watched():
                        self._after(LEFT_SECONDS, "end", lambda: self._end_if_left("other"))

    def on_last_client_left(self) -> None:
        if not self._state.parent_id and not self._closed:
            self._after(LEFT_SECONDS, "end", lambda: self._end_if_left("prompt_input_exit"))

    async def close(self) -> None:
        """Ends the session for a deletion or the daemon's stop, and then stops all background hooks."""
        self._closed = True
        self._cancel_timers()
        await asyncio.wait([self._executor.spawn(self._end("other"))], timeout=END_SECONDS)
        tasks = list(self._executor.tasks)
        self.release()
        if tasks:
            await asyncio.wait(tasks)

    def release(self) -> None:
        self._cancel_timers()
        for task in self._executor.tasks:
            task.cancel()

    def _after(self, seconds: float, name: str, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        if earlier := self._timers.get(name):
            earlier.cancel()
        self._timers[name] = asyncio.get_running_loop().call_later(
            seconds, lambda: self._executor.spawn(work())
        )

    def _cancel_timers(self) -> None:
        while self._timers:
            self._timers.popitem()[1].cancel()

    async def _notify_idle(self) -> None:
        if self._is_watched():
            await self._notify("idle_prompt", "Harness is waiting for your input")

    async def _notify(self, kind: str, message: str) -> None:
        hooks, done = await self._hooks.active_hooks(), set[str]()
        while hook := next_due(hooks, "Notification", [kind], done):
            done.add(hook.key)
            await self._start(hook, {"notification_type": kind, "title": "Harness", "message": message})

    async def _end_if_left(self, reason: str) -> None:
        if not self._is_watched():
            await self._end(reason)

    async def _end(self, reason: str) -> None:
        """Runs the `SessionEnd` hooks that have not run since the latest turn, and waits for them."""
        async with self._ending:
            if (done := self._state.hooks.ended) is None or self._state.turn or self._state.parent_id:
                return
            hooks, tasks = await self._hooks.active_hooks(), []
            while not self._state.turn and (hook := next_due(hooks, "SessionEnd", [reason], done)):
                done = done | {hook.key}
                tasks.append(await self._start(hook, {"reason": reason}))
            if tasks:
                await asyncio.wait(tasks)

    async def _start(self, hook: ActiveHook, fields: dict[str, Any]) -> asyncio.Task[None]:
        config = await self._hooks.call_config()
        consent = await self._executor.consent(hook, config, may_ask=False)
        return await self._executor.start(hook, fields, config, consent)
