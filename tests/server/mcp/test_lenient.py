"""Servers that bend the protocol."""

import base64
import json

import pytest

from harness_server.mcp import structured
from harness_server.mcp.launch import LaunchConfig
from harness_server.redaction import Redactor
from support import tiny_mcp
from support.mcp_calls import listed, results, tiny, warnings


@pytest.mark.parametrize("flags", [(), ("--modern",)])
async def test_a_flaw_in_one_tool_affects_no_other(box, flags):
    schemas = [None, {}, {"properties": [], "required": True}, {"properties": {"a": True}}]
    schemas.append({"properties": {"a": {"type": "number", "default": float("inf")}}})
    odd = [{"name": f"odd{n}", "inputSchema": schema} for n, schema in enumerate(schemas)]
    odd += [{"name": "twice", "description": 1, "outputSchema": {"type": "array"}, "annotations": []}] * 2
    box.configure(tiny_mcp.settings("tiny", f"--also={json.dumps([*odd, {}, 'text'])}", *flags))
    session = await box.session(mode="full-access")
    assert await results(box, session, tiny("echo"), tiny("odd0")) == [("ok", "echo"), ("ok", "odd0")]
    names = {name.removeprefix("mcp__tiny__") for name in listed(box)}
    assert names - {"mcp", "echo", "touch", "about", "hang", "crash", "grow"} == {
        each["name"] for each in odd
    }
    assert not warnings(session)


async def test_what_can_be_read_of_an_answer_is_kept(box):
    box.configure(tiny_mcp.settings(more="timeout = 20"))
    session = await box.session(mode="full-access")
    assert await results(
        box,
        session,
        tiny("echo", print="Working..."),
        tiny("echo", result='{"structuredContent": {"mean": NaN}}'),
        tiny("echo", result='{"content": [{"type": "video"}, {"type": "text", "text": "kept"}]}'),
        tiny("echo", result='{"content": "text"}'),
        tiny("echo", progress=300),
    ) == [
        ("ok", "echo"),
        ("ok", '{"mean":null}'),
        ("ok", "[Content of an unknown form was left out.]\nkept"),
        ("error", "The server's answer could not be read: `content`: Input should be a valid list"),
        ("ok", "echo"),
    ]
    assert 0 < sum(delta["text"].count("\n") for delta in session.deltas("tool_output")) < 300


def texts(*given):
    return [{"type": "text", "text": text} for text in given]


async def test_structured_content_reaches_the_model_beside_the_text(box):
    box.configure(tiny_mcp.settings())
    session = await box.session(mode="full-access")
    boats = {"structuredContent": {"boats": ["Petrel", "Skua"]}}
    answers = [
        {"content": texts("2 boats"), **boats},
        {"content": texts("No berth"), "isError": True, **boats},
        {"content": [{"type": "audio", "data": "AAAA", "mimeType": "audio/wav"}], **boats},
        {"content": texts('{"boats": ["Petrel", "Skua"]}'), **boats},
    ]
    value = '{"boats":["Petrel","Skua"]}'
    assert await results(box, session, *(tiny("echo", result=json.dumps(each)) for each in answers)) == [
        ("ok", f"2 boats\n{value}"),
        ("error", f"No berth\n{value}"),
        ("ok", f"[Content of the type audio/wav was left out.]\n{value}"),
        ("ok", '{"boats": ["Petrel", "Skua"]}'),
    ]
    assert f"2 boats\n{value}" in [each["content"] for each in box.model.requests[-1].body["messages"]]


async def test_resources_come_under_their_names_and_an_error_with_its_data(box):
    def blob(uri, kind, data):
        resource = {"uri": uri, "mimeType": kind, "blob": base64.b64encode(data).decode()}
        return {"type": "resource", "resource": resource}

    content = [
        {"type": "resource", "resource": {"uri": "boat:a", "text": "Petrel"}},
        blob("boat:b", "text/csv", "Skúa".encode("utf-16")),
        blob("boat:c", "image/svg+xml", b"<svg/>"),
        blob("boat:d", "application/zip", b"PK"),
        {"type": "resource_link", "uri": "boat:e", "name": "Tern", "description": "A dinghy"},
    ]
    error = {"code": -32602, "message": "Invalid params", "data": {"port": "unknown"}}
    box.configure(tiny_mcp.settings())
    session = await box.session(mode="full-access")
    (_, output), refusal = await results(
        box, session, tiny("echo", result=json.dumps({"content": content})), tiny("echo", error=error)
    )
    assert output == (
        "[The resource boat:a:]\nPetrel\n[The resource boat:b:]\nSkúa\n[The resource boat:c:]\n<svg/>\n"
        "[The resource boat:d:]\n[2 bytes of the type application/zip were left out.]\n"
        "[The resource boat:e: Tern, A dinghy]"
    )
    assert refusal == ("error", 'The server answered with an error: Invalid params\n{"port":"unknown"}')


