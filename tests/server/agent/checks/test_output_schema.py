import json
import re
from pathlib import Path

import pytest

from harness_server.agent.checks.schema_worker import schema_faults, validate_answer
from support.checks_and_plans import last_notice

DOCS = Path(__file__).parents[4] / "docs" / "reference" / "python.md"
SCHEMA = json.loads(re.findall(r"```json\n(.*?)```", DOCS.read_text(), re.DOTALL)[0])
GOOD = '{"files": ["a.py"]}'


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        (f"  {GOOD}\n", None),
        (f"Here:\r\n```json\r\n{GOOD}\r\n```\r\nAnything else?", None),
        (f"```\nls\n```\nSo:\n```JSON\n{GOOD}```", None),
        (f"```json {GOOD}```", None),
        ("", "not JSON"),
        ('{"files": [NaN]}', "not JSON"),
        ('{"files": [1e999]}', "not JSON"),
        ('{"files": ["\\ud800"]}', "not JSON"),
        ("[" * 100_000, "not JSON"),
        ('{"files": [1]}', "at $.files[0]: 1 is not of type 'string'"),
    ],
    ids=range(10),
)
def test_reading_an_answer(text, fault):
    faults, answer = validate_answer(SCHEMA, text)
    assert (fault in faults[0] and answer is None) if fault else (faults, answer) == ([], GOOD)


@pytest.mark.parametrize(
    ("schema", "fault"),
    [
        ({"type": "strng"}, "at $.type"),
        ({"pattern": "("}, "regex"),
        ({"$schema": 7}, "not of type 'string'"),
        ({"$ref": "#"}, "leads back to itself"),
        ({"items": {"$ref": "#/$defs/absent"}}, "#/$defs/absent is not in the schema"),
        ({"properties": {"$ref": {"const": {"$ref": "x"}}, "next": {"$ref": "#"}}}, None),
        ({"$schema": "http://json-schema.org/draft-07/schema#", "items": [{"type": "string"}]}, None),
    ],
)
def test_checking_a_schema(schema, fault):
    faults = schema_faults(schema)
    assert fault in faults[0] if fault else faults == []


@pytest.mark.parametrize("api", ["chat", "responses", "anthropic"])
async def test_an_answer_that_does_not_fit_goes_back_with_its_faults(box, api):
    box.configure(api=api)
    session = await box.session('{"files": 3}', f"```json\n{GOOD}\n```", "Prose.")
    assert (await session.turn(schema=SCHEMA))["answer"] == GOOD
    first, second = (request.raw.decode() for request in box.model.requests)
    assert ("additionalProperties" in first, "3 is not of type 'array'" in second) == (True, True)
    ended = await session.turn("and now in words")
    assert (ended["stop_reason"], "answer" in ended) == ("done", False)


async def test_run_prints_the_answer_alone_or_fails(box):
    box.write("todo.json", "").write_text(json.dumps(SCHEMA, indent=1).replace("\n", "\r\n"), "utf-16")
    session = await box.session('Sure!\n```json\n{"files": ["é\u2028\x85"]}\n```', *["No."] * 4)
    run = ("run", "--schema", "todo.json", "--session", session.id, "go")
    assert json.loads(box.cli(*run).stdout) == {"files": ["é\u2028\x85"]}
    failed = box.cli(*run, status=1)
    assert (failed.stdout, "After 4 tries" in failed.stderr) == ("", True)
    assert "It is not JSON" in last_notice(box)
    box.write("todo.json", "{'type': 'object'}")
    assert "todo.json is not valid JSON" in box.cli(*run, status=1).stderr


async def test_a_remote_reference_is_refused_and_not_fetched(box):
    session = await box.session()
    schema = {"properties": {"a": {"$ref": f"{box.model.url}/other.json"}}}
    error = await session.rpc.error("session/send", session_id=session.id, text="go", schema=schema)
    assert (error.kind, "none is fetched" in error.message) == ("bad_schema", True)
    assert "/v1/other.json" not in box.model.lookups
    assert (await session.call("get"))["stop_reason"] is None


async def test_a_runaway_pattern_fails_its_turn_and_blocks_no_other_session(box):
    session = await box.session(f'"{"a" * 60}!"')
    await session.send(schema={"pattern": "^(a+)+$"})
    await session.next("assistant_message")
    assert (await session.call("get"))["status"] == "running"
    assert "takes too long" in (await session.stopped())["error"]["message"]
