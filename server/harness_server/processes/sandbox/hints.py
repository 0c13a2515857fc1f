"""Explains to the model when the sandbox is the likely cause of a command's failure."""

import os
import re
from pathlib import Path

from harness_protocol.home import Home
from harness_server.common.regex import lazy_regex
from harness_server.common.text import clean
from harness_server.processes.sandbox import probe, secrets, shared_memory
from harness_server.processes.sandbox.config import DeniedPath, SandboxConfig
from harness_server.processes.sandbox.git_hints import git_hint

READ_ONLY = lazy_regex(r"read-only file system|\bEROFS\b", re.IGNORECASE)
_BUSY = lazy_regex(r"resource busy|\bEBUSY\b", re.IGNORECASE)
NO_NETWORK = lazy_regex(
    r"network is unreachable|could not resolve|failure (in name resolution|resolving)|failed to lookup"
    r"|name or service not known|nodename nor servname|no such host|dns error|unable to resolve"
    r"|connection refused|(n't|not|failed to) connect to|\b(EAI_AGAIN|ENOTFOUND|ENETUNREACH|ECONNREFUSED)\b"
    r"|UnknownHostException|could not translate host",
    re.IGNORECASE,
)
# Only the loopback can refuse a connection, since nothing else has a route.
_CONNECTION_REFUSED = lazy_regex(
    r"connection refused|ECONNREFUSED|connect to .*(localhost|127\.0\.0\.1)", re.I
)
NO_PRIVILEGE = lazy_regex(r"operation not permitted|no new privileges|\bEPERM\b", re.IGNORECASE)
NOT_THERE = lazy_regex(r"no such file|not found|not exist|permission denied|connect|\bE(NOENT|ACCES)\b", re.I)
_REFUSED = lazy_regex(
    r"permission denied|not permitted|no such file|read-only file|sandbox protects|\bE(ACCES|PERM)\b", re.I
)
_NO_LOGIN = lazy_regex(
    r"\b(E401|ENEEDAUTH|ERR_PNPM_FETCH_401)\b|\b401:? (Unauthorized|Client Error)|status code:? 401"
)
_PACKAGE_TOOL = lazy_regex(r"\b(p?np[mx]|yarn|pip3?|uv|poetry|cargo|mvnw?|gradlew?|hf)\b")
_ABSOLUTE = lazy_regex(r"(?<![\w./:])/[\w.@+-]+(?:/[\w.@+-]+)+")
_IN_TMP = lazy_regex(r"(?<![\w.])/tmp/[\w./+-]+")
_OWN_TMP = ", having a /tmp of its own"
LAST_LINES = 5
_MAX_WORDS = 50


def failure_hint(
    config: SandboxConfig, command: str, output: str, failed: bool, network_explained: bool = False
) -> str | None:
    """Returns a note for the model if the output suggests that the sandbox blocked the command."""
    if denial := denied_in_output(config, output):
        advice = (
            "To ask the user, name that path in the command, or use read_file."
            if denial.needs_approval
            else "Do without it, or tell the user what you need."
        )
        return f"The sandbox denied access to {clean(str(denial.path))}, which {denial.rule} covers. {advice}"
    if hint := git_hint(output, failed):
        return hint
    if not failed:
        # A pipe into `tail` hides a failing status, but the error is still in the last lines.
        output = "\n".join(output.splitlines()[-LAST_LINES:])
    if hint := shared_memory.full_hint(config, output):
        return hint
    setting = ""
    if _BUSY.search(output) and (denial := _denied_below_argument(config, command)):
        cause = f"the folder cannot be moved or removed, since {denial.rule} covers a path in it"
    elif READ_ONLY.search(output) or _BUSY.search(output):
        cause = "it writes only the project and $TMPDIR, and not .git/config, .git/hooks or .harness"
        if READ_ONLY.search(output) and (folder := _outside_folder(config, output)):
            setting = (
                f"Write inside the project instead, or ask the user to add {folder} to sandbox.writable, "
                "or to this session with /add-dir. "
            )
    elif NOT_THERE.search(output) and (path := _hidden_path(config, f"{command}\n{output}")):
        cause = f"it hides {path}"
        if path.endswith(_OWN_TMP):
            setting = "File tools such as read_file can reach it, with the user's approval. "
        elif not path.startswith((str(config.home), str(config.socket))):
            setting = "The user can uncover one path with sandbox.readable. "
    elif failed and _NO_LOGIN.search(output) and _PACKAGE_TOOL.search(command):
        cause = "it hides the credentials in files such as ~/.npmrc, pip.conf and ~/.m2/settings.xml"
        setting = "The user can uncover one such file with sandbox.readable. "
    elif NO_NETWORK.search(output) and not config.settings.network:
        return None if network_explained else _network_hint(output)
    elif failed and NO_PRIVILEGE.search(output):
        cause = "it allows nothing that needs privileges"
    else:
        return None
    return (
        f"The sandbox may be the cause: {cause}. {setting}"
        "If the task needs more, call shell again with sandbox: false, which asks the user."
    )


