import threading

import pytest
from acp import RequestError

from support.box import eventually
from support.model_server import Reply, call
from support.site import Page, Site

SERVER = "echo '``` ![x](http://x.invalid)'; python -u -m http.server 8123 --bind 127.0.0.1"


async def test_a_job_is_announced_followed_opened_and_stopped(box, editor):
    hold = threading.Event()
    start = call("shell", command=f"until [ -e go ]; do sleep 0.05; done; {SERVER}", background=True)
    await editor.new(start, Reply("Started.", hold=hold))
    await editor.agent.set_session_mode(session_id=editor.session_id, mode_id="sandbox-edit")
    turn = editor.start()
    await editor.until(editor.text)
    box.write("go", "")
    await eventually(lambda: box.json("jobs")[0]["ports"])
    hold.set()
    await turn
    await editor.until(lambda: "listens on" in editor.text())
    # The notice does not split the reply.
    assert editor.text().startswith("Started.\n\n> Job 1 listens on port 8123")

    following = editor.start("/jobs output 1 --follow")
    await editor.until(lambda: "````\n``` ![x](http://x.invalid)\n" in editor.text())
    await editor.agent.cancel(session_id=editor.session_id)
    assert (await following).stop_reason == "cancelled"
    await editor.prompt("/jobs")
    assert "Job 1: running" in editor.text()
    await editor.prompt("/jobs open 1 --port 8123")
    assert "<http://preview-" in editor.text()

    with pytest.raises(RequestError, match="not a job's number"):
        await editor.prompt("/jobs stop all")
    await editor.prompt("/jobs stop 1")
    assert "Stopped job 1" in editor.text()
    assert editor.text().count("listens on") == 1


async def test_two_hosts_are_asked_about_at_once_and_a_job_asks_after_its_turn(box, editor):
    with Site() as site:
        site.pages["/"] = Page(b"hello\n")
        a, b, c = (f"curl -s --noproxy '' {name}.localhost:{site.server_port}" for name in "abc")
        job = call("shell", command=f"until [ -e go ]; do sleep 0.05; done; {c} -o got", background=True)
        await editor.new(job, call("shell", command=f"{a} & {b}; wait"), "Done.")
        await editor.agent.set_session_mode(session_id=editor.session_id, mode_id="sandbox-edit")
        turn = editor.start()
        for question in (await editor.questions.get(), await editor.questions.get()):
            assert f"{a} & {b}" in question.call.content[0].content.text
            question.choose("once")
        assert (await turn).stop_reason == "end_turn"
        assert box.messages()[-1]["content"] == "hello\n" * 2
        box.write("go", "")
        (await editor.questions.get()).choose("once")
        await eventually((box.project / "got").exists)
