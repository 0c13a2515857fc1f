"""Decides whether a turn that the last daemon left running resumes or pauses."""

from datetime import UTC, datetime, timedelta

from harness_protocol import events as ev
from harness_server.state import transitions
from harness_server.state.session import SessionState
from harness_server.store import metadata as md
from harness_server.store.records import Record

# After this long the user has moved on, and may not expect their files to change.
MUCH_LATER = timedelta(hours=1)
# A deliberate stop counts as a restart, such as an upgrade or a reboot, only for this long.
RESTART_TIME = timedelta(minutes=10)
MAX_RECOVERIES = 3


def note_stop(state: SessionState) -> list[Record]:
    stopping = Record(
        ev.Warned("The daemon is stopping, with this turn unfinished."), md.Warned(stopping=True)
    )
    return [stopping] if state.running else []


def recover(state: SessionState) -> list[Record]:
    # The turn comes first, so that the time that the daemon was down is not counted against it.
    return [*_recover_turn(state), *transitions.give_up_compaction(state, "The daemon stopped meanwhile.")]


def _recover_turn(state: SessionState) -> list[Record]:
    turn, mark = state.running, md.TurnPaused(recovered=True)
    if not turn:
        return []
    if turn.cancel:
        return [
            Record(
                ev.Warned("The daemon restarted while this turn was being cancelled."),
                md.Warned(recovered=True),
            )
        ]
    absence = datetime.now(UTC) - turn.clock
    if turn.stopped and absence > RESTART_TIME:
        message = "The daemon was stopped during this turn, over ten minutes ago."
        return [transitions.pause("interrupted", message, mark)]
    if absence > MUCH_LATER:
        return [
            transitions.pause("interrupted", "The daemon stopped during this turn, over an hour ago.", mark)
        ]
    if turn.recoveries >= MAX_RECOVERIES:
        return [transitions.pause("interrupted", "The daemon keeps stopping during this turn.", mark)]
    restarted = ev.Warned("The daemon restarted. The turn goes on from where it was.", kind="restarted")
    return [Record(restarted, md.Warned(recovered=True))]
