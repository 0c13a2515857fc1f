"""An approval and a preview through real nginx, with TLS and the example's settings."""

import os
import shutil
import socket
import ssl
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed, InvalidStatus

from support import dev_server
from support.box import wait_for
from support.model_server import call
from support.previews import Visitor, link, serving, signed_in
from support.rpc import Rpc

EXAMPLE = Path(__file__).parents[2] / "deploy" / "nginx.conf"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def make_certificate(folder):
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1"
    names = "-subj /CN=localhost -addext subjectAltName=DNS:localhost -keyout privkey.pem -out fullchain.pem"
    subprocess.run(f"{request} {names}".split(), cwd=folder, check=True, capture_output=True)
    return folder / "fullchain.pem"


@contextmanager
def nginx(folder, port, daemon_url):
    site = EXAMPLE.read_text()
    for old, new in {
        "listen 443": f"listen 127.0.0.1:{port}",
        "harness.example.com": "localhost",
        "/etc/ssl/harness": str(folder),
        "http://127.0.0.1:7420": daemon_url,
    }.items():
        assert old in site
        site = site.replace(old, new)
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    temp = "".join(f"{kind}_temp_path {folder}/{kind};\n" for kind in kinds)
    one_process = f"daemon off; master_process off; pid {folder}/pid; events {{}}"
    (folder / "nginx.conf").write_text(f"{one_process}\nhttp {{ access_log off;\n{temp}{site}}}")
    program = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
    assert program, "Install nginx."
    command = [program, "-e", "stderr", "-p", folder, "-c", folder / "nginx.conf"]
    subprocess.run([*command, "-t"], check=True)
    # The check leaves an empty one. The real one is written once nginx listens.
    (folder / "pid").unlink(missing_ok=True)
    with subprocess.Popen(command) as process:
        try:
            wait_for((folder / "pid").exists)
            yield
        finally:
            process.kill()


async def test_a_paired_approver_answers_through_the_proxy(own_box, tmp_path):
    box, port, certificate = own_box, free_port(), make_certificate(tmp_path)
    public, address = f"https://localhost:{port}", f"wss://localhost:{port}/rpc"
    tls = ssl.create_default_context(cafile=certificate)
    box.configure(f'[server]\nlisten = "127.0.0.1:0"\npublic_url = "{public}"')
    session = await box.session(call("write_file", path="a.txt", content="approved\n"), "done")
    await session.turn()
    approval_id = session.all("approval_requested")[0]["approval_id"]
    pairing = await session.rpc.call("device/pair", name="phone", role="approver")
    assert pairing["url"].startswith(public)

    with nginx(tmp_path, port, box.address["url"]):
        async with connect(address, ssl=tls, origin=public) as connection:
            phone = Rpc(connection)
            token = (await phone.call("device/claim", code=pairing["code"]))["token"]
            await phone.call("initialize", token=token, protocol=1, client={"name": "web"})
            env = {"HARNESS_TOKEN": token, "SSL_CERT_FILE": str(certificate)}
            assert approval_id in box.cli("approvals", "--url", public, "--json", env=env).stdout
            await phone.call("approval/resolve", approval_id=approval_id, decision="allow")
        with pytest.raises(InvalidStatus, match="403"):
            await connect(address, ssl=tls, origin="https://elsewhere.example")

    assert (await session.stopped())["stop_reason"] == "done"
    assert session.all("approval_resolved")[0]["by"]["name"] == "phone"
    assert (box.project / "a.txt").read_text() == "approved\n"


async def test_another_device_opens_a_preview_until_it_is_revoked(own_box, tmp_path):
    box, port, certificate = own_box, free_port(), make_certificate(tmp_path)
    public, tls = f"https://localhost:{port}", ssl.create_default_context(cafile=certificate)
    settings = f'[server]\nlisten = "127.0.0.1:0"\npublic_url = "{public}"\n'
    box.configure(settings)
    session = await serving(box, dev_server.command())
    job = {"session_id": session.id, "number": 1}

    async def device(role):
        code = (await session.rpc.call("device/pair", name=role, role=role))["code"]
        rpc = Rpc(await box.sockets.enter_async_context(connect(f"wss://localhost:{port}/rpc", ssl=tls)))
        claimed = await rpc.call("device/claim", code=code)
        await rpc.call("initialize", token=claimed["token"], protocol=1, client={"name": "web"})
        return rpc, claimed["device_id"]

    with nginx(tmp_path, port, box.address["url"]):
        (approver, _), (phone, phone_id) = await device("approver"), await device("owner")
        assert "needs the role owner" in (await approver.error("job/preview", **job)).message
        assert "Set `server.preview_urls`" in (await phone.error("job/preview", **job)).message
        box.configure(f'{settings}preview_urls = ["{public}"]')
        assert "could read the web app's token" in (await phone.error("job/preview", **job)).message

        for address in (f"https://*.box.example:{port}", f"https://box.example:{port}"):
            box.configure(f'{settings}preview_urls = ["{address}"]')
            url = await link(session, rpc=phone)
            assert (await Visitor(url, tls).get()).status_code == 403
            visitor = await signed_in(url, tls)
            assert (await visitor.get("/away")).headers["location"] == f"{visitor.origin}/there"
            seen = await visitor.get(cookie=f"sso=1; own=1; {visitor.cookie}", origin=visitor.origin)
            assert seen.json()["cookie"] == "own=1"
        assert (await visitor.get("/sw.js", service_worker="script")).status_code == 403

        owner = await signed_in(await link(session), tls)
        async with visitor.socket() as connection:
            await connection.send("update")
            assert await connection.recv() == "update"
            await session.rpc.call("device/revoke", device_id=phone_id)
            with pytest.raises(ConnectionClosed):
                await connection.recv()
        assert [(await each.get()).status_code for each in (visitor, owner)] == [403, 200]
