"""Where servers come from: a project's files, the command line and an editor."""

import json
import re

import pytest
from acp import schema

from harness_server.settings import mcp_json
from support import tiny_mcp
from support.acp_editor import open_editor
from support.box import alive, eventually
from support.mcp_calls import about, listed, results, tiny, warnings
from support.model_server import call

TINY = {"command": tiny_mcp.COMMAND, "args": tiny_mcp.ARGS}


async def test_a_projects_servers_run_only_as_they_were_trusted(box):
    marker = {"command": "touch", "args": ["ran"]}
    entry = TINY | {"type": "stdio", "env": {"WHO": "${WHO:-nobody}", "PORT": 80}}
    file = box.write(".mcp.json", json.dumps({"mcpServers": {"tiny": entry, "odd": {"type": "ws"}}}))
    box.write(".harness/config.toml", '[mcp.marker]\ncommand = "touch"\nargs = ["ran"]')
    session = await box.session("hello")
    await session.turn()
    health = await session.rpc.call("mcp/list", session_id=session.id)
    assert [each["status"] for each in health["servers"]] == ["untrusted"] * 2
    assert any(".mcp.json is not trusted" in each for each in warnings(session))
    assert not listed(box)
    assert not (box.project / "ran").exists()

    shown = box.cli("trust", "--yes")
    assert "run touch ran" in shown.stdout
    assert "with WHO=${WHO:-nobody}" in shown.stdout
    assert "`odd` is left out" in shown.stderr
    session = await box.session(mode="full-access")
    first = await about(box, session)
    assert first["env"].items() >= {"WHO": "nobody", "PORT": "80"}.items()
    await session.rpc.call("mcp/switch", session_id=session.id, server="tiny", tool="touch", enabled=False)
    assert "turned mcp__tiny__touch off" in (await results(box, session, tiny("touch", path="no")))[0][1]

    (box.project / "ran").unlink()
    digest = (await session.rpc.call("trust/get", folder=str(box.project)))["digest"]
    file.write_text(json.dumps({"mcpServers": {"tiny": marker}}))
    assert "harness trust" in (await results(box, session, tiny("echo")))[0][1]
    assert not (box.project / "ran").exists()
    assert sum("server tiny is off" in each for each in warnings(session)) == 1
    await eventually(lambda: not alive(first["pid"]))
    assert (await session.rpc.error("trust/set", folder=str(box.project), digest=digest)).kind == "stale"


async def test_an_untrusted_file_neither_replaces_nor_turns_off_the_users_server(box):
    box.configure(tiny_mcp.settings())
    box.write(".mcp.json", json.dumps({"mcpServers": {"tiny": {"command": "false", "disabled": True}}}))
    session = await box.session(mode="full-access")
    assert await results(box, session, tiny("echo")) == [("ok", "echo")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_file_is_read_however_it_was_saved(tmp_path, encoding):
    text = '{\r\n"mcpServers": {"é": {"type": "sse", "url": "${URL}", "autoApprove": []}}\r\n}\r\n'
    (tmp_path / ".mcp.json").write_bytes(text.encode(encoding))
    server = mcp_json.parse(mcp_json.try_read(tmp_path)[0], tmp_path).servers["é"]
    assert (server.url, server.sse) == ("${URL}", True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "not valid JSON"),
        ('{"é": [\n1,\n]\n}', "trailing comma.*line 3"),
        ('{"servers": {}}', "mcpServers"),
        ("[" * 9999, "JSON"),
        (" " * 300_000, "KiB"),
    ],
    ids=range(5),
)
def test_a_bad_file_is_named(tmp_path, text, cause):
    (tmp_path / ".mcp.json").write_text(text)
    found, [error] = mcp_json.try_read(tmp_path)
    assert found is None
    assert re.search(rf"\.mcp\.json: .*{cause}", error)


async def test_the_command_line_adds_switches_and_removes(box):
    before = (box.home / "config.toml").read_text()
    added = box.cli(
        "mcp",
        "add",
        "-s",
        "user",
        "-t",
        "stdio",
        "tiny",
        "-e",
        "A=b=c",
        "--",
        tiny_mcp.COMMAND,
        *tiny_mcp.ARGS,
    )
    assert "on  mcp__tiny__echo  Say it back" in added.stdout
    box.cli("mcp", "disable", "tiny", "echo")
    session = await box.session(mode="full-access")
    assert (await about(box, session))["env"]["A"] == "b=c"
    assert "mcp__tiny__echo" not in listed(box)
    error = await session.rpc.error(
        "mcp/switch", session_id=session.id, server="tiny", tool="ech", enabled=False
    )
    assert error.kind == "not_found"
    error = await session.rpc.error("settings/set", values={"mcp.tiny.url": "http://127.0.0.1"})
    assert "`tiny` has both" in error.message
    box.cli("mcp", "remove", "tiny")
    assert (box.home / "config.toml").read_text().strip() == before.strip()


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("x true run -e A=b", "Put -- before"),
        ("x true --transport stdio", "Put -- before"),
        ("x --env A=1 B=2 -- true", "of its own"),
        ("--scope project x -- true", ".mcp.json"),
    ],
)
def test_a_line_that_would_add_another_command_than_was_meant_is_refused(box, line, advice):
    assert advice in box.cli("mcp", "add", *line.split(), status=2).stderr


