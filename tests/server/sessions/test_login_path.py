import shutil
from contextlib import closing

import pytest

from harness_server.processes.reaper import Reaper
from harness_server.sessions.login_path import LoginPath
from support.model_server import call


@pytest.mark.parametrize(
    ("profile", "first"),
    [
        ("echo noise; echo more >&2; read answer; sleep 400 & PATH=/mine:$PATH", "/mine"),
        ("case $- in *i*) sleep 400 ;; esac; PATH=/mine:$PATH", "/mine"),
        ("exec true", "/usr/local/bin"),
    ],
)
def test_startup_files_may_print_hang_or_exit(tmp_path, profile, first):
    (tmp_path / ".profile").write_text(profile)
    env = {"HOME": str(tmp_path), "SHELL": shutil.which("bash"), "PATH": "/daemon"}
    with closing(Reaper()) as reaper:
        folders = LoginPath(reaper, env, seconds=2 if "case" in profile else 60).get().split(":")
    assert (folders[0], folders[-1]) == (first, "/daemon")


def test_a_missing_shell_leaves_the_daemons_path():
    with closing(Reaper()) as reaper:
        assert LoginPath(reaper, {"SHELL": "/missing", "PATH": "/daemon"}).get() == "/daemon"


async def test_a_session_without_env_gets_it(own_box):
    box = own_box
    (box.home.parent / ".profile").write_text("case $- in *i*) PATH=/interactive:$PATH ;; esac")
    box.start(env={"SHELL": shutil.which("bash")})
    session = await box.session(call("shell", command="echo $PATH"), "ok", env=None, mode="full-access")
    await session.turn()
    assert session.all("tool_result")[0]["output"].startswith("/interactive:")
