"""A scratch home, with a real daemon and the real command line."""

import asyncio
import fcntl
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import AsyncExitStack, suppress
from pathlib import Path

from websockets.asyncio.client import unix_connect

from support.forks import Template, can_fork
from support.preamble import own_words
from support.rpc import Rpc

HARNESS = str(Path(sys.executable).with_name("harness"))
# For tests with a tight window, which a new tool would otherwise narrow.
FIXED_TOOLS = ["read_file", "write_file", "edit_file", "search", "list_files", "shell", "job", "history"]

# Only what every command imports, so that each still has to find the rest.
_COMMAND = Template("import harness_cli.main")
# What a daemon has imported by the end of its first turn, and the MCP client, which takes a second.
_DAEMON = Template("""
import sys; sys.modules["rich"] = None
import harness_server.daemon.serve, anyio._backends._asyncio, httpcore2, httpx2, markdown_it, watchfiles
import runpy, tomllib, tree_sitter, tree_sitter_bash, uvicorn.lifespan.off, uvicorn.protocols.http.auto
import harness_server.mcp.connection
""")


def clean_env(home):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return {"PATH": path, "HOME": str(home), "LANG": "C.UTF-8"}


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value


async def eventually(condition):
    return await asyncio.to_thread(wait_for, condition)


def alive(pid):
    """Whether a process runs and is no zombie. Tests poll this, so `ps` is used only without /proc."""
    if sys.platform == "linux":
        with suppress(FileNotFoundError, ProcessLookupError):
            return not Path(f"/proc/{int(pid)}/stat").read_bytes().rpartition(b") ")[2].startswith(b"Z")
        return False
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return bool(state.strip()) and not state.strip().startswith("Z")


class Box:
    def __init__(self, user_home, project, model=None):
        self.home = user_home / ".harness"
        self.state = self.home / "state"
        self.project, self.model = project, model
        self.env = clean_env(user_home)
        self.sockets = AsyncExitStack()
        self.home.mkdir(parents=True, exist_ok=True)
        project.mkdir(exist_ok=True)

    def configure(self, more="", *, api="chat", provider=""):
        table = f'[providers.test]\napi = "{api}"\nbase_url = "{self.model.url}"\n{provider}'
        (self.home / "config.toml").write_text(f'model = "test/m"\n{more}\n{table}')

    def write(self, name, text):
        path = self.project / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def spawn(self, *args, env=None, **options):
        defaults = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            [HARNESS, *args], cwd=self.project, env=self.env | (env or {}), text=True, **(defaults | options)
        )

    def cli(self, *args, stdin=b"", env=None, status=0, program=HARNESS):
        argv, env = [program, *args], self.env | (env or {})
        if program == HARNESS and can_fork(env):
            done = _COMMAND.run(Path(HARNESS).read_text(), argv, cwd=self.project, env=env, stdin=stdin)
        else:
            done = subprocess.run(argv, cwd=self.project, env=env, input=stdin, capture_output=True)
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        assert "Traceback (most recent call last):\n  File" not in done.stderr, done.stderr
        assert done.returncode == status, (done.stdout, done.stderr)
        return done

    def json(self, *args):
        return json.loads(self.cli(*args, "--json").stdout)

    @property
    def address(self):
        return json.loads((self.state / "daemon.json").read_text())

    @property
    def token(self):
        return (self.state / "token").read_text()

    @property
    def running(self):
        with suppress(FileNotFoundError), open(self.state / "daemon.lock") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def start(self, *, prelude="", env=None, patch=""):
        """Starts the daemon. `prelude` is Python to run in it before any import, and `patch` after them."""
        code = f"{prelude}\n{patch}\nimport runpy\nrunpy.run_module('harness_server', run_name='__main__')"
        env = self.env | (env or {})
        if not prelude and can_fork(env):
            done = _DAEMON.run(code, ["-c", "--detach"], cwd="/", env=env)
        else:
            done = subprocess.run(
                [sys.executable, "-P", "-c", code, "--detach"], env=env, capture_output=True
            )
        assert not done.stderr, done.stderr.decode()

    def stop(self, how=signal.SIGTERM):
        if self.running and wait_for(lambda: (self.state / "daemon.json").exists() or not self.running):
            with suppress(FileNotFoundError, ProcessLookupError):
                os.kill(self.address["pid"], how)
        wait_for(lambda: not self.running)

    def kill(self):
        self.stop(signal.SIGKILL)

    def errors_logged(self):
        log = self.state / "daemon.log"
        lines = log.read_text().splitlines() if log.exists() else []
        return [line for line in lines if '"exception"' in line]

    async def socket(self, **options):
        if not self.running:
            self.start()
        opening = unix_connect(self.address["socket"], "ws://localhost/rpc", close_timeout=0.1, **options)
        return Rpc(await self.sockets.enter_async_context(opening))

    async def rpc(self, name="test", **options):
        rpc = await self.socket(**options)
        await rpc.call("initialize", token=self.token, protocol=1, client={"name": name})
        return rpc

    async def session(self, *steps, **params):
        """A new, subscribed session, with these replies scripted."""
        self.model.script(*steps)
        rpc = await self.rpc()
        params = {"folder": str(self.project), "env": self.env} | params
        return await rpc.attach((await rpc.call("session/create", **params))["session_id"])

    async def restart(self, session, *, kill=True):
        """Restarts the daemon, and returns the session, subscribed again at the same event."""
        self.kill() if kill else self.stop()
        again = await (await self.rpc()).attach(session.id)
        again._taken = session._taken
        return again

    def messages(self, request=-1):
        """The messages of a Chat Completions request, after the system prompt."""
        return self.model.requests[request].body["messages"][1:]

    def conversation(self, request=-1):
        """Like `messages`, but each of the user's has only their own words."""
        return [
            each | {"content": own_words(each["content"])} if each["role"] == "user" else each
            for each in self.messages(request)
        ]
