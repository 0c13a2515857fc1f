"""A simulated user, who drives one session from its new folder to its end."""

import asyncio
import random
import shutil
import time

from benchmarks.crash.fault import Fault
from benchmarks.crash.phases import Progress
from benchmarks.crash.project import EFFECT, Project, effect_of
from benchmarks.soak import logs
from benchmarks.soak.client import Client
from benchmarks.soak.model import APIS
from benchmarks.soak.observer import Observer
from support.jobs import together

MODES = ("ask", "sandbox-edit", "full-access")
# What the user does in the middle of a turn, and how a session ends, with the weight of each.
MEDDLING = {None: 10, "cancel": 3, "steer": 2, "queue": 1, "compact": 1, "reconnect": 2}
# What the user does after a turn.
AFTERTHOUGHTS = {None: 8, "rewind the conversation": 1, "rewind and redo": 1}
ENDINGS = {"leave": 3, "delete": 3, "leave at work": 1, "delete at work": 1}
# Seconds that a turn may go without an event.
TIMEOUT_SECONDS = 60


class User:
    """Drives one session. With `lasting`, it keeps the session for the whole run."""

    def __init__(self, number, world, lasting):
        self.name, self._world = f"s{number}", world
        self._random = random.Random(f"{world.seed} {self.name}")
        self._mode, self._api = MODES[number % 3], APIS[(number + number // 3) % 3]
        self._turns = float("inf") if lasting else self._random.randint(1, 5)
        self._project = Project(world.box.project / self.name)
        (part := self._project.folder / "part").mkdir()
        (part / "AGENTS.md").write_text("Keep this part tidy.\n")
        (part / "code.py").write_text("answer = 42\n")
        self._client, self._observers = Client(self.name, world, self._apply), []
        self._diary, self._progress = self._client.record, Progress()
        self._child_approval, self._answered = None, set()
        self.session_id, self.deleted = None, False

    async def live(self):
        await self._client.connect()
        params = {"folder": str(self._project.folder), "mode": self._mode, "model": f"test-{self._api}/m"}
        created = await self._client.rpc.call("session/create", env=self._world.box.env, **params)
        self.session_id = created["session_id"]
        await self._client.join(self.session_id)
        finished = asyncio.Event()
        visits = [self._new_observer().come_and_go(finished) for _ in range(self._random.randint(0, 2))]
        await together(self._work(finished), *visits)
        for observer in self._observers:
            await observer.receive_the_rest()
        await self._end(self._pick(ENDINGS))

    async def audit(self):
        """Ends what was left waiting, and checks the logs of the session and its children."""
        await self._client.join(self.session_id)
        await self._request("cancel")
        await self._check()
        await self._client.leave()

    async def _work(self, finished):
        # Every user has a first turn, so the seed fixes the least that a run does on a slow machine.
        while self._turns and not (self._world.closing and self._diary.messages):
            self._turns -= 1
            await self._client.listen(self._random_delay(6))
            if self._world.model.floods(self._next_message):
                await self._new_observer().sleep_through(self._turn())
            else:
                await self._turn()
            if afterthought := self._pick(AFTERTHOUGHTS):
                await self._rewind(redo=afterthought == "rewind and redo")
        finished.set()

    async def _turn(self):
        await self._send("queue")
        if meddling := self._pick(MEDDLING):
            await self._follow(self._random_delay(8))
        match meddling:
            case "cancel" | "compact":
                await self._request(meddling)
            case "steer" | "queue":
                await self._send(meddling)
            case "reconnect":
                self._client.drop()
                await asyncio.sleep(self._random_delay(3))
                await self._client.join(self.session_id)
        while not self._progress.at_rest:
            seq_before = self._client.last_seq
            await self._follow(TIMEOUT_SECONDS)
            if seq_before == self._client.last_seq and not self._progress.at_rest:
                raise Fault("stuck", f"nothing for {TIMEOUT_SECONDS} s after {self._diary.events[-1]}")

    async def _rewind(self, redo):
        rpc, session = self._client.rpc, {"session_id": self.session_id}
        turn = (await rpc.call("session/turns", **session))["turns"][-1]
        if redo:
            # A job's write in between would make the files differ for a good reason.
            await rpc.call("session/cancel", jobs=True, **session)
            before = self._project.files()
            await rpc.call("session/rewind", turn=turn["turn"], uncertain="restore", **session)
            logs.edits_are_gone(self._diary.events, turn["turn_id"], self._project)
            await rpc.call("session/redo", **session)
            if changed := sorted({name for name, _ in before.items() ^ self._project.files().items()}):
                raise Fault("broken rewind", f"{changed} in {self.name} differ after a rewind and a redo")
        else:
            await rpc.call("session/rewind", turn=turn["turn"], restore="conversation", **session)
        await self._client.catch_up(self.session_id)

    async def _follow(self, seconds):
        """Answers what is asked, until the session is at rest or the time is up."""
        deadline = time.monotonic() + seconds
        while not self._progress.at_rest and (left := deadline - time.monotonic()) > 0:
            await self._client.listen(left, lambda: self._progress.at_rest or self._question)
            if question := self._question:
                await asyncio.sleep(self._random_delay(2))
                await self._answer(question)

    @property
    def _question(self):
        asked = self._progress.approval or self._child_approval
        return asked if asked and asked["approval_id"] not in self._answered else None

    async def _answer(self, approval):
        own = approval is self._progress.approval
        if own:
            effect = effect_of(self._progress.open_calls[approval["call_id"]])
        else:
            effect = EFFECT.search(approval["preview"]["text"])[0]
        decision = "allow" if self._random.random() < 0.8 else "deny"
        if not approval.get("running"):
            (self._diary.allowed if decision == "allow" else self._diary.denied).add(effect)
        elif decision == "allow":
            self._diary.allowed_hosts.add(effect)
        await self._client.rpc.call(
            "approval/resolve", approval_id=approval["approval_id"], decision=decision
        )
        self._answered.add(approval["approval_id"])
        if own:
            self._diary.answers[approval["approval_id"]] = decision

    async def _end(self, ending):
        if ending == "leave at work":
            self._world.script.unattended.add(self._next_message)
        if ending.endswith("at work"):
            await self._send("queue")
            await self._client.listen(self._random_delay(5))
        if ending.startswith("delete"):
            await self._check(finished=ending == "delete")
            await self._client.rpc.call("session/delete", session_id=self.session_id)
            self.deleted = True
            shutil.rmtree(self._project.folder)
        await self._client.leave()

    async def _check(self, finished=True):
        rpc, world = self._client.rpc, self._world
        records = [self._diary, *(observer.record for observer in self._observers)]
        log = await rpc.log(self.session_id)
        children = [await rpc.log(event["child_id"]) for event in log if event.get("child_id")]
        world.faults += logs.faults(log, children, records, self._project, self._mode, world, finished)
        world.totals += logs.count(log, children)

    async def _send(self, delivery):
        text = f"[{self._next_message}] Do some work."
        receipt = await self._client.rpc.call(
            "session/send", session_id=self.session_id, text=text, delivery=delivery
        )
        self._diary.messages[text] = receipt
        await self._client.catch_up(self.session_id)

    async def _request(self, method):
        await self._client.rpc.call(f"session/{method}", session_id=self.session_id)
        await self._client.catch_up(self.session_id)

    def _apply(self, event):
        self._progress.apply(event)
        if event["type"] == "child_approval":
            self._child_approval = event["event"] if event["event"]["type"] == "approval_requested" else None

    def _new_observer(self):
        name = f"{self.name} observer {len(self._observers)}"
        self._observers.append(Observer(name, self._world, self.session_id))
        return self._observers[-1]

    @property
    def _next_message(self):
        return f"{self.name}m{len(self._diary.messages)}"

    def _pick(self, weights):
        return self._random.choices(list(weights), list(weights.values()))[0]

    def _random_delay(self, longest):
        return self._random.uniform(0, longest) * self._world.pace
