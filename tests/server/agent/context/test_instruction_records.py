"""Instruction files in subfolders, and how changes to them reach the model."""

import asyncio
import sys
import threading
from contextlib import suppress
from pathlib import Path

import pytest

from support.box import FIXED_TOOLS, eventually
from support.model_server import Fail, Reply, call


@pytest.fixture(autouse=True)
def project(request):
    box = request.getfixturevalue("own_box" if "own_box" in request.fixturenames else "box")
    (box.project / ".git").mkdir()
    box.write("AGENTS.md", "ROOT RULE")
    box.write("api/AGENTS.md", "API RULE")
    box.write("api/v1/CLAUDE.md", "V1 RULE")
    box.write("api/v1/a.py", "x = 1\n")
    box.write("web/AGENTS.md", "WEB RULE")


def rules_sent(box, request=-1):
    """The rules in the user messages of a request, in order."""
    text = "\n".join(message["content"] for message in box.messages(request) if message["role"] == "user")
    return [line for line in text.splitlines() if line.endswith(" RULE")]


async def turn_until(box, session, found):
    """Runs turns until a condition holds, since the watcher reports late and no step waits for it."""
    box.model.respond = lambda request: "ok"
    async with asyncio.timeout(20):
        while not found():
            await asyncio.sleep(0.05)
            await session.turn()


@pytest.mark.parametrize(
    "touch",
    [
        call("read_file", path="api/v1/a.py"),
        call("write_file", path="api/v1/new/b.py", content=""),
        call("edit_file", path="api/v1/a.py", old_string="1", new_string="2"),
        call("search", pattern="nothing", path="api/v1"),
        call("list_files", path="api/v1"),
        call("shell", command="true", cwd="api/v1"),
        call("shell", command="cd api && (cd v1; true)"),
        call("shell", command="wc -l 'api/v1/a.py'|cat"),
        call("shell", command="echo x >api/v1/made.txt"),
        call("shell", command="echo a#b; ls api/v1"),
        call("shell", command="rm api/v1/a.py"),
        call("shell", command="grep --file=api/v1/a.py AGENTS.md"),
        call("shell", command="cat api/v1/*.py"),
    ],
    ids=lambda touch: touch.json,
)
async def test_touching_a_path_sends_each_parent_folders_file_once_with_the_next_request(box, touch):
    session = await box.session(touch, call("list_files", path="api/v1"), "ok", mode="full-access")
    await session.turn()
    assert rules_sent(box, 0) == ["ROOT RULE"]
    assert rules_sent(box, 1) == rules_sent(box, 2) == ["ROOT RULE", "API RULE", "V1 RULE"]
    header = f"# AGENTS.md instructions for {box.project}/api"
    block = f"{header}\n\n<INSTRUCTIONS>\n(from api/AGENTS.md)\nAPI RULE\n</INSTRUCTIONS>"
    assert box.messages(1)[-2] == {"role": "user", "content": block}
    assert [event["text"] for event in session.all("instructions")][1:2] == [block]


async def test_denied_calls_search_hits_and_mere_words_touch_nothing(box):
    calls = [
        call("search", pattern="x = 1"),
        call("list_files"),
        call("write_file", path="api/b", content=""),
    ]
    text = call("shell", command="cat <<EOF\nweb\nEOF\necho api/missing # web")
    session = await box.session(Reply(calls=calls), "ok", text, "ok", mode="read-only")
    await session.turn()
    await session.call("configure", mode="full-access")
    await session.turn()
    assert rules_sent(box) == ["ROOT RULE"]


@pytest.mark.parametrize(("settings", "params"), [('instructions.load = "user"', {}), ("", {"bare": True})])
async def test_no_nested_file_is_sent_when_project_files_are_off(box, settings, params):
    box.configure(settings)
    await (await box.session(call("list_files", path="api"), "ok", **params)).turn()
    assert rules_sent(box) == []


async def test_the_record_survives_a_restart_and_a_fork(own_box):
    touch = call("list_files", path="api")
    session = await own_box.session(touch, "ok", touch, "ok", touch, "ok")
    await session.turn()
    own_box.write("AGENTS.md", "EDITED RULE")
    session = await own_box.restart(session)
    await session.turn()
    assert rules_sent(own_box) == ["ROOT RULE", "API RULE"]
    assert ["/instructions reload" in event["message"] for event in session.all("warning")] == [True]
    copy = await session.rpc.attach((await session.call("fork"))["session_id"])
    await copy.next("session_forked")
    await copy.turn()
    assert rules_sent(own_box) == ["ROOT RULE", "API RULE"]
    assert own_box.messages()[0] == own_box.messages(0)[0]