def _network_hint(output: str) -> str:
    if probe.MACOS:
        advice = "it has no network. If the task needs that"
    elif _CONNECTION_REFUSED.search(output):
        return (
            "In the sandbox, localhost has only this session's own servers. To reach a service that runs on "
            "the user's machine, call shell again with its port in host_ports, which asks the user."
        )
    else:
        advice = (
            "it reaches other hosts only through the HTTP proxy in $HTTPS_PROXY, and has no DNS. Use an "
            "https:// URL, or give the program that proxy (for java, $JAVA_OPTS). If it cannot use one"
        )
    return (
        f"The sandbox may be the cause: {advice}, call shell again with sandbox: false, which asks the user."
    )


def outside_hint(temp: Path, text: str) -> str | None:
    """Returns a note if a command that failed outside the sandbox named a file in the session's /tmp."""
    for name in _IN_TMP.findall(text)[:20]:
        inside = f"{temp}{name.removeprefix('/tmp')}"
        if os.path.lexists(inside) and not os.path.lexists(name):
            return f"Outside the sandbox, /tmp is the machine's, and the session's {name} is {inside}."
    return None


def _outside_folder(config: SandboxConfig, output: str) -> str | None:
    """Returns the existing folder, outside the project, in which an error says that a write was refused."""
    for line in filter(READ_ONLY.search, output.splitlines()):
        for path in map(Path, reversed(_ABSOLUTE.findall(line))):
            folder = next(each for each in (path, *path.parents) if os.path.isdir(each))
            # Opening the whole home, or Harness's own, is not narrow.
            wide = config.user_home.is_relative_to(folder) or folder.is_relative_to(config.home)
            return None if wide or folder.is_relative_to(config.root) or ".git" in path.parts else str(folder)
    return None


def denied_in_output(config: SandboxConfig, output: str) -> DeniedPath | None:
    """Returns the rule-denied path that an error anywhere in a command's output names, if any."""
    # Git lists the files that it cannot replace on lines of their own.
    by_git = output.partition("would be overwritten")[2]
    if not (refusals := "\n".join(filter(_REFUSED.search, output.splitlines())) + by_git):
        return None
    # The output may name a symbolic link to the denied path.
    words = list(dict.fromkeys(re.findall(r"[^\s:'\"\0]+", refusals)))[:_MAX_WORDS]
    refusals = "\n".join([refusals, *(_link_target(config.root / word) for word in words)])
    for denial in config.denied():
        # Programs escape a name's non-ASCII characters in different ways, so those match anything.
        name = r"\S*".join(map(re.escape, re.split(r"[^ -~]+", denial.path.name)))
        if re.search(rf"(?<![\w.-]){name}(?![\w.-])", refusals) and os.path.exists(denial.path):
            return denial
    return None


def _denied_below_argument(config: SandboxConfig, command: str) -> DeniedPath | None:
    """Returns a rule-denied path inside a project folder that the command names, if any."""
    words, root = set(re.split(r"[\s/'\";]+", command)), config.root
    inside = (each for each in config.denied() if each.path.is_relative_to(root))
    return next((each for each in inside if words.intersection(each.path.relative_to(root).parts[:-1])), None)


def _link_target(path: Path) -> str:
    try:
        real = os.path.realpath(path)
    except OSError:
        # Some links in /proc cannot be read.
        return ""
    return "" if real == os.path.normpath(path) else real


def _hidden_path(config: SandboxConfig, text: str) -> str | None:
    names = [f"/{name}" for name in secrets.KEYS]
    names += (name.removeprefix("~") for name in config.settings.hidden)
    home = Home(config.home)
    names += (str(home.state), str(home.config), str(config.socket), "/var/run", *secrets.sockets())
    for name in filter(None, names):
        if name in text and re.search(re.escape(name) + r"(?![\w-])", text):
            return name if os.path.lexists(name) else f"~{name}"
    if re.search(r"(?<![\w.])/run/", text):
        return "/run"
    if NO_NETWORK.search(text):
        # After a network error, a path in /tmp is more likely part of a traceback than the cause.
        return None
    shown = (str(config.root), str(config.user_home))
    for name in _IN_TMP.findall(text)[:20]:
        inside = f"{config.temp}{name.removeprefix('/tmp')}"
        if not name.startswith(shown) and os.path.lexists(name) and not os.path.lexists(inside):
            return f"{name}{_OWN_TMP}"
    return None
