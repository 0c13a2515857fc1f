import asyncio
import base64
import io
import itertools
import os
import random
import re
import sqlite3
import threading
from contextlib import closing

import pytest
from PIL import Image

from support.box import FIXED_TOOLS
from support.model_server import Fail, Reply, call

OVERFLOW = Fail(400, "too long", error={"code": "context_length_exceeded"})
RULES = "Alwäys use tabs.\n"


def is_summary(request):
    return "tools" not in request.body


def play(box, *steps, summary="NOTES"):
    """Scripts the steps, and answers requests for a summary whenever they come."""
    queue = iter(steps)
    box.model.respond = lambda request: summary if is_summary(request) else next(queue)


def assert_paired(messages):
    open_ids = []
    for message in messages:
        if message["role"] == "tool":
            assert message["tool_call_id"] == open_ids.pop(0)
        else:
            assert open_ids == []
            open_ids = [each["id"] for each in message.get("tool_calls", [])]
    assert open_ids == []


def assert_sound(box, window):
    for request in box.model.requests:
        assert len(request.raw) / 4 <= window
        assert_paired(request.body["messages"])


async def compact(session):
    await session.call("compact")
    return await session.next("compacted", "warning")


async def test_old_output_is_pruned_first_and_the_model_can_get_it_back(box):
    box.configure(provider="context_window = 8000")
    for n in range(7):
        box.write(f"{n}.txt", f"marker-{n}\n" + "some words here\n" * 200)
    session = await box.session(tools=FIXED_TOOLS)
    play(box, *(call("read_file", path=f"{n}.txt") for n in range(7)), "ok")
    assert (await session.turn("read them all"))["stop_reason"] == "done"
    (event,) = session.all("compacted")
    assert (event["summary"], event["tokens_after"] < event["tokens_before"] / 2) == (None, True)
    assert b"marker-0" not in box.model.requests[-1].raw
    assert_sound(box, 8000)
    pointer = int(re.search(r"history\(id=(\d+)\)", box.messages()[2]["content"])[1])
    play(box, Reply(calls=[call("history", id=pointer), call("history", query="MARKER-1")]), "ok")
    await session.turn()
    *_, read, found = (message["content"] for message in box.messages() if message["role"] == "tool")
    assert ("marker-0" in read, "marker-1" in found, "id=" in found) == (True, True, True)


@pytest.mark.parametrize("api", ["chat", "responses", "anthropic"])
async def test_a_summary_keeps_the_opening_block_the_users_messages_and_the_recent_steps(box, api):
    box.configure(api=api, provider="context_window = 6000")
    box.write("AGENTS.md", RULES)
    session = await box.session()
    talk = [Reply(f"step-{n} " + "blah " * 300, [call("list_files")] * 2, thinking="hm") for n in range(24)]
    play(box, "yes", *talk, "ok")
    await session.turn("never touch the docs")
    assert (await session.turn("now refactor"))["stop_reason"] == "done"
    assert len([event for event in session.all("compacted") if event["summary"] == "NOTES"]) >= 2
    last = box.model.requests[-1]
    first = next(
        each for each in last.body.get("messages") or last.body["input"] if each.get("role") == "user"
    )
    text = first["content"] if isinstance(first["content"], str) else first["content"][0]["text"]
    assert text.startswith(session.all("instructions")[0]["text"] + "\n\n")
    assert [text.count(words) for words in (RULES, "never touch the docs", "now refactor", "NOTES")] == [
        1
    ] * 4
    assert (b"step-23" in last.raw, b"step-0 " in last.raw) == (True, False)
    assert len(session.all("assistant_message")) == 26
    events = session.all("assistant_message") + session.all("compacted")
    assert (await session.call("get"))["usage"]["input_tokens"] == sum(
        e["usage"]["input_tokens"] for e in events
    )


async def test_kept_steps_lose_their_signed_thinking(box):
    box.configure(api="anthropic")
    session = await box.session()
    play(box, "long " * 200, Reply("recent", thinking="deep"), "ok")
    await session.turn()
    await session.turn()
    await compact(session)
    await session.turn()
    assert (b"recent" in box.model.requests[-1].raw, b"signature" in box.model.requests[-1].raw) == (
        True,
        False,
    )


