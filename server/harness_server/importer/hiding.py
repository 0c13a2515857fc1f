"""Hides secrets in the items of an import, which quote commands, arguments and rules."""

from msgspec.structs import replace

from harness_protocol.importing import ImportItem
from harness_server.common.text import clean, clip
from harness_server.importer.plan import Plan
from harness_server.redaction import Redactor
from harness_server.redaction.command_lines import hide_keys

_MAX_CHARACTERS = 2000


def shown_items(plan: Plan) -> list[ImportItem]:
    named: dict[str, str] = {}
    for name, value in (*plan.env.items(), *plan.seen):
        named[name] = f"{named.get(name, '')}\n{value}"
    redactor = Redactor(named, (), plan.own.settings.secrets.variables, plan.own.settings.secrets.patterns)

    def hide(text: str) -> str:
        return clip(clean(redactor.redact(hide_keys(text))), _MAX_CHARACTERS)

    return [
        replace(item, source=clean(item.source), name=hide(item.name), detail=hide(item.detail))
        for item in plan.items
    ]
