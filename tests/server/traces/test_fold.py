import json

import msgspec
import pytest
from rich.cells import cell_len

import harness
from harness_cli.traces.render import render_trace, select_turn
from harness_server.traces.lines import failure_line
from support.checks_and_plans import write
from support.model_server import Fail, Reply, call
from support.tracing import GOAL, eventful, reply_with_usage


def of_kind(trace, kind):
    return [entry for entry in trace["entries"] if entry["kind"] == kind]


def rendered(trace, height=23):
    return [text for text, _ in render_trace(msgspec.convert(trace, harness.Trace), 79, height)]


async def test_a_runs_trace_is_built_from_its_log(box):
    session = await eventful(box)
    trace, info = await session.call("trace"), await session.call("get")
    assert [(each["kind"], each.get("name"), each.get("status")) for each in trace["entries"]] == [
        ("retry", None, None),
        ("step", None, None),
        ("call", "shell", "error"),
        ("step", None, None),
        ("approval", "write_file", "allow"),
        ("call", "write_file", "ok"),
        ("step", None, None),
        ("check", "tests", "error"),
        ("nudge", "checks", None),
        ("step", None, None),
        ("call", "write_file", "ok"),
        ("step", None, None),
        ("check", "tests", "ok"),
        ("compaction", "request", "ok"),
    ]
    assert (trace["totals"]["usage"], trace["totals"]["cost"]) == (info["usage"], info["cost"])
    assert (info["usage"]["input_tokens"], info["usage"]["cache_read_tokens"]) == (6500, 1500)
    assert trace["tools"] == [tool["function"]["name"] for tool in box.model.requests[0].body["tools"]]
    (turn,) = trace["turns"]
    assert (turn["goal"], turn["stop_reason"], turn["verdict"]) == (GOAL, "done", "verified")
    assert turn["totals"]["usage"]["input_tokens"] == 6000
    assert turn["totals"]["waiting_ms"] == of_kind(trace, "approval")[0]["duration_ms"]
    latencies = [event["latency_ms"] for event in session.all("assistant_message")]
    assert [step["duration_ms"] for step in of_kind(trace, "step")] == latencies

    shown = box.cli("trace").stdout
    assert len(shown.splitlines()) < 24
    assert max(map(len, shown.splitlines())) < 80
    for words in (
        GOAL,
        "exit code 3: ValueError: no state",
        "Error: it is not good",
        "75%",
        "done, verified",
    ):
        assert words in shown
    assert box.json("trace", session.id[:6]) == trace
    with pytest.raises(harness.NotFound, match="has 1 turn"):
        select_turn(msgspec.convert(trace, harness.Trace), 2)


async def test_what_is_not_known_is_marked_and_an_error_is_given(box):
    session = await box.session(reply_with_usage("a guess"), Fail(400, "no such model\x1b[2J"))
    await session.turn()
    await session.turn("界" * 200)
    trace = await session.call("trace")
    assert (trace["totals"]["cost"], trace["totals"]["usage"]["estimated"]) == (None, True)
    lines = rendered(trace)
    step = next(line for line in lines if "a guess" in line)
    assert (step.count("~"), step[-1]) == (2, "?")
    assert "no such model" in " ".join(" ".join(lines).split())
    assert "\x1b" not in "".join(lines)
    assert max(map(cell_len, lines)) < 80


async def test_a_wait_a_denial_a_plan_and_a_pause(box):
    plan = call("plan", steps=[{"text": "Write it"}], start=1)
    session = await box.session(plan, write("x"), limits={"steps": 2})
    await session.turn()
    waiting = await session.call("trace")
    assert [each["status"] for each in waiting["entries"][-2:]] == ["open", "open"]
    assert "waits for a person" in "".join(rendered(waiting))
    await session.answer("deny", reason="not that file")
    await session.stopped()
    shown = "\n".join(rendered(await session.call("trace")))
    for words in ("plan: 0 of 1 done, now: Write it", "(test): not that file", "= paused: step_limit"):
        assert words in shown


async def test_folding_keeps_every_failure(box):
    for number in range(30):
        box.write(f"{number}.txt", "text")
    reads = [call("read_file", path="gone.txt" if n == 15 else f"{n}.txt") for n in range(30)]
    session = await box.session(*["hello"] * 8, *reads, "read")
    for _ in range(9):
        await session.turn()
    trace = await session.call("trace")
    folded, whole = rendered(trace), rendered(trace, None)
    assert len(folded) <= 23 < len(whole)
    assert any("Turns 1 to 8" in line for line in folded)
    assert any("✗ read_file gone.txt" in line for line in folded)
    assert sum("read_file " in line for line in whole if not line.startswith("Tools")) >= 30


async def test_a_long_trace_comes_in_pages_of_one_moment(box):
    # Each of these characters takes six bytes in JSON.
    calls = [call("\x01" * 250, path=f"{n}" + "\x01" * 300) for n in range(260)]
    session = await box.session(Reply(calls=calls), "done", "more")
    await session.turn()
    first = await session.call("trace")
    await session.turn()
    rest = await session.call("trace", cursor=first["cursor"])
    # The first read used the cached trace, and this one folds the log again.
    assert await session.call("trace", cursor=first["cursor"]) == rest
    assert len(json.dumps(first, separators=(",", ":"))) < 2**20
    assert (rest["cursor"], rest["totals"]) == (None, first["totals"])
    async with harness.connect(home=box.home, start=False) as client:
        whole = await (await client.session(session.id)).trace()
    paged = [entry["seq"] for entry in first["entries"] + rest["entries"]]
    assert [entry.seq for entry in whole.entries][: len(paged)] == paged
    assert sum(entry.kind == "call" for entry in whole.entries) == 260
    with pytest.raises(Exception, match="cursor"):
        await session.call("trace", cursor="999999 1")


async def test_a_fork_does_not_count_the_time_before_it_was_made(box):
    session = await box.session(write("x"))
    await session.turn()
    original = await session.call("trace")
    fork = await session.rpc.call("session/trace", **await session.call("fork"))
    assert fork["totals"] == original["totals"]
    assert (fork["turns"][0]["copied"], fork["turns"][0]["stop_reason"]) == (True, "cancelled")


@pytest.mark.parametrize(
    ("output", "line"),
    [
        ("x.py does not exist.\nTry y.py.", "x.py does not exist. Try y.py."),
        (
            "F\n>  assert a\nE   assert 1 == 2\n1 failed\n[Failed: exit code 1.]",
            "exit code 1: E assert 1 == 2",
        ),
        ("KeyError: 1\nthen\nOSError: 2\n[Failed: exit code 1.]\n[A hint.]", "exit code 1: OSError: 2"),
        (
            "cc a.c\na.c:1:2: error: no\nmake: Error 1\n[Failed: exit code 2.]",
            "exit code 2: a.c:1:2: error: no",
        ),
        ("one\ntwo\n[Timed out after 5 s and was stopped. Raise it.]", "Timed out after 5 s: two"),
        ("[Failed: exit code 1.]", "exit code 1"),
    ],
)
def test_the_line_that_best_explains_a_failure_is_chosen(output, line):
    assert failure_line(output) == line