async def test_an_overflow_error_compacts_and_pending_instructions_are_still_sent(box):
    box.write("api/AGENTS.md", "API RULE")
    session = await box.session()
    play(box, call("list_files", path="api"), OVERFLOW, "ok")
    assert (await session.turn())["stop_reason"] == "done"
    assert session.all("compaction_started")[0]["reason"] == "overflow"
    assert box.model.requests[-1].raw.count(b"API RULE") == 1


async def test_a_window_that_is_not_known_is_found_by_overflowing(box):
    box.write("big.txt", "some words here\n" * 1500)
    steps = iter([call("read_file", path="big.txt"), "ok"])
    box.model.respond = lambda r: (
        OVERFLOW if len(r.raw) > 10_000 else "NOTES" if is_summary(r) else next(steps)
    )
    assert (await (await box.session()).turn())["stop_reason"] == "done"


async def test_overflows_without_end_stop_with_the_sizes(box):
    session = await box.session()
    play(box, "ok", *[OVERFLOW] * 20)
    await session.turn()
    error = (await session.turn())["error"]
    assert (error["kind"], "tools" in error["message"]) == ("context_overflow", True)
    # The first turn, and five tries with a summary between each two.
    assert len(box.model.requests) <= 10


async def test_instructions_that_nearly_fill_the_window_stop_with_the_sizes(box):
    box.configure(provider="context_window = 4000")
    box.write("AGENTS.md", "a long rule\n" * 900)
    session = await box.session()
    play(box, *[call("read_file", path="AGENTS.md")] * 5)
    message = (await session.turn())["error"]["message"]
    assert re.search(r"system \d+, tools [\d,]+, instructions [\d,]+.* 4,000.*max_bytes", message)
    assert len(box.model.requests) <= 1
    box.configure(provider="context_window = 40000")
    play(box, "ok")
    assert (await session.turn())["stop_reason"] == "done"


async def test_the_servers_count_starts_a_compaction_that_the_estimate_would_not(box):
    box.configure(provider="context_window = 10000")
    session = await box.session()
    play(box, Reply("ok", usage=(9000, 5)), "ok")
    await session.turn()
    await session.turn()
    assert session.all("compacted")[0]["tokens_before"] > 9000


async def test_a_message_larger_than_the_window_is_shortened_and_stays_readable(box):
    box.configure(provider="context_window = 4000")
    session = await box.session()
    play(box, call("history", query="needle"), "ok")
    assert (await session.turn("START " + "hay " * 200_000 + "needle " + "hay " * 200_000 + "END"))[
        "stop_reason"
    ] == "done"
    assert re.fullmatch(r"START.*history\(id=\d+\).*END", box.conversation(0)[0]["content"], re.DOTALL)
    assert "shortened" in session.all("warning")[0]["message"]
    (found,) = (message["content"] for message in box.messages() if message["role"] == "tool")
    assert "needle" in found
    assert_sound(box, 4000)


@pytest.mark.parametrize("window", ["context_window = 16000", ""])
async def test_the_users_messages_are_not_cut_while_they_fit(box, window):
    box.configure(provider=window)
    session = await box.session()
    play(box, "blah " * 4000, "ok", "ok")
    first, second = "first rule\n" * 200, "second rule\n" * 2400
    await session.turn(first)
    await session.turn(second) if window else await compact(session)
    assert session.all("compacted")
    if not window:
        await session.turn(second)
    assert (first in box.conversation()[0]["content"], box.conversation()[-1]["content"]) == (True, second)
    assert not session.all("warning")


async def test_old_images_are_pruned_and_can_be_seen_again(box):
    box.configure(provider="context_window = 7000")
    png = io.BytesIO()
    Image.new("RGB", (8, 8)).save(png, "PNG")
    session = await box.session()
    play(box, *["ok"] * 3, call("history", id=3), "ok")
    for _ in range(3):
        await session.turn(images=[{"data": base64.b64encode(png.getvalue()).decode()}])
    assert box.model.requests[-1].raw.count(b"data:image") == 1
    assert "history(id=3)" in box.messages()[0]["content"]
    await session.turn()
    assert session.all("tool_result")[0]["images"] == session.all("user_message")[0]["images"]


