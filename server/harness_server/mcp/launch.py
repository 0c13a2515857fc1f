"""The command or URL that reaches an MCP server, with its variables expanded."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from urllib.parse import parse_qsl

import msgspec

from harness_protocol.mcp import McpServer
from harness_protocol.values import URL_PATTERN
from harness_server.common.regex import lazy_regex
from harness_server.common.text import clip
from harness_server.common.variables import OPTIONAL, REFERENCE
from harness_server.processes.stdio import Unreachable
from harness_server.store.records import digest

_FLAG = lazy_regex(r"--?[\w-]+")
# `--token=…`, `TOKEN=…` or `Authorization: Bearer …`.
_NAMED_WORD = lazy_regex(r"([\w-]+)(?:=|: ?(?:\w+ )?)(\S+)")
# Variables that differ between terminals. They are dropped so that sessions can share a server.
_TERMINAL_VARIABLE = lazy_regex(r"_|(OLD)?PWD|SHLVL|TMUX_PANE|WINDOWID|(TERM|ITERM)_SESSION_ID|(SSH|GPG)_TTY")
# What a server with `env_vars` inherits besides those.
_BASIC_VARIABLE = lazy_regex(r"HOME|LOGNAME|PATH|SHELL|USER|LANG|LC_ALL|TERM|TMPDIR|TZ")


class NeedsLogin(Unreachable):
    pass


@dataclass(frozen=True)
class LaunchConfig:
    name: str
    start_timeout: float
    argv: tuple[str, ...] = field(default=(), repr=False)
    cwd: str = ""
    # The server's own variables, which override those `inherited` from the session.
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    inherited: Mapping[str, str] = field(default_factory=dict, repr=False)
    url: str = field(default="", repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    sse: bool = False

    @cached_property
    def kind(self) -> str:
        """The key for the cached tool listing: a digest of everything that decides a server's tools."""
        return _digest(self.name, self.argv, self.cwd, self.env, self.url, self.headers, self.sse)

    @cached_property
    def identity(self) -> str:
        """The key in the server pool. Configs with the same identity share a connection."""
        return _digest(self.kind, self.inherited, self.start_timeout)

    @property
    def full_env(self) -> dict[str, str]:
        return {**self.inherited, **self.env}

    def named_values(self) -> dict[str, str]:
        """Returns every value given to the server under its name, so that the redactor can spot secrets."""
        # A header's secret follows its scheme, as in `Bearer …`.
        named = [(name, text.rpartition(" ")[2]) for name, text in self.headers.items()]
        named += [pair for pair in pairwise(self.argv) if _FLAG.fullmatch(pair[0]) and pair[1][:2] != "--"]
        named += [(found[1], found[2]) for word in self.argv if (found := _NAMED_WORD.fullmatch(word))]
        named += parse_qsl(self.url.partition("?")[2])
        # Whole arguments are included in case one is a URL with a password.
        named += [(f"argument-{number}", word) for number, word in enumerate((self.url, *self.argv))]
        values = self.full_env
        for name, value in named:
            # As `key_file`, `--key-file` is recognised as no secret. A repeated name gets a line per value.
            name = name.lstrip("-").replace("-", "_")
            values[name] = f"{values.get(name, '')}\n{value}"
        return values


def configured_values(servers: Iterable[McpServer]) -> dict[str, str]:
    """Collects the `named_values` of servers' unexpanded configs, with a line per value of a shared name."""
    values: dict[str, str] = {}
    for each in servers:
        launch = LaunchConfig("", 0, each.args, env=each.env, url=each.url or "", headers=each.headers)
        for name, value in launch.named_values().items():
            values[name] = f"{values.get(name, '')}\n{value}"
    return values


def required_variables(server: McpServer) -> list[str]:
    """Lists the variables that a server's config names with no default."""
    texts = (server.command, *server.args, *server.env.values(), server.cwd, server.url)
    found = REFERENCE.finditer("\n".join(filter(None, (*texts, *server.headers.values()))))
    return sorted({each[1] for each in found if each[2] is None}) if server.expand else []


def expand_variables(
    server: McpServer, env: Mapping[str, str], withheld: Collection[str], *, as_claude_code: bool = False
) -> McpServer:
    """Expands `${VAR}` and `${VAR:-default}` in a server's config. Raises `Unreachable` if one is missing.

    Claude Code instead leaves a missing one as it is written, and prefers an empty one to its default.
    """
    if not server.expand:
        return server

    def value(found: re.Match[str]) -> str:
        name, default = found[1], found[2]
        if default is not None:
            return env.get(name, default) if as_claude_code else env.get(name) or default
        if name in withheld:
            raise Unreachable(
                f"needs ${{{name}}}, a provider's key, which no server gets. "
                "To give it one, use a variable of another name."
            )
        if name not in env and not as_claude_code:
            raise Unreachable(f"needs ${{{name}}}, which is not set. Export it where you start Harness.")
        return env.get(name, found[0])

    def expand(text: str) -> str:
        return REFERENCE.sub(value, text)

    return msgspec.structs.replace(
        server,
        command=server.command and expand(server.command),
        args=tuple(map(expand, server.args)),
        env={name: expand(text) for name, text in server.env.items()},
        cwd=server.cwd and expand(server.cwd),
        url=server.url and expand(server.url),
        headers={
            name: expand(text)
            for name, text in server.headers.items()
            if expand(text).strip() or not OPTIONAL.fullmatch(text)
        },
    )


def prepare(name: str, server: McpServer, folder: Path, env: Mapping[str, str]) -> LaunchConfig:
    """Builds the `LaunchConfig` for an expanded server config. Raises `Unreachable` if it is invalid."""
    if server.url is not None and not server.command:
        if not re.search(URL_PATTERN, server.url):
            raise Unreachable("has a `url` that is not an http:// or https:// address. Correct it.")
        headers = {header: text.strip() for header, text in server.headers.items()}
        for header, text in headers.items():
            # Validate here, since the HTTP library's error would quote the value, which may be a secret.
            if not (re.fullmatch(r"[\w.-]+", header, re.ASCII) and text.isascii() and text.isprintable()):
                raise Unreachable(f"has a header, {clip(header, 80)!r}, that is not one line of plain ASCII.")
        return LaunchConfig(name, server.start_timeout, url=server.url, headers=headers, sse=server.sse)
    argv = (os.path.expanduser(server.command or ""), *server.args)
    cwd = str(folder / os.path.expanduser(server.cwd or ""))
    inherited = {key: value for key, value in env.items() if not _TERMINAL_VARIABLE.fullmatch(key)}
    if (named := server.env_vars) is not None:
        inherited = {
            key: value for key, value in env.items() if key in named or _BASIC_VARIABLE.fullmatch(key)
        }
    return LaunchConfig(name, server.start_timeout, argv, cwd, server.env, inherited)


def _digest(*parts: object) -> str:
    return digest(msgspec.json.encode(parts, order="sorted"))
