"""The budget for checkpoints, in a running daemon."""

import os

from support.model_server import call

QUICK = """
from harness_server.sessions import checkpoint_budget
checkpoint_budget.TICK_SECONDS = checkpoint_budget._SETTLE_SECONDS = 0.02
checkpoint_budget._PAUSE_FACTOR = 1
"""


async def test_a_lower_budget_lets_go_of_the_oldest_turn_and_says_so(own_box):
    box, data = own_box, {name: os.urandom(2_000_000) for name in ("first", "second", "paused")}
    box.start(patch=QUICK)
    for name, content in data.items():
        (box.project / name).write_bytes(content)
    remove = {name: call("shell", command=f"rm {name}") for name in data}
    paused = await box.session(
        remove["paused"], call("shell", command="true", sandbox=False), mode="sandbox-edit"
    )
    assert (await paused.turn())["stop_reason"] == "awaiting_human"
    session = await box.session(remove["first"], "ok", remove["second"], "ok", mode="sandbox-edit")
    await session.turn()
    await session.turn()

    box.configure("checkpoints.max_mb = 5")
    assert (
        "within 5 MB, Harness let go of saved copies from turn 1."
        in (await session.next("warning"))["message"]
    )
    assert "Checkpoints take 4 MB of their budget of 5 MB" in box.cli("doctor").stdout
    box.configure("checkpoints.max_mb = 3")
    assert "copies from turn 2." in (await session.next("warning"))["message"]
    assert "raise `checkpoints.max_mb`" in (await session.call("undo"))["left"][str(box.project / "second")]

    await paused.call("cancel")
    await paused.call("undo")
    assert (box.project / "paused").read_bytes() == data["paused"]
    await session.call("delete")
    assert [path.name for path in (box.state / "checkpoints/traces").iterdir()] == [paused.id]
