import pytest

from support.acp_editor import open_editor


@pytest.fixture
async def editor(box):
    async with open_editor(box) as opened:
        yield opened
