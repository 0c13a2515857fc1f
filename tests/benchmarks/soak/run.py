"""A run: work while the daemon is measured, stop and measure it at rest, and then check every log.

The seed fixes each session's work and each request's fate, but not the timing.
"""

import asyncio
import itertools
import secrets
import time
from collections import Counter
from dataclasses import dataclass, field

import psutil
from websockets.exceptions import ConnectionClosed, InvalidHandshake

from benchmarks.crash.fault import Fault
from benchmarks.crash.processes import Leftovers
from benchmarks.soak import gauges
from benchmarks.soak.model import APIS, Model
from benchmarks.soak.script import Script
from benchmarks.soak.user import User
from support.box import Box
from support.jobs import together
from support.model_server import ModelServer
from support.rpc import RpcError
from support.site import Site

WINDOW = 12_000
SAMPLES = 300
# One user in this many keeps the same session from start to end.
LASTING = 10
# How long the daemon keeps an idle session. A shorter run than the full one shortens it, or no level
# could be reached in time.
IDLE_SECONDS = 60
IDLE_SHARE = 0.1
SHORTER_IDLE = """
from harness_server.sessions import manager
assert manager.IDLE_SECONDS == {usual}
manager.IDLE_SECONDS = {seconds}
"""


@dataclass
class World:
    """The state that all of a run's simulated users share."""

    seed: int
    pace: float
    box: Box
    script: Script
    model: Model
    site: Site
    closing: bool = False
    sockets: set = field(default_factory=set)
    totals: Counter = field(default_factory=Counter)
    faults: list = field(default_factory=list)


class Run:
    """One soak test. `pace` scales every wait. The daemon has `timeout` seconds to return to rest."""

    def __init__(self, folder, seed, seconds, sessions, *, pace=1, timeout=90, plant="", report=None):
        self.seed, self.seconds, self.sessions = seed, seconds, sessions
        self._folder, self._pace, self._timeout = folder, pace, timeout
        self._plant, self._report = plant, report or (lambda run: None)
        self._idle = min(IDLE_SECONDS, seconds * IDLE_SHARE)
        self._marker = f"{secrets.randbelow(10**15):015}"
        self._numbers, self._users = itertools.count(), []
        # Readings of the gauges: before the work, during it, and after.
        self.start, self.samples, self.rest = None, [], None
        # The share of one core that the daemon took during the work.
        self.load = None

    async def go(self):
        """Runs the soak, and leaves the faults that it found in `world.faults`."""
        leftovers = Leftovers(self._marker, self._timeout)
        with ModelServer() as server, Site() as site:
            box = self._set_up(server, site)
            try:
                await self._start()
                await self._work(server)
                await self._come_to_rest()
                await self._audit()
            except Fault as fault:
                self.world.faults.append(fault)
            except (ConnectionClosed, ConnectionError, InvalidHandshake, RpcError, psutil.Error) as error:
                self.world.faults.append(Fault("daemon failed", repr(error)))
            finally:
                for socket in self.world.sockets:
                    socket.transport.abort()
                await asyncio.to_thread(box.stop)
                leftovers.end_all()
        self.world.faults += (Fault("daemon failed", f"it logged {line}") for line in box.errors_logged())

    def _set_up(self, server, site):
        # Longer than the model's slowest reply, so only a hang meets it.
        idle = 6 * self._pace + 0.2
        script = Script(self.seed, self._marker, self._pace, site.url)
        model = Model(self.seed, script, self._pace, idle)
        server.respond = model.respond
        box = Box(self._folder / "user", self._folder / "projects", server)
        shared = f'base_url = "{server.url}"\ncontext_window = {WINDOW}\nidle_timeout = {idle}\n'
        box.configure("".join(f'[providers.test-{api}]\napi = "{api}"\n{shared}' for api in APIS))
        self.world = World(self.seed, self._pace, box, script, model, site)
        return box

    async def _start(self):
        box, code = self.world.box, self._plant
        if self._idle < IDLE_SECONDS:
            code += SHORTER_IDLE.format(usual=IDLE_SECONDS, seconds=self._idle)
        # With a prelude the daemon is not forked, so its memory is its own.
        await asyncio.to_thread(box.start, prelude='import sys; sys.modules["rich"] = None', patch=code)
        self._pid = box.address["pid"]
        self.start = await self._read()

    async def _work(self, server):
        await together(self._measure(server), *map(self._fill_seat, range(self.sessions)))

    async def _fill_seat(self, seat):
        await asyncio.sleep(seat / self.sessions * 5 * self._pace)
        while True:
            self._users.append(user := User(next(self._numbers), self.world, seat % LASTING == LASTING - 1))
            await user.live()
            if self.world.closing:
                return

    async def _measure(self, server):
        began, daemon = time.monotonic(), psutil.Process(self._pid)
        daemon.cpu_percent()
        while time.monotonic() - began < self.seconds:
            await asyncio.sleep(max(self.seconds / SAMPLES, self._pace, 0.2))
            self.samples.append(await self._read())
            server.requests.clear()
            self._report(self)
        self.load = daemon.cpu_percent() / 100
        self.world.closing = True

    async def _come_to_rest(self):
        deadline = time.monotonic() + self._idle + self._timeout
        while gauges.still_held(self.start, await self._read()) and time.monotonic() < deadline:
            await asyncio.sleep(max(self._pace, 0.2))
        # The gauges are still falling when they pass their limits.
        await asyncio.sleep(5 * self._pace)
        self.rest = await self._read()
        self.world.faults += gauges.still_held(self.start, self.rest)

    async def _audit(self):
        for user in self._users:
            if not user.deleted:
                await user.audit()
        box = self.world.box
        kept = {info["session_id"] for info in await self._all_sessions()}
        if litter := [
            path for name in ("spill", "tmp") for path in box.state.glob(f"{name}/*") if path.name not in kept
        ]:
            self.world.faults.append(Fault("litter", f"deleted sessions left {litter}"))
        log = (box.state / "daemon.log").read_text()
        self.world.totals["slow clients dropped"] = log.count("dropped a slow client")

    async def _all_sessions(self):
        async with self.world.box.sockets:
            rpc, found, params = await self.world.box.rpc(), [], {}
            while True:
                page = await rpc.call("session/list", **params)
                found += page["sessions"]
                if not page["cursor"]:
                    return found
                params["cursor"] = page["cursor"]

    async def _read(self):
        return await asyncio.to_thread(gauges.read, self._pid, self._marker)
