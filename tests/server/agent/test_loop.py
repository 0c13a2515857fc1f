import asyncio
import base64
import io
import itertools
import json
import threading

import pytest
from PIL import Image

from support.box import alive, eventually
from support.model_server import Fail, Reply, call, sse


def texts(messages):
    return [message["content"] for message in messages]


@pytest.mark.parametrize("api", ["chat", "responses", "anthropic"])
async def test_a_task_from_message_to_answer(box, api):
    box.configure(api=api, provider="prices = { input = 1, output = 10 }")
    box.write("a.py", "x = 1\n")
    edit = call("edit_file", path="a.py", old_string="1", new_string="2")
    steps = [Reply(calls=[call("read_file", path="a.py")]), Reply(calls=[edit]), Reply("Fixed.")]
    session = await box.session(
        *(Reply(s.text, s.calls, usage=(1000, 100)) for s in steps), mode="sandbox-edit"
    )
    ended = await session.turn("fix it\nplease")
    assert (ended["stop_reason"], ended["error"]) == ("done", None)
    step = ["assistant_message", "tool_call", "tool_started", "tool_result"]
    opening = ["session_created", "instructions", "user_message", "turn_started", "message_delivered"]
    assert session.types == [*opening, "environment_sent", *step, *step, "assistant_message", "turn_ended"]
    assert [event["seq"] for event in session.events] == list(range(1, 17))
    assert {event.get("turn_id") for event in session.events[3:]} == {ended["turn_id"]}
    assert (box.project / "a.py").read_text() == "x = 2\n"
    assert "".join(delta["text"] for delta in session.deltas("text")) == "Fixed."
    info = await session.call("get")
    assert (info["status"], info["stop_reason"], info["title"], info["last_seq"]) == (
        "idle",
        "done",
        "fix it",
        16,
    )
    assert (info["usage"]["input_tokens"], info["cost"]) == (3000, pytest.approx(0.006))


async def test_requests_only_grow_across_a_mode_change_and_a_restart(own_box):
    hold = threading.Event()
    session = await own_box.session("one", Reply("two", [call("list_files")], hold=hold), "three", "four")
    await session.turn()
    await session.send()
    await session.rpc.until(lambda: len({delta["item_id"] for delta in session.deltas("text")}) == 2)
    await session.call("configure", mode="read-only")
    hold.set()
    await session.stopped()
    session = await own_box.restart(session)
    await session.turn()
    bodies = [request.body for request in own_box.model.requests]
    for before, after in itertools.pairwise(bodies):
        assert after["tools"] == before["tools"]
        assert after["messages"][: len(before["messages"])] == before["messages"]
    assert [message["role"] for message in own_box.messages(2)][-3:] == ["assistant", "tool", "user"]
    assert "read-only" in own_box.messages(2)[-1]["content"]


async def test_the_prompt_and_tools_are_small(box):
    await (await box.session("ok")).turn()
    body = box.model.requests[0].body
    assert len(json.dumps(body["tools"])) + len(body["messages"][0]["content"]) < 10_000


async def test_a_steering_message_joins_after_the_batch_and_a_queued_one_starts_the_next_turn(box):
    hold = threading.Event()
    batch = Reply("looking", [call("list_files"), call("list_files")], hold=hold)
    session = await box.session(batch, "first done", "second done")
    await session.send("first")
    await session.send("later")
    await session.send("now", delivery="steer")
    hold.set()
    first, second = await session.stopped(), await session.stopped()
    assert first["turn_id"] != second["turn_id"]
    assert [message["role"] for message in box.messages(1)] == ["user", "assistant", "tool", "tool", "user"]
    assert texts(box.messages(2))[-3:] == ["now", "first done", "later"]


async def test_a_steering_message_during_the_last_reply_is_still_answered(box):
    hold = threading.Event()
    session = await box.session(Reply("all done", hold=hold), "and that too")
    await session.send()
    await session.rpc.until(lambda: session.deltas("text"))
    await session.send("also this", delivery="steer")
    hold.set()
    await session.stopped()
    assert texts(box.conversation()) == ["go", "all done", "also this"]
    assert session.types.count("turn_started") == 1


