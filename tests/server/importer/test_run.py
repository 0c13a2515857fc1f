"""Importing a Claude Code and Codex set-up."""

import json
import tomllib

import pytest

from harness_protocol.errors import HarnessError
from harness_server.importer import run
from harness_server.importer.plan import Plan
from harness_server.instructions.place import Place
from harness_server.mcp.launch import expand_variables
from harness_server.settings.file import SettingsFile
from support.mcp_calls import results, tiny
from support.model_server import call
from support.other_agents import write, write_home
from support.tmux import Tmux

OWN = """# Mine.
[permissions]
allow = [
    "shell(make *)",  # Needed for the build.
]

[mcp.mine]
command = "true"
enabled = false
"""
LEFT_OUT = {
    "@~/.claude/.credentials.json": "sign-in",
    "opus": "alias",
    "effortLevel": "model that is not brought",
    "apiKeyHelper": "harness login",
    "statusLine": "no such setting",
    "enabledPlugins": "plugins",
    "enableAllProjectMcpServers": "harness trust",
    "env.ANTHROPIC_AUTH_TOKEN": "no sign-in is copied",
    "the header X-Api-Key of ANTHROPIC_BASE_URL": "holds a key",
    "env.HARBOUR": "export it",
    "env.DISABLE_TELEMETRY": "export it",
    "sandbox.excludedCommands": "no such setting",
    "a Stop hook": "only commands",
    "`oauth` of tracker": "harness mcp login",
    "events": "stdio, http or sse",
    "mine": "another server, which is kept",
    "allow mcp__mine": "another server's",
    "old in /gone": "does not exist",
    "the profile yolo": "no profiles",
    "a SessionStart hook": "turned off in Codex",
    "the PostCompact hooks": "no such event",
    "line 10": "host_executable",
    "sandbox_workspace_write.exclude_slash_tmp": "/tmp",
    "`required` of narrow": "goes on",
    "`scopes` of docs": "harness mcp login",
    "`stream_max_retries` of harbour": "no such key",
    "`experimental_bearer_token` of openrouter": "no sign-in is copied",
    "projects": "harness trust",
    "notify": "Stop hook",
    "web_search": "no web search",
    "shell_environment_policy": "all your variables",
}


