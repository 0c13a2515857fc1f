"""The environment variables that point a sandboxed command at its own caches and temporary folder."""

from collections.abc import Mapping

from harness_server.processes.sandbox import probe
from harness_server.processes.sandbox.layout import TMP, Layout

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


def for_command(layout: Layout, given: Mapping[str, str]) -> dict[str, str]:
    env = {**given, "XDG_CACHE_HOME": str(layout.cache)}
    env |= {name: str(layout.cache / folder) for name, folder in _CACHES.items()}
    if layout.config.settings.network or not probe.MACOS:
        # Go's module cache moves only if modules can be downloaded. Otherwise the user's is the only source.
        env["GOMODCACHE"] = str(layout.cache / "go-mod")
    return env | dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(layout.config.temp if probe.MACOS else TMP))
