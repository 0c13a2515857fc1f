"""A bare JSON-RPC client, which shares no code with the product."""

import asyncio
import itertools
import json


class RpcError(Exception):
    def __init__(self, error):
        super().__init__(error)
        self.code, self.message, self.data = error["code"], error["message"], error["data"]
        self.kind = self.data["kind"]


class Rpc:
    def __init__(self, socket):
        self.socket = socket
        self.notifications = []
        self._ids = itertools.count(1)

    async def exchange(self, frame):
        """Sends any frame, and returns the next one that is not a notification."""
        await self.socket.send(frame if isinstance(frame, str | bytes) else json.dumps(frame))
        while (message := await self._receive()) is None:
            pass
        return message

    async def call(self, method, **params):
        request = {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}
        reply = await self.exchange(request)
        assert reply["id"] == request["id"]
        if "error" in reply:
            raise RpcError(reply["error"])
        return reply["result"]

    async def error(self, method, **params):
        try:
            result = await self.call(method, **params)
        except RpcError as error:
            return error
        raise AssertionError(f"{method} succeeded: {result}")

    def received(self, method):
        return [params for name, params in self.notifications if name == method]

    async def until(self, found):
        async with asyncio.timeout(30):
            while not (value := found()):
                assert await self._receive() is None
        return value

    async def _receive(self):
        message = json.loads(await self.socket.recv())
        if isinstance(message, dict) and "method" in message:
            self.notifications.append((message["method"], message["params"]))
            return None
        return message

    async def log(self, session_id):
        events, params = [], {"session_id": session_id, "after": 0}
        while page := (await self.call("session/events", **params))["events"]:
            events += page
            params["after"] = page[-1]["seq"]
        return events

    async def attach(self, session_id, after=0):
        await self.call("session/subscribe", session_id=session_id, after=after)
        return SubscribedSession(self, session_id)


class SubscribedSession:
    """A subscribed session. `next` moves forward through its events."""

    def __init__(self, rpc, session_id):
        self.rpc, self.id = rpc, session_id
        self._taken = 0

    @property
    def events(self):
        return [event for event in self.rpc.received("session/event") if event["session_id"] == self.id]

    @property
    def types(self):
        return [event["type"] for event in self.events]

    def all(self, kind):
        return [event for event in self.events if event["type"] == kind]

    def deltas(self, kind):
        deltas = self.rpc.received("session/delta")
        return [delta for delta in deltas if delta["session_id"] == self.id and delta["kind"] == kind]

    async def next(self, *kinds):
        looked = 0

        def find():
            # Looks only at new notifications, since this runs for every frame.
            nonlocal looked
            fresh, looked = self.rpc.notifications[looked:], len(self.rpc.notifications)
            events = (e for name, e in fresh if name == "session/event" and e["session_id"] == self.id)
            return next((e for e in events if e["seq"] > self._taken and e["type"] in kinds), None)

        event = await self.rpc.until(find)
        self._taken = event["seq"]
        return event

    async def call(self, method, **params):
        return await self.rpc.call(f"session/{method}", session_id=self.id, **params)

    async def send(self, text="go", **params):
        return await self.call("send", text=text, **params)

    async def stopped(self):
        return await self.next("turn_ended", "turn_paused")

    async def turn(self, text="go", **params):
        await self.send(text, **params)
        return await self.stopped()

    async def answer(self, decision, **params):
        """Answers the latest approval."""
        approval_id = self.all("approval_requested")[-1]["approval_id"]
        return await self.rpc.call("approval/resolve", approval_id=approval_id, decision=decision, **params)
