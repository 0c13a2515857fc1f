"""Finds the hosts that the user's own settings name for packages and git, such as a company's mirror."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from harness_server.common.regex import lazy_regex
from harness_server.common.safe_files import read_or_empty

_SYSTEM_FILES = ("/etc/pip.conf", "/etc/xdg/pip/pip.conf", "/etc/uv/uv.toml", "/etc/npmrc")
_HOME_FILES = (
    *(".npmrc", ".yarnrc", ".yarnrc.yml", ".pip/pip.conf", ".cargo/config.toml", ".cargo/config"),
    *(".m2/settings.xml", ".gradle/init.gradle"),
)
_CONFIG_FILES = ("pip/pip.conf", "uv/uv.toml", "pnpm/rc", "go/env")
# Variables that relocate settings, each with the file's name inside the path that it gives.
_OVERRIDES = {
    "PIP_CONFIG_FILE": "",
    "UV_CONFIG_FILE": "",
    "NPM_CONFIG_USERCONFIG": "",
    "CARGO_HOME": "/config.toml",
}
_VARIABLE = lazy_regex(r"(PIP|UV|CARGO)_.*INDEX.*|(P?NPM|YARN|COREPACK)_.*REGISTRY.*|GOPROXY", re.IGNORECASE)
_COMMENT_OR_PROXY = lazy_regex(r"<!--[\s\S]*?-->|^[ \t]*([#;]|(https?[-_])?proxy\b).*", re.MULTILINE)
_URL = lazy_regex(r"https?://[^\s\"'<>,|]+")


def configured(user_home: Path, root: Path, env: Mapping[str, str]) -> frozenset[tuple[str, int]]:
    """Returns each host with its port. It reads only files that no sandboxed command can write. Blocks."""
    config = env.get("XDG_CONFIG_HOME") or f"{user_home}/.config"
    files = [
        *_SYSTEM_FILES,
        *(f"{user_home}/{name}" for name in _HOME_FILES),
        *(f"{config}/{name}" for name in _CONFIG_FILES),
        *(env[variable] + name for variable, name in _OVERRIDES.items() if variable in env),
    ]
    files = [name for name in files if name.startswith("/") and not name.startswith(f"{root}/")]
    texts = [read_or_empty(name).decode(errors="replace") for name in (*files, f"{root}/.git/config")]
    texts += (value for name, value in env.items() if _VARIABLE.fullmatch(name))
    return frozenset(each for text in texts for each in _hosts_in(text))


def _hosts_in(text: str) -> Iterator[tuple[str, int]]:
    for found in _URL.findall(_COMMENT_OR_PROXY.sub("", text)):
        with suppress(ValueError):
            if (url := urlsplit(found)).hostname:
                yield url.hostname, url.port or (443 if url.scheme == "https" else 80)
