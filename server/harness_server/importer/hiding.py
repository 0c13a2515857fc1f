"""Hides secrets in the items of an import, which quote commands, arguments and rules."""

import re

from msgspec.structs import replace

from harness_protocol.importing import ImportItem
from harness_server.common.text import clean, clip
from harness_server.importer.mcp_servers import address
from harness_server.importer.plan import Plan
from harness_server.redaction import Redactor, classify

_HIDDEN = "[hidden]"
_MAX_CHARACTERS = 2000
# `NAME=value`, `--name value` or `Name: Scheme value`. The lookahead lets one match begin inside another.
_NAMED = re.compile(
    r"""(?=(?<![\w-])(?:([\w-]+)["']?(?:=|: ?(?:[Bb]earer |Basic |[Tt]oken )?)|--?([\w-]+) )"""
    r"""["']?([^\s"'$)-][^\s"')]*))"""
)
_URL = re.compile(r"""\b\w+://[^\s"');,]+""")
# As curl takes a login.
_LOGIN = re.compile(r"""((?:-u|--user) ["']?[^\s:]+:)[^\s"')]+""")
_LONG_WORD = re.compile(r"[\w+=-]{16,}")


def shown_items(plan: Plan) -> list[ImportItem]:
    named: dict[str, str] = {}
    for name, value in (*plan.env.items(), *plan.seen):
        named[name] = f"{named.get(name, '')}\n{value}"
    redactor = Redactor(named, (), plan.own.settings.secrets.variables, plan.own.settings.secrets.patterns)

    def hide(text: str) -> str:
        text = _LOGIN.sub(rf"\1{_HIDDEN}", _URL.sub(lambda url: address(url[0]), text))
        # What is written into a command is in no variable, so it is judged by its label or its looks.
        for found in list(_NAMED.finditer(text)):
            if classify.looks_secret((found[1] or found[2]).replace("-", "_")):
                text = re.sub(
                    rf"(?<=[=:\s\"']){re.escape(found[3].rstrip(';,') or found[3])}(?!\w)", _HIDDEN, text
                )
        text = _LONG_WORD.sub(lambda word: _HIDDEN if classify.looks_random(word[0]) else word[0], text)
        return clip(clean(redactor.redact(text)), _MAX_CHARACTERS)

    return [
        replace(item, source=clean(item.source), name=hide(item.name), detail=hide(item.detail))
        for item in plan.items
    ]