async def test_after_a_compaction_the_next_touch_sends_the_first_text_again(box):
    touch = call("list_files", path="api")
    session = await box.session(touch, "ok", "notes", "ok", touch, touch, "ok")
    await session.turn()
    box.write("api/AGENTS.md", "EDITED RULE")
    await session.call("compact")
    await session.next("compacted")
    await session.turn()
    assert rules_sent(box) == ["ROOT RULE"]
    await session.turn()
    assert rules_sent(box) == ["ROOT RULE", "API RULE"]


async def test_a_file_made_during_the_session_is_found_at_its_first_touch(box):
    touch = call("list_files", path="api")
    session = await box.session(touch, "ok", touch, "ok")
    await session.turn()
    box.write("api/CLAUDE.local.md", "LOCAL RULE")
    await session.turn()
    assert rules_sent(box) == ["ROOT RULE", "API RULE", "LOCAL RULE"]


async def test_a_write_that_no_argument_names_is_a_touch_only_while_a_command_runs(box):
    box.write("gen.sh", "echo x > api/generated")
    session = await box.session("ok", call("shell", command="sh gen.sh"), "ok", mode="full-access")
    await session.turn()
    box.write("web/mine.txt", "the user's own")
    await session.turn()
    box.write("web/mine.txt", "the user's own, straight after")
    await turn_until(box, session, lambda: "API RULE" in rules_sent(box))
    box.write("AGENTS.md", "seen after the other writes")
    await session.next("warning")
    await session.turn()
    assert rules_sent(box) == ["ROOT RULE", "API RULE"]


@pytest.mark.parametrize("name", ["AGENTS.md", "api/AGENTS.md", "CLAUDE.local.md", "../user/AGENTS.md"])
async def test_clients_are_warned_of_an_edit_and_the_model_keeps_what_it_was_sent(box, name):
    box.write(".gitignore", "CLAUDE.local.md")
    path = box.home / "AGENTS.md" if "user" in name else box.project / name
    session = await box.session(call("list_files", path="api"), "ok", "ok")
    await session.turn()
    active = (await session.call("get"))["updated"]
    try:
        path.write_text("EDITED RULE")
        message = (await session.next("warning"))["message"]
        assert (await session.call("get"))["updated"] == active
        assert all(words in message for words in (str(path), "next session", "/instructions reload"))
        await session.turn()
    finally:
        path.unlink()
    assert rules_sent(box) == ["ROOT RULE", "API RULE"]
    assert len(session.all("warning")) == 1


async def test_a_reload_appends_now_and_replaces_the_opening_at_the_next_compaction(box):
    session = await box.session(call("list_files", path="api"), "ok", "ok", "notes", "ok")
    await session.turn()
    box.write("AGENTS.md", "NEW RULE")
    box.write("api/AGENTS.md", "NEW API RULE")
    assert "AGENTS.md" in box.cli("sessions", "reload", session.id).stderr
    await session.turn()
    assert rules_sent(box) == ["ROOT RULE", "API RULE", "NEW RULE", "NEW API RULE"]
    assert box.messages()[:3] == box.messages(1)[:3]
    await session.call("compact")
    await session.next("compacted")
    await session.turn()
    assert rules_sent(box) == ["NEW RULE"]
    assert box.messages()[0]["content"].startswith(box.json("instructions")["text"])


async def test_a_reload_during_a_request_comes_after_its_reply(box):
    hold = threading.Event()
    session = await box.session(Reply("hm", [call("list_files")], hold=hold), "ok")
    await session.send()
    await asyncio.to_thread(box.model.wait_for_requests, 1)
    box.write("AGENTS.md", "NEW RULE")
    await session.rpc.call("instructions/reload", session_id=session.id)
    hold.set()
    await session.stopped()
    assert [message["role"] for message in box.messages()] == ["user", "assistant", "tool", "user"]


async def test_the_model_is_notified_once_of_an_external_change_but_not_of_its_own(box):
    for name in ("theirs.txt", "edited.txt", "named.txt"):
        box.write(name, "one\n")
    reads = [call("read_file", path=name) for name in ("theirs.txt", "edited.txt", "named.txt")]
    own = [
        call("edit_file", path="edited.txt", old_string="one", new_string="two"),
        call("shell", command="echo x >> named.txt"),
    ]
    session = await box.session(Reply(calls=[*reads, *own]), mode="full-access")

    def respond(request):
        if len(box.model.requests) == 2:
            box.write("theirs.txt", "two\n")
        return "ok" if b"changed on disk" in request.raw else call("shell", command="sleep 0.05")

    box.model.respond = respond
    await session.turn()
    await session.turn()
    assert [event["paths"] for event in session.all("files_changed")] == [[str(box.project / "theirs.txt")]]
    assert box.model.requests[-1].raw.count(b"changed on disk") == 1


