from contextlib import aclosing

import pytest

import harness
from support import dev_server
from support.model_server import call


@pytest.fixture
async def client(box):
    async with harness.connect(home=box.home) as client:
        yield client


async def test_a_job_is_listed_read_and_stopped(box, client):
    # It starts after the turn, so that the call's own result cannot take its output.
    command = f"until [ -e go ]; do sleep 0.05; done; {dev_server.command()}"
    start = call("shell", command=command, background=True)
    raw = await box.session(start, "Started.", call("job", action="output"), "Read.", mode="sandbox-edit")
    session = await client.session(raw.id)
    await raw.turn()
    box.write("go", "")
    async with aclosing(session.updates(jobs=True)) as updates:
        async for update in updates:
            if isinstance(update, harness.JobsChanged) and update.jobs[0].ports:
                break
    [job] = await client.jobs()
    assert (job.number, job.state, job.ports[0].port, job.ports[0].url) == (1, "running", 8123, None)

    assert (await session.jobs.stop(1)).state == "stopped"
    output = await session.jobs.output(1)
    assert "ready\n" in output.text
    assert (await session.jobs.output(1, output.end)).text == ""
    with pytest.raises(harness.Conflict, match="has ended"):
        await session.jobs.preview(1)
    with pytest.raises(harness.NotFound, match="no job 2"):
        await session.jobs.stop(2)
    await raw.turn()
    assert "ready" in raw.all("tool_result")[-1]["output"]
    await session.delete()
    assert await client.jobs() == []


async def test_a_subagents_jobs_are_listed_with_its_parents(box, client, scripts):
    scripts("go", call("shell", command="sleep 60", background=True), call("delegate", task="help"), "Done.")
    scripts("help", call("shell", command="sleep 61", background=True), "Done.")
    raw = await box.session(mode="sandbox-edit")
    await raw.send()
    await raw.next("turn_ended")
    jobs = await (await client.session(raw.id)).jobs.list()
    assert [(job.number, job.command, job.parent_id) for job in jobs] == [
        (1, "sleep 60", None),
        (2, "sleep 61", raw.id),
    ]
