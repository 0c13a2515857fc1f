import json
from importlib.resources import files

import jsonschema
import pytest

from harness_protocol import methods, openrpc
from harness_protocol.methods import METHODS
from harness_server.api.handlers import HANDLERS
from support.model_server import call


def test_every_method_has_a_handler():
    assert set(HANDLERS) | {"initialize", "device/claim", "device/peek"} == set(METHODS)


def test_the_committed_openrpc_file_is_current():
    committed = json.loads(files("harness_protocol").joinpath("openrpc.json").read_text())
    assert committed == openrpc.document(), "run `make openrpc`"


@pytest.mark.parametrize(
    ("method", "roles"),
    [
        (methods.SESSION_SUBSCRIBE, ["viewer", "approver", "owner"]),
        (methods.APPROVAL_RESOLVE, ["approver", "owner"]),
        (methods.SESSION_CANCEL, ["approver", "owner"]),
        (methods.SESSION_SEND, ["owner"]),
        (methods.SETTINGS_GET, ["owner"]),
    ],
)
def test_each_method_names_its_minimum_role(method, roles):
    assert [role for role in ("viewer", "approver", "owner") if method.allows(role)] == roles


async def test_what_the_daemon_sends_fits_the_document_that_it_gives(box):
    session = await box.session(call("write_file", path="a", content="b"), "done")
    await session.rpc.call("approval/subscribe")
    await session.turn()
    await session.answer("allow")
    await session.stopped()
    document = await session.rpc.call("rpc.discover")
    assert document == openrpc.document()

    def check(value, schema):
        jsonschema.validate(value, {**schema, "components": document["components"]})

    assert {name for name, _ in session.rpc.notifications} >= {"session/delta", "approval/changed"}
    for name, params in session.rpc.notifications:
        check(params, document["x-notifications"][name])
    results = {method["name"]: method["result"]["schema"] for method in document["methods"]}
    for name in ("get", "events", "fork", "cancel"):
        check(await session.call(name), results[f"session/{name}"])