async def test_cancel_ends_processes_answers_every_call_and_withdraws_messages(box):
    job = call("shell", command="sleep 300 & echo $! > job; wait", background=True)
    slow = call("shell", command="echo half; sleep 300 & echo $! > pid; wait")
    session = await box.session(Reply(calls=[job, slow, call("list_files")]), "ok", mode="full-access")
    await session.send()
    queued = await session.send("queued")
    await session.rpc.until(lambda: session.deltas("tool_output"))
    pids = [await eventually(lambda n=n: (box.project / n).read_text().strip()) for n in ("job", "pid")]
    await session.call("cancel")
    assert (await session.stopped())["stop_reason"] == "cancelled"
    assert not any(map(alive, pids))
    results = session.all("tool_result")
    assert [result["status"] for result in results] == ["ok", "cancelled", "cancelled"]
    assert "half" in results[1]["output"]
    assert [event["message_id"] for event in session.all("message_withdrawn")] == [queued["message_id"]]
    last_seq = (await session.call("get"))["last_seq"]
    await session.call("cancel")
    assert (await session.call("get"))["last_seq"] == last_seq
    assert (await session.turn("next"))["stop_reason"] == "done"
    assert "queued" not in json.dumps(box.messages())


async def test_cancel_disconnects_from_the_model_and_keeps_its_text(box):
    session = await box.session(Reply("never finished", hold=threading.Event()), "Next.")
    await session.send()
    await session.rpc.until(lambda: session.deltas("text"))
    await session.call("cancel")
    await session.stopped()
    await eventually(box.model.requests[0].abandoned.is_set)
    streamed = "".join(each["text"] for each in session.deltas("text"))
    (kept,) = session.all("assistant_message")
    assert (kept["text"], kept["incomplete"], session.deltas("discard")) == (streamed, True, [])
    await session.turn()
    messages = box.model.requests[1].body["messages"]
    assert [each["role"] for each in messages[:4]] == ["system", "user", "assistant", "user"]
    assert messages[2]["content"] == streamed


async def test_cancel_right_after_send_always_leaves_a_usable_session(box):
    box.model.respond = lambda request: call("list_files")
    session = await box.session()
    for _ in range(20):
        await session.send()
        await session.call("cancel")
        assert (await session.call("get"))["status"] == "idle"
    assert len(session.all("tool_call")) == len(session.all("tool_result"))


async def test_a_cap_pauses_before_spending_and_resume_gives_a_fresh_allowance(box):
    box.configure(provider="prices = { input = 1, output = 0 }")
    box.model.respond = lambda request: Reply(calls=[call("list_files")], usage=(1000, 1))
    session = await box.session(limits={"cost": 0.0015})
    assert (await session.turn())["stop_reason"] == "cost_limit"
    assert len(box.model.requests) == len(session.all("tool_result")) == 2
    await session.call("resume")
    assert (await session.stopped())["stop_reason"] == "cost_limit"
    assert (await session.turn("carry on"))["stop_reason"] == "cost_limit"
    assert len(box.model.requests) == 6
    assert box.messages(4)[-1]["content"] == "carry on"
    assert session.types.count("turn_started") == 1


async def test_the_time_cap_comes_from_settings(box):
    box.configure("limits.minutes = 0.01")
    session = await box.session(call("shell", command="sleep 0.7"), mode="full-access")
    assert (await session.turn())["stop_reason"] == "time_limit"


async def test_bad_calls_get_errors_that_say_how_to_recover(box):
    bad = [
        call("cat", path="a"),
        call("read_file"),
        call("read_file", target="a"),
        call("shell", command="true"),
    ]
    session = await box.session(Reply(calls=bad), "ok", tools=["read_file"], mode="full-access")
    await session.turn()
    assert {result["status"] for result in session.all("tool_result")} == {"error"}
    assert not session.all("tool_started")
    for output, hint in zip(
        texts(box.messages()[2:]), ["read_file", "path", "path", "read_file"], strict=True
    ):
        assert hint in output
    assert [tool["function"]["name"] for tool in box.model.requests[0].body["tools"]] == ["read_file"]