async def test_a_whole_home_is_imported_and_works_in_a_session(own_box):
    box = own_box
    user_home, config = box.home.parent, box.home / "config.toml"
    config.write_text(OWN)
    theirs = write_home(user_home, box.project, box.model.url)
    write(box.project, {"TEAM.md": "Mind the team.", "a.py": "", "private/log": "the combination"})
    env = box.env | {"HARBOUR_KEY": "SECRET-exported", "BERTH": "nine", "PASSED": "yes", "OTHER": "no"}
    rpc, where = await box.rpc(), {"folder": str(box.project), "env": env}
    explained = await rpc.call("instructions/explain")
    assert "`harness import` brings it" in explained["files"][0]["reason"]

    # The first start offers it, and the second does not.
    with Tmux(box) as tmux:
        window = tmux.open(ready="See what Harness can bring from it? [y/n]")
        window.send("y")
        assert "+ instructions CLAUDE.md" in window.expect("Import it? [y/n]")
        window.send("n")
        window.expect("What first?")
        assert "You have a set-up" not in tmux.open(ready="What first?").text()

    refused = box.cli("import", env=env, status=1)
    assert "add --yes" in refused.stderr
    assert "+ allow shell(touch port *)" in refused.stdout
    assert (await rpc.error("import/apply", digest="old", **where)).kind == "stale"
    assert config.read_text() == OWN
    done = json.loads(box.cli("import", "--yes", "--json", env=env).stdout)
    assert done["applied"]
    assert "SECRET" not in refused.stdout + json.dumps(done)
    reasons = {item["name"]: item["detail"] for item in done["items"] if item["status"] == "left_out"}
    assert reasons.keys() == LEFT_OUT.keys()
    assert [name for name, words in LEFT_OUT.items() if words not in reasons[name]] == []

    text = config.read_text()
    assert all(line in text for line in OWN.splitlines())
    assert not any(f"SECRET-{each}" in text for each in ("claude", "codex", "account", "gateway", "provider"))
    assert config.stat().st_mode & 0o077 == 0
    again = await rpc.call("import/preview", **where)
    assert (again["digest"], [item for item in again["items"] if item["status"] == "new"]) == (None, [])
    assert {name: (user_home / name).read_text() for name in theirs} == theirs

    session = await box.session("Aye.", env=env)
    await session.turn("/prompts:chart Skye", expand=True)
    request = box.model.requests[-1]
    sent = request.raw.decode()
    words = ("like a sailor", "a bowline", "Coil every", "the weather", "fathoms", "ahoy", "Mind the team")
    words += ("The tide is in", "way to Skye", "Moor the boat", "Drop the anchor", "bosun")
    assert [each for each in words if each not in sent] == []
    assert [each for each in ("Splice", "SECRET", "Off.") if each in sent] == []
    assert (request.path, request.body["reasoning"]["effort"]) == ("/v1/responses", "low")
    assert f'"{box.model.url}?tenant=7"' in text
    headers = [request.headers[name] for name in ("Authorization", "X-Team", "X-Berth", "X-Unset")]
    assert headers == ["Bearer SECRET-exported", "tide", "nine", None]
    tools = [tool["name"] for tool in request.body["tools"]]
    assert [name for name in tools if "narrow" in name] == ["mcp__narrow__about"]
    assert "mcp__local__echo" in tools

    # None of these asks, though the mode is `ask`.
    calls = [tiny("about"), call("mcp__narrow__about"), call("read_file", path="a.py")]
    calls += [call("shell", command=each) for each in ("touch allowed", "touch port", "touch '*'")]
    calls += [call("read_file", path="private/log"), call("write_file", path="b", content="")]
    outcomes = await results(box, session, *calls)
    assert [status for status, _ in outcomes] == ["ok"] * 5 + ["denied"] * 3
    from_claude, from_codex = (json.loads(output)["env"] for _, output in outcomes[:2])
    assert from_claude.items() >= {"PORT_NAME": "Tórshavn", "TIDE": "low", "OTHER": "no"}.items()
    assert [from_codex.get(name) for name in ("LITERAL", "PASSED", "OTHER")] == ["${HOME}", "yes", None]
    assert "no writing today" in outcomes[-1][1]
    assert "Splice with spaces" in box.model.requests[-1].raw.decode()
    assert (user_home / "hooked").exists()
    await rpc.call("mcp/switch", session_id=session.id, server="local", enabled=False)
    assert tomllib.loads(config.read_text())["projects"][str(box.project)]["mcp"]["local"]["enabled"] is False


class Home:
    """A user's home, which is imported in this process."""

    def __init__(self, path):
        self.path, self.settings = path, SettingsFile(path / ".harness/config.toml")
        write(path, {".harness/config.toml": "", "project/README": ""})

    def survey(self, files, env=None):
        write(
            self.path,
            {name: each if isinstance(each, str) else json.dumps(each) for name, each in files.items()},
        )
        place = Place(self.path / "project", self.path / "project", self.path / ".harness", self.path)
        self.plan = Plan(place, self.settings.load(), env or {}, lambda _: False)
        self.shown = run.survey(self.plan, None)
        return " ".join(
            f"{item.name}: {item.detail}" for item in self.shown.items if item.status == "left_out"
        )

    def bring(self, files, env=None):
        self.left_out = self.survey(files, env)
        run.apply(self.plan, self.settings)
        return self.settings.load().settings


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path)


