"""What undo, redo, rewind and accept must do, worked out from snapshots alone. Each check raises `Fault`."""

from dataclasses import dataclass, field

from benchmarks.crash.fault import Fault
from benchmarks.crash.tree import FOLDER, differing, only_files

OUTCOMES = {"undo": "undone", "redo": "redone", "rewind": "rewound", "accept": "worktree_changed"}


@dataclass(frozen=True)
class Turn:
    number: int
    message: str
    before: dict
    changed: set


@dataclass
class Request:
    """An undo, redo, rewind or accept. Its event, if any, comes after the seq `after`."""

    move: str
    after: int
    # Snapshots: from when it was sent, and as it should leave the files.
    before: dict
    target: dict
    reply: dict | None = None


@dataclass
class History:
    """The turns of one session, as its user remembers them."""

    tree: object
    # The files as they were last seen with the session at rest.
    files: dict
    # The turns whose changes are on disk, and those in the conversation.
    in_effect: list = field(default_factory=list)
    standing: list = field(default_factory=list)
    # For each undo or rewind that a redo can take back: the three fields above, from before it.
    redoable: list = field(default_factory=list)
    # The paths that were left for the user's sake, and so follow no snapshot any more.
    diverged: set = field(default_factory=set)
    turns: int = 0

    @property
    def undoable(self):
        return [turn for turn in self.in_effect if turn.changed - self.diverged]

    def before_turn(self, number):
        """The files without the changes of this turn and later ones."""
        return next((turn.before for turn in self.in_effect if turn.number >= number), self.files)

    def end_turn(self, message, conversation):
        """`conversation` has the messages that the model was sent with this one, if it was asked."""
        expected = {message, *(turn.message for turn in self.standing)}
        if conversation and conversation != expected:
            raise Fault("wrong conversation", f"the model was sent {conversation}, and not {expected}")
        self.turns, now = self.turns + 1, self.tree.snapshot()
        turn = Turn(self.turns, message, self.files, differing(self.files, now))
        self.files, self.redoable = now, []
        self.in_effect, self.standing = [*self.in_effect, turn], [*self.standing, turn]
        self.tree.check_edits_survive(f"turn {turn.number}")

    def check_untouched(self, kind, why):
        if changed := differing(self.files, self.tree.snapshot()):
            raise Fault(kind, f"{sorted(changed)} have changed in {self.tree.folder}, although {why}")

    def settle(self, request, event):
        """Checks the files against an undo's, redo's or rewind's event, which is None if it has none."""
        self.tree.check_edits_survive(event or request.move)
        if not event:
            self.check_untouched("half done", f"the log has no {request.move}")
            if request.reply and (due := differing(request.before, request.target) - self.diverged):
                raise Fault("not undone", f"{request.move} had nothing to do, despite {sorted(due)}")
            return
        if request.reply and any(request.reply[name] != event[name] for name in ("seq", "restored", "left")):
            raise Fault("wrong report", f"the client was told {request.reply}, and the log has {event}")
        target, now = request.target, self.tree.snapshot()
        if request.move == "undo":
            # A later turn may have changed only what the snapshots leave out.
            target = self.before_turn(max(event["turn"], self.undoable[-1].number if self.undoable else 0))
        self._check_files(event, target, now)
        self._remember(request.move, event)
        self.files = now

    def _check_files(self, event, target, now):
        tree = self.tree
        restored, left = (set(map(tree.name, event[name])) for name in ("restored", "left"))
        if needless := [name for name in left if not tree.holds_an_edit(name)]:
            raise Fault("not undone", f"the user never touched {needless}, and yet: {event}")
        self.diverged |= left
        wrong = {
            name for name in differing(now, target) - self.diverged if not self._may_stay(name, now, target)
        }
        if untrue := wrong & restored:
            raise Fault("wrong report", f"{sorted(untrue)} are not restored, despite {event}")
        if wrong:
            raise Fault("not undone", f"{sorted(wrong)} are wrong in {tree.folder}, after {event}")
        if unnamed := differing(only_files(self.files), only_files(now)) - restored:
            raise Fault("wrong report", f"{sorted(unnamed)} have changed, and are not in {event}")

    def _may_stay(self, name, now, target):
        """Whether this is a folder that the user's files keep in place."""
        return FOLDER in (now.get(name), target.get(name)) and self.tree.holds_an_edit(name)

    def _remember(self, move, event):
        if move == "redo":
            _, in_effect, standing = self.redoable.pop()
            if event["restored"] or not event["left"] or event.get("rewind"):
                self.in_effect, self.standing = in_effect, standing
            if event["left"]:
                # The next redo would try those files again.
                self.redoable = []
            return
        self.redoable.append((self.files, self.in_effect, self.standing))
        scope = event.get("restore", "both") if move == "rewind" else "files"
        if scope != "conversation":
            self.in_effect = [turn for turn in self.in_effect if turn.number < event["turn"]]
        if scope != "files":
            self.standing = [turn for turn in self.standing if turn.number < event["turn"]]


def settle_accept(project, request, event, diverged):
    """Checks the `project` against an accept's event, if any. Adds the files that stay to `diverged`."""
    event = event and {"paths": [], "conflicts": {}} | event
    project.check_edits_survive(event or request.move)
    now = only_files(project.snapshot())
    changed, named = differing(request.before, now), set(event["paths"] if event else ())
    told = {name: event[name] for name in ("seq", "paths", "conflicts")} if event else {"seq": None}
    if request.reply and request.reply | told != request.reply:
        raise Fault("wrong report", f"the client was told {request.reply}, and the log has {event}")
    if event and event["action"] == "conflicted":
        if needless := [name for name in (*named, *event["conflicts"]) if not project.holds_an_edit(name)]:
            raise Fault("half done", f"the user never touched {needless}, and yet: {event}")
        diverged |= named
    elif (event or request.reply) and (missing := differing(now, request.target) - diverged):
        raise Fault("wrong report", f"{sorted(missing)} are not in {project.folder}, after {event}")
    if unnamed := changed - named:
        raise Fault("half done", f"{sorted(unnamed)} have changed in {project.folder}, after {event}")


def cancels_hold(log, acknowledged):
    """Checks that a cancel ends its turn. `acknowledged` has the last seq at each cancel's reply."""
    cancel = turn = None
    for event in log:
        match event["type"]:
            case "turn_started":
                turn = event
            case "cancel_requested":
                cancel = event
            case "tool_started" | "assistant_message" if cancel:
                raise Fault("cancel ignored", f"after {cancel} came {event}")
            case "turn_ended":
                if bool(cancel) != (event["stop_reason"] == "cancelled"):
                    raise Fault("cancel ignored", f"with the cancel {cancel}, a turn ended as {event}")
                cancel = turn = None
        if turn and event["seq"] in acknowledged:
            raise Fault("cancel ignored", f"a cancel was acknowledged at {event}, and its turn went on")