async def test_a_change_to_an_ignored_file_is_found_when_the_next_turn_starts(box):
    box.write(".gitignore", "build")
    path = box.write("build/out.txt", "one")
    session = await box.session(call("read_file", path="build/out.txt"), "ok", "ok")
    await session.turn()
    path.unlink()
    await session.turn()
    assert "build/out.txt" in box.messages()[-1]["content"]


async def test_a_nested_file_too_large_for_the_window_is_cut_and_stops_nothing(box):
    box.configure(provider="context_window = 3000")
    box.write("api/AGENTS.md", "API RULE\n" + "more words\n" * 3000)
    session = await box.session(call("list_files", path="api"), "ok", tools=FIXED_TOOLS)
    assert (await session.turn())["stop_reason"] == "done"
    assert ("API RULE" in rules_sent(box), "read_file" in box.messages()[-1]["content"]) == (True, True)
    assert len(box.model.requests[-1].raw) / 4 < 3000


async def test_the_sessions_of_a_root_share_one_watch_which_goes_with_the_last(own_box):
    def watches():
        folder = Path(f"/proc/{own_box.address['pid']}/fdinfo")
        found = 0
        for path in folder.glob("*"):
            with suppress(OSError):
                found += path.read_text().count("inotify wd:")
        return found

    first = await own_box.session()
    expected = 4 if sys.platform == "linux" else 0
    await eventually(lambda: watches() >= expected)
    second = await own_box.session(folder=str(own_box.project / "api"))
    await first.call("delete")
    own_box.write("AGENTS.md", "EDITED RULE")
    await second.next("warning")
    assert watches() < 2 * expected or not expected
    await second.call("delete")
    await eventually(lambda: watches() == 0)


@pytest.mark.parametrize("window", ["context_window = 8000", ""])
@pytest.mark.parametrize("words", ["日本語の規則です。\n", "more words\n"])
async def test_a_large_nested_file_never_wedges_a_session(box, window, words):
    box.configure(provider=window)
    box.write("api/AGENTS.md", "API RULE\n" + words * 3500)
    steps = iter([call("list_files", path="api"), "ok"])
    overflow = Fail(400, "too long", error={"code": "context_length_exceeded"})
    box.model.respond = lambda r: (
        overflow if len(r.raw) > 20_000 else next(steps) if "tools" in r.body else "notes"
    )
    assert (await (await box.session()).turn())["stop_reason"] == "done"
    assert "API RULE" in rules_sent(box)


async def test_files_that_do_not_fit_wait_whole_for_their_next_touch(box):
    box.configure(provider="context_window = 16000")
    for n in range(100):
        box.write(f"p{n:02}/AGENTS.md", f"P{n} RULE\n" + "words " * 150)
    session = await box.session(
        call("shell", command="ls -d p??"), "ok", call("list_files", path="p99"), "ok"
    )
    await session.turn()
    first = rules_sent(box)
    assert (10 < len(first) < 50, session.all("warning")[0]["kind"]) == (True, "instructions_deferred")
    await session.turn()
    assert rules_sent(box) == [*first, "P99 RULE"]


async def test_a_reload_sends_only_what_changed_and_withdraws_what_is_gone(box):
    touches = Reply(calls=[call("list_files", path="api"), call("list_files", path="web")])
    session = await box.session(touches, "ok", "ok")
    await session.turn()
    (box.project / "web/AGENTS.md").unlink()
    for _ in range(2):
        await session.rpc.call("instructions/reload", session_id=session.id)
    await session.turn()
    assert rules_sent(box) == ["ROOT RULE", "API RULE", "WEB RULE"]
    assert 'void: ["web/AGENTS.md"]' in box.messages()[-2]["content"]


async def test_a_reload_of_a_shortened_file_rescues_a_session(box):
    box.configure(provider="context_window = 6000")
    box.write("AGENTS.md", "a long rule\n" * 2500)
    session = await box.session("notes", "ok")
    assert (await session.turn())["stop_reason"] == "error"
    box.write("AGENTS.md", "SHORT RULE")
    await session.rpc.call("instructions/reload", session_id=session.id)
    assert (await session.turn())["stop_reason"] == "done"
    assert rules_sent(box) == ["SHORT RULE"]