CLAUDE, CODEX, RULES = ".claude/settings.json", ".codex/config.toml", ".codex/rules/a.rules"
WRITE = 'sandbox_mode = "workspace-write"\n'
ALLOW = 'prefix_rule(["git"])\n'
JUDGE = {"PreToolUse": [{"hooks": [{"type": "prompt", "prompt": "Is it safe?"}]}]}


def sandboxed(**keys):
    return {CLAUDE: {"permissions": {"allow": ["Bash"]}, "sandbox": {"enabled": True} | keys}}


@pytest.mark.parametrize(
    ("files", "mode", "reason"),
    [
        ({CODEX: WRITE}, "sandbox-edit", ""),
        ({CODEX: WRITE + 'approval_policy = "untrusted"'}, "ask", ""),
        ({CODEX: 'sandbox_mode = "read-only"\napproval_policy = "never"'}, "read-only", ""),
        ({CODEX: 'sandbox_mode = "danger-full-access"'}, "ask", "never turns the sandbox off"),
        ({CODEX: WRITE + 'default_permissions = "mine"', RULES: ALLOW}, "ask", "would allow more"),
        ({CODEX: WRITE, RULES: ALLOW + 'prefix_rule(PUSH, "forbidden")'}, "ask", "would allow more"),
        ({RULES: ALLOW, ".codex/rules/b.rules": "prefix_rule(("}, "ask", "line 1 is not valid"),
        ({CODEX: "sandbox_mode = ", RULES: ALLOW}, "ask", "not valid TOML"),
        ({CODEX: WRITE, CLAUDE: {"permissions": {"defaultMode": "plan"}}}, "plan", "stricter"),
        ({CODEX: WRITE, ".harness/config.toml": 'permissions.mode = "ask"'}, "ask", "is kept"),
        ({CLAUDE: {"permissions": {"defaultMode": "acceptEdits"}}}, "ask", "commands unasked"),
        ({CLAUDE: {"permissions": {"defaultMode": "bypassPermissions"}}}, "ask", "never turns"),
        ({CLAUDE: {"permissions": {"allow": ["Bash"]}, "hooks": JUDGE}}, "ask", "would allow more"),
        ({CLAUDE: {"permissions": {"allow": ["Read"], "deny": ["Read(*.{a,b)"]}}}, "ask", "would allow more"),
        ({CLAUDE: {"permissions": {"allow": ["network(*)", "*"]}}}, "ask", "allows nothing"),
        (sandboxed(credentials={"envVars": [{"name": "T", "mode": "deny"}]}), "ask", "would allow more"),
        (sandboxed(filesystem={"denyRead": ["~/"], "allowRead": ["~/work"]}), "ask", "narrower deny rules"),
    ],
    ids=range(17),
)
def test_nothing_is_allowed_that_the_original_did_not_allow(home, files, mode, reason):
    permissions = home.bring(files).permissions
    assert (permissions.mode, permissions.allow) == (mode, ())
    assert reason in home.left_out if reason else not home.left_out


def test_a_file_that_claude_codes_sandbox_hides_is_denied(home):
    files = sandboxed(credentials={"files": [{"path": "~/vault", "mode": "deny"}]})
    assert home.bring(files).permissions.deny == ("read(~/vault)",)


def test_codexs_guards_are_brought_whole(home):
    settings = home.bring(
        {
            CODEX: '[hooks.state."plugin:hooks/hooks.json:pre_tool_use:0:0"]\nenabled = false',
            ".codex/hooks.json": {"hooks": {"PreToolUse": [{"hooks": [{"command": "guard"}]}]}},
            RULES: 'network_rule(host="a.example:443", protocol="https", decision="deny")',
        }
    )
    assert [each.command for each in settings.hooks] == ["guard"]
    assert settings.permissions.deny == ("network(a.example)",)


