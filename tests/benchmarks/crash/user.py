"""A simulated user, who sends messages, answers approvals and asks for compactions."""

import random
import time
from collections import Counter

from benchmarks.crash import checks
from benchmarks.crash.client import Client
from benchmarks.crash.fault import Fault
from benchmarks.crash.project import Project, effect_of


class User(Client):
    def __init__(self, number, mode, seed, box, site, script, announce):
        super().__init__(f"s{number}", mode, seed, box, announce)
        self.project = Project(self.folder)
        self._seed, self._site, self._script = seed, site, script
        self._moves = ["queue", *self._random.choices(["queue", "steer", "compact"], k=4)]
        self._next_move = 0

    @property
    def downloads(self):
        """How often each of the session's effects has reached the site."""
        return Counter(path[1:] for path, _ in self._site.requests if path.startswith(f"/{self.name}m"))

    @property
    def totals(self):
        return {"downloads": len(self.downloads)}

    def check_disk(self):
        checks.nothing_forbidden(self.project, self.record, self.mode)
        checks.downloads_were_allowed(self.downloads, self.record, self.mode)

    def audit(self, log, kills):
        self.check_disk()
        checks.replies_follow_the_script(log, self._script)
        checks.calls_match_the_disk(log, self.project, kills)
        checks.host_approvals_are_settled(log, self.downloads, kills)
        if drafts := self.project.drafts():
            raise Fault("litter", f"{drafts} were left by writes that were cut off")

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