async def test_a_history_too_large_for_one_request_is_summarised_in_parts(box):
    session = await box.session()
    play(box, *(f"answer-{n} " + "blah " * 500 for n in range(11)))
    for n in range(10):
        await session.turn(f"question-{n}")
    box.configure(provider="context_window = 4000")
    box.model.requests.clear()
    await session.turn()
    parts = [request.raw for request in box.model.requests if is_summary(request)]
    assert len(parts) > 1
    assert all(b"NOTES" in part for part in parts[1:])
    assert all(f"answer-{n}".encode() in b"".join(parts) for n in range(9))
    assert_sound(box, 4000)


@pytest.mark.parametrize("failure", [OVERFLOW, Fail(400, "no"), ""])
async def test_a_turn_continues_from_a_list_of_steps_if_the_summary_fails(box, failure):
    box.configure(provider="context_window = 4000")
    session = await box.session()
    play(box, *[Reply("blah " * 400, [call("list_files")])] * 6, "ok", summary=failure)
    assert (await session.turn("the task"))["stop_reason"] == "done"
    assert "No summary" in session.all("warning")[0]["message"]
    assert all(words in box.messages()[0]["content"] for words in ("the task", "calls list_files"))


async def test_a_message_sent_during_the_summary_is_delivered_once_after_it(box):
    hold = threading.Event()
    session = await box.session("one", Reply("NOTES", hold=hold), "two")
    await session.turn()
    await session.call("compact")
    await asyncio.to_thread(box.model.wait_for_requests, 2)
    await (await box.rpc()).call("session/send", session_id=session.id, text="meanwhile")
    hold.set()
    await session.stopped()
    assert session.types[-8:-2] == [
        "compaction_started",
        "user_message",
        "compacted",
        "turn_started",
        "message_delivered",
        "environment_sent",
    ]
    assert box.model.requests[-1].raw.count(b"meanwhile") == 1
    assert ("NOTES" in box.conversation()[0]["content"], box.conversation()[-1]["content"]) == (
        True,
        "meanwhile",
    )


@pytest.mark.parametrize("how", ["fails", "cancelled", "killed"])
async def test_a_compaction_that_does_not_finish_loses_nothing(own_box, how):
    summary = Fail(400, "no") if how == "fails" else Reply("NOTES", hold=threading.Event())
    session = await own_box.session("one", summary, "two")
    await session.turn("first")
    await session.call("compact")
    await asyncio.to_thread(own_box.model.wait_for_requests, 2)
    if how == "cancelled":
        await session.call("cancel")
    await session.send("second")
    if how == "killed":
        session = await own_box.restart(session)
    assert (await session.next("warning"))["kind"] == "compaction_failed"
    assert (await session.stopped())["stop_reason"] == "done"
    assert [message["content"] for message in own_box.conversation()] == ["first", "one", "second"]


async def test_compacting_while_an_approval_waits_keeps_the_open_batch(box):
    session = await box.session()
    play(box, Reply(calls=[call("list_files"), call("write_file", path="a", content="x" * 999)]), "ok")
    await session.turn()
    assert (await compact(session))["type"] == "compacted"
    await session.answer("allow")
    await session.stopped()
    assert (box.project / "a").read_text() == "x" * 999
    assert_sound(box, 9999)


async def test_results_that_follow_two_compactions_get_one_of_their_own(box):
    box.configure(provider="context_window = 5000")
    box.write("long.txt", "a line of some length\n" * 900)
    session = await box.session()
    calls = [call("write_file", path="a", content="x"), call("read_file", path="long.txt")]
    play(box, "word " * 300, Reply(calls=calls), "ok")
    await session.turn()
    await session.turn()
    for summary in ("NOTES", "FEWER"):
        box.model.respond = lambda request, text=summary: text if is_summary(request) else "ok"
        assert (await compact(session))["type"] == "compacted"
    await session.answer("allow")
    assert (await session.stopped())["stop_reason"] == "done"
    assert_sound(box, 5000)


async def test_a_restart_rebuilds_the_same_request_with_or_without_its_snapshot(own_box):
    own_box.write("AGENTS.md", RULES)
    session = await own_box.session()
    play(own_box, call("list_files"), *["ok"] * 4)
    await session.turn()
    await compact(session)
    await session.turn()
    for wipe in (False, True):
        before = own_box.messages()
        own_box.kill()
        with closing(sqlite3.connect(own_box.state / "harness.db")) as database, database:
            assert database.execute(
                "DELETE FROM snapshots" if wipe else "UPDATE snapshots SET seq = seq"
            ).rowcount
        session = await own_box.restart(session)
        await session.turn()
        assert own_box.messages()[: len(before)] == before


