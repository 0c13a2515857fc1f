import pytest

from crash.fault import Fault
from crash.plants import PLANTS
from crash.run import Run

# A busy machine slows every start of the daemon, and these have many.
pytestmark = pytest.mark.timeout(180)


async def test_the_promises_hold_through_kills(tmp_path):
    run = Run(tmp_path, seed=1)
    await run.go(kills=12)
    assert run.totals["calls ok"]
    assert sum(map(bool, run.landed.values())) >= 5


@pytest.mark.parametrize("name", PLANTS)
async def test_a_planted_fault_is_caught(tmp_path, name):
    async def try_seeds():
        # One aimed kill nearly always does it. On a busy machine it can come too late.
        for seed in range(10):
            (folder := tmp_path / str(seed)).mkdir()
            await Run(folder, seed, plant=PLANTS[name]).go(kills=1)

    with pytest.raises(Fault) as caught:
        await try_seeds()
    assert caught.value.kind == PLANTS[name].caught_as, caught.value
