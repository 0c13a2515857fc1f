"""Notifications, sent by a real daemon to a webhook on loopback.

A service gets them in order, so a later notification shows that an earlier one was not sent.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness_server.notifications import sender
from harness_server.settings.schema import NotificationSettings, Settings
from support.box import eventually
from support.model_server import Fail, call

COMMAND = call("shell", command="touch private-command")
SECRET = "s3cret-path"


class Webhook(ThreadingHTTPServer):
    """Records notifications. A path that starts with /hang gets no answer, and one with /fail an error."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.received, self.closing = [], threading.Event()

    def url(self, name="ok"):
        return f"json://127.0.0.1:{self.server_port}/{name}/{SECRET}?rto=600"

    def messages(self, name="ok"):
        return [body["message"] for path, body in self.received if path.startswith(f"/{name}/")]

    async def until(self, count, name="ok"):
        await eventually(lambda: len(self.messages(name)) >= count)
        return self.messages(name)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.received.append((self.path, body))
        if self.path.startswith("/hang"):
            self.server.closing.wait()
            return
        self.send_response(500 if self.path.startswith("/fail") else 200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def hook():
    with Webhook() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.closing.set()
        server.shutdown()


def configure(box, *urls, seconds=0, more=""):
    box.configure(f"[notifications]\nurls = {json.dumps(urls)}\napproval_seconds = {seconds}\n{more}")


async def ask(box):
    session = await box.session(COMMAND)
    await session.turn("private message")
    return session


async def unwatched_turn(box, *steps, **params):
    """Runs a turn with no subscriber, and returns once it has stopped."""
    session = await box.session(*steps, **params)
    await session.call("unsubscribe")
    await session.send("private message")
    while not (await session.call("get"))["stop_reason"]:
        pass
    return session


async def test_an_approval_is_sent_once_with_a_link_whatever_restarts(own_box, hook):
    box = own_box
    server = '[server]\nlisten = "127.0.0.1:0"\npublic_url = "https://box.example/"'
    configure(box, hook.url(), seconds=3600, more=server)
    first = await ask(box)
    box.kill()
    assert hook.received == []
    configure(box, hook.url(), seconds=0.01, more=server)
    box.start()
    await hook.until(1)
    box.kill()
    second = await ask(box)
    ids = [session.all("approval_requested")[0]["approval_id"] for session in (first, second)]
    assert await hook.until(2) == [f"shell waits in project.\nhttps://box.example/#approval={i}" for i in ids]
    third = await unwatched_turn(box, "private answer")
    assert (await hook.until(3))[
        2
    ] == f"The turn in project is done.\nhttps://box.example/#session={third.id}"
    assert "private" not in json.dumps(hook.received)
    assert SECRET not in (box.state / "notified.json").read_text()


async def test_an_approval_is_sent_when_its_time_comes_unless_it_was_answered(own_box, hook):
    # A pairing in another test may have given the shared daemon a web address, which would be linked to.
    box = own_box
    configure(box, hook.url(), seconds=3600)
    answered = await ask(box)
    await answered.call("cancel")
    configure(box, hook.url(), hook.url(), seconds=0.2)
    await ask(box)
    await hook.until(1)
    await unwatched_turn(box, "ok")
    approval, end = await hook.until(2)
    assert approval == "shell waits in project.\nRun: harness approvals"
    assert "is done" in end


async def test_an_approval_answered_while_its_service_is_busy_is_not_sent(box, hook):
    configure(box, hook.url("hang"), hook.url())
    await unwatched_turn(box, "ok")
    await hook.until(1, "hang")
    session = await ask(box)
    await hook.until(2)
    await session.call("cancel")
    hook.closing.set()
    await unwatched_turn(box, "ok")
    assert ["is done" in message for message in await hook.until(2, "hang")] == [True, True]


async def test_only_a_turn_that_stops_unwatched_sends_a_notification(own_box, hook):
    box = own_box
    configure(box, hook.url(), more="turn_end = false")
    await unwatched_turn(box, "ok")
    configure(box, hook.url(), seconds=3600)
    watched = await box.session("ok")
    await watched.turn()
    await watched.call("unsubscribe")
    await watched.call("configure", title="renamed")
    await (await unwatched_turn(box, COMMAND)).call("cancel")
    limited = await unwatched_turn(box, call("list_files"), limits={"steps": 1})
    failed = await unwatched_turn(box, Fail(400, "private failure"), folder=None)
    assert await hook.until(2) == [
        f"The turn in project paused at its limit of steps.\nRun: harness attach {limited.id[:8]}",
        f"The turn in session {failed.id[:8]} ended in an error.\nRun: harness attach {failed.id[:8]}",
    ]


async def test_bad_services_hold_up_nothing_and_their_secrets_stay_out_of_the_log(own_box, hook):
    box, log = own_box, own_box.state / "daemon.log"
    configure(box, hook.url("hang"), hook.url("fail"), f"nonsense://{SECRET}", hook.url())
    for count in (1, 2):
        await unwatched_turn(box, "ok")
        await hook.until(count)
    await eventually(lambda: log.read_text().count("cannot notify") >= 4)
    await hook.until(1, "hang")
    box.stop()
    assert "URL 2 of `notifications.urls` (json://...)" in log.read_text()
    assert "URL 3 of `notifications.urls` (nonsense://...)" in log.read_text()
    assert SECRET not in log.read_text()


# apprise imports it.
@pytest.mark.filterwarnings("ignore:.imghdr. is deprecated")
async def test_problems_name_a_url_by_its_place_and_scheme(hook):
    urls = (hook.url(), f"nonsense://{SECRET}", SECRET, "json://[")
    found = await sender.problems(Settings(notifications=NotificationSettings(urls=urls)))
    assert [problem[:5] for problem in found] == ["URL 2", "URL 3", "URL 4"]
    assert SECRET not in "".join(found)
    assert hook.received == []
