import asyncio
from types import SimpleNamespace

from harness_server.sessions.worker import Worker


async def test_work_that_arrives_while_the_task_cleans_up_is_done():
    state, runs = SimpleNamespace(has_work=True), []

    async def work():
        state.has_work = False
        runs.append("ran")
        if len(runs) == 1:
            state.has_work = True
            worker.wake()
            await asyncio.sleep(0)

    worker = Worker(SimpleNamespace(state=state, info=SimpleNamespace(session_id="s")), work, lambda: None)
    worker.wake()
    await worker.wait(30)
    assert (runs, worker.busy) == (["ran", "ran"], False)
