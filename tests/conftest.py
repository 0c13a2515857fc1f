import gc
import os
import signal
import sys

import pytest

from support.box import Box, clean_env
from support.model_server import ModelServer
from support.repos import LINES, repository
from support.subagents import SessionScripts


def pytest_configure():
    # Collecting tests makes many objects that stay, and each worker would search them again and again.
    gc.disable()


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop():
    gc.freeze()
    gc.enable()


@pytest.fixture(scope="session", autouse=True)
def _clean_environment(tmp_path_factory):
    """Keeps this machine's keys, proxies and Harness home away from every test."""
    before, clean = dict(os.environ), clean_env(tmp_path_factory.mktemp("user"))
    os.environ.clear()
    os.environ.update(clean | {name: value for name, value in before.items() if name.startswith("PYTEST_")})
    yield
    os.environ.clear()
    os.environ.update(before)


@pytest.fixture(scope="session", autouse=True)
def _default_signals():
    """Restores the signals that a background job or nohup ignores, as would every program that it starts."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in (signal.SIGHUP, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            # A handler keeps this process immune, and is not inherited.
            signal.signal(number, lambda *_: None)


@pytest.fixture(scope="session", autouse=True)
def _no_borrowed_constants():
    """Hypothesis would parse every loaded module for values to try, and no setting stops it.

    That takes seconds in each worker, and makes the examples depend on which tests have been imported.
    """
    if providers := sys.modules.get("hypothesis.internal.conjecture.providers"):
        providers._get_local_constants = lambda: providers._local_constants


@pytest.fixture
def model():
    with ModelServer() as server:
        yield server


@pytest.fixture
async def own_box(tmp_path_factory, tmp_path, model):
    """A `Box` with a daemon of its own, for tests that start, stop or break the daemon."""
    box = Box(tmp_path_factory.mktemp("user"), tmp_path / "project", model)
    box.configure()
    yield box
    await box.sockets.aclose()
    box.stop()
    assert box.errors_logged() == []


@pytest.fixture(scope="session")
def _shared_daemon(tmp_path_factory):
    box = Box(tmp_path_factory.mktemp("user"), tmp_path_factory.mktemp("unused"))
    box.start()
    yield box
    box.stop()


@pytest.fixture
async def box(_shared_daemon, tmp_path, model):
    """A `Box` on the worker's shared daemon, with no sessions and fresh settings. Starting one is slow."""
    box = Box(_shared_daemon.home.parent, tmp_path / "project", model)
    box.configure()
    logged = len(box.errors_logged())
    yield box
    rpc = await box.rpc()
    for info in (await rpc.call("session/list", limit=1000, top_level=True))["sessions"]:
        await rpc.call("session/delete", session_id=info["session_id"])
    for grant in (await rpc.call("grant/list"))["grants"]:
        await rpc.call("grant/revoke", grant_id=grant["grant_id"])
    await box.sockets.aclose()
    (box.state / "keys.json").unlink(missing_ok=True)
    assert box.errors_logged()[logged:] == []


@pytest.fixture
def scripts(model):
    return SessionScripts(model)


@pytest.fixture
async def repo(box):
    """A `box` whose project is a git repository."""
    repository(box.project, {"a": LINES, "src/b": "b\n", ".gitignore": "*.local.*\n.harness\n"})
    yield box
    rpc = await box.rpc()
    sessions = (await rpc.call("session/list", limit=1000))["sessions"]
    for info in sessions:
        await rpc.call("session/cancel", session_id=info["session_id"])
    for info in sessions:
        if info["worktree"]:
            await rpc.call("worktree/discard", session_id=info["session_id"])
