"""Makes copies of the user's tool settings without their credentials, to mount over the originals.

Hiding such a file would also take away the user's name, registries and mirrors.
"""

import os
from collections.abc import Mapping
from pathlib import Path

from harness_server.common.regex import lazy_regex
from harness_server.common.safe_files import read_or_empty
from harness_server.processes.sandbox.layout import Layout, View

_IN_HOME = (".npmrc", ".yarnrc", ".yarnrc.yml", ".gitconfig", ".m2/settings.xml", ".pip/pip.conf")
_IN_CONFIG = ("git/config", "pnpm/rc", "pip/pip.conf", "uv/uv.toml")
_SECRET = (
    rb"(?:token|passw(?:or)?d|passphrase|secret|_auth|authident|extraheader"
    rb"|(?:api|access|private|secret)[._-]?key|signing\.key|(?<![\w.-])key)"
)
# A value such as ${NPM_TOKEN} only names a variable.
_SETTING = lazy_regex(
    rb"(?im)^(?![ \t]*\[).*%s\"?(?:[ \t]*[=:][ \t]*|[ \t]+(?=\"))(?![ \t]|[\"']?\$)(?:.*\\\r?\n)*.*\n?"
    % _SECRET
)
_SERVER = lazy_regex(rb"(?s)<server>(?:(?!</server>).)*?<(?:password|passphrase|value)>(?!\$).*?</server>")
_ELEMENT = lazy_regex(rb"(?is)<([\w.-]*%s)>(?!\$).*?</\1>" % _SECRET)
_URL_LOGIN = lazy_regex(rb"((?:https?|socks\w*)://)(?![^/\s]*\$\{)[^/\s\"<]+@")


def paths(user_home: Path, env: Mapping[str, str]) -> list[str]:
    """Returns the files that mix settings with credentials. Most do not exist."""
    config = env.get("XDG_CONFIG_HOME") or f"{user_home}/.config"
    gradle = env.get("GRADLE_USER_HOME") or f"{user_home}/.gradle"
    named = (
        env.get(name) for name in ("NPM_CONFIG_USERCONFIG", "npm_config_userconfig", "GIT_CONFIG_GLOBAL")
    )
    return [
        *(f"{user_home}/{name}" for name in _IN_HOME),
        *(f"{config}/{name}" for name in _IN_CONFIG),
        f"{gradle}/gradle.properties",
        *(name for name in named if name and os.path.isabs(name)),
    ]


def copies(layout: Layout, env: Mapping[str, str]) -> dict[Path, bytes]:
    """Returns the content to show for each file that has credentials."""
    found = {}
    for name in filter(os.path.isfile, paths(layout.config.user_home, env)):
        path = layout.follow(Path(name))
        if not path or any(map(path.is_relative_to, layout.hidden)):
            continue
        # `~/.npmrc` is among the hidden credentials, for where no copy can be mounted.
        is_hidden = layout.views.get(path) is View.HIDE and name.endswith("/.npmrc")
        # The read-only sandbox masks the whole home.
        is_hidden |= bool(layout.config.read_only) and layout.view(path) is View.MASK
        # Any other file with a view of its own is hidden, or named by `sandbox.readable`.
        if is_hidden or (path not in layout.views and layout.view(path) is View.READ):
            text = read_or_empty(name)
            if (copy := without_credentials(text, xml=name.endswith(".xml"))) != text or is_hidden:
                found[path] = copy
    return found


def without_credentials(text: bytes, xml: bool) -> bytes:
    text = _ELEMENT.sub(b"", _SERVER.sub(b"", text)) if xml else _SETTING.sub(b"", text)
    return _URL_LOGIN.sub(rb"\1", text)
