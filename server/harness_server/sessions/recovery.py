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
    warning = ev.Warned("The daemon is stopping, with this turn unfinished.")
    return [Record(warning, md.Warned(stopping=True))] if state.running else []


def recover(state: SessionState) -> list[Record]:
    # The turn comes first, so that the time that the daemon was down is not counted against it.
    return [
        *_recover_turn(state),
        # The commands that asked have died with the daemon.
        *state.host_approvals.withdraw(),
        *transitions.give_up_compaction(state, "The daemon stopped meanwhile."),
    ]


def _recover_turn(state: SessionState) -> list[Record]:
    if not (turn := state.running):
        return []
    if turn.cancel:
        warning = ev.Warned("The daemon restarted while this turn was being cancelled.")
        return [Record(warning, md.Warned(recovered=True))]
    downtime = datetime.now(UTC) - turn.clock
    if turn.stopped and downtime > RESTART_TIME:
        reason = "The daemon was stopped during this turn, over ten minutes ago."
    elif downtime > MUCH_LATER:
        reason = "The daemon stopped during this turn, over an hour ago."
    elif turn.recoveries >= MAX_RECOVERIES:
        reason = "The daemon keeps stopping during this turn."
    else:
        warning = ev.Warned("The daemon restarted. The turn goes on from where it was.", kind="restarted")
        return [Record(warning, md.Warned(recovered=True))]
    return [transitions.pause("interrupted", reason, md.TurnPaused(recovered=True))]