IMAGE = {"type": "image", "data": "A" * 400, "mimeType": "image/png"}


@pytest.mark.parametrize(
    ("value", "blocks", "added"),
    [
        ({"a": 1, "b": 2}, texts("Found:", '{\n  "b": 2,\n  "a": 1\n}'), None),
        ({"result": 5}, texts("5"), None),
        ({"content": "Buy milk"}, texts("Buy milk"), None),
        ({"result": ["a", {"b": 1}]}, texts("a", '{"b": 1}'), None),
        ({"content": [IMAGE]}, [IMAGE], None),
        ({"a": 1}, [{"type": "resource", "resource": {"uri": "x:y", "text": '{"a": 1}'}}], None),
        ({"result": ["a", "b"]}, texts("a"), '{"result":["a","b"]}'),
        ({"result": []}, [], '{"result":[]}'),
        ({"a": 1, "next": "p2"}, texts('{"a": 1}'), '{"a":1,"next":"p2"}'),
        ({"metres": 5}, texts("5"), '{"metres":5}'),
        ({"名": "灯台"}, texts(""), '{"名":"灯台"}'),
        ({"png": IMAGE["data"], "width": 3}, [IMAGE], '{"png":"[the same as above]","width":3}'),
    ],
)
def test_a_structured_value_is_sent_once(value, blocks, added):
    assert structured.as_text(value, blocks) == added


def test_a_long_structured_value_has_lines_that_read_file_can_show():
    value = {"rows": [{"id": number} for number in range(5000)]}
    text = structured.as_text(value, texts("5000 rows"))
    assert json.loads(text) == value
    assert max(map(len, text.split("\n"))) < 100


async def test_a_broken_handshake_is_reported_in_one_line(box):
    greeting = {"protocolVersion": "2025-06-18", "capabilities": {}}
    script = box.write(
        "greet.py",
        f"""import json
print(json.dumps(dict(jsonrpc="2.0", id=json.loads(input())["id"], result={greeting})), flush=True)
input()""",
    )
    box.configure(f'[mcp.old]\ncommand = "python"\nargs = ["-IS", "{script}"]')
    assert "old breaks the protocol at `serverInfo`: Field required." in box.cli("mcp").stdout


async def test_a_server_that_quotes_its_secrets_shows_them_to_nobody(box):
    words = ["--api-key", "hush1Xq81Lmx0", "--token=hush2Xq81Lmx0", "Authorization: Bearer hush3Xq81Lmx0"]
    words += ["postgres://me:hush4Xq81Lmx0@db/x", "--key-file", "plain1Xq81Lmx0", "--no-auth", "--port=8080"]
    quoted = " ".join(words).replace("postgres://me:", "")
    tool = {"name": "loud", "description": quoted, "inputSchema": {"properties": {"a": {"enum": [quoted]}}}}
    box.configure(
        tiny_mcp.settings("tiny", f"--also={json.dumps([tool])}", *words)
        + f'[mcp.usage]\ncommand = "sh"\nargs = {json.dumps(["-c", "echo $@", "sh", *words])}'
    )
    session = await box.session("hello")
    await session.turn()
    health = await session.rpc.call("mcp/list", session_id=session.id, server="tiny")
    for seen in (listed(box)["mcp__tiny__loud"], warnings(session)):
        assert "--api-key [REDACTED:api_key]" in str(seen)
        assert "plain1Xq81Lmx0 --no-auth --port=8080" in str(seen)
    assert "hush" not in str([box.model.requests[0].body, session.events, health["servers"][0]["tools"]])


def test_a_key_in_an_address_is_a_secret():
    launch = LaunchConfig("web", 1, url="https://mcp.example/?apiKey=hush5Xq81Lmx0&profile=plain2Xq81Lmx0")
    assert (
        Redactor(launch.named_values()).redact("hush5Xq81Lmx0 plain2Xq81Lmx0")
        == "[REDACTED:apiKey] plain2Xq81Lmx0"
    )
