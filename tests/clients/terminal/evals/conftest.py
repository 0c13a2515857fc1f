import pytest

import harness


@pytest.fixture
async def client(box):
    async with harness.connect(home=box.home, start=False) as connected:
        yield connected
