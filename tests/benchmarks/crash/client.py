"""What every simulated user does: it drives one session, and reconnects to each new daemon."""

import asyncio
import random
import time
from contextlib import suppress

from benchmarks.crash import checks
from benchmarks.crash.fault import Fault
from benchmarks.crash.phases import Progress

TICK = 0.02
# For this long after a reply, a kill counts as landing on the acknowledgement.
JUST_NOW = 0.01


class Client:
    """`announce` is called as each phase begins, so that a kill can be aimed at it.

    A subclass has `_act`, which makes the next move if one is due, and `audit`, which checks a finished log.
    """

    STOP_REASONS = ("done", "awaiting_human", "interrupted")

    def __init__(self, name, mode, seed, box, announce, **options):
        self.name, self.mode, self.folder = name, mode, box.project / name
        self.record = checks.ClientRecord()
        self.session_id = None
        self._env, self._announce, self._options = box.env, announce, options
        self._random = random.Random(f"{seed} {name}")
        self._moves = []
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
    def _is_finished(self):
        return not self._moves and self._progress.at_rest

    def wind_down(self):
        """Stops sending, since a new message could wake a session that was stuck."""
        self._moves.clear()

    async def work(self, rpc):
        """Drives the session until it has finished. A kill ends this with `ConnectionClosed`."""
        try:
            await self._attach(rpc)
            while not self._is_finished:
                await self._act(rpc)
                await self._listen(rpc)
        finally:
            self._asking = None
            self._receive(rpc)

    async def _attach(self, rpc):
        params = {"folder": str(self.folder), "mode": self.mode, "env": self._env, "key": self.name}
        created = (await rpc.call("session/create", **params, **self._options))["session_id"]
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

    async def _request(self, rpc, method):
        """Calls a method and waits for its events, so that the next move is not chosen from an old state."""
        await rpc.call(method, session_id=self.session_id)
        await self._sync(rpc)

    async def _sync(self, rpc):
        """Waits for every event that is in the log, and returns the last one's seq."""
        seq = (await rpc.call("session/get", session_id=self.session_id))["last_seq"]
        await self._catch_up(rpc, seq)
        return seq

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
            if event.get("stop_reason") not in (None, *self.STOP_REASONS):
                raise Fault("stuck", f"a turn stopped short: {event}")
        for phase in self._progress.phases - before:
            self._announce(phase)
