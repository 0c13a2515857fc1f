"""The environment that a client lends its session. Only the harmless part is stored."""

import re
from collections.abc import Collection, Mapping

from msgspec import Struct

from harness_protocol.errors import InvalidParams
from harness_server.store.records import StoredEnv
from harness_server.text import clean, clip

_HARMLESS = re.compile(
    r"PATH|HOME|USER|LOGNAME|SHELL|LANG|LANGUAGE|LC_[A-Z]+|TZ|TMPDIR|XDG_[A-Z_]+|HOSTNAME|DISPLAY|HARNESS_HOME"
    r"|VIRTUAL_ENV(_PROMPT)?|CONDA_(PREFIX|DEFAULT_ENV|EXE|SHLVL)|PYTHON(PATH|HOME)|PYENV_(ROOT|VERSION)"
    r"|NVM_(DIR|BIN|INC)|NODE_(PATH|ENV)|GO(PATH|ROOT|BIN)|(CARGO|RUSTUP|JAVA|GEM|ANDROID|PNPM)_HOME"
    r"|(LD_LIBRARY|DYLD_LIBRARY|PKG_CONFIG|LIBRARY|GEM)_PATH|(C|MAN|INFO)PATH|SSH_AUTH_SOCK"
    r"|TERM(_PROGRAM(_VERSION)?)?|COLORTERM|LS_COLORS|SHLVL|(OLD)?PWD|_|TMUX(_PANE)?|EDITOR|VISUAL|PAGER"
)
_BASICS = ("PATH", "HOME", "USER", "LANG", "TMPDIR")


def checked(env: Mapping[str, str]) -> dict[str, str]:
    for name, value in env.items():
        if not name or "=" in name or "\0" in name + value:
            raise InvalidParams(f"`env` has {clip(name, 80)!r}, which cannot be a variable. Leave it out.")
    return {name: value for name, value in env.items() if name != "HARNESS_TOKEN"}


class Environment(Struct):
    values: dict[str, str]
    # Variables that the session had before the daemon restarted, and that no client has supplied since.
    missing: frozenset[str] = frozenset()
    warned: bool = False

    @classmethod
    def restored(cls, stored: StoredEnv) -> "Environment":
        return cls(dict(stored.kept), frozenset(stored.withheld))

    def stored(self) -> StoredEnv:
        kept = {name: value for name, value in self.values.items() if _HARMLESS.fullmatch(name)}
        return StoredEnv(kept, tuple(sorted((self.values.keys() | self.missing) - kept.keys())))

    def updated(self, values: Mapping[str, str]) -> "Environment":
        return Environment(self.values | dict(values), self.missing - values.keys(), self.warned)

    def for_commands(self, daemon_env: Mapping[str, str], key_variables: Collection[str]) -> dict[str, str]:
        basics = {name: clean(daemon_env[name]) for name in _BASICS if name in daemon_env}
        return {name: value for name, value in (basics | self.values).items() if name not in key_variables}
