import json

import jsonschema
import pytest

from harness_server.permissions.access import Command, Edit, Internal, Read
from harness_server.tools.arguments import parse, schema
from harness_server.tools.builtin import TOOLS
from harness_server.tools.tool import ToolError


def test_the_tools_come_in_a_fixed_order_and_cost_little():
    # New tools go after these.
    released = "read_file write_file edit_file search list_files shell job history plan question memory"
    assert " ".join(TOOLS).startswith(f"{released} delegate skill fetch")
    specs = [{"name": t.name, "description": t.description, "parameters": schema(t)} for t in TOOLS.values()]
    assert len(json.dumps(specs)) < 8000


@pytest.mark.parametrize("tool", TOOLS.values(), ids=TOOLS)
def test_schemas_are_plain(tool):
    jsonschema.Draft202012Validator.check_schema(schema(tool))
    fields = [schema(tool)]
    for field in fields:
        assert field["type"] in ("string", "integer", "number", "boolean", "array", "object")
        assert set(field) <= {"type", "enum", "description", "items", "properties", "required"}
        fields += [field["items"]] if field["type"] == "array" else field.get("properties", {}).values()


@pytest.mark.parametrize(
    ("tool", "given", "meant"),
    [
        ("read_file", {"path": "a", "offset": "5", "limit": 7.0}, {"path": "a", "offset": 5, "limit": 7}),
        ("read_file", {"path": "a", "offset": None, "limit": ""}, {"path": "a"}),
        ("shell", {"command": "x", "background": "True"}, {"command": "x", "background": True}),
        ("search", {"pattern": 404, "glob": "", "path": ""}, {"pattern": "404"}),
        ("write_file", {"path": "a", "content": ""}, {"path": "a", "content": ""}),
    ],
)
def test_harmless_oddities_are_accepted(tool, given, meant):
    assert parse(TOOLS[tool], given) == TOOLS[tool].arguments(**meant)


@pytest.mark.parametrize(
    ("given", "problem"),
    [
        ({"file_path": "a"}, "Unknown argument: file_path."),
        ({"path": None}, "Missing argument: path."),
        ({"path": "a", "offset": "first"}, "`offset`"),
        ({"path": "a", "limit": -1}, ">= 0"),
        ({"path": ["a"]}, "`path`"),
    ],
)
def test_a_bad_calls_error_lists_the_right_arguments(given, problem):
    with pytest.raises(ToolError) as caught:
        parse(TOOLS["read_file"], given)
    assert problem in str(caught.value)
    assert "path, offset (optional), limit (optional)" in str(caught.value)


def test_a_bad_choices_error_lists_the_choices():
    with pytest.raises(ToolError, match="list, output, stop, wait"):
        parse(TOOLS["job"], {"action": "kill"})


async def test_access_names_real_paths(caller, tmp_path):
    (caller.folder / "link").symlink_to(tmp_path / "elsewhere")
    assert caller.access("read_file", path="link/a") == Read(tmp_path / "elsewhere/a")
    assert caller.access("write_file", path="new/../link", content="") == Edit(tmp_path / "elsewhere")
    assert caller.access("list_files", path="~/x") == Read(tmp_path / "home/x")
    assert caller.access("search", pattern="x") == Read(caller.folder)
    assert caller.access("shell", command="ls", cwd="..", sandbox=False) == Command("ls", tmp_path, False)
    assert caller.access("job", action="list") == Internal()


@pytest.mark.parametrize("path", ["a\0b", "x" * 300, "x/" * 5000, "loop", "file/below"])
async def test_impossible_paths_are_errors(caller, path):
    (caller.folder / "loop").symlink_to("loop")
    caller.put("file", "")
    await caller.failure("read_file", path=path)
    await caller.failure("write_file", path=path, content="x")
    await caller.failure("edit_file", path=path, old_string="a", new_string="b")
    await caller.failure("search", pattern="x", path=path)
    await caller.failure("list_files", path=path)
    await caller.failure("shell", command="true", cwd=path)
