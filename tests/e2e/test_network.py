"""Real pip, npm and git in the sandbox, against a registry and a remote that the test starts."""

import tempfile
from pathlib import Path

import pytest

from support import ordinary_user, registry
from support.box import Box
from support.model_server import call
from support.network import next_hop
from support.site import Site

MIRROR = "mirror.example.test"
PUBLIC = ("pypi.org", "files.pythonhosted.org", "registry.npmjs.org", "github.com")
# In the daemon, only the mirror's name resolves, and no lookup leaves the process.
NAMES = f"""
import socket
real = socket.getaddrinfo
def lookup(host, *args, **options):
    if host not in ("127.0.0.1", b"127.0.0.1", {MIRROR!r}):
        raise socket.gaierror(host)
    return real("127.0.0.1", *args, **options)
socket.getaddrinfo = lookup
"""
PIP = "python -m pip install -q --retries 0 --no-compile --target lib greeting && python lib/greeting.py"
NPM = "npm install --no-audit --fetch-retries 0 greeting && node node_modules/greeting"
GIT = "git clone -q {}/remote/.git clone && cat clone/README"
DIRECT = """
import socket, sys
unix, *ports = sys.stdin.read().split()
targets = [(socket.AF_UNIX, unix), *((socket.AF_INET, ("127.0.0.1", int(port))) for port in ports)]
print("reached", [to for family, to in targets if not socket.socket(family).connect_ex(to)])
print("routes", len(open("/proc/net/route").readlines()[1:]))
"""


@pytest.fixture
async def box(model):
    # pytest's own folders are closed to other users.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        box = Box(Path(folder) / "user", Path(folder) / "project", model)
        box.configure()
        box.write("package.json", "{}")
        box.write("direct.py", DIRECT)
        with registry.serve(Path(folder) / "served", [MIRROR, *PUBLIC]) as (box.port, certificate):
            box.served = Path(folder) / "served"
            registry.add_git_remote(box.served)
            trust = ("PIP_CERT", "npm_config_cafile", "GIT_SSL_CAINFO")
            box.env |= dict.fromkeys(trust, str(certificate))
            yield box
        await box.sockets.aclose()
        box.stop()
        assert box.errors_logged() == []


async def run(box, *commands, scope):
    """Runs commands in `sandbox-edit`, allowing every host. Returns their outputs, and what was asked."""
    session = await box.session(
        *(call("shell", command=each) for each in commands), "ok", mode="sandbox-edit"
    )
    await session.send()
    while (await session.next("approval_requested", "turn_ended"))["type"] != "turn_ended":
        await session.answer("allow", scope=scope)
    asked = [request["title"].removeprefix("Connect to ") for request in session.all("approval_requested")]
    return [result["output"] for result in session.all("tool_result")], asked


async def check_that_only_the_proxy_leads_out(box):
    pairing = await (await box.rpc()).call("device/pair", name="phone", role="owner")
    daemon = pairing["url"].split("/")[2]
    with Site() as site:
        ports = f"{daemon.rpartition(':')[2]} {site.server_port} {box.port}"
        box.write("targets", f"{box.address['socket']} {ports}")
        direct = "python direct.py <targets"
        outputs, asked = await run(box, direct, f"curl -sS --noproxy '' http://{daemon}/", scope="once")
    assert outputs[0] == "reached []\nroutes 0\n"
    assert "is the Harness daemon, which no command may reach" in outputs[1]
    assert not asked


async def test_a_mirror_in_the_users_settings_takes_one_approval(box):
    url, user = f"https://{MIRROR}:{box.port}", box.home.parent
    registry.add_wheel(box.served, url)
    registry.add_npm_package(box.served, url)
    (user / ".config/pip").mkdir(parents=True)
    (user / ".config/pip/pip.conf").write_text(f"[global]\nindex-url = {url}/simple\n")
    (user / ".npmrc").write_text(f"registry={url}/\n//{MIRROR}/:_authToken=hush-hush\n")
    box.start(patch=NAMES)
    outputs, asked = await run(box, PIP, NPM, GIT.format(url), scope="session")
    assert [output.splitlines()[-1] for output in outputs] == [
        f"hello from {x}" for x in ("pip", "npm", "git")
    ]
    assert asked == [f"{MIRROR}:{box.port}"]
    await check_that_only_the_proxy_leads_out(box)


async def test_an_ordinary_user_behind_a_proxy_is_asked_once_for_each_registry(box):
    registry.add_wheel(box.served, "https://files.pythonhosted.org")
    registry.add_npm_package(box.served, "https://registry.npmjs.org")
    uid = ordinary_user.start_daemon(box, box.project.parent, NAMES)
    async with next_hop(box.port) as (box.env["HTTPS_PROXY"], requests):
        outputs, asked = await run(box, PIP, NPM, GIT.format("https://github.com"), scope="once")
    assert [output.splitlines()[-1] for output in outputs] == [
        f"hello from {x}" for x in ("pip", "npm", "git")
    ]
    assert [each.split()[0] for each in asked] == ["PyPI", "npm", "GitHub"]
    assert set(requests) == {f"CONNECT {host}:443" for host in PUBLIC}
    assert (box.project / "clone/README").stat().st_uid == uid
    await check_that_only_the_proxy_leads_out(box)
