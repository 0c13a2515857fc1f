"""A session's sandbox, which outlasts each command, so that commands share a loopback and their processes."""

import asyncio
import os
import socket
import stat
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache, partial
from io import FileIO
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from harness_server.processes import process
from harness_server.processes.network.gate import OpenQuestions
from harness_server.processes.network.listeners import Listeners
from harness_server.processes.network.proxy import CommandProxy
from harness_server.processes.process import Child, Program
from harness_server.processes.reaper import Reaper
from harness_server.processes.sandbox import (
    bubblewrap,
    caches,
    git_wrapper,
    probe,
    seatbelt,
    throwaway,
    tool_configs,
    toolchain,
)
from harness_server.processes.sandbox.config import SandboxConfig, SandboxError
from harness_server.processes.sandbox.launcher import launcher
from harness_server.processes.sandbox.layout import Layout, View
from harness_server.processes.sandbox.namespaces import MountNamespace, SandboxedChild, SharedNamespaces
from harness_server.processes.sandbox.read_only import ReadOnlyLayout
from harness_server.processes.sandbox.throwaway import Throwaway

# Setting up mounts fails if a path to be covered has just been deleted, so it is tried again.
_ATTEMPTS = 3
# Subagents, and commands that an approval frees from an `ask` rule, have mounts of their own.
_MAX_IDLE_MOUNTS = 8


class _Mounts(Struct):
    """A mount namespace, with the files that it depends on."""

    namespace: MountNamespace
    # Variables that its commands need.
    env: Mapping[str, str]
    resources: ExitStack
    throwaway: Throwaway | None
    commands: int = 0


_Launch = Callable[[Program, _Mounts, ExitStack], Callable[[], SandboxedChild]]


class SessionSandbox:
    """Starts sandboxed commands for a session and its subagents. Thread-safe.

    The first command sets it up, and it is torn down once no command runs and nobody holds it. Mounts are
    worked out for every command, and reused only if they, and the files that they cover, are the same.
    """

    def __init__(self, reaper: Reaper) -> None:
        self._reaper = reaper
        self._lock = threading.Lock()
        self._holders: set[Hashable] = set()
        self._shared: SharedNamespaces | None = None
        self._stale_overlays = False
        # Least recently used first.
        self._mounts: dict[Hashable, _Mounts] = {}
        self._listeners = Listeners(self.open_socket)
        self.host_questions: OpenQuestions = {}

    def hold(self, holder: Hashable) -> None:
        """Keeps the sandbox up between commands, until `release`."""
        # The user may have installed something since the holder last worked.
        self._stale_overlays |= holder not in self._holders
        self._holders.add(holder)
        if self._shared:
            # A turn calls this between its steps, when the fork delays no command.
            with suppress(OSError):
                launcher.prefork()

    async def release(self, holder: Hashable) -> None:
        self._holders.discard(holder)
        if self._shared:
            await asyncio.to_thread(self._close_unused)

    @contextmanager
    def spawn(
        self, config: SandboxConfig, program: Program, output: int, proxy: CommandProxy | None = None
    ) -> Iterator[Child]:
        """Starts a program. Keep the context open until all its processes end. Blocks; raises `OSError`."""
        tool = probe.program()
        if probe.MACOS:
            with ExitStack() as stack:
                layout = _layout(config, program.env, tool)
                env = {**program.env, **(_add_temp(layout, program.env, stack) if config.read_only else {})}
                env |= toolchain.prepare(layout, program.env, None).variables
                env |= git_wrapper.install(layout, program.env, stack)
                wrapped = seatbelt.wrap(tool, layout, replace(program, env=env))
                yield stack.enter_context(process.spawn(self._reaper, wrapped, output))
            return
        with ExitStack() as stack:
            stack.callback(self._close_unused)
            find = cache(lambda: self._use(stack, partial(self._find_mounts, config, program.env, tool)))
            launch = partial(
                self._launch, output=output, proxy=proxy, own_network=not config.settings.network
            )
            child = self._start_early(program, launch, find, stack) or launch(program, find(), stack)()
            yield stack.enter_context(closing(child))

    def _start_early(
        self, program: Program, launch: _Launch, find: Callable[[], _Mounts], stack: ExitStack
    ) -> SandboxedChild | None:
        """Starts a program in the last command's mounts while `find` works out its own, to save time.

        The program waits meanwhile. If the mounts differ, it exits having done nothing, and None is returned.
        """
        with self._lock:
            last = next(reversed(self._mounts.values()), None)
            if not (last and program.waiting_argv):
                return None
            last.commands += 1
        reading, writing = os.pipe()
        with ExitStack() as attempt, FileIO(reading) as stdin, FileIO(writing, "w") as go_on:
            attempt.callback(self._leave, last)
            started = launch(replace(program, argv=program.waiting_argv, stdin=stdin.fileno()), last, attempt)
            matches = False
            try:
                matches = find() is last
            finally:
                if not matches:
                    with suppress(OSError):
                        started().close()
            if not matches:
                return None
            go_on.write(b"\n")
            stack.push(attempt.pop_all())
            return started()

    def _launch(
        self,
        program: Program,
        mounts: _Mounts,
        stack: ExitStack,
        *,
        output: int,
        proxy: CommandProxy | None,
        own_network: bool,
    ) -> Callable[[], SandboxedChild]:
        env = {**program.env, **mounts.env}
        if proxy and own_network:
            env = proxy.listen(self._listeners, env, stack)
        return mounts.namespace.launch(replace(program, env=env), output, own_network=own_network)

    def _use(self, stack: ExitStack, find: Callable[[], _Mounts]) -> _Mounts:
        with self._lock:
            mounts = find()
            mounts.commands += 1
        stack.callback(self._leave, mounts)
        return mounts

    def open_socket(self, family: socket.AddressFamily = socket.AF_INET) -> socket.socket:
        """Returns a TCP socket on the session's own network. Blocks; raises `OSError` if that is down."""
        with self._lock:
            if not self._shared:
                raise SandboxError("the session's sandbox is not running")
            return self._shared.open_socket(family)

    def _find_mounts(self, config: SandboxConfig, env: Mapping[str, str], tool: str) -> _Mounts:
        if self._shared and not self._shared.is_alive:
            raise SandboxError("the session's sandbox was killed; try again")
        self._shared = self._shared or SharedNamespaces(tool, self._reaper)
        if self._stale_overlays:
            self._stale_overlays = False
            self._shared.overlays.refresh()
        for _ in range(_ATTEMPTS - 1):
            with suppress(SandboxError):
                return self._mounts_for(_layout(config, env, tool), env, self._shared)
        return self._mounts_for(_layout(config, env, tool), env, self._shared)

    def _mounts_for(self, layout: Layout, env: Mapping[str, str], shared: SharedNamespaces) -> _Mounts:
        with ExitStack() as stack:
            plan = bubblewrap.plan(layout, stack)
            files = [str(layout.outside(path)) for path, _ in plan.views]
            files += tool_configs.paths(layout.config.user_home, env)
            variables = tuple(map(env.get, ("PATH", "PYTEST_ADDOPTS", *toolchain.VARIABLES)))
            key = plan, tuple(map(_identity, files)), variables, throwaway.hidden_in_tmp(layout)
            mounts = self._mounts.pop(key, None)
            if mounts and not mounts.namespace.is_intact():
                # Its commands may still run, so it is closed with the rest.
                self._mounts[object()], mounts = mounts, None
            reused = mounts
            mounts = self._mounts[key] = mounts or _mount(plan, layout, env, shared, stack)
            if reused and reused.throwaway:
                reused.throwaway.refresh()
        return mounts

    def _leave(self, mounts: _Mounts) -> None:
        with self._lock:
            mounts.commands -= 1

    def _close_unused(self) -> None:
        with self._lock:
            idle = [key for key, mounts in self._mounts.items() if not mounts.commands]
            keep = self._holders and self._shared and self._shared.is_alive
            for key in idle[:-_MAX_IDLE_MOUNTS] if keep else idle:
                self._mounts.pop(key).resources.close()
            if self._shared and not (keep or self._mounts):
                self._listeners.close()
                self._shared.close()
                self._shared = None
                launcher.drop_spare()


