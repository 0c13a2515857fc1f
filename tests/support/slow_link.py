"""A slow network between a page and its daemons, which a test can also hold, so that time decides nothing."""

import asyncio
import json
from contextlib import asynccontextmanager

ONE_WAY_SECONDS = 0.15


class SlowLink:
    """Carries a page's WebSockets with a 300 ms round trip, in order."""

    def __init__(self):
        self.requests = []  # What the page has sent, whether or not it has arrived.
        self._open = {"requests": asyncio.Event(), "replies": asyncio.Event()}
        self._tasks, self._sockets = [], []
        self._down = False
        self.release()

    def hold(self, only=None):
        """Stops both directions, or only "requests" or "replies". Notifications count as replies."""
        for direction in [only] if only else self._open:
            self._open[direction].clear()

    def release(self):
        for gate in self._open.values():
            gate.set()

    @asynccontextmanager
    async def held(self, only=None):
        self.hold(only)
        try:
            yield
        finally:
            self.release()

    @asynccontextmanager
    async def down(self):
        """Closes the sockets, losing what is on its way, and refuses new ones until the block ends."""
        self._down = True
        self.close()
        sockets, self._sockets = self._sockets, []
        for socket in sockets:
            await socket.close()
        try:
            yield
        finally:
            self._down = False

    def sent(self, method):
        """Returns the parameters of each call of `method` that the page has made."""
        return [each.get("params") for each in self.requests if each.get("method") == method]

    def close(self):
        for task in self._tasks:
            task.cancel()

    async def route(self, page_end):
        if self._down:
            await page_end.close()
            return
        daemon_end = page_end.connect_to_server()
        self._sockets += [page_end, daemon_end]
        self._carry(page_end, daemon_end, "requests")
        self._carry(daemon_end, page_end, "replies")

    def _carry(self, source, target, direction):
        queue, clock = asyncio.Queue(), asyncio.get_running_loop().time

        def take(message):
            if direction == "requests" and isinstance(message, str):
                self.requests.append(json.loads(message))
            queue.put_nowait((clock() + ONE_WAY_SECONDS, message))

        async def deliver():
            while True:
                due, message = await queue.get()
                await asyncio.sleep(due - clock())
                await self._open[direction].wait()
                if isinstance(message, dict):
                    await target.close(**message)
                    return
                target.send(message)

        source.on_message(take)
        source.on_close(lambda code, reason: take({"code": code, "reason": reason}))
        self._tasks.append(asyncio.create_task(deliver()))