def test_moved_folders_and_a_trusted_project_are_found(home):
    env = {"CLAUDE_CONFIG_DIR": str(home.path / "a"), "CODEX_HOME": "~/b"}
    settings = home.bring(
        {
            "a/.claude.json": {"mcpServers": {"one": {"command": "1"}, "banned": {"command": "2"}}},
            "a/settings.json": {
                "deniedMcpServers": [{"serverName": "banned"}],
                "env": {"MCP_TIMEOUT": "1500"},
            },
            "a/commands/sail.md": "Sail.",
            "a/agents/bosun.md": "",
            "b/prompts/chart.md": "",
            "b/skills/anchor/SKILL.md": "",
            "b/config.toml": f'[projects."{home.path}/project"]\ntrust_level = "trusted"',
            "project/.codex/config.toml": '[mcp_servers.docs]\nurl = "https://docs.example"\n'
            'bearer_token_env_var = "T"\nenv_http_headers = { A = "A", B = "B" }\ntool_timeout_sec = 45',
        },
        env,
    )
    assert [(name, each.start_timeout) for name, each in settings.mcp.items()] == [("one", 1.5)]
    docs = expand_variables(settings.projects[f"{home.path}/project"].mcp["docs"], {"T": "t", "A": "a"}, ())
    assert (docs.headers, docs.timeout) == ({"A": "a", "Authorization": "Bearer t"}, 45)
    linked = (
        "commands/sail.md",
        "commands/prompts/chart.md",
        "agents/bosun.md",
        "skills/codex/anchor/SKILL.md",
    )
    assert [name for name in linked if not (home.path / ".harness" / name).exists()] == []


@pytest.mark.parametrize(
    "own",
    [
        'permissions.deny = ["shell(rm *)"]\nmcp.tiny.enabled = false\nproviders.x.base_url = "http://x"',
        'hooks = [{ event = "Stop", command = "true" }]\nmcp = { tiny = { enabled = false } }',
        '[mcp.tiny]\nenabled = false\n[[hooks]]\nevent = "Stop"\ncommand = "true"\n[mcp.z]',
    ],
    ids=range(3),
)
def test_the_users_settings_are_kept_however_they_are_laid_out(home, own):
    write_home(home.path, home.path / "project", "http://model.example")
    server = home.bring({".harness/config.toml": own}).mcp["tiny"]
    assert (server.enabled, server.timeout, server.start_timeout) == (False, 600, 45)
    home.survey({})
    assert home.shown.digest is None


@pytest.mark.parametrize(
    "command",
    [
        "curl -u me:SECRET https://hooks.example/T1/SECRETSECRETSECRET?k=SECRET",
        "curl -H 'Authorization: Bearer SECRET' -H \"X-Api-Key: SECRET\"",
        "TOKEN=SECRET notify --password SECRET postgres://me:SECRET@db/shop",
    ],
    ids=range(3),
)
def test_a_secret_in_a_command_is_not_shown(home, command):
    home.survey({CLAUDE: {"hooks": {"Stop": [{"hooks": [{"command": command}]}]}}})
    [item] = home.shown.items
    assert (item.status, "SECRET" in item.detail) == ("new", False)


def test_a_failure_leaves_nothing_behind(home):
    home.survey({".claude/CLAUDE.md": "Ahoy.", CODEX: WRITE})
    home.settings.path.write_text("broken since")
    with pytest.raises(HarnessError, match="not valid TOML"):
        run.apply(home.plan, home.settings)
    assert list((home.path / ".harness").iterdir()) == [home.settings.path]


def test_an_alias_in_any_case_is_no_model_and_null_is_no_value(home):
    env = {"ANTHROPIC_BASE_URL": "http://model.example", "ANTHROPIC_CUSTOM_HEADERS": None}
    settings = home.bring({CLAUDE: {"model": " Opus ", "env": env}})
    assert (settings.model, settings.providers["claude-gateway"].headers) == (None, {})


def test_a_model_with_no_key_does_not_replace_the_default(home):
    assert home.bring({CODEX: 'model = "gpt-6"'}).model is None
    assert "harness login openai --model gpt-6" in home.left_out