def _mount(
    plan: bubblewrap.MountPlan,
    layout: Layout,
    env: Mapping[str, str],
    shared: SharedNamespaces,
    stack: ExitStack,
) -> _Mounts:
    """Makes a mount namespace, which takes over what `stack` holds."""
    layers = Throwaway(layout, shared.descriptors("user", "mnt"), stack) if layout.config.read_only else None
    tools = toolchain.prepare(layout, env, layers.mount_cache if layers else shared.overlays.mount)
    extra = tools.variables | git_wrapper.install(layout, env, stack)
    if layers:
        layers.mount_project()
        extra |= {} if layout.config.root in layers.sources else throwaway.redirects(extra["TMPDIR"], env)
    arguments = bubblewrap.arguments(plan, layout, tools, stack, layers)
    if layers:
        layers.mount_tmp()
    namespace = MountNamespace(shared, arguments, stack)
    return _Mounts(namespace, extra, stack.pop_all(), layers)


def _add_temp(layout: Layout, env: Mapping[str, str], stack: ExitStack) -> dict[str, str]:
    """Gives a read-only layout on macOS its own temporary folder and cache. Returns their variables."""
    folder = throwaway.make_folder(layout.cache, stack)
    layout.views[folder] = View.WRITE
    layout.config, layout.cache = replace(layout.config, temp=folder), folder / "cache"
    return throwaway.redirects(str(folder), env)


def _layout(config: SandboxConfig, env: Mapping[str, str], tool: str) -> Layout:
    for folder in (config.spill, config.temp, config.home / "cache", config.home / "cache/bin"):
        folder.mkdir(0o700, parents=True, exist_ok=True)
    layout = (ReadOnlyLayout if config.read_only else Layout)(config, env, private_tmp=not probe.MACOS)
    caches.mark_used(layout.cache, config.root)
    if layout.view(Path(tool)) is View.WRITE:
        raise SandboxError(f"commands could replace {tool}; work in a folder that does not hold it")
    return layout


def _identity(path: str) -> tuple[int, int, int] | None:
    """Tells a file from one that has replaced it. The time is there because inode numbers are reused."""
    try:
        found = os.lstat(path)
    except OSError:
        return None
    return found.st_dev, found.st_ino, 0 if stat.S_ISDIR(found.st_mode) else found.st_ctime_ns
