"""Telling the model when the sandbox is the likely cause of what went wrong."""

import os
import re

from harness_protocol.home import Home
from harness_server.workspace.confinement import Confinement
from harness_server.workspace.sandbox import secrets

_READ_ONLY = re.compile(r"read-only file system|\bEROFS\b|resource busy|\bEBUSY\b", re.IGNORECASE)
_NO_NETWORK = re.compile(
    r"network is unreachable|could not resolve|failure (in name resolution|resolving)|failed to lookup"
    r"|name or service not known|nodename nor servname|no such host|dns error|unable to resolve"
    r"|connection refused|(n't|not|failed to) connect to|\b(EAI_AGAIN|ENOTFOUND|ENETUNREACH|ECONNREFUSED)\b",
    re.IGNORECASE,
)
_NO_PRIVILEGE = re.compile(r"operation not permitted|no new privileges|\bEPERM\b", re.IGNORECASE)
_NOT_THERE = re.compile(
    r"no such file|not found|not exist|permission denied|connect|\bE(NOENT|ACCES)\b", re.I
)
_IN_TMP = re.compile(r"(?<![\w.])/tmp/[\w./+-]+")
_LAST_LINES = 5


def hint(confinement: Confinement, command: str, output: str, failed: bool) -> str | None:
    """Blocks briefly."""
    if not failed:
        # A pipe into `tail` hides the status, but not the last words.
        output = "\n".join(output.splitlines()[-_LAST_LINES:])
    if _READ_ONLY.search(output):
        cause = "it writes only the project and $TMPDIR, and not .git/config, .git/hooks or .harness"
    elif _NOT_THERE.search(output) and (path := _hidden_path(confinement, f"{command}\n{output}")):
        cause = f"it hides {path}"
    elif _NO_NETWORK.search(output) and not confinement.settings.network:
        cause = "it has no network, and localhost reaches only servers that the same command started"
    elif failed and _NO_PRIVILEGE.search(output):
        cause = "it allows nothing that needs privileges"
    else:
        return None
    return (
        f"The sandbox may be the cause: {cause}. "
        "If the task needs more, call shell again with sandbox: false, which asks the user."
    )


def _hidden_path(confinement: Confinement, text: str) -> str | None:
    names = [f"/{name}" for name in secrets.KEYS]
    names += (name.removeprefix("~") for name in confinement.settings.hidden)
    home = Home(confinement.home)
    names += (str(home.state), str(home.config), str(confinement.socket), "/var/run", *secrets.sockets())
    for name in filter(None, names):
        if name in text and re.search(re.escape(name) + r"(?![\w-])", text):
            return name if os.path.lexists(name) else f"~{name}"
    if re.search(r"(?<![\w.])/run/", text):
        return "/run"
    if _NO_NETWORK.search(text):
        # A path in /tmp is then more likely part of a traceback than its cause.
        return None
    shown = (str(confinement.root), str(confinement.user_home))
    for name in _IN_TMP.findall(text)[:20]:
        inside = f"{confinement.temp}{name.removeprefix('/tmp')}"
        if not name.startswith(shown) and os.path.lexists(name) and not os.path.lexists(inside):
            return f"{name}, having a /tmp of its own"
    return None
