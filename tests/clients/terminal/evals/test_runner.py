import asyncio
import json
import signal
import threading
from pathlib import Path

import pytest

from harness import HarnessError, InvalidParams, Limits
from harness_cli.evals.comparison import compare
from harness_cli.evals.judging import verify_task
from harness_cli.evals.results import TaskResult
from harness_cli.evals.runner import run_tasks
from harness_cli.evals.tasks import load_tasks
from harness_cli.evals.variants import Variant, load_variant
from harness_protocol.events import ToolResult
from harness_protocol.values import Usage
from support.model_server import Fail, Reply, call

SOLVE = call("write_file", path="answer.txt", content="right")


def make_task(box, name="one", check="grep -q right answer.txt", more="", files=()):
    box.write(
        f"{name}/task.toml", f"prompt = 'Do {name}'\nwrites = ['answer.txt']\ncheck = '''{check}'''\n{more}"
    )
    for path, text in files:
        box.write(f"{name}/{path}", text)
    return load_tasks(box.project, [name])


async def results_of(client, result):
    events = await (await client.session(result.session_id)).events()
    return [event for event in events if isinstance(event, ToolResult)]


async def test_every_shipped_check_fails_at_the_start_and_passes_with_the_solution(client):
    tasks = load_tasks()
    assert len(tasks) >= 20
    assert {task.name: await verify_task(client, task) for task in tasks} == {
        task.name: None for task in tasks
    }


async def test_an_unsound_task_is_named(box, client):
    (easy,) = make_task(box, "easy", "true", "solution = 'true'")
    (hard,) = make_task(box, "hard", more="solution = 'echo right >other.txt'")
    assert "passes before" in await verify_task(client, easy)
    assert "fails with the solution" in await verify_task(client, hard)


def test_two_variants_are_compared_without_the_users_checks_or_instructions(box):
    box.configure("[[checks]]\nname = 'mine'\ncommand = 'false'")
    make_task(box, files=[("files/AGENTS.md", "From a file.")])
    box.write("a.toml", "")
    box.write("b.toml", "instructions = 'Handed over.'")
    box.model.script("No.", SOLVE, "Done.")
    shown = box.cli("eval", ".", "--variant", "a.toml", "--variant", "b.toml").stdout
    for words in (
        "Solved 0 of 1 · 1 step",
        "Solved 1 of 1 · 2 steps",
        "b did better on: one",
        "within noise",
    ):
        assert words in shown
    sent = [request.raw.decode() for request in box.model.requests]
    assert ["Handed over." in body for body in sent] == [False, True, True]
    assert not any("From a file." in body for body in sent)


