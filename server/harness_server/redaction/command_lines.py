"""Hides the keys that are written into a command line or an address, before it is shown."""

import re
from urllib.parse import urlsplit

from harness_server.common.regex import lazy_regex
from harness_server.redaction import classify

_HIDDEN = "[hidden]"
# `NAME=value`, `--name value` or `Name: Scheme value`. The lookahead lets one match begin inside another.
_NAMED = lazy_regex(
    r"""(?=(?<![\w-])(?:([\w-]+)["']?(?:=|: ?(?:[Bb]earer |Basic |[Tt]oken )?)|--?([\w-]+) )"""
    r"""["']?([^\s"'$)-][^\s"')]*))"""
)
_URL = lazy_regex(r"""\b\w+://[^\s"');,]+""")
# As curl takes a login.
_LOGIN = lazy_regex(r"""((?:-u|--user) ["']?[^\s:]+:)[^\s"')]+""")
_LONG_WORD = lazy_regex(r"[\w+=-]{16,}")


def address(url: str) -> str:
    """Returns an address without the parts that may hold a key: its login, query and any long path."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return "an address"
    path = "/".join(each if len(each) < 16 else "…" for each in parts.path.split("/"))
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}" if parts.netloc else "an address"


def hide_keys(text: str) -> str:
    text = _LOGIN.sub(rf"\1{_HIDDEN}", _URL.sub(lambda url: address(url[0]), text))
    # What is written into a command is in no variable, so it is judged by its label or its looks.
    for found in list(_NAMED.finditer(text)):
        if classify.looks_secret((found[1] or found[2]).replace("-", "_")):
            text = re.sub(
                rf"(?<=[=:\s\"']){re.escape(found[3].rstrip(';,') or found[3])}(?!\w)", _HIDDEN, text
            )
    return _LONG_WORD.sub(lambda word: _HIDDEN if classify.looks_random(word[0]) else word[0], text)
