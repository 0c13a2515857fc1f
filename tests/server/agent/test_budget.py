import re
import shlex

import pytest

from harness_protocol.values import Limits, Usage
from harness_server.agent.budget import pause_if_over_limit
from harness_server.state.turn import Spent
from support.folding import in_turn, reply
from support.model_server import call

LOOK = call("list_files")


async def test_an_unknown_price_stops_the_turn_and_the_advice_lets_it_go_on(box):
    box.configure("[limits]\ncost = 5.0")
    session = await box.session(LOOK, LOOK, LOOK, "done", model="test/m-4.1")
    pause = await session.turn()
    assert (pause["stop_reason"], len(box.model.requests)) == ("cost_limit", 1)
    advice = re.search("`harness (.*)`", pause["message"])[1]
    box.cli(*shlex.split(advice.replace("IN", "0").replace("OUT", "0")))
    await session.call("resume")
    assert (await session.stopped())["stop_reason"] == "done"


async def test_a_subagents_unknown_price_stops_its_parent(box):
    box.configure(provider="[providers.test.models.m]\nprices = { input = 1, output = 1 }")
    box.write(".agents/agents/cheap.md", "---\ndescription: Looks\nmodel: test/other\n---\nLook.")
    session = await box.session(
        call("delegate", task="look", role="cheap"), "seen", "done", limits={"cost": 5}
    )
    await session.turn()
    pause = await session.stopped()
    assert (pause["stop_reason"], len(box.model.requests)) == ("cost_limit", 2)
    assert "a subagent has no known price" in pause["message"]


def test_an_unknown_price_stops_nothing_without_a_cost_limit():
    assert pause_if_over_limit(in_turn(reply(cost=None)).turn, Limits(steps=5), Spent()) is None


@pytest.mark.parametrize(
    ("limits", "reason"),
    [(Limits(steps=2), "step_limit"), (Limits(tokens=200), "token_limit"), (Limits(cost=1), "cost_limit")],
)
def test_a_turn_pauses_once_it_reaches_a_limit(limits, reason):
    step = reply(usage=Usage(90, 10), cost=0.5)
    assert pause_if_over_limit(in_turn(step).turn, limits, Spent()) is None
    assert pause_if_over_limit(in_turn(step, step).turn, limits, Spent()).event.stop_reason == reason
