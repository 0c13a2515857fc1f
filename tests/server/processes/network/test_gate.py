"""Questions about hosts, as commands in the sandbox raise them."""

import asyncio

import pytest
from msgspec.structs import replace

from harness_server.agent.context import job_notices
from harness_server.processes.network.gate import MAX_OPEN_QUESTIONS
from harness_server.state.jobs import JobState
from harness_server.store.values import StartedJob
from support.network import next_hop
from support.site import Page

GET = "curl -sS http://a.test/"


@pytest.fixture(autouse=True)
async def internet(session, site):
    async with next_hop(site.server_port) as (url, _):
        session.env["http_proxy"] = url
        site.pages["http://a.test/"] = site.pages["http://b.test/"] = Page(b"hello\n")
        yield


async def until_exists(path):
    while not path.exists():
        await asyncio.sleep(0.01)


async def test_a_command_goes_on_after_the_answer_and_the_wait_is_not_timed(session, lookups, site):
    call = session.start(command := f"echo ran >>log; {GET}; {GET}", timeout=1.5)
    answer = await session.next_question()
    await asyncio.sleep(1.6)
    assert not lookups
    assert not site.requests
    answer(True)
    assert await call == "hello\nhello\n"
    assert (session.folder / "log").read_text() == "ran\n"
    [question] = session.asked
    assert (question.hosts, question.command, question.grants) == ("a.test", command, ("network(a.test)",))


async def test_once_ends_with_the_command_and_a_grant_does_not(session):
    for lasting in (False, True):
        call = session.start(GET)
        (await session.next_question())(True, lasting)
        assert await call == "hello\n"
    assert await session.run(GET) == "hello\n"
    assert len(session.asked) == 2


async def second_job(session):
    """Starts a job, and returns once it has sent its request."""
    await session.run("curl -sSv http://a.test/ 2>&1 | tee sent | grep -x hello", background=True)
    while "> GET" not in "".join(path.read_text() for path in session.folder.glob("sent")):
        await asyncio.sleep(0.01)


async def test_parallel_connections_and_jobs_share_a_question(session):
    await session.run(f"{GET} & {GET} & wait", background=True)
    answer = await session.next_question()
    await second_job(session)
    answer(True, lasting=True)
    assert "hello\nhello\n" in await session.text("job", action="wait", id=1)
    assert "hello\n" in await session.text("job", action="wait", id=2)
    assert len(session.asked) == 1


async def test_a_turn_never_waits_on_a_jobs_question_which_clients_do_not_stop_for(session):
    await session.run(GET, background=True)
    await session.next_question()
    assert "waiting for the user to allow a.test" in await session.text("job", action="wait", timeout=0.01)
    call = session.start(GET)
    (await session.next_question())(True, lasting=True)
    assert await call == "hello\n"
    assert "hello\n" in await session.text("job", action="wait")
    assert session.withdrawn == session.asked[:1]


async def test_a_denial_is_explained_and_not_asked_again(session, site, lookups):
    call = session.start(f"{GET} >/dev/null; {GET} >/dev/null")
    (await session.next_question())(False)
    assert await call == "[The connection to a.test was not allowed. The user said: not that one.]"
    assert len(session.asked) == 1
    assert not site.requests
    assert not lookups


@pytest.mark.parametrize(
    ("lasting", "outlook"), [(True, "it will now connect"), (False, "it will ask again")]
)
async def test_an_answer_after_the_program_gave_up_is_explained(session, site, lasting, outlook):
    call = session.start(f"{GET} & until test -e stop; do sleep 0.01; done; kill $!; wait; touch ended")
    answer = await session.next_question()
    session.put("stop", "")
    await until_exists(session.folder / "ended")
    assert not (await asyncio.wait([call], timeout=0.1))[0]
    answer(True, lasting)
    assert "only after the program had stopped waiting" in (result := await call)
    assert outlook in result
    assert not site.requests


async def test_questions_are_withdrawn_with_their_call_or_job(session):
    call = session.start(GET)
    await session.next_question()
    call.cancel()
    await asyncio.wait([call])
    await session.run(GET, background=True)
    await session.next_question()
    # The second job shares the first one's question, and asks for itself once that is withdrawn.
    await second_job(session)
    assert "ended before anyone answered" in await session.text("job", action="stop", id=1)
    (await session.next_question())(True)
    assert "hello\n" in await session.text("job", action="wait", id=2)
    assert session.withdrawn == session.asked[:2]


async def test_a_running_job_obeys_the_rules_and_mode_of_the_moment(session):
    session.add("allow", "network(*.test)")
    await session.run(f"{GET}; touch first; until test -e go; do sleep 0.01; done; {GET}", background=True)
    await until_exists(session.folder / "first")
    session.policy = replace(session.policy, mode="read-only")
    session.put("go", "")
    assert "[The connection to a.test:80 was denied: the session is in read-only mode." in await session.text(
        "job", action="wait"
    )
    assert not session.asked


async def test_a_wildcard_does_not_cover_a_name_that_turns_out_private(session, site):
    session.add("allow", "network(*)")
    call = session.start(f"curl -sS http://db.lan.test:{site.server_port}/")
    (await session.next_question())(True)
    assert await call == "hello\n"
    [question] = session.asked
    assert "leads to 127.0.0.1, which is on this machine" in question.reason
    assert question.grants == (f"network(db.lan.test:{site.server_port})",)


async def test_a_command_has_only_so_many_questions_open(session):
    call = session.start(f"curl -sZ --parallel-immediate 'http://h[0-{MAX_OPEN_QUESTIONS}].test/'")
    answers = [await session.next_question() for _ in range(MAX_OPEN_QUESTIONS)]
    await session.wait_for_output(f"already waits for {MAX_OPEN_QUESTIONS} answers")
    for answer in answers:
        answer(False)
    await call
    assert len(session.asked) == MAX_OPEN_QUESTIONS


async def test_an_answer_for_once_does_not_cover_another_command(session):
    await session.run(GET, background=True)
    answer = await session.next_question()
    await second_job(session)
    answer(True)
    (await session.next_question())(True)
    assert "hello\n" in await session.text("job", action="wait", id=2)
    assert "tee sent" in session.asked[1].command


async def test_a_mirror_on_the_machines_loopback_needs_no_host_ports(session, site):
    session.env["PIP_INDEX_URL"] = f"{site.url}/simple"
    call = session.start(f"curl -sS {site.url}")
    (await session.next_question())(True)
    assert await call == "hello\n"


async def test_the_notice_of_a_jobs_end_explains_a_denial(session):
    await session.run("curl -sf a.test", background=True)
    (await session.next_question())(False)
    job = session.shells.jobs[1]
    await job.process.all_exited.wait()
    state = JobState({job.call_id: StartedJob(job.call_id, 1, job.command)})
    [record] = await job_notices.pending_records(state, session.shells)
    assert "a.test was not allowed. The user said: not that one." in record.meta.quoted
