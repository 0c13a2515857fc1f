"""Builds the OpenRPC document from the method table. `make openrpc` rewrites the committed copy."""

import json
from typing import Any

import msgspec

from harness_protocol import PROTOCOL
from harness_protocol.events import EVENT_TYPES
from harness_protocol.methods import METHODS
from harness_protocol.notifications import NOTIFICATIONS

_REF = "#/components/schemas/{name}"


def document() -> dict[str, Any]:
    methods = list(METHODS.values())
    types = [*(m.params for m in methods), *(m.result for m in methods), *NOTIFICATIONS.values()]
    roots, schemas = msgspec.json.schema_components(types, ref_template=_REF)
    schema_of = dict(zip(types, roots, strict=True))
    for event in EVENT_TYPES.values():
        # These have defaults only so that the daemon can build an event before it numbers it.
        for stamp in ("session_id", "seq", "time"):
            schemas[event.__name__]["required"].append(stamp)
            del schemas[event.__name__]["properties"][stamp]["default"]
    described = [
        {
            "name": method.name,
            "summary": method.summary,
            "x-role": method.role,
            "paramStructure": "by-name",
            "params": _params(schemas[method.params.__name__]),
            "result": {"name": "result", "schema": schema_of[method.result]},
        }
        for method in methods
    ]
    whole = {
        "openrpc": "1.3.2",
        "info": {"title": "Harness", "version": str(PROTOCOL)},
        "methods": described,
        "x-notifications": {name: schema_of[params] for name, params in NOTIFICATIONS.items()},
        "components": {"schemas": schemas},
    }
    plain: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(whole))
    return plain


def _params(schema: dict[str, Any]) -> list[dict[str, Any]]:
    return [
        {"name": name, "required": name in schema["required"], "schema": field}
        for name, field in schema["properties"].items()
    ]


if __name__ == "__main__":
    print(json.dumps(document(), indent=1))
