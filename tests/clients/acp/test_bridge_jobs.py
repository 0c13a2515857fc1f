import pytest
from acp import RequestError

from support.model_server import call

SERVER = "echo '``` ![x](http://x.invalid)'; python -u -m http.server 8123 --bind 127.0.0.1"


async def test_a_job_is_announced_followed_opened_and_stopped(editor):
    await editor.new(call("shell", command=SERVER, background=True), "Started.")
    await editor.agent.set_session_mode(session_id=editor.session_id, mode_id="sandbox-edit")
    await editor.prompt()
    await editor.until(lambda: "Job 1 listens on port 8123" in editor.text())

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
