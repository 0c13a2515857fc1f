"""Lists the caches that the user's tools keep, and finds where a session's variables put them."""

import os
import re
from collections.abc import Iterator, Mapping
from enum import Enum, auto
from pathlib import Path

from msgspec import Struct

from harness_server.common.regex import lazy_regex
from harness_server.common.safe_files import read_or_empty


class Holds(Enum):
    """What a cache holds, which decides what commands get if it cannot have an overlay."""

    # The tool needs to write there, so it gets an empty folder.
    ANYTHING = auto()
    # The same, unless nothing can be downloaded.
    DEPENDENCIES = auto()
    # Programs and models, which are large and work read-only.
    INSTALLS = auto()


class Cache(Struct, frozen=True):
    variable: str
    default: str
    # Its name in the project's cache folder.
    name: str
    holds: Holds = Holds.ANYTHING
    # Whether to set the variable in any case, since the tool's config file may name a read-only folder.
    always_set: bool = False
    # The part of the folder that is the cache.
    part: str = ""


GENERAL = Cache("XDG_CACHE_HOME", "{cache}", "")
MAVEN = Cache("MAVEN_USER_HOME", "{home}/.m2", "maven", Holds.DEPENDENCIES)
# A cache comes after any that it may lie in.
CACHES = (
    GENERAL,
    Cache("npm_config_cache", "{home}/.npm", "npm", always_set=True),
    Cache("PNPM_HOME", "{data}/pnpm", "pnpm-home"),
    # Unless the user has moved it, pnpm's store is in its home.
    Cache("npm_config_store_dir", "", "pnpm-store"),
    Cache("COREPACK_HOME", "{cache}/node/corepack", "node/corepack", Holds.INSTALLS),
    Cache("YARN_CACHE_FOLDER", "{cache}/yarn", "yarn"),
    Cache("YARN_GLOBAL_FOLDER", "{home}/.yarn/berry", "yarn-berry"),
    Cache("BUN_INSTALL_CACHE_DIR", "{home}/.bun/install/cache", "bun"),
    Cache("PLAYWRIGHT_BROWSERS_PATH", "{native}/ms-playwright", "ms-playwright", Holds.INSTALLS),
    Cache("PUPPETEER_CACHE_DIR", "{home}/.cache/puppeteer", "puppeteer", Holds.INSTALLS),
    Cache("CYPRESS_CACHE_FOLDER", "{native}/Cypress", "Cypress", Holds.INSTALLS),
    Cache("DENO_DIR", "{native}/deno", "deno", Holds.DEPENDENCIES),
    Cache("PIP_CACHE_DIR", "{cache}/pip", "pip", always_set=True),
    Cache("UV_CACHE_DIR", "{cache}/uv", "uv", always_set=True),
    Cache("UV_PYTHON_INSTALL_DIR", "{data}/uv/python", "uv-python", Holds.INSTALLS),
    Cache("UV_TOOL_DIR", "{data}/uv/tools", "uv-tools"),
    Cache("POETRY_CACHE_DIR", "{native}/pypoetry", "pypoetry", Holds.DEPENDENCIES, always_set=True),
    Cache("PRE_COMMIT_HOME", "{cache}/pre-commit", "pre-commit", Holds.INSTALLS),
    Cache("HF_HOME", "{cache}/huggingface", "huggingface", Holds.INSTALLS),
    Cache("CARGO_HOME", "{home}/.cargo", "cargo", Holds.DEPENDENCIES),
    Cache("RUSTUP_HOME", "{home}/.rustup", "rustup", Holds.INSTALLS),
    Cache("GOPATH", "{go}", "go", Holds.DEPENDENCIES, part="pkg"),
    Cache("GOMODCACHE", "{go}/pkg/mod", "go-mod", Holds.DEPENDENCIES),
    Cache("GOCACHE", "{cache}/go-build", "go-build"),
    MAVEN,
    Cache("GRADLE_USER_HOME", "{home}/.gradle", "gradle"),
    Cache("NUGET_PACKAGES", "{home}/.nuget/packages", "nuget", Holds.DEPENDENCIES),
    Cache("PUB_CACHE", "{home}/.pub-cache", "pub", Holds.DEPENDENCIES),
    Cache("CCACHE_DIR", "{cache}/ccache", "ccache", always_set=True),
)
# The variables that decide where the caches are.
VARIABLES = (
    "HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "NPM_CONFIG_CACHE",
    "NPM_CONFIG_STORE_DIR",
    *(each.variable for each in CACHES),
)
_STORE_DIR = lazy_regex(r"""^[ \t]*store-dir[ \t]*=[ \t]*["']?(.*?)["']?[ \t\r]*$""", re.MULTILINE)


def locate(user_home: Path, env: Mapping[str, str], macos: bool) -> Iterator[tuple[Cache, Path]]:
    """Yields each cache with the folder that its variable names, or would by default. It need not exist."""
    home = env.get("HOME") or str(user_home)
    config_home = env.get("XDG_CONFIG_HOME") or f"{home}/.config"
    env = {**_go_settings(config_home), **_pnpm_settings(home, config_home), **env}
    cache = env.get("XDG_CACHE_HOME") or f"{home}/.cache"
    places = {
        "home": home,
        "cache": cache,
        "native": f"{home}/Library/Caches" if macos else cache,
        "data": env.get("XDG_DATA_HOME") or f"{home}/.local/share",
        "go": (env.get("GOPATH") or f"{home}/go").split(os.pathsep)[0],
    }
    for each in CACHES:
        named = None if each.part else env.get(each.variable) or env.get(each.variable.upper())
        # Other values, such as `0` and `off`, name no folder outside the project.
        if os.path.isabs(folder := named or each.default.format_map(places)):
            yield each, Path(folder)


def _go_settings(config_home: str) -> dict[str, str]:
    """Returns what `go env -w` has set."""
    lines = os.fsdecode(read_or_empty(f"{config_home}/go/env")).splitlines()
    return {
        name: value for name, _, value in (line.partition("=") for line in lines) if name.startswith("GO")
    }


def _pnpm_settings(home: str, config_home: str) -> dict[str, str]:
    """Returns the `store-dir` that the user's settings give, as the variable that would override it."""
    for name in (f"{home}/.npmrc", f"{config_home}/pnpm/rc"):
        if found := _STORE_DIR.findall(os.fsdecode(read_or_empty(name))):
            return {"NPM_CONFIG_STORE_DIR": re.sub(r"^(~|\$\{HOME\})(?=/)", lambda _: home, found[-1])}
    return {}
