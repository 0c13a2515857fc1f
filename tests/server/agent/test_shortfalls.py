"""What a turn does about a reply that is no answer, and about a model that stays busy."""

import json
from itertools import pairwise

from support.model_bench import chunk
from support.model_server import Fail, Reply, call, sse
from support.subagents import outputs

EMPTY = Reply(usage=(100, 1))
LATER = Fail(429, "slow down", {"retry-after": "3600"})
BUSY = Fail(429, "slow down", {"retry-after": "290"})


async def test_a_reply_that_is_no_answer_is_asked_for_again_and_then_fails_the_turn(box):
    session = await box.session(mode="full-access")
    box.write("a.txt", "a")
    write = Reply("I have written it.", [call("write_file", path="b.txt", content="b")])
    for script, error in [
        ([EMPTY] * 3, "incomplete_reply"),
        ([Reply(thinking="hm", cut=True), sse(chunk("MALFORMED_FUNCTION_CALL")), "Done."], None),
        ([Reply("and ", cut=True)] * 5, "incomplete_reply"),
        ([sse(chunk("content_filter"))], "refused"),
        ([Reply("I will read it.", [call("read_file", path="a.txt")]), *[EMPTY] * 3], "incomplete_reply"),
        ([write, EMPTY, EMPTY], None),
    ]:
        before = len(box.model.requests)
        box.model.script(*script)
        ended = await session.turn()
        assert (ended.get("error") or {}).get("kind") == error, script
        assert len(box.model.requests) - before == len(script)
    requests = [request.raw for request in box.model.requests]
    assert all(new.startswith(old.removesuffix(b"]}")) for old, new in pairwise(requests))
    assert [each["usage"]["input_tokens"] for each in session.all("assistant_message")[:3]] == [100] * 3


async def test_a_cut_answer_reaches_a_parent_and_a_script_whole_and_each_wait_is_shown_once(box):
    halves = [Reply("one, t", cut=True), "wo"]
    busy = [Fail(529, "Overloaded", {"retry-after": "0"})] * 3
    box.model.script(call("delegate", task="count"), *busy, *halves, *busy, *halves)
    done = box.cli("run", "go")
    assert (done.stdout, done.stderr.count("Overloaded")) == ("one, two\n", 2)
    assert "one, two" in json.dumps(box.messages(-2))


async def test_a_long_wait_pauses_a_subagent_and_its_parent_until_they_are_resumed(box):
    session = await box.session(call("delegate", task="count"), LATER, "three", "Done.")
    await session.send()
    while (pause := await session.stopped())["stop_reason"] == "awaiting_child":
        pass
    assert (pause["stop_reason"], "60 minutes" in pause["message"]) == ("model_unavailable", True)
    await session.call("resume")
    assert (await session.next("turn_ended"))["stop_reason"] == "done"
    assert outputs(session) == [("ok", "three")]


async def test_a_message_or_another_model_ends_a_wait(box):
    session = await box.session(BUSY, BUSY, "Done.")
    await session.send()
    await session.next("warning")
    await session.send("and this", delivery="steer")
    await session.next("warning")
    await session.call("configure", model="test/other")
    assert (await session.stopped())["stop_reason"] == "done"
    assert [request.body["model"] for request in box.model.requests] == ["m", "m", "other"]
    assert "and this" in json.dumps(box.messages(1))


async def test_a_summary_is_neither_cut_short_nor_given_up_for_a_busy_model(box):
    box.configure(provider="context_window = 8000")
    session = await box.session("word " * 2500, "word " * 2500)
    await session.turn()
    await session.turn()
    half = Reply("half", cut=True, usage=(100_000, 0))
    box.model.script(half, LATER, BUSY, half, "whole", "Done.")
    assert (await session.turn())["stop_reason"] == "model_unavailable"
    assert (await session.call("get"))["usage"]["input_tokens"] > 100_000
    await session.call("resume")
    await session.next("warning")
    await session.call("configure", model="test/other")
    assert (await session.next("turn_ended"))["stop_reason"] == "done"
    assert [each["summary"] for each in session.all("compacted")] == ["whole"]
