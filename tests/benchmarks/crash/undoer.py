"""A simulated user, who cancels, undoes, redoes, rewinds and accepts, and edits files between daemons."""

import asyncio
import time
from collections import Counter
from pathlib import Path

from benchmarks.crash import history, tree
from benchmarks.crash.client import Client
from benchmarks.crash.fault import Fault
from benchmarks.crash.history import OUTCOMES, History, Request
from benchmarks.crash.tree import Tree, differing, only_files
from support import repos
from support.rpc import RpcError

MOVES = 10
_WEIGHTS = {"command": 2, "file tools": 2, "cancel": 2, "undo": 2, "redo": 2, "rewind": 2, "accept": 4}
_METHODS = {"accept": "worktree/accept"}


class Undoer(Client):
    """Makes one move at a time, and checks the files after each. It prefers the move that `aim` names."""

    STOP_REASONS = (*Client.STOP_REASONS, "cancelled")

    def __init__(self, number, mode, seed, box, script, announce, *, worktree, always_edits):
        super().__init__(f"u{number}", mode, seed, box, announce, worktree=worktree)
        (repos.repository if worktree else repos.write)(self.folder, tree.start_files())
        self.aim, self.totals = None, Counter()
        self._script, self._intents, self._always_edits = script, box.state / "intents", always_edits
        self._in_worktree, self._project, self._history = worktree, Tree(self.folder), None
        weights = _WEIGHTS if worktree else _WEIGHTS | {"accept": 0}
        self._moves = self._random.choices(list(weights), list(weights.values()), k=MOVES)
        # What is under way: a turn's message, the time to cancel it, or a request.
        self._message = self._cancel_at = self._request_sent = None
        self._cancels, self._diverged = set(), set()
        # The lines that the user added while a turn was open, when a call might have written them.
        self._doubtful = set()
        self._was_asked = self._is_undone = False

    @property
    def _is_finished(self):
        return self._is_undone

    def audit(self, log, kills):
        history.cancels_hold(log, self._cancels)
        self._history.check_untouched("half done", "the session had finished")
        self._check_no_litter()

    def note_kill(self):
        if request := self._request_sent:
            now = only_files(self._tree_of(request).snapshot())
            is_between = now not in (only_files(request.before), only_files(request.target))
            self.totals[f"kills with {request.move} half written"] += is_between

    def wants_to_edit(self):
        # A worktree's own files get no edits, which would conflict with those in the project.
        request = self._request_sent
        is_due = request and request.move == "accept" if self._in_worktree else request or self._message
        return is_due and (self._always_edits or self._random.random() < 0.6)

    def edit_files(self):
        """Edits a file that the interrupted work has yet to write, one that it has written, or both."""
        request = self._request_sent
        where = self._tree_of(request)
        now = where.snapshot()
        if request:
            at_stake = differing(only_files(request.before), only_files(request.target))
            written = at_stake - differing(now, request.target)
        else:
            written = differing(only_files(self._history.files), only_files(now))
            calls = (call for key, call in self._progress.open_calls.items() if key in self._progress.started)
            at_stake = {call["arguments"]["path"] for call in calls if call["tool"] != "shell"}
        groups = [at_stake - written, written]
        for group in (
            groups if self._always_edits else self._random.sample(groups, self._random.randint(1, 2))
        ):
            # The agent's own `rm` would take an edit in these.
            if names := sorted(name for name in group if where.can_edit(name) and name not in self._doomed):
                line = where.edit(self._random.choice(names))
                self.totals["edits while no daemon ran"] += 1
                if not request:
                    self._doubtful.add(line)

    @property
    def _doomed(self):
        return [f"src/b/{number}.txt" for number in range(MOVES + 1)]

    def _tree_of(self, request):
        return self._project if request and request.move == "accept" else self._history.tree

    async def _act(self, rpc):
        progress = self._progress
        if not self._history:
            place = self.record.events[0].get("worktree")
            where = Tree(Path(place)) if place else self._project
            self._history = History(where, where.snapshot())
        if self._request_sent:
            await self._settle(rpc)
        elif progress.approval:
            raise Fault("stuck", f"nothing here needs an approval, and yet: {progress.approval}")
        elif progress.pause:
            await self._request(rpc, "session/resume")
        elif not progress.at_rest:
            await self._cancel_if_due(rpc)
        elif self._message:
            self._history.end_turn(self._message, self._script.conversations.get(self._message))
            self._message = self._cancel_at = None
            history.cancels_hold(self.record.events, self._cancels)
            self._check_no_litter()
        else:
            self._history.check_untouched("half done", "the session was at rest")
            await self._make(rpc, self._choose())

    def _choose(self):
        past = self._history
        if not self._moves:
            # Last, the model shows what it remembers, and everything is undone. The kills decide what is
            # left to undo by then, so a change comes first if nothing is.
            return "undo" if self._was_asked else "question" if past.undoable else "command"
        move = self._moves.pop()
        if self.aim in ("cancel", *OUTCOMES) and (self.aim != "accept" or self._in_worktree):
            move = self.aim
        if move == "redo" and not past.redoable:
            move = "undo"
        lacks_changes = {
            "undo": not past.undoable,
            "rewind": not any(turn in past.standing for turn in past.undoable),
            "accept": move == "accept" and only_files(self._project.snapshot()) == only_files(past.files),
        }
        return "command" if lacks_changes.get(move) else move

    async def _make(self, rpc, move):
        past = self._history
        match move:
            case "undo":
                await self._restore(rpc, move, past.undoable[-1].before if past.undoable else past.files)
            case "redo":
                await self._restore(rpc, move, past.redoable[-1][0])
            case "rewind":
                last = max(turn.number for turn in past.undoable if turn in past.standing)
                number = self._random.choice([turn.number for turn in past.standing if turn.number <= last])
                scopes = ["both"] if self.aim == move else ["both", "both", "files", "conversation"]
                scope = self._random.choice(scopes)
                target = past.files if scope == "conversation" else past.before_turn(number)
                await self._restore(rpc, move, target, turn=number, restore=scope)
            case "accept":
                await self._restore(rpc, move, only_files(past.files))
            case _:
                await self._start_turn(rpc, move)

    async def _start_turn(self, rpc, move):
        count, calls = len(self.record.messages), []
        self._message = message = f"{self.name}m{count}"
        if move == "file tools":
            calls = tree.file_tool_calls(
                message, [f"src/a/{n}.txt" for n in self._random.sample(range(20), 6)]
            )
        elif move in ("command", "cancel"):
            then = self._script.linger if move == "cancel" else "true"
            calls = [tree.command(message, self._doomed[min(count, MOVES)], then)]
        self._script.orders[message] = calls
        self._cancel_at = float("inf") if move == "cancel" else None
        self._was_asked = move == "question"
        await self._send(rpc, f"[{message}] Change some files.", "queue")

    async def _cancel_if_due(self, rpc):
        if (
            self._cancel_at == float("inf")
            and (self._history.tree.folder / f"src/{self._message}.log").exists()
        ):
            self._cancel_at = time.monotonic() + self._random.uniform(0, 0.1)
        if self._cancel_at and time.monotonic() > self._cancel_at:
            self._cancel_at = None
            await self._ask(rpc, "cancel", "session/cancel", {"session_id": self.session_id})
            self._cancels.add(await self._sync(rpc))

    async def _restore(self, rpc, move, target, **params):
        before = only_files(self._project.snapshot()) if move == "accept" else self._history.files
        self._request_sent = request = Request(move, len(self.record.events), before, target)
        method = _METHODS.get(move, f"session/{move}")
        self._asking, watch = move, asyncio.create_task(self._announce_transaction(move))
        try:
            try:
                request.reply = await rpc.call(method, session_id=self.session_id, **params)
            except RpcError as error:
                if error.kind != "uncertain":
                    raise
                self._agree_to(error.data["paths"])
                request.reply = await rpc.call(
                    method, session_id=self.session_id, **params, uncertain="restore"
                )
        finally:
            self._asking = None
            watch.cancel()
        await self._settle(rpc)

    def _agree_to(self, paths):
        """Says yes to undoing uncertain changes, even those that the user made during a turn."""
        self._history.check_untouched("half done", "undo only asked a question")
        where = self._history.tree
        shown = set(map(where.name, paths))
        where.give_up({line for line in self._doubtful if where.edits.get(line) in shown})
        self.totals["questions about uncertain changes"] += 1

    async def _announce_transaction(self, move):
        """Announces a move as its files are staged or, more often, as they are swapped in."""
        pattern = "*" if not self._always_edits and self._random.random() < 0.25 else "*.writing"
        while not any((self._intents / self.session_id).glob(pattern)):
            await asyncio.sleep(0.001)
        self._announce(move)

    async def _settle(self, rpc):
        """Checks the outcome of the last request, which may have been sent to an earlier daemon."""
        request = self._request_sent
        await self._sync(rpc)
        events = [e for e in self.record.events[request.after :] if e["type"] in OUTCOMES.values()]
        if [event["type"] for event in events] not in ([], [OUTCOMES[request.move]]):
            raise Fault("wrong report", f"one {request.move} gave {events}")
        event = events[0] if events else None
        if request.move == "accept":
            pending = (await rpc.call("worktree/diff", session_id=self.session_id))["paths"]
            history.settle_accept(self._project, request, event, self._diverged)
            if pending and event and event["action"] == "accepted":
                raise Fault("wrong report", f"{pending} are still to be accepted, after {event}")
        else:
            self._history.settle(request, event)
        self._check_no_litter()
        self._request_sent = None
        self._is_undone = self._was_asked and bool(request.reply) and not event
        if event:
            self.totals[f"{request.move}: {'replied to' if request.reply else 'logged with no reply'}"] += 1

    def _check_no_litter(self):
        for where in {self._project, self._history.tree}:
            where.check_no_litter()
