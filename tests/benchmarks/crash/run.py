"""A run: start a daemon, let its users work, kill it, check, and start the next.

The seed fixes the work and where each kill is aimed. Where it lands also depends on the machine's timing.
"""

import asyncio
import itertools
import json
import random
import secrets
import time
from collections import Counter, defaultdict

from websockets.exceptions import ConnectionClosed, InvalidHandshake

from benchmarks.crash import checks
from benchmarks.crash.daemon import Daemon
from benchmarks.crash.fault import Fault
from benchmarks.crash.phases import PHASES, UNDOER_PHASES, phases_at, time_of
from benchmarks.crash.processes import Leftovers
from benchmarks.crash.script import Script
from benchmarks.crash.undoer import Undoer
from benchmarks.crash.user import User
from support.box import Box
from support.jobs import together
from support.model_server import ModelServer
from support.rpc import RpcError
from support.site import Site

# The sessions that work at once. A "worktree" is an `Undoer` that works in one.
KINDS = ("user", "user", "user", "user", "undoer", "worktree")
MODES = ("ask", "sandbox-edit", "ask", "full-access")
UNDOER_MODES = ("sandbox-edit", "full-access")
WINDOW = 4000
# A kill would cover up a session that is stuck, so after this many they all get the time to finish.
KILLS_BETWEEN_RESTS = 20
# An aimed kill that has seen nothing of its phase by then lands wherever it may.
AIM_SECONDS = 4
# Seconds that a session may be silent, or a process outlive its daemon.
TIMEOUT_SECONDS = 20