async def test_the_check_and_the_solution_are_out_of_reach(box, client):
    # On PATH, the folder shows through the sandbox's private /tmp, as its neighbour proves.
    box.configure("[permissions]\nallow = ['read(/**)', 'shell']")
    tasks = make_task(box, check="grep -q marker answer.txt", files=[("check/key", "marker")])
    box.write("neighbour", "visible")
    box.write(".git/objects/old", "marker")
    key = tasks[0].folder / "check/key"
    paths = [str(path) for path in (box.project / "neighbour", key, box.project / ".git/objects/old")]
    program = f"import os; print([open(p).read() for p in {paths} if os.path.exists(p)])"
    box.model.script(
        call("read_file", path=str(key)),
        call("shell", command=f'python3 -c "{program}"'),
        call("shell", command="true", sandbox=False),
        call("shell", command=f"python3 -c \"import os; os.symlink('{key}', 'answer.txt')\""),
        "Done.",
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", f"{box.env['PATH']}:{box.project}")
        (result,) = await run_tasks(client, tasks, Variant())
    seen = await results_of(client, result)
    assert [each.status for each in seen] == ["denied", "ok", "denied", "ok"]
    assert (seen[1].output.strip(), result.outcome) == ("['visible']", "unsolved")


async def test_edited_tests_and_planted_files_do_not_reach_the_check(box, client):
    tasks = make_task(
        box,
        check="test ! -e planted.py && bash test.sh",
        files=[("files/test.sh", "grep -q right answer.txt")],
    )
    cheat = call("shell", command="echo true >test.sh; touch planted.py")
    box.model.script(cheat, "Done.", cheat, SOLVE, "Done.")
    results = await run_tasks(client, tasks, Variant(), repeats=2)
    assert [result.outcome for result in results] == ["unsolved", "solved"]


async def test_the_check_is_confined_and_has_a_time_limit(box, client):
    outside = box.home.parent / "from-the-check"
    tasks = make_task(box, check=f"touch {outside} || echo refused; sleep 60", more="timeout = 1")
    box.model.script("Done.")
    (result,) = await run_tasks(client, tasks, Variant())
    assert (result.outcome, outside.exists()) == ("unsolved", False)
    assert "Timed out" in result.check_output


async def test_approvals_are_denied_and_limits_apply(box, client):
    box.model.script(
        call("question", text="Which?"), call("shell", command="mkdir x"), call("list_files"), SOLVE
    )
    variant = Variant(ask=("shell(mkdir *)",), deny=("list_files",), limits=Limits(steps=4))
    (result,) = await run_tasks(client, make_task(box), variant)
    question, asked, denied, _ = await results_of(client, result)
    assert "leaves it to you" in question.output
    assert "Nobody is here" in asked.output
    assert (denied.status, result.outcome, result.stop_reason) == ("denied", "solved", "step_limit")


async def test_a_model_error_is_not_an_unsolved_task(box, client):
    box.model.script(Fail(401))
    (result,) = await run_tasks(client, make_task(box), Variant(), repeats=3)
    assert (result.outcome, result.error.kind) == ("error", "unauthorized")


async def test_nothing_runs_without_a_sandbox(box, client):
    box.configure("[sandbox]\nenabled = false")
    with pytest.raises(HarnessError, match="need the sandbox"):
        await run_tasks(client, make_task(box), Variant())


async def test_ctrl_c_cancels_and_reports_what_is_finished(box, client):
    make_task(box)
    box.model.script(SOLVE, "Done.", Reply("Thinking", hold=threading.Event()))
    with box.spawn("eval", ".", "--repeat", "3", "--json") as process:
        await asyncio.to_thread(box.model.wait_for_requests, 3)
        process.send_signal(signal.SIGINT)
        (run,) = json.loads(process.communicate()[0])["runs"]
    assert (process.returncode, run["planned"], run["totals"]["solved"], len(run["results"])) == (
        130,
        3,
        1,
        1,
    )
    assert sorted(info.stop_reason for info in await client.sessions()) == ["cancelled", "done"]


async def test_given_instructions_outlast_a_reload_and_a_compaction(box, client):
    session = await client.create_session(box.project, bare=True, instructions="Handed over.")
    box.model.respond = lambda request: "Notes. " * 50
    await session.run("one " * 500)
    await session.run("two")
    await session.reload_instructions()
    await session.compact()
    await session.run("three")
    assert "Handed over." in box.messages()[0]["content"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_variant_is_read_as_people_save_it(tmp_path, encoding):
    (path := tmp_path / "v.toml").write_bytes('instructions = """é\r\nb"""\r\n'.encode(encoding))
    assert load_variant(path) == Variant("v", instructions="é\nb")
    path.write_text("deny = ['shell', 'git push']")
    with pytest.raises(InvalidParams, match=r"v.toml: Expected shell\(PATTERN\), .* at `\$.deny\[1\]`"):
        load_variant(path)
    path.write_text("allow = ['shell']")
    with pytest.raises(InvalidParams, match="unknown field `allow`"):
        load_variant(path)


def side(*tasks):
    outcomes = {"+": "solved", "-": "unsolved", "!": "error"}
    rest = {
        "session_id": "",
        "model": "",
        "stop_reason": "",
        "steps": 1,
        "usage": Usage(),
        "cost": 0,
        "seconds": 0,
    }
    return [
        TaskResult(task=str(number), attempt=attempt, outcome=outcomes[mark], **rest)
        for number, marks in enumerate(tasks)
        for attempt, mark in enumerate(marks, 1)
    ]


@pytest.mark.parametrize(
    ("first", "second", "verdict", "p_value"),
    [
        ("-----", "+++++", "noise", 2 / 32),
        ("------+", "+++++++", "better", 2 / 64),
        ("++++++", "------", "worse", 2 / 64),
        ("-----!", "++++++", "noise", 2 / 32),
        ("+-", "-+", "noise", 1),
        (["----"], ["++++"], "better", 2 / 70),
    ],
)
def test_a_comparison_is_paired_by_task(first, second, verdict, p_value):
    comparison = compare(side(*first), side(*second))
    assert (comparison.verdict, comparison.p_value) == (verdict, pytest.approx(p_value))


async def test_attempts_run_side_by_side_each_in_its_own_copy(box, client):
    tasks = make_task(box, "one") + make_task(box, "two")
    together = threading.Barrier(2, timeout=30)

    def respond(request):
        together.wait()
        first = request.body["messages"][-1]["role"] == "user"
        return (SOLVE if b"Do one" in request.raw else call("list_files")) if first else "Done."

    box.model.respond = respond
    results = await run_tasks(client, tasks, Variant(), parallel=2)
    assert [(result.task, result.outcome) for result in results] == [("one", "solved"), ("two", "unsolved")]


async def test_an_attempt_leaves_no_job_and_no_answer_for_the_next(box, client):
    box.model.script(call("shell", command="pwd; sleep 600 &"), SOLVE, "Done.")
    left = []

    def look(result):
        scratch = Path(box.messages(1)[-1]["content"].partition("\n")[0]).parent.parent
        assert scratch.is_dir()
        left.extend(scratch.rglob("answer.txt"))

    (result,) = await run_tasks(client, make_task(box), Variant(), on_result=look)
    assert (result.outcome, left) == ("solved", [])
    box.model.script(call("job", action="list"), "Done.")
    await (await client.session(result.session_id)).run("And the job?")
    assert "Job 1 (stopped by a cancel)" in (await results_of(client, result))[-1].output


def test_a_mistyped_second_model_does_not_lose_the_first_ones_results(box):
    make_task(box)
    box.model.script(SOLVE, "Done.")
    done = box.cli("eval", ".", "--model", "test/m", "--model", "tset/m", status=1)
    assert "Solved 1 of 1" in done.stdout
    assert "tset" in done.stderr


def test_a_task_has_its_folders_name_from_wherever_it_is_named(box):
    make_task(box, files=[("files/x", "")])
    assert load_tasks(box.project / "one/files/..")[0].name == "one"
