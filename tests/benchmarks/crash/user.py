"""A simulated user, who drives one session and reconnects to each new daemon as a real client would."""

import asyncio
import random
import time
from collections import Counter
from contextlib import suppress

from benchmarks.crash import checks
from benchmarks.crash.fault import Fault
from benchmarks.crash.phases import Progress
from benchmarks.crash.project import Project, effect_of

TICK = 0.02
# For this long after a reply, a kill counts as landing on the acknowledgement.
JUST_NOW = 0.01


class User:
    """Drives a session. `announce` is called as each phase begins, so that a kill can be aimed at it."""

    def __init__(self, number, mode, seed, box, site, announce):
        self.name, self.mode = f"s{number}", mode
        self.project = Project(box.project / self.name)
        self.record = checks.ClientRecord()
        self.session_id = None
        self._seed, self._env, self._site, self._announce = seed, box.env, site, announce
        self._random = random.Random(f"{seed} {self.name}")
        self._moves = ["queue", *self._random.choices(["queue", "steer", "compact"], k=4)]
        self._next_move = 0
        self._progress = Progress()
        self._last_send = None
        self._asking, self._acknowledged = None, 0

    @property
    def phases(self):
        """The client's current phases, which the log cannot show."""
        if self._asking:
            return {self._asking}
        return {"acknowledgement"} if time.monotonic() - self._acknowledged < JUST_NOW else set()

    @property
    def downloads(self):
        """How often each of the session's effects has reached the site."""
        return Counter(path[1:] for path, _ in self._site.requests if path.startswith(f"/{self.name}m"))

    def wind_down(self):
        """Stops sending, since a new message could wake a session that was stuck."""
        self._moves.clear()

    async def work(self, rpc):
        """Drives the session until it has finished. A kill ends this with `ConnectionClosed`."""
        try:
            await self._attach(rpc)
            while self._moves or not self._progress.at_rest:
                await self._act(rpc)
                await self._listen(rpc)
        finally:
            self._asking = None
            self._receive(rpc)

    def check_disk(self):
        checks.nothing_forbidden(self.project, self.record, self.mode)
        checks.downloads_were_allowed(self.downloads, self.record, self.mode)

    async def _attach(self, rpc):
        params = {"folder": str(self.project.folder), "mode": self.mode, "env": self._env, "key": self.name}
        created = (await rpc.call("session/create", **params))["session_id"]
        if self.session_id not in (None, created):
            raise Fault("lost session", f"the key of {self.session_id} now gives {created}")
        self.session_id = created
        # Before anything is sent again, which would cover up a loss.
        checks.nothing_lost(await rpc.log(created), self.record)
        subscribed = await rpc.call("session/subscribe", session_id=created, after=len(self.record.events))
        await self._catch_up(rpc, subscribed["last_seq"])
        # An acknowledged message is resent only at times, or resending could hide a stuck session.
        if self._last_send and (not self.record.messages[self._last_send[0]] or self._random.random() < 0.3):
            await self._send(rpc, *self._last_send)

    async def _act(self, rpc):
        progress = self._progress
        if progress.approval and progress.approval["approval_id"] not in self.record.answers:
            # A person takes a while, and may write something meanwhile.
            if self._random.random() < 0.4:
                await self._answer(rpc, progress.approval)
                return
        elif progress.pause and progress.pause["stop_reason"] == "interrupted":
            await self._request(rpc, "session/resume")
            return
        if self._moves and (progress.at_rest or time.monotonic() > self._next_move):
            self._next_move = time.monotonic() + self._random.uniform(0.1, 1.5)
            if (move := self._moves.pop(0)) == "compact":
                await self._request(rpc, "session/compact")
            else:
                await self._send(rpc, f"[{self.name}m{len(self.record.messages)}] Do some work.", move)

    async def _request(self, rpc, method):
        """Calls a method and waits for its events, so that the next move is not chosen from an old state."""
        await rpc.call(method, session_id=self.session_id)
        await self._catch_up(rpc, (await rpc.call("session/get", session_id=self.session_id))["last_seq"])

    async def _send(self, rpc, text, delivery):
        self._last_send = text, delivery
        earlier = self.record.messages.setdefault(text, None)
        params = {"session_id": self.session_id, "text": text, "delivery": delivery, "key": text}
        if earlier:
            if (receipt := await rpc.call("session/send", **params)) != earlier:
                raise Fault("repeated message", f"the key of {text!r} gave {earlier}, and then {receipt}")
            return
        self.record.messages[text] = receipt = await self._ask(rpc, "send", "session/send", params)
        await self._catch_up(rpc, receipt["seq"])

    async def _answer(self, rpc, approval):
        approval_id, effect = (
            approval["approval_id"],
            effect_of(self._progress.open_calls[approval["call_id"]]),
        )
        listed = (await rpc.call("approval/list", session_id=self.session_id))["approvals"]
        self.check_disk()
        if [each["approval_id"] for each in listed] != [approval_id]:
            raise Fault("lost approval", f"nobody has answered {approval}, and those pending are {listed}")
        # The same each time, for an answer that a kill swallowed.
        allow = random.Random(f"{self._seed} {effect} {approval['tool']}").random() < 0.75
        if not approval.get("running"):
            (self.record.allowed if allow else self.record.denied).add(effect)
        elif allow:
            self.record.allowed_hosts.add(effect)
        params = {"approval_id": approval_id, "decision": "allow" if allow else "deny"}
        await self._ask(rpc, "answer", "approval/resolve", params)
        self.record.answers[approval_id] = params["decision"]

    async def _ask(self, rpc, phase, method, params):
        self._asking = phase
        self._announce(phase)
        result = await rpc.call(method, **params)
        self._asking, self._acknowledged = None, time.monotonic()
        self._announce("acknowledgement")
        return result

    async def _catch_up(self, rpc, seq):
        self._receive(rpc)
        while len(self.record.events) < seq:
            await self._listen(rpc)

    async def _listen(self, rpc):
        with suppress(TimeoutError):
            async with asyncio.timeout(TICK):
                # Never true: it takes in each event as it comes, until the time is up.
                await rpc.until(lambda: self._receive(rpc))

    def _receive(self, rpc):
        events, before = rpc.received("session/event"), self._progress.phases
        rpc.notifications.clear()
        for event in events:
            if event["seq"] != len(self.record.events) + 1:
                raise Fault("gap", f"after event {len(self.record.events)} came {event}")
            self.record.events.append(event)
            self._progress.apply(event)
            if event.get("stop_reason") not in (None, "done", "awaiting_human", "interrupted"):
                raise Fault("stuck", f"a turn stopped short: {event}")
        for phase in self._progress.phases - before:
            self._announce(phase)
