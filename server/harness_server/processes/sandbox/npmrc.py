"""Gives commands the settings in the user's hidden `~/.npmrc` that are no secret, such as its registry."""

import re
from codecs import BOM_UTF8
from collections.abc import Mapping
from contextlib import ExitStack

from harness_server.common.safe_files import read_or_empty
from harness_server.processes.sandbox.layout import Layout, View

_VARIABLE = "NPM_CONFIG_USERCONFIG"
_PUBLIC = re.compile(
    rb"^[ \t]*((?:(?:@[\w.-]+:)?registry|ca|ca\[\]|cafile|nodedir)[ \t]*=.*"
    rb"|[a-z-]+[ \t]*=[ \t]*(?:true|false)\s*?)$",
    re.MULTILINE,
)
_LOGIN = re.compile(rb"(?<=://)[^/\s]*@")


def install(layout: Layout, env: Mapping[str, str], stack: ExitStack) -> dict[str, str]:
    """Writes a copy with only those settings, until `stack` closes. Returns the variable that names it."""
    path = (layout.config.user_home / ".npmrc").resolve()
    by_user = any(path.is_relative_to(each) for each in layout.hidden)
    if by_user or layout.view(path) is not View.HIDE or _VARIABLE in map(str.upper, env):
        return {}
    if not (lines := _PUBLIC.findall(read_or_empty(str(path)).removeprefix(BOM_UTF8))):
        return {}
    copy = layout.scratch(stack) / "npmrc"
    copy.write_bytes(_LOGIN.sub(b"", b"\n".join([*lines, b""])))
    return {_VARIABLE: str(copy)}
