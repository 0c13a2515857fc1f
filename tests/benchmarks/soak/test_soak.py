import sys

import pytest

from benchmarks.crash.fault import Fault
from benchmarks.crash.project import Project, write
from benchmarks.soak import gauges, logs, report
from benchmarks.soak.plants import PLANTS
from benchmarks.soak.run import Run

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="it counts inotify watches"),
    pytest.mark.timeout(180),
]


async def test_a_short_soak_leaves_nothing_behind(tmp_path):
    # Too short for anything to level off, so that rule has a test of its own.
    run = Run(tmp_path, seed=1, seconds=2, sessions=6, pace=0.02)
    await run.go()
    assert run.world.faults == []
    assert all(run.world.totals[name] for name in ("calls", "approvals", "stalls", "drops"))
    assert "no fault" in " ".join(report.summary(run).split())
    assert "| Watches | 0 |" in report.table(run)


async def test_planted_faults_are_caught(tmp_path):
    # All in one daemon, since each start costs a second.
    code = "".join(plant.code for plant in PLANTS.values())
    run = Run(tmp_path, seed=1, seconds=1, sessions=6, pace=0.02, timeout=3, plant=code)
    await run.go()
    assert {fault.kind for fault in run.world.faults} == {plant.caught_as for plant in PLANTS.values()}, (
        run.world.faults
    )


def test_faults_that_no_plant_causes_are_caught(tmp_path):
    sent, delivered = ({"type": kind, "message_id": "a"} for kind in ("user_message", "message_delivered"))
    for log in ([sent], [sent, delivered, delivered]):
        with pytest.raises(Fault, match="did not end once"):
            logs.messages_end_once(log)
    with pytest.raises(Fault, match="never ended"):
        logs.turns_end_once([{"type": "turn_started", "turn_id": "a"}])
    story = [
        {"type": "tool_call", "call_id": "a", "tool": "write_file", "arguments": write("s1m1-1-1").arguments},
        {"type": "tool_started", "call_id": "a"},
        {"type": "tool_result", "call_id": "a", "status": "ok"},
    ]
    with pytest.raises(Fault, match="not on disk"):
        logs.calls_end_once(story, project := Project(tmp_path / "project"))
    asked = {"type": "approval_requested", "seq": 1, "call_id": "a", "approval_id": "b", "running": True}
    with pytest.raises(Fault, match="ended as"):
        logs.host_approvals_end_once([asked], {})
    allowed = {"type": "approval_resolved", "approval_id": "b", "decision": "allow"}
    with pytest.raises(Fault, match="nothing reached"):
        logs.host_approvals_end_once([asked, allowed, *story], {})
    (project.folder / "began.txt").write_text("s1m1-1-1\n")
    with pytest.raises(Fault, match="outlasted the rewind"):
        logs.edits_are_gone([story[0] | {"turn_id": "t"}], "t", project)


@pytest.mark.parametrize("name", gauges.GAUGES)
def test_steady_growth_is_distinguished_from_warming_up_and_from_spikes(name):
    def faults(value_at):
        samples = [dict.fromkeys(gauges.GAUGES, 100) | {name: value_at(tick)} for tick in range(300)]
        return [fault.kind for fault in gauges.still_growing(samples)]

    assert faults(lambda tick: tick) == [f"{name} grew"]
    assert faults(lambda tick: min(tick, 100)) == []
    assert faults(lambda tick: 1000 if tick > 270 else 100) == []
