import os
import re
import signal

from support.model_server import call
from support.previews import serving
from support.tmux import Tmux


def test_the_chat_shows_follows_opens_and_stops_a_job(box):
    server = "python -u -m http.server 8123 --bind 127.0.0.1"
    box.model.script(call("shell", command=server, background=True), "Started.")
    with Tmux(box) as tmux:
        chat = tmux.open("--mode", "sandbox-edit", ready="sandbox-edit")
        chat.send("go")
        chat.expect("Job 1 listens on port 8123. To open it in your browser: /jobs open 1")
        chat.expect(f"job 1: {server} · ")
        chat.send("/jobs output 1 --follow")
        chat.until(lambda text: "Serving HTTP" in text.partition("Following job 1")[2], "the output")
        chat.press("Escape")
        chat.expect("No longer following")
        chat.send("/jobs open 1")
        chat.expect("http://preview-")
        chat.send("/jobs stop 1")
        chat.expect("Stopped job 1")
        chat.expect_gone("· port 8123 · /jobs open 1")


def test_the_chat_says_that_a_restart_ended_its_jobs(own_box):
    own_box.model.script(call("shell", command="sleep 60", background=True), "Started.")
    with Tmux(own_box) as tmux:
        chat = tmux.open("--mode", "sandbox-edit", ready="sandbox-edit")
        chat.send("go")
        chat.expect("job 1: sleep 60")
        os.kill(own_box.address["pid"], signal.SIGKILL)
        chat.expect("The daemon restarted. Its background jobs ended.")
        chat.expect_gone("job 1: sleep 60")


async def test_a_viewer_is_not_told_to_open_or_stop_a_job(box):
    session = await serving(box, "python -m http.server 8123 --bind 127.0.0.1")
    pairing = await session.rpc.call("device/pair", name="wall", role="viewer")
    token = (await (await box.socket()).call("device/claim", code=pairing["code"]))["token"]
    env = {"HARNESS_URL": pairing["url"].partition("/#")[0], "HARNESS_TOKEN": token}
    assert "jobs open" not in box.cli("jobs", env=env).stderr
    with Tmux(box) as tmux:
        chat = tmux.open("attach", session.id, env=env, ready="Job 1 listens on port 8123.")
        chat.send("/jobs")
        chat.expect("Use /jobs output NUMBER [--follow].")
        chat.send("/quit")
        chat.expect("status 0")
        assert "Job 1 is still running" in chat.text()
        assert not re.search("jobs (open|stop)", chat.text())
    await session.rpc.call("job/stop", session_id=session.id, number=1)
