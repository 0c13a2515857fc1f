"""Pauses a turn whose folder has moved or whose git branch has been switched, before it acts there."""

import asyncio
from pathlib import Path

from msgspec import Struct

from harness_protocol import events as ev
from harness_protocol.errors import Conflict
from harness_server.state import transitions
from harness_server.state.journal import Journal
from harness_server.state.session import SessionState
from harness_server.store import metadata as md
from harness_server.store.records import Record
from harness_server.store.values import Location
from harness_server.workspace import location


class LocationGuard(Struct, frozen=True):
    journal: Journal
    # The session to name in `harness sessions move`, since a subagent moves with its parent.
    top_session_id: str

    async def require_folder(self) -> Location | None:
        """Returns the session's current location. Raises `Conflict` if its folder has moved or gone."""
        return await asyncio.to_thread(self._locate)

    async def check(self) -> list[Record]:
        """Returns a pause if the turn's folder or branch changed, or a warning if the user then resumed."""
        state = self.journal.state
        try:
            found = await self.require_folder()
        except Conflict as error:
            return [transitions.pause("interrupted", error.message, cli_advice=error.data.get("cli_advice"))]
        if not found or not state.location or not _differs(state.location, found):
            return []
        change = await asyncio.to_thread(self._describe, state.location, found)
        if state.turn and state.turn.reported_location == found:
            notice = f"{change} The user chose to go on here. Read files again before you rely on them."
            warning = ev.Warned(f"{change} The turn goes on here.")
            return [Record(warning, md.Warned(location=found, notice=notice))]
        paused = md.TurnPaused(location=found)
        if state.location.inode == found.inode:
            return [
                transitions.pause(
                    "interrupted", f"{change} Switch back and resume, or resume to go on here.", paused
                )
            ]
        message = f"{change} Resume to go on here. {self._move_advice}"
        return [transitions.pause("interrupted", message, paused, self._move_advice)]

    @property
    def _move_advice(self) -> str:
        return (
            "Or point the session at its new place: "
            f"`harness sessions move {self.top_session_id[:8]} FOLDER`, or `/move FOLDER` in a chat."
        )

    def _locate(self) -> Location | None:
        state = self.journal.state
        if not state.project or not state.folder:
            return None
        found = observe(state)
        if found and (
            state.checkout or state.folder == state.project or location.is_present(Path(state.folder))
        ):
            return found
        root, inode = Path(state.project), state.location.inode if state.location else None
        renamed = None if found else location.find_renamed(root, inode)
        gone = state.folder if found else root
        what = f"has moved to {renamed}" if renamed else "has moved or gone"
        raise Conflict(
            f"The session's folder {gone} {what}. Put it back.",
            cli_advice=self._move_advice,
            kind="folder_missing",
        )

    def _describe(self, before: Location, now: Location) -> str:
        """Describes a change of branch or folder."""
        root = Path(self.journal.state.project or "")
        if before.inode == now.inode:
            return f"The git branch has changed from {before.branch} to {now.branch}."
        renamed = location.find_renamed(root, before.inode)
        where = f", which is now {renamed}" if renamed else ""
        return f"Another folder has taken the place of {root}{where}."


def observe(state: SessionState) -> Location | None:
    """Reads the project's inode and git branch. A worktree session ignores the branch. Does blocking I/O."""
    return location.observe(Path(state.project), with_branch=not state.checkout) if state.project else None


def changed_since(state: SessionState, before: Location | None) -> Location | None:
    """Returns the new location if a hook has switched the branch since `before`. Does blocking I/O."""
    now = observe(state)
    if not (now and before and state.location) or _differs(state.location, before):
        return None
    return now if now.inode == before.inode and now != before else None


def _differs(before: Location, now: Location) -> bool:
    # A repository that appears, as after `cargo init`, is no switch.
    switched = bool(before.branch and now.branch) and before.branch != now.branch
    return switched or before.inode != now.inode
