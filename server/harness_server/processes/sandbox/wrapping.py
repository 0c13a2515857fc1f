"""Wraps a program's command line and environment so that it runs in the sandbox."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness_server.processes.process import READY_SIGNAL, Program
from harness_server.processes.sandbox import bubblewrap, caches, git_wrapper, probe, seatbelt
from harness_server.processes.sandbox.config import SandboxConfig
from harness_server.processes.sandbox.layout import TMP, Layout, View

# Cache variables of tools that ignore XDG_CACHE_HOME on macOS, or once the user has set their own.
_CACHES = {
    "npm_config_cache": "npm",
    "NPM_CONFIG_CACHE": "npm",
    "npm_config_devdir": "node-gyp",
    "YARN_CACHE_FOLDER": "yarn",
    "BUN_INSTALL_CACHE_DIR": "bun",
    "GOCACHE": "go-build",
    "PIP_CACHE_DIR": "pip",
    "UV_CACHE_DIR": "uv",
    "POETRY_CACHE_DIR": "pypoetry",
    "CCACHE_DIR": "ccache",
    "CCACHE_TEMPDIR": "ccache/tmp",
}
# These variables make a program load code, perhaps the project's, so they are set only inside the sandbox.
_LOADERS = ("LD_", "DYLD_", "BASH_", "GCONV_PATH", "GLIBC_TUNABLES", "LOCPATH", "SHELLOPTS", "PS4")


@contextmanager
def wrap(program: Program, config: SandboxConfig) -> Iterator[Program]:
    """Yields the sandboxed form of `program`. Keep the context open until all its processes end.

    Does blocking I/O, and raises `OSError`.
    """
    tool = probe.program()
    for folder in (config.spill, config.temp, config.home / "cache"):
        folder.mkdir(0o700, parents=True, exist_ok=True)
    layout = Layout(config, program.env, private_tmp=not probe.MACOS)
    caches.mark_used(layout.cache, config.root)
    if layout.view(Path(tool)) is View.WRITE:
        raise probe.SandboxError(f"commands could replace {tool}; work in a folder that does not hold it")
    env = {name: value for name, value in program.env.items() if not name.startswith(_LOADERS)}
    inside = [f"{name}={value}" for name, value in program.env.items() if name not in env]
    env |= {name: str(layout.cache / folder) for name, folder in _CACHES.items()}
    env["XDG_CACHE_HOME"] = str(layout.cache)
    if config.settings.network:
        # Go's module cache moves only if there is a network. Offline, the user's own is the only source.
        env["GOMODCACHE"] = str(layout.cache / "go-mod")
    env |= dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(config.temp if probe.MACOS else TMP))
    with ExitStack() as stack:
        scratch = None
        if layout.hidden:
            # The command can read this folder, and cannot write it.
            made = tempfile.TemporaryDirectory(prefix=".", dir=config.spill, ignore_cleanup_errors=True)
            scratch = Path(stack.enter_context(made))
            env |= git_wrapper.install(layout.hidden, scratch, env)
        if probe.MACOS:
            options = seatbelt.arguments(layout)
        else:
            options = bubblewrap.arguments(layout, program.cwd, scratch, stack)
        restore = ["/usr/bin/env", *inside] if inside else []
        argv = [tool, *options, *READY_SIGNAL, *restore, *program.argv]
        yield Program(argv, program.cwd, env, signals_ready=True)
