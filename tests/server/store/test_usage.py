from datetime import UTC, datetime, timedelta, timezone

import pytest

from support.model_server import Reply
from support.tracing import PRICES, eventful


async def report(rpc, *starts):
    starts = starts or [datetime.now(UTC) - timedelta(days=1)]
    return await rpc.call("usage/get", days=[start.isoformat() for start in starts])


async def test_usage_counts_a_compaction_and_a_fork_once_and_forgets_what_is_deleted(box):
    session = await eventful(box)
    info = await session.call("get")
    fork = await session.rpc.attach((await session.call("fork"))["session_id"])
    total = (await report(session.rpc))["total"]
    assert (total["steps"], total["usage"], total["cost"]) == (5, info["usage"], pytest.approx(info["cost"]))

    await fork.next("session_forked")
    box.model.script(Reply("more", usage=(100, 1)))
    await fork.turn()
    assert (await report(session.rpc))["total"]["usage"]["input_tokens"] == 6600
    await session.call("delete")
    assert (await report(session.rpc))["total"]["usage"]["input_tokens"] == 100


async def test_usage_by_project_model_and_the_callers_day(box):
    (box.project / ".git").mkdir()
    below = box.write("sub/a.txt", "").parent
    box.configure(provider=f"{PRICES}\n[providers.free]\napi = 'chat'\nbase_url = '{box.model.url}'")
    for params in ({}, {"folder": str(below)}, {"folder": None, "model": "free/m"}):
        session = await box.session(Reply("hi", usage=(1_000_000, 0)), **params)
        await session.turn()
    found = await report(session.rpc)
    assert [(row["name"], row["cost"]) for row in found["projects"]] == [
        (str(box.project), 6),
        ("(no folder)", None),
    ]
    assert [(row["name"], row["steps"]) for row in found["models"]] == [("test/m", 2), ("free/m", 1)]
    assert (found["total"]["cost"], found["total"]["known_cost"]) == (None, 6)

    # These two zones are more than a day apart, so UTC's date cannot pass for both.
    for zone in (timezone(timedelta(hours=13, minutes=45)), timezone(timedelta(hours=-11))):
        began = datetime.now(zone) - timedelta(hours=1)
        days = (await report(session.rpc, began + timedelta(days=1), began, began - timedelta(days=1)))[
            "days"
        ]
        assert [(row["name"], row["steps"]) for row in days] == [(began.date().isoformat(), 3)]
    assert (await report(session.rpc, datetime.now(UTC) + timedelta(hours=1)))["days"] == []
    with pytest.raises(Exception, match="timezone"):
        await session.rpc.call("usage/get", days=["2026-01-01T00:00:00"])

    shown = box.cli("usage", "--days", "2").stdout
    assert "$6.00+?" in shown
    assert max(map(len, shown.splitlines())) < 80
