"""How each agent is set up, started, and given a turn in a new session."""

import json
import os
import socket
import subprocess
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from subprocess import DEVNULL, PIPE

import httpx2
import psutil
from websockets.sync.client import connect, unix_connect

from benchmarks.bench.isolation import is_isolated
from support.box import HARNESS, clean_env, wait_for
from support.model_server import call

TASK = "Do as the script says."
PACKAGES = Path(__file__).with_name("node_modules")


class Agent:
    """An agent under test. `serve` starts its long-lived process, and `once` runs its one-shot command."""

    variables = {}
    has_sessions = True
    sandboxed = False
    search_options = ()

    def __init__(self, folder, model_url):
        self.project, self.home, self.log = folder / "project", folder / "home", folder / "stderr.log"
        self.env = clean_env(self.home) | self.variables
        self.connections, self._ids = ExitStack(), count(1)
        name, text = self.settings(model_url)
        (self.home / name).parent.mkdir(parents=True)
        (self.home / name).write_text(text)

    def read(self, path):
        return None

    def search(self, pattern):
        return None

    def spawn(self, *args, stdin=DEVNULL, stdout=DEVNULL):
        with self.log.open("a") as log:
            return subprocess.Popen(
                [*self.program(), *args],
                cwd=self.project,
                env=self.env,
                stdin=stdin,
                stdout=stdout,
                stderr=log,
                text=True,
            )

    def run(self, *args):
        process = self.spawn(*args, stdout=PIPE)
        printed = process.communicate()[0]
        assert process.returncode == 0, self.log.read_text()[-2000:]
        return printed

    def stop(self):
        """Ends the agent's processes, which are all the others in the benchmark's process namespace."""
        self.connections.close()
        for process in (processes := others()):
            with suppress(psutil.NoSuchProcess):
                process.terminate()
        for process in psutil.wait_procs(processes, 3)[1]:
            with suppress(psutil.NoSuchProcess):
                process.kill()

    def _call(self, method, **params):
        self._socket.send(
            json.dumps(
                {"jsonrpc": "2.0", "id": (sent := next(self._ids)), "method": method, "params": params}
            )
        )
        reply = self._receive(lambda message: message.get("id") == sent)
        assert "error" not in reply, reply
        return reply["result"]

    def _receive(self, wanted):
        return next(filter(wanted, map(json.loads, self._socket)))


class Harness(Agent):
    mode = "full-access"
    no_match = "No matches"

    def program(self):
        return [HARNESS]

    def settings(self, url):
        provider = f'{{ base_url = "{url}", context_window = 1_000_000 }}'
        return (
            ".harness/config.toml",
            f'model = "scripted/m"\nlimits.steps = 1000\nproviders.scripted = {provider}',
        )

    def shell(self, command):
        return call("shell", command=command)

    def read(self, path):
        return call("read_file", path=path)

    def once(self):
        return self.run("run", "--mode", self.mode, TASK)

    def search(self, pattern):
        return call("search", pattern=pattern)

    def serve(self):
        self.run("daemon", "start")
        state = self.home / ".harness/state"
        path = json.loads((state / "daemon.json").read_text())["socket"]
        self._socket = self.connections.enter_context(unix_connect(path, "ws://localhost/rpc"))
        self._call("initialize", token=(state / "token").read_text(), protocol=1, client={"name": "bench"})

    def turn(self):
        made = self._call("session/create", folder=str(self.project), mode=self.mode, env=self.env)
        # It stays subscribed, so the daemon keeps the session loaded.
        self._call("session/subscribe", **made)
        self._call("session/send", **made, text=TASK)
        self._receive(lambda message: message.get("params", {}).get("type") in ("turn_ended", "turn_paused"))


class HarnessSandboxed(Harness):
    mode = "sandbox-edit"
    sandboxed = True


