import pytest

from support.repos import LINES, repository


@pytest.fixture
async def repo(box):
    """The shared daemon, with a repository for its project."""
    repository(box.project, {"a": LINES, "src/b": "b\n", ".gitignore": "*.local.*\n.harness\n"})
    yield box
    rpc = await box.rpc()
    sessions = (await rpc.call("session/list", limit=1000))["sessions"]
    for info in sessions:
        await rpc.call("session/cancel", session_id=info["session_id"])
    for info in sessions:
        if info["worktree"]:
            await rpc.call("worktree/discard", session_id=info["session_id"])
