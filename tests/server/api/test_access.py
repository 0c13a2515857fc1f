import ssl
import subprocess
import urllib.error
import urllib.request

import pytest
from websockets.exceptions import ConnectionClosed

from harness_protocol.errors import Overloaded, Unauthorized
from harness_protocol.methods import METHODS
from harness_server.api.access import Access
from harness_server.store.database import Database
from harness_server.store.devices import Devices
from support.model_server import call

LISTEN = 'server.listen = "127.0.0.1:0"'
# Written out, so that a slip in the method table cannot also change what is expected.
LEAST_ROLE = {
    "viewer": "rpc.discover session/list session/get session/subscribe session/unsubscribe session/events "
    "session/context session/overview session/diff worktree/diff blob/read approval/list "
    "approval/get approval/answered "
    "approval/subscribe daemon/status device/leave session/plan session/trace usage/get job/list "
    "session/search job/output changes/list changes/file changes/checks",
    "approver": "approval/resolve session/cancel job/stop",
}


async def paired(box, role, name="phone"):
    pairing = await (await box.rpc()).call("device/pair", name=name, role=role)
    rpc = await box.socket()
    claimed = await rpc.call("device/claim", code=pairing["code"])
    greeting = await rpc.call("initialize", token=claimed["token"], protocol=1, client={"name": "web"})
    assert (greeting["role"], greeting["device_id"]) == (role, claimed["device_id"])
    return rpc, claimed


def get(url, context=None, **headers):
    try:
        with urllib.request.urlopen(
            urllib.request.Request(url, headers=headers), context=context
        ) as response:
            return response.status, response.headers, response.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.headers, error.read().decode()


async def test_every_method_as_every_role_and_with_no_token(own_box):
    own_box.configure(LISTEN)
    viewer = set(LEAST_ROLE["viewer"].split())
    allowed = {
        None: set(),
        "viewer": viewer,
        "approver": viewer | set(LEAST_ROLE["approver"].split()),
        "owner": set(METHODS),
    }
    for role, names in allowed.items():
        rpc = (await paired(own_box, role))[0] if role else await own_box.socket()
        for name in METHODS:
            # An unknown param is refused after the role is checked, and before anything is done.
            code = (await rpc.error(name, not_a_param=1)).code
            is_open = name in names or name in ("initialize", "device/claim", "device/peek")
            assert code == (-32602 if is_open else -32003 if role else -32002), (role, name)


async def test_an_approver_answers_once_under_its_name_and_is_cut_off_when_revoked(own_box):
    own_box.configure(LISTEN)
    phone, claimed = await paired(own_box, "approver")
    session = await own_box.session(call("shell", command="touch a"), "ok")
    await session.turn()
    answer = {"approval_id": session.all("approval_requested")[0]["approval_id"], "decision": "allow"}
    assert (await phone.error("approval/resolve", **answer, scope="project")).code == -32003
    assert (await phone.error("approval/resolve", **answer, mode="sandbox-edit")).code == -32003
    assert (await phone.error("approval/resolve", **answer, edited={"a": "b"})).code == -32003
    await phone.call("approval/resolve", **answer)
    by = (await session.next("approval_resolved"))["by"]
    assert by == {"device_id": claimed["device_id"], "name": "phone", "client": "web"}
    assert [(each["name"], each["connected"]) for each in own_box.json("devices")] == [("phone", True)]
    assert not any(
        claimed["token"].encode() in p.read_bytes() for p in own_box.state.iterdir() if p.is_file()
    )
    own_box.cli("devices", "revoke", claimed["device_id"][:6])
    with pytest.raises(ConnectionClosed) as closed:
        await phone.until(lambda: False)
    assert closed.value.rcvd.code == 4401
    own_box.kill()
    again = await own_box.socket()
    assert (
        await again.error("initialize", token=claimed["token"], protocol=1, client={"name": "web"})
    ).code == -32002


async def test_a_device_can_leave_and_revoking_one_names_those_that_it_let_in(own_box):
    own_box.configure(LISTEN)
    await (await paired(own_box, "viewer"))[0].call("device/leave")
    laptop, claimed = await paired(own_box, "owner", "laptop")
    await laptop.call(
        "device/claim", code=(await laptop.call("device/pair", name="extra", role="owner"))["code"]
    )
    assert "let in extra" in own_box.cli("devices", "revoke", claimed["device_id"]).stderr
    assert [each["name"] for each in own_box.json("devices")] == ["extra"]