async def test_a_retry_is_visible_and_discards_the_partial_text(box):
    broken = sse({"choices": [{"index": 0, "delta": {"content": "par"}}]}, drop=True)
    session = await box.session(broken, "whole")
    assert (await session.turn())["stop_reason"] == "done"
    assert session.all("warning")[0]["retry_ms"] > 0
    (voided,) = session.deltas("discard")
    kept = [delta["text"] for delta in session.deltas("text") if delta["item_id"] != voided["item_id"]]
    assert "".join(kept) == session.all("assistant_message")[0]["text"] == "whole"


async def test_a_failed_turn_keeps_its_message_for_the_next(box):
    session = await box.session(Fail(400, "no thanks"), "ok")
    assert "no thanks" in (await session.turn("first"))["error"]["message"]
    await session.turn("second")
    assert "first" in json.dumps(box.messages())


async def test_the_model_and_its_format_can_change_mid_session(box):
    session = await box.session(Reply(calls=[call("list_files")], thinking="hmm"), "one", "two")
    await session.turn()
    box.configure(f'providers.other = {{ api = "anthropic", base_url = "{box.model.url}" }}')
    await session.call("configure", model="other/big")
    await session.turn()
    assert (box.model.requests[-1].path, box.model.requests[-1].body["model"]) == ("/v1/messages", "big")
    assert [event["model"] for event in session.all("assistant_message")] == ["test/m", "test/m", "other/big"]


async def test_images_reach_the_model_and_can_be_fetched(box):
    png = io.BytesIO()
    Image.new("RGB", (8, 8), "red").save(png, "PNG")
    (box.project / "b.png").write_bytes(png.getvalue())
    encoded = base64.b64encode(png.getvalue()).decode()
    session = await box.session(call("read_file", path="b.png"), "red")
    await session.turn(images=[{"data": encoded}])
    assert box.model.requests[-1].raw.count(encoded.encode()) == 2
    blob_id = session.all("user_message")[0]["images"][0]["blob_id"]
    assert (await session.rpc.call("blob/read", session_id=session.id, blob_id=blob_id))["data"] == encoded
    refused = await session.rpc.error(
        "session/send", session_id=session.id, text="x", images=[{"data": "AAAA"}]
    )
    assert refused.kind == "bad_image"


async def test_commands_get_the_clients_environment_and_no_providers_key(own_box):
    own_box.configure(provider='api_key_env = "TEST_KEY"')
    own_box.start(env={"TEST_KEY": "daemon-key", "DAEMON_ONLY": "1"})
    env = own_box.env | {"MINE": "lent", "OPENAI_API_KEY": "client-key"}
    session = await own_box.session(call("shell", command="env"), "ok", mode="full-access", env=env)
    await session.turn()
    output = session.all("tool_result")[0]["output"]
    assert "MINE=lent" in output
    assert not any(word in output for word in ("daemon-key", "client-key", "DAEMON_ONLY"))
    assert own_box.model.requests[0].headers["authorization"] == "Bearer daemon-key"


async def test_a_session_with_no_folder_works_in_a_scratch_one(box):
    session = await box.session(
        call("write_file", path="n.txt", content="x"), "ok", folder=None, mode="sandbox-edit"
    )
    await session.turn()
    assert (box.home / "scratch" / session.id / "n.txt").read_text() == "x"
    await session.call("delete")
    assert not (box.home / "scratch" / session.id).exists()


async def test_endless_output_in_one_session_does_not_hold_up_another(box):
    noisy = await box.session(call("shell", command="yes"), mode="full-access")
    await noisy.send()
    await noisy.rpc.until(lambda: noisy.deltas("tool_output"))
    box.model.respond = lambda request: "fine"
    others = [await box.session() for _ in range(5)]
    ends = await asyncio.gather(*(other.turn() for other in others))
    assert {end["stop_reason"] for end in ends} == {"done"}
    assert (await noisy.call("get"))["status"] == "running"


async def test_sessions_in_different_folders_share_one_prompt(box):
    for folder in (box.project, box.write("other/file", "").parent):
        await (await box.session("ok", folder=str(folder))).turn()
    first, second = (request.body for request in box.model.requests)
    assert (first["messages"][0], first["tools"]) == (second["messages"][0], second["tools"])