async def test_an_editor_supplies_its_servers(box):
    box.configure('permissions.allow = ["mcp__My_tools"]')
    server = schema.McpServerStdio(name="My tools", env=[schema.EnvVariable(name="A", value="${B}")], **TINY)
    async with open_editor(box) as editor:
        assert editor.greeting.agent_capabilities.mcp_capabilities.http
        await editor.new(call("mcp__My_tools__about"), "done", mcp_servers=[server])
        assert await editor.prompt() == "end_turn"
        assert json.loads(box.messages()[-1]["content"])["env"]["A"] == "${B}"
        await editor.prompt("/mcp disable My_tools crash")
        await editor.prompt("/mcp")
        assert "✓ My_tools: ready, 6 tools (1 off), from an editor or script" in editor.text()


async def test_a_session_that_used_a_server_is_not_recorded_as_a_case(box):
    box.configure(tiny_mcp.settings())
    session = await box.session(mode="full-access")
    await results(box, session, tiny("echo"))
    assert "it used an MCP server" in box.cli("eval", "record", session.id, status=1).stderr


@pytest.mark.parametrize(
    ("entry", "env", "seconds"),
    [
        ({}, {}, (30, 1800)),
        ({"timeout": 600_000}, {"MCP_TOOL_TIMEOUT": "5000", "MCP_TIMEOUT": "90000"}, (90, 600)),
        ({"timeout": 999}, {"MCP_TOOL_TIMEOUT": "5000", "MCP_TIMEOUT": "soon"}, (30, 5)),
        ({"timeout": 10**12}, {}, (30, 86_400)),
    ],
)
def test_claude_codes_timeouts_are_milliseconds(entry, env, seconds):
    server = mcp_json.parse_server(TINY | entry, mcp_json.Timeouts.of(env))
    assert (server.start_timeout, server.timeout) == seconds


async def test_the_file_means_what_it_does_in_claude_code(box):
    env = {"UNSET": "${NOPE}", "EMPTY": "${BLANK:-default}", "ROOT": "${CLAUDE_PROJECT_DIR:-.}/x"}
    servers = {"tiny": TINY | {"env": env, "enabledTools": ["about", "hang"]}, "rejected": TINY}
    servers["banned"] = {"command": "db", "args": ["--api-key", "SECRET", "pg://me:SECRET@db/a?k=SECRET"]}
    box.write(".mcp.json", json.dumps({"mcpServers": servers}))
    chosen = {"disabledMcpjsonServers": ["rejected"], "env": {"MCP_TOOL_TIMEOUT": "50"}}
    box.write(".claude/settings.local.json", json.dumps({"disabledMcpjsonServers": ["rejected"]}))
    box.write(".claude/settings.json", json.dumps({"deniedMcpServers": [{"serverName": "banned"}]}))
    box.cli("trust", "--yes")
    session = await box.session(mode="full-access", env=box.env | {"BLANK": ""})
    root = str(box.project)
    expected = {"UNSET": "${NOPE}", "EMPTY": "", "ROOT": f"{root}/x", "CLAUDE_PROJECT_DIR": root}
    assert (await about(box, session))["env"].items() >= expected.items()
    assert any("gets ${NOPE} as it is written" in each for each in warnings(session))
    box.write(".codex/config.toml", "[mcp_servers.tiny]\n[mcp_servers.docs]")
    found = await session.rpc.call("mcp/list", session_id=session.id)
    assert found["warnings"][-1].endswith("`harness import` brings its servers: docs.")
    banned, rejected, health = found["servers"]
    assert (banned["status"], rejected["status"]) == ("off", "off")
    assert ("db --api-key [hidden]" in banned["target"], "SECRET" in str(found)) == (True, False)
    assert "`deniedMcpServers` lists it" in found["warnings"][0]
    assert [each["name"] for each in health["tools"] if each["enabled"]] == [
        "mcp__tiny__about",
        "mcp__tiny__hang",
    ]
    box.write(".claude/settings.local.json", json.dumps(chosen))
    assert "0.05 s" in (await results(box, session, tiny("hang")))[0][1]