class Run:
    """One crash test. The kills go to each of `aims` in turn, if given. `report` runs after each kill."""

    def __init__(self, folder, seed, *, plant=None, aims=(), kinds=KINDS, report=lambda run: None):
        self._folder, self._seed, self._report = folder, seed, report
        self._plant = plant
        self._given_aims = aims or (plant and [plant.aim])
        # A plant's aim gets further tries, but each of `aims` has only one.
        self._patient_for = {*UNDOER_PHASES, *aims}
        self._kinds = plant.kinds if plant else kinds
        # A fault that is known to be there is not worth a long wait.
        expected = plant and plant.caught_as
        self._timeout = 1 if expected == "stuck" else TIMEOUT_SECONDS
        self._random = random.Random(seed)
        # Not from the seed, so that two runs at once can tell their processes apart.
        self._marker = marker = f"{secrets.randbelow(10**15):015}"
        self._grace = plant and plant.grace
        self._leftovers = Leftovers(marker, self._grace or TIMEOUT_SECONDS)
        self._numbers, self._made = itertools.count(), Counter()
        # The kind of each user who is at work.
        self._users, self._retired = {}, []
        self._aim, self._on_target = None, asyncio.Event()
        self._start_seconds, self._timed_start = 0.3, False
        self._daemon = None
        self._kills = []
        self._hits = defaultdict(set)
        self.totals = Counter()
        # The phases that began while a kill was aimed at them, wherever that kill then landed.
        self.reached = set()

    @property
    def kills(self):
        return len(self._kills)

    @property
    def landed(self):
        """Kills by phase. Several sessions work at once, so one kill can count for several."""
        return {phase: len(self._hits[phase]) for phase in PHASES}

    @property
    def _undoers(self):
        return [user for user, kind in self._users.items() if kind != "user"]

    async def go(self, kills):
        """Kills the daemon `kills` times. Raises the first `Fault`, and leaves the evidence in the folder."""
        with ModelServer() as model, Site() as self._site:
            self._script = Script(self._seed, self._marker, self._site.url)
            model.respond = self._script.respond
            self._box = Box(self._folder / "user", self._folder / "projects", model)
            self._box.configure(provider=f"context_window = {WINDOW}")
            try:
                for aim in itertools.islice(self._aims(), kills):
                    await self._start_and_kill(aim)
                    model.requests.clear()
                    self._report(self)
                await self._finish()
            except Fault:
                for user in self._users:
                    (self._folder / f"{user.name}-received.json").write_text(
                        json.dumps(user.record.events, indent=1)
                    )
                raise
            finally:
                await self._clean_up()

    def _aims(self):
        """Yields the phase for each kill, or None for any moment. Some phases last only a millisecond."""
        if self._given_aims:
            yield from itertools.cycle(self._given_aims)
        aims = [[phase] for phase in (*PHASES, *UNDOER_PHASES)] + [[None]] * len(PHASES)
        # A daemon that keeps dying. In recovery, that makes it pause turns as `interrupted`.
        aims += [["start-up"] * 3, ["recovery"] * 4]
        while True:
            for group in self._random.sample(aims, len(aims)):
                yield from group

    async def _start_and_kill(self, aim):
        # Drawn first, so that timing cannot change what the seed gives.
        delay, share = self._random.uniform(0, 0.7), self._random.random()
        # The first start is timed, so that kills can be spread over a whole start.
        fresh = aim == "start-up" or not (self._timed_start or self._given_aims)
        began = await self._start(fresh=fresh)
        if aim == "start-up":
            # Imports come first. The database and the sockets come last, so most kills go there.
            await asyncio.sleep(self._start_seconds * (1 - share**2))
            await self._kill()
        else:
            await self._daemon.ready()
            if fresh:
                self._start_seconds, self._timed_start = time.monotonic() - began, True
            if self.kills % KILLS_BETWEEN_RESTS == KILLS_BETWEEN_RESTS - 1:
                await self._rest()
            for kind in (Counter(self._kinds) - Counter(self._users.values())).elements():
                self._add_user(kind)
            for user in self._undoers:
                user.aim = aim
            await together(self._kill_when_due(aim, delay, share), *map(self._keep_busy, self._users))
        await self._box.sockets.aclose()
        self._leftovers.check()
        for user in self._undoers:
            user.note_kill()
        for user in self._users.keys() - self._undoers:
            user.check_disk()
        editors = [user for user in self._undoers if user.wants_to_edit()]
        # A person is slower than a dying command. And a planted orphan needs no next daemon to show.
        if editors or self._grace:
            await self._leftovers.wait()
        for user in editors:
            user.edit_files()

    async def _start(self, *, fresh=False):
        self._daemon = Daemon(self._box, self._plant, fresh=fresh)
        await self._daemon.detached()
        return time.monotonic()

    async def _kill_when_due(self, aim, delay, share):
        if aim != "recovery":
            await asyncio.sleep(0 if self._given_aims else delay)
        if aim not in (None, "recovery"):
            self._aim = aim
            self._on_target.clear()
            # An `Undoer` works towards the aim, and is sure to get there.
            patience = TIMEOUT_SECONDS if aim in self._patient_for else AIM_SECONDS
            timer = asyncio.get_running_loop().call_later(patience, self._on_target.set)
            await self._on_target.wait()
            timer.cancel()
        if wait := (self._plant and self._plant.wait) or PHASES.get(aim, 0) * share:
            await asyncio.sleep(wait)
        await self._kill()

    def _announce(self, phase):
        if phase == self._aim and not self._on_target.is_set():
            self.reached.add(phase)
            self._on_target.set()

    async def _kill(self):
        unlogged = set().union(*(user.phases for user in self._users))
        for phase in unlogged if self._daemon.is_ready else ["start-up"]:
            self._hits[phase].add(self.kills)
        self._kills.append(await self._daemon.kill(self._leftovers.remember_descendants))

    def _add_user(self, kind):
        number, modes = next(self._numbers), MODES if kind == "user" else UNDOER_MODES
        mode = (self._plant and self._plant.mode) or modes[
            (self._made[kind] + (kind == "worktree")) % len(modes)
        ]
        self._made[kind] += 1
        if kind == "user":
            user = User(number, mode, self._seed, self._box, self._site, self._script, self._announce)
        else:
            inputs = number, mode, self._seed, self._box, self._script, self._announce
            user = Undoer(*inputs, worktree=kind == "worktree", always_edits=bool(self._plant))
        self._users[user] = kind
        return user

    async def _keep_busy(self, user):
        kind = self._users[user]
        while await self._serve(user):
            user = self._add_user(kind)

    async def _serve(self, user):
        """Drives a session. Returns True if it finished and passed, and False if the kill came first."""
        try:
            # Given no daemon, the box would start one.
            if self._daemon.killed:
                return False
            rpc = await self._box.rpc(user.name)
            await user.work(rpc)
            log = await self._audit(user, rpc)
        except (ConnectionClosed, ConnectionError, InvalidHandshake) as error:
            if not self._daemon.killed:
                raise Fault("daemon failed", f"it dropped {user.name}: {error!r}") from error
            return False
        except RpcError as error:
            raise Fault("daemon failed", f"it refused {user.name}: {error}") from error
        self._retire(user, log)
        await rpc.socket.close()
        return True

    async def _audit(self, user, rpc):
        log = await rpc.log(user.session_id)
        checks.nothing_lost(log, user.record)
        checks.messages_arrive_once(log, user.record)
        user.audit(log, self._kills)
        checks.interruptions_have_cause(log, self._kills)
        return log

    def _retire(self, user, log):
        del self._users[user]
        self._retired.append(user)
        first, last = time_of(log[0]), time_of(log[-1])
        for number, (previous, kill) in enumerate(itertools.pairwise([0, *self._kills])):
            for phase in phases_at(log, previous, kill) if first < kill < last else ():
                self._hits[phase].add(number)
        results = Counter(event["status"] for event in log if event["type"] == "tool_result")
        self.totals.update(
            {
                "sessions": 1,
                "events": len(log),
                "messages": len(user.record.messages),
                **{f"calls {status}": results[status] for status in ("ok", "denied", "unknown", "cancelled")},
                **user.totals,
                "compactions": sum(event["type"] == "compacted" for event in log),
                "turns resumed": sum(event.get("stop_reason") == "interrupted" for event in log),
            }
        )

    async def _rest(self):
        for user in self._users:
            user.wind_down()
        await together(self._watch_for_silence(), *map(self._serve, self._users))
        if errors := self._box.errors_logged():
            raise Fault("daemon failed", f"it logged {errors[0]}")

    async def _watch_for_silence(self):
        received, since = None, 0
        while self._users:
            if received != (now := {user.name: len(user.record.events) for user in self._users}):
                received, since = now, time.monotonic()
            elif time.monotonic() - since > self._timeout:
                last = {user.name: user.record.events[-1:] for user in self._users}
                raise Fault("stuck", f"nothing has happened for {self._timeout} s, after {last}")
            await asyncio.sleep(0.02)

    async def _finish(self):
        await self._start()
        await self._daemon.ready()
        await self._rest()
        # Later daemons must have left the finished sessions alone.
        rpc = await self._box.rpc()
        for user in self._retired:
            log = await asyncio.wait_for(self._audit(user, rpc), TIMEOUT_SECONDS)
            if late := log[len(user.record.events) :]:
                raise Fault("wrong history", f"{user.name} had finished, and then came {late}")
        await self._daemon.kill(self._leftovers.remember_descendants)
        await self._leftovers.wait()

    async def _clean_up(self):
        try:
            if self._daemon and not self._daemon.is_ready and not self._daemon.killed:
                await self._daemon.kill()
        finally:
            self._box.kill()
            await self._box.sockets.aclose()
            self._leftovers.end_all()