async def test_codes_work_once_and_expire_and_wrong_guesses_are_limited(tmp_path):
    database, time = Database(tmp_path / "db"), [0.0]
    access = Access(Devices(database), "owner-token", lambda: time[0])
    try:
        first, late, right = (access.offer("phone", "viewer", "owner") for _ in range(3))
        token = (await access.claim(first.lower().replace("-", " "), "a")).token
        for wrong in [first, *["NOPE"] * 9]:
            with pytest.raises(Unauthorized):
                await access.claim(wrong, "a")
            with pytest.raises(Unauthorized):
                await access.identify(wrong, "a")
        for attempt in (access.claim(right, "a"), access.identify("wrong", "a")):
            with pytest.raises(Overloaded):
                await attempt
        assert (await access.identify(token, "a")).name == "phone"
        time[0] = 61
        await access.claim(right, "a")
        time[0] = 301
        with pytest.raises(Unauthorized):
            await access.claim(late, "a")
    finally:
        database.close()


def test_web_opens_a_listener_that_paired_devices_find_again(own_box):
    opened = own_box.project / "opened"
    link = own_box.cli("web", env={"BROWSER": f"sh -c 'echo $0 > {opened}' %s"}).stdout.strip()
    url = own_box.address["url"]
    page = own_box.state / "sign-in.html"
    assert (opened.read_text().strip(), link in page.read_text()) == (page.as_uri(), True)
    assert link.startswith(f"{url}/#code=")
    status, headers, _ = get(url)
    assert (status, "default-src 'none'" in headers["content-security-policy"]) == (200, True)
    assert get(url, Host="evil.example")[0] == 403
    token = own_box.cli("devices", "claim", link).stdout.strip()
    own_box.stop()
    own_box.start()
    assert "browser" in own_box.cli("devices", "--url", url, env={"HARNESS_TOKEN": token}).stdout
    shown = own_box.cli("pair")
    own_box.configure(LISTEN)
    assert "harness daemon stop" in own_box.cli("pair", status=1).stderr
    assert ("█" in shown.stdout, "only on this machine" in shown.stderr) == (True, True)


async def test_every_command_works_against_a_remote_daemon(own_box, tmp_path):
    own_box.configure(LISTEN)
    _, claimed = await paired(own_box, "owner")
    (there := tmp_path / "there").mkdir()
    env = {
        "HARNESS_URL": own_box.address["url"],
        "HARNESS_TOKEN": claimed["token"],
        "HARNESS_HOME": str(tmp_path / "no"),
    }
    own_box.model.script(call("write_file", path="a", content="x"), "done")

    def remote(*args, status=0):
        return own_box.cli("--folder", str(there), *args, env=env, status=status).stdout

    remote("run", "go", status=3)
    remote("approve", remote("approvals")[:8])
    assert (remote("attach"), (there / "a").read_text()) == ("done\n", "x")
    commands = "sessions diff undo redo instructions permissions trust config models doctor devices pair web"
    for command in [*commands.split(), "daemon status", "daemon log", "login test", "daemon stop"]:
        remote(*command.split())
    assert not (tmp_path / "no").exists()


async def test_health_is_open_and_metrics_need_a_token(own_box):
    own_box.configure(LISTEN)
    await (await own_box.session(call("shell", command="touch a"))).turn()
    url, token = own_box.address["url"], (await paired(own_box, "viewer"))[1]["token"]
    assert get(f"{url}/health", Host="pod.internal")[::2] == (200, "ok\n")
    assert get(f"{url}/metrics")[0] == get(f"{url}/metrics?token={token}")[0] == 401
    text = get(f"{url}/metrics", Authorization=f"Bearer {token}")[2]
    for line in (
        "harness_pending_approvals 1.0",
        'harness_sessions{status="paused"} 1.0',
        '{type="tool_call"} 1.0',
    ):
        assert line in text
    assert token not in (own_box.state / "daemon.log").read_text()


def test_a_listener_off_loopback_needs_tls(own_box):
    for more in ("", 'public_url = "http://box.example"'):
        own_box.configure(f'[server]\nlisten = "0.0.0.0:0"\n{more}')
        assert "plain text" in own_box.cli("sessions", status=1).stderr


def test_the_daemon_serves_tls_itself(own_box, tmp_path):
    certificate, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    own_box.configure(f'[server]\nlisten = "127.0.0.1:0"\ntls_cert = "{certificate}"\ntls_key = "{key}"')
    assert "server.tls_cert" in own_box.cli("sessions", status=1).stderr
    making = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*making.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    own_box.start()
    url, env = own_box.address["url"], {"HARNESS_TOKEN": own_box.token}
    assert url.startswith("https://")
    assert get(url, ssl.create_default_context(cafile=certificate), Origin=url)[0] == 200
    assert "certificate" in own_box.cli("sessions", "--url", url, env=env, status=1).stderr
    own_box.cli("sessions", "--url", url, env=env | {"SSL_CERT_FILE": str(certificate)})