class Codex(Agent):
    variables = {"UNUSED_KEY": "none"}
    sandbox = "danger-full-access"

    def program(self):
        # Not npm's launcher, which would add Node's start to each figure.
        return [_installed("@openai/codex-linux-*/vendor/*/bin/codex")]

    def settings(self, url):
        lines = [
            'model = "gpt-5.5"\nmodel_provider = "scripted"\napproval_policy = "never"',
            "check_for_update_on_startup = false\n[analytics]\nenabled = false\n[features]",
            *(f"{name} = false" for name in ("plugins", "apps", "daemon_auto_start", "daemon_updates")),
            f'[model_providers.scripted]\nname = "scripted"\nbase_url = "{url}"',
            'env_key = "UNUSED_KEY"\nwire_api = "responses"',
        ]
        return ".codex/config.toml", "\n".join(lines)

    def shell(self, command):
        return call("exec_command", cmd=command)

    def once(self):
        return self.run("exec", "--sandbox", self.sandbox, TASK)

    def serve(self):
        url = f"ws://127.0.0.1:{(port := _free_port())}"
        self.spawn("app-server", "--listen", url)
        wait_for(lambda: _is_open(port))
        self._socket = self.connections.enter_context(connect(url, max_size=None))
        self._call("initialize", clientInfo={"name": "bench", "version": "1"})
        self._socket.send(json.dumps({"method": "initialized"}))

    def turn(self):
        thread = self._call("thread/start", cwd=str(self.project), sandbox=self.sandbox)["thread"]
        self._call("turn/start", threadId=thread["id"], input=[{"type": "text", "text": TASK}])
        self._receive(lambda message: message.get("method") == "turn/completed")


class CodexSandboxed(Codex):
    sandbox = "workspace-write"
    sandboxed = True


class Pi(Agent):
    variables = {"PI_TELEMETRY": "0", "PI_SKIP_VERSION_CHECK": "1"}
    has_sessions = False
    no_match = "No matches"
    # Its search tool is off by default.
    search_options = ("--tools", "read,bash,edit,write,grep")

    def program(self):
        return [_installed(".bin/pi"), "--offline", "--model", "scripted/m"]

    def settings(self, url):
        provider = {"api": "openai-completions", "baseUrl": url, "apiKey": "none", "models": [{"id": "m"}]}
        return ".pi/agent/models.json", json.dumps({"providers": {"scripted": provider}})

    def shell(self, command):
        return call("bash", command=command)

    def read(self, path):
        return call("read", path=path)

    def search(self, pattern):
        return call("grep", pattern=pattern)

    def once(self):
        return self.run("-p", TASK)

    def serve(self, *options):
        process = self.spawn("--mode", "rpc", *options, stdin=PIPE, stdout=PIPE)
        self._input, self._socket = map(self.connections.enter_context, (process.stdin, process.stdout))

    def turn(self):
        print(json.dumps({"type": "prompt", "message": TASK}), file=self._input, flush=True)
        self._receive(lambda message: message["type"] == "agent_settled")


class Opencode(Agent):
    no_match = "No files found"
    variables = {
        f"OPENCODE_DISABLE_{name}": "1"
        for name in ("AUTOUPDATE", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "MODELS_FETCH")
    }

    def program(self):
        return [_installed("opencode-linux-*/bin/opencode")]

    def settings(self, url):
        provider = {"npm": "@ai-sdk/openai-compatible", "models": {"m": {}}, "options": {"baseURL": url}}
        values = {
            "model": "scripted/m",
            "permission": "allow",
            "share": "disabled",
            "provider": {"scripted": provider},
        }
        return ".config/opencode/opencode.json", json.dumps(values)

    def shell(self, command):
        return call("bash", command=command)

    def read(self, path):
        return call("read", filePath=path)

    def search(self, pattern):
        return call("grep", pattern=pattern)

    def once(self):
        return self.run("run", "--pure", TASK)

    def serve(self):
        process = self.spawn("serve", "--pure", "--port", str(port := _free_port()), stdout=PIPE)
        next(line for line in self.connections.enter_context(process.stdout) if "listening" in line)
        self._http = self.connections.enter_context(
            httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=600)
        )

    def turn(self):
        session = self._http.post("/session", json={}).raise_for_status().json()
        message = {"parts": [{"type": "text", "text": TASK}]}
        self._http.post(f"/session/{session['id']}/message", json=message).raise_for_status()


AGENTS = {
    "harness": Harness,
    "harness-sandboxed": HarnessSandboxed,
    "codex": Codex,
    "codex-sandboxed": CodexSandboxed,
    "pi": Pi,
    "opencode": Opencode,
}


def others():
    assert is_isolated(), "the benchmark must have a process namespace to itself"
    return [
        each
        for each in psutil.process_iter(["status"])
        if each.pid not in (1, os.getpid()) and each.info["status"] != "zombie"
    ]


def _installed(pattern):
    found = sorted(PACKAGES.glob(pattern))
    assert found, f"{PACKAGES / pattern} is missing. `make bench` installs it."
    return str(found[0])


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def _is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
