"""A Harbor environment that stands in for Docker. It needs root, and shares the machine's network.

The image is the machine's `/usr` and `/etc`, read-only and without the programs named in `hide`.
"""

import asyncio
import json
import os
import shutil
import signal
import tempfile
from pathlib import Path

from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities

PIPE = asyncio.subprocess.PIPE


class Bubblewrap(BaseEnvironment):
    def __init__(self, *args, hide="git bwrap rg curl", **kwargs):
        super().__init__(*args, **kwargs)
        self.hide = hide.split()

    @staticmethod
    def type():
        return "bubblewrap"

    @property
    def capabilities(self):
        return EnvironmentCapabilities()

    def _validate_definition(self):
        pass

    async def start(self, force_build):
        self.root = Path(tempfile.mkdtemp())
        self.root.chmod(0o755)
        for name in ("app", "tmp", "home", "logs/agent", "logs/verifier", "logs/artifacts"):
            (self.root / name).mkdir(parents=True)
            (self.root / name).chmod(0o777)
        shutil.copytree(self.environment_dir, self.root, dirs_exist_ok=True)
        mounts = ["--bind", self.root, "/", "--proc", "/proc", "--dev", "/dev"]
        for name in ("/usr", "/etc", "/bin", "/lib", "/lib64"):
            mounts += ["--ro-bind-try", name, name]
        for name in self.hide:
            if path := shutil.which(name, path="/usr/bin"):
                mounts += ["--ro-bind", "/dev/null", os.path.realpath(path)]
        self.init = await asyncio.create_subprocess_exec(
            *("bwrap", "--unshare-pid", "--die-with-parent", "--info-fd", "2", *mounts),
            *("sh", "-c", "echo; exec sleep infinity"),
            stdout=PIPE,
            stderr=PIPE,
        )
        self.pid = json.loads(await self.init.stderr.readuntil(b"}"))["child-pid"]
        await self.init.stdout.readline()

    async def stop(self, delete):
        if self.init.returncode is None:
            os.kill(self.pid, signal.SIGKILL)
            await self.init.wait()
            shutil.rmtree(self.root)

    async def exec(self, command, cwd=None, env=None, timeout_sec=None, user=None):
        user = self._resolve_user(user)
        uid = "0" if user in (None, "root") else str(user)
        trust = {name: os.environ[name] for name in ("SSL_CERT_FILE",) if name in os.environ}
        variables = {"PATH": "/usr/bin", "HOME": "/home"} | trust | (self._merge_env(env) or {})
        # Docker would have all this on its command line, so the tests look here for keys.
        with open(self.trial_paths.trial_dir.parent.parent / "commands.log", "a") as log:
            print(command, variables, file=log)
        process = await asyncio.create_subprocess_exec(
            *("nsenter", f"--target={self.pid}", "--mount", "--pid", "--root", "-S", uid, "-G", uid),
            *("env", "-C", cwd or self.task_env_config.workdir or "/app", "bash", "-c", command),
            env=variables,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=PIPE,
            stderr=PIPE,
        )
        # As with `docker exec`, the command runs on if this is cancelled.
        out, err = await asyncio.wait_for(process.communicate(), timeout_sec)
        return ExecResult(stdout=out.decode(), stderr=err.decode(), return_code=process.returncode)

    def _inside(self, path):
        return self.root / str(path).lstrip("/")

    async def upload_file(self, source_path, target_path):
        shutil.copy(source_path, self._inside(target_path))

    async def upload_dir(self, source_dir, target_dir):
        shutil.copytree(source_dir, self._inside(target_dir), dirs_exist_ok=True)

    async def download_file(self, source_path, target_path):
        shutil.copy(self._inside(source_path), target_path)

    async def download_dir(self, source_dir, target_dir):
        shutil.copytree(self._inside(source_dir), target_dir, dirs_exist_ok=True)