async def test_the_context_by_part_and_compacting_from_the_command_line(box):
    box.configure(provider="context_window = 50000")
    box.write("AGENTS.md", "a rule\n" * 800)
    box.write("big.txt", "some words here\n" * 1000)
    session = await box.session()
    assert (await session.call("context"))["parts"]["instructions"] > 800
    assert (
        "nothing to compact"
        in (await asyncio.to_thread(box.cli, "sessions", "compact", session.id, status=1)).stderr
    )
    play(box, call("read_file", path="big.txt"), "ok")
    await session.turn()
    use = box.json("sessions", "context", session.id)
    assert sorted(use["parts"], key=use["parts"].get)[-2:] == ["instructions", "tool_output"]
    assert (sum(use["parts"].values()), use["window"], use["compacts_at"]) == (use["total"], 50000, 40000)
    assert use["total"] == pytest.approx(len(box.model.requests[-1].raw) / 4, rel=0.1)
    assert "compacted" in box.cli("sessions", "compact", session.id).stderr
    assert re.search(r"tool output +0 ", box.cli("sessions", "context", session.id).stdout)


@pytest.mark.parametrize("seed", range(3 * int(os.environ.get("FUZZ_TIMES", "1"))))
async def test_over_random_histories(box, seed):
    """Calls stay paired, requests fit, and between compactions they grow and hold each file's rules once."""
    rng = random.Random(seed)
    window = rng.choice([3000, 5000, 12000])
    box.configure(provider=f"context_window = {window}")
    box.write("AGENTS.md", RULES)
    folders = {"a": ["a"], "a/b": ["a", "a/b"], "c": ["c"]}

    def words():
        return rng.choice(["word ", "日本語", '"\\\n']) * int(
            rng.choice([1, 30, 300, 3000]) * rng.random() + 1
        )

    for folder in folders:
        box.write(f"{folder}/AGENTS.md", f"RULE<{folder}>")
        box.write(f"{folder}/file.txt", words())
    touched = []

    def respond(request):
        if is_summary(request):
            return rng.choice([words(), words(), "", OVERFLOW])
        chosen = [rng.choice(list(folders)) for _ in range(rng.choice([0, 1, 1, 1, 2, 5, 25]))]
        touched.append({each for folder in chosen for each in folders[folder]})
        read_or_write = [
            rng.choice(
                [
                    call("read_file", path=f"{f}/file.txt"),
                    call("write_file", path=f"{f}/out", content=words()),
                ]
            )
            for f in chosen
        ]
        return Reply(words(), read_or_write)

    box.model.respond = respond
    session = await box.session(mode="full-access", tools=FIXED_TOOLS)
    for _ in range(5):
        assert (await session.turn(words()))["error"] is None
        if rng.random() < 0.3:
            await session.call("compact")
            # The model's thread draws from `rng` too, so a seed repeats only if the two take turns.
            while (await session.call("get"))["compacting"]:
                await asyncio.sleep(0.01)
    await session.turn()
    assert_sound(box, window)

    marks = [event["type"] for event in session.events if event["type"] in ("assistant_message", "compacted")]
    fresh = [
        before == "compacted" for before, mark in itertools.pairwise(["", *marks]) if mark != "compacted"
    ]
    steps = [request for request in box.model.requests if not is_summary(request)]
    assert any(fresh)
    expected, previous = set(), []
    for request, compacted, last_touched in zip(steps, fresh, [set(), *touched], strict=False):
        messages = request.body["messages"]
        assert messages[1]["content"].startswith(session.all("instructions")[0]["text"])
        assert compacted or messages[: len(previous)] == previous
        text = "\n".join(m["content"] or "" for m in messages)
        sent = re.findall(r"\(from (.+)/AGENTS.md\)", text)
        # Where even a compaction leaves no room for a file, the model is sent its name.
        deferred = re.findall(r'"([a-c/]+)/AGENTS.md"', "".join(re.findall("There was no room.*", text)))
        expected = (last_touched | (set() if compacted else expected)) - (set(deferred) - set(sent))
        assert sorted(sent) == sorted(expected)
        previous = messages
