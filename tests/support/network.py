"""A session whose sandboxed commands reach the network through the proxy, with no daemon."""

import asyncio
import base64
import contextlib
from contextlib import asynccontextmanager

from msgspec.structs import replace

from harness_server.permissions.network_rules import allowed_host_ports
from harness_server.permissions.policy import Policy
from harness_server.permissions.rules import Rule
from harness_server.processes.jobs import ShellManager
from harness_server.processes.network.questions import HostAnswer
from harness_server.processes.reaper import Reaper
from harness_server.processes.sandbox.config import SandboxConfig
from harness_server.settings.schema import SandboxSettings
from support.tool_caller import ToolCaller


class Online(ToolCaller):
    """Calls tools in the sandbox, and plays the person who is asked about hosts."""

    def __init__(self, base, reaper):
        root, user, home = base / "project", base / "user", base / "user/harness"
        state = home / "state"
        super().__init__(root, ShellManager(reaper, state / "spill"))
        root.mkdir()
        state.mkdir(parents=True)
        self.user, self.env["HOME"] = user, str(user)
        self.policy = Policy("ask", root, home, state, state / "spill")
        self._config = SandboxConfig(
            root, home, state / "socket", state / "spill", state / "temp", user, SandboxSettings()
        )
        self.asked, self.withdrawn = [], []
        # With None, questions stay open until `next_question` takes them.
        self.standing_answer = None
        self._open = asyncio.Queue()

    def add(self, action, *texts, granted=False):
        rules = (Rule(action, text, "your settings", granted) for text in texts)
        self.policy = replace(self.policy, rules=(*self.policy.rules, *rules))

    def context(self):
        return replace(
            super().context(),
            sandbox_config=replace(self._config, host_ports=allowed_host_ports(self.policy)),
            ask_host=self._ask,
            current_policy=self._current_policy,
        )

    async def run(self, command, **more):
        return (await self.call("shell", command=command, **more)).text

    def start(self, command, **more):
        return asyncio.create_task(self.run(command, **more))

    async def next_question(self):
        """Waits for a question, and returns a function that answers it."""
        question, future = await self._open.get()

        def answer(allowed, lasting=False):
            if lasting:
                self.add("allow", *question.grants, granted=True)
            once = allowed and not lasting
            future.set_result(HostAnswer(allowed, "" if allowed else "The user said: not that one.", once))

        return answer

    async def _current_policy(self):
        return self.policy

    async def _ask(self, question):
        self.asked.append(question)
        if self.standing_answer is not None:
            return HostAnswer(self.standing_answer)
        self._open.put_nowait((question, future := asyncio.get_running_loop().create_future()))
        try:
            return await future
        except asyncio.CancelledError:
            self.withdrawn.append(question)
            raise


@asynccontextmanager
async def online(base):
    session = Online(base, reaper := Reaper())
    session.shells.hold_sandbox()
    try:
        yield session
    finally:
        await session.shells.stop_jobs()
        await session.shells.release_sandbox()
        reaper.close()


@asynccontextmanager
async def next_hop(port, login="me:p@ss"):
    """Runs a company's proxy, which leads every host to `port` on loopback. Yields its URL and requests."""
    requests, wanted = [], b"proxy-authorization: basic " + base64.b64encode(login.encode()).lower()

    async def copy(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while data := await reader.read(1 << 16):
                writer.write(data)

    async def serve(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        requests.append(head.split(b" HTTP")[0].decode())
        if wanted not in head.lower():
            writer.write(b"HTTP/1.1 407 No\r\nContent-Length: 0\r\n\r\n")
            writer.close()
            return
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        if head.startswith(b"CONNECT"):
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            far_writer.write(head)
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield f"http://me:p%40ss@127.0.0.1:{server.sockets[0].getsockname()[1]}", requests
