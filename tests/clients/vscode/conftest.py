"""The packaged extension in code-server, which Chromium drives."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from playwright.async_api import async_playwright, expect

from support.box import clean_env, eventually
from support.editor import DIST, Editor

QUIET = ["--disable-telemetry", "--disable-update-check"]
# Without it, code-server would call an extension gallery.
NO_GALLERY = {"EXTENSIONS_GALLERY": "{}"}

expect.set_options(timeout=30_000)


def pytest_addoption(parser):
    parser.addoption("--code-server", default="code-server", help="the program that runs the extension")


@pytest.fixture(scope="session")
def code_server(pytestconfig, tmp_path_factory):
    """Its command line and variables, with the extension installed."""
    program = shutil.which(pytestconfig.getoption("--code-server"))
    assert program, "These tests need code-server: make test-vscode CODE_SERVER=/path/to/code-server"
    home = tmp_path_factory.mktemp("installer")
    command = [program, *QUIET, "--extensions-dir", home / "extensions"]
    # It may need the Node.js that was installed beside it.
    variables = NO_GALLERY | {"PATH": os.pathsep.join([str(Path(program).parent), clean_env(home)["PATH"]])}
    install = [*command, "--install-extension", DIST / "harness.vsix"]
    subprocess.run(install, env=clean_env(home) | variables, check=True)
    return command, variables


@pytest.fixture
def served(code_server, own_box):
    """A running code-server's data folder, which has its `log`."""
    command, variables = code_server
    # Extensions get a login shell's variables.
    Path(own_box.env["HOME"], ".profile").write_text(f"export PATH={shlex.quote(own_box.env['PATH'])}\n")
    # Its sockets go here, and their paths must be short.
    with tempfile.TemporaryDirectory(dir="/tmp") as data, open(Path(data, "log"), "w") as log:
        flags = ["--auth", "none", "--bind-addr", "127.0.0.1:0", "--disable-workspace-trust"]
        server = subprocess.Popen(
            [*command, *flags, "--user-data-dir", data],
            env=own_box.env | variables,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        yield Path(data)
        # Before the daemon is stopped, or the extension might start another.
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


@pytest.fixture
async def editor(served, own_box, request):
    """Not open yet, so that a test can first write files and settings."""
    listening = r"HTTP server listening on (\S+)"
    url = (await eventually(lambda: re.search(listening, (served / "log").read_text())))[1]
    only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE *.localhost"
    chromium = shutil.which("chromium") or shutil.which("chromium-headless-shell")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=chromium, args=["--disable-gpu", only_loopback]
        )
        page = await browser.new_page(viewport={"width": 1280, "height": 760})
        editor = Editor(page, f"{url}?folder={own_box.project}", served)
        yield editor
        await editor.screenshot(request.node.name)
        await browser.close()
    assert editor.complaints == []
