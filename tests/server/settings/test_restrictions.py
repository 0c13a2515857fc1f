"""A restriction in a settings file is honoured, or refused with the right spelling."""

import json
import re
from pathlib import Path

import pytest

from harness import InvalidParams as Refused
from harness_cli.evals.tasks import load_tasks
from harness_protocol.errors import InvalidParams
from harness_protocol.mcp import McpServer
from harness_server.agent.subagents import accept_changes
from harness_server.mcp import config, proxy_tool
from harness_server.script_trust import review
from harness_server.settings import mcp_json, project, tool_names
from harness_server.settings.file import SettingsFile
from harness_server.tools.builtin import TOOLS

GUARD = '[[hooks]]\nevent = "PreToolUse"\ncommand = "exit 2"\n'
CHECK = '[[checks]]\nname = "tests"\ncommand = "true"\n'


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "config.toml").write_text(text)
        return SettingsFile(tmp_path / "config.toml").load()

    return load


ANYWHERE = [
    ('[permissions]\ndeney = ["shell"]', "`permissions.deny`"),
    ('[permission]\ndeny = ["shell"]', "`permissions`"),
    ('[Permissions]\ndeny = ["shell"]', "`permissions`"),
    ('deny = ["shell"]', "`permissions.deny`"),
    ('[security]\ndeny = ["shell"]', "`permissions.deny`"),
    ('disallowedTools = ["Bash"]', "`permissions.deny`"),
    ('mode = "read-only"', "`permissions.mode`"),
    ('sandbox_mode = "read-only"', "`permissions.mode`"),
    ("max_cost = 2", "`limits.cost`"),
    ("[limit]\ncost = 2", "`limits`"),
    (CHECK + 'deny = ["shell"]', "`permissions.deny`"),
    (CHECK + 'path = ["*.py"]', "`checks.1.paths`"),
    (CHECK + 'paths = ["/no-such-folder/**"]', "./no-such-folder/**"),
    (CHECK + r"paths = ['src\*.py']", "with /"),
    (CHECK + 'paths = ["*.py, *.pyi"]', "apart"),
    (CHECK + 'paths = ["*.py "]', "spaces"),
    (CHECK.replace("checks", "check"), "`checks`"),
    (GUARD.replace("hooks", "hook"), "`hooks`"),
    (GUARD + 'args = ["guard.py"]', "in `command`"),
    (GUARD + 'matcher = "Bash(git push:*)"', "by name"),
    (GUARD + 'matcher = "Edit(src)|Write(src)"', "by name"),
    (GUARD + 'matcher = "rm"', "by name"),
    (GUARD + r"matcher = '\.py$'", "by name"),
    (GUARD + 'matcher = "Edit|Wirte"', "The nearest is write_file"),
    ('[mcp.files]\ndisabledTools = ["write"]', "`mcp.files.disabled_tools`"),
    ("[mcp.files]\ndisabled = true", "`mcp.files.enabled`"),
]
USERS_ONLY = [
    ('[providers.x]\nbase_url = "http://a.test"\ndeny = ["shell"]', "`permissions.deny`"),
    ("limits.max_steps = 5", "`limits.steps`"),
    ('sandbox.hide = ["~/a"]', "`sandbox.hidden`"),
    ('sandbox.hidden = ["~/keys/*.pem"]', "read(GLOB)"),
    (r"sandbox.hidden = ['~/My\ Documents']", "backslash"),
    ('secrets.variable = ["A"]', "`secrets.variables`"),
    ('secrets.variables = ["$LICENCE"]', "no $"),
    ('secrets.variables = ["ACME_*"]', "wildcard"),
    (r'secrets.patterns = ["\bACME[0-9]+\b"]', "single quotes"),
    ('instructions.exclude = ["{a,b}/**"]', "apart"),
]


@pytest.mark.parametrize(("text", "advice"), ANYWHERE + USERS_ONLY)
def test_the_users_file_is_refused(load, text, advice):
    with pytest.raises(InvalidParams) as refusal:
        load(text)
    assert advice in refusal.value.message


@pytest.mark.parametrize(("text", "advice"), ANYWHERE)
def test_a_projects_file_cannot_be_trusted_but_loads_if_it_was(text, advice):
    assert advice in project.parse(text, Path("/p")).error
    with pytest.raises(InvalidParams):
        project.check(text, Path("/p"))


@pytest.mark.parametrize(
    "text",
    [
        'modle = "a/b"',
        '[ui]\nmodel = "a/b"',
        "notifications.enabled = false",
        GUARD + 'matcher = "send_invoice"',
        GUARD.replace("Pre", "Post") + 'matcher = "Wirte"',
        GUARD.replace("PreToolUse", "SessionStart") + 'matcher = "clear"',
    ],
)
def test_what_may_restrict_nothing_is_only_a_warning(load, text):
    assert len(load(text).warnings) == 1


@pytest.mark.parametrize(
    "matcher",
    [
        "Edit | Write|NotebookEdit",
        "mcp__files",
        "^(?:Bash|Read)$",
        "(?i:bash)",
        "Bash(Output)?",
        "^note$",
        ".*",
    ],
)
def test_a_valid_matcher_gets_no_warning(load, matcher):
    assert load(GUARD + f'matcher = "{matcher}"').warnings == []


def test_a_bad_restriction_does_not_lose_the_other_settings(tmp_path):
    (tmp_path / "config.toml").write_text("secrets.patterns = ['a+']\nlimits.step = 3")
    assert SettingsFile(tmp_path / "config.toml").last_good().secrets.patterns == ("a+",)


async def test_a_restriction_that_only_the_user_may_set_is_named_by_trust_and_by_each_session(box):
    box.write(".harness/config.toml", 'sandbox.hidden = ["a"]\nlimits.steps = 1\nsecrets.variables = ["A"]')
    trusting = box.cli("trust", "--yes").stderr
    session = await box.session("done")
    await session.turn()
    for said in (trusting, str(session.all("warning"))):
        assert re.findall(r"`(\w+)` is ignored: a project cannot", said) == ["sandbox", "limits", "secrets"]


def test_a_secret_written_for_its_name_is_not_repeated(load):
    with pytest.raises(InvalidParams) as refusal:
        load('secrets.variables = ["TOKEN=hunter2hunter2"]')
    assert "hunter2" not in refusal.value.message


def test_the_list_of_tool_names_is_complete():
    assert set(tool_names.BUILT_IN) == {*TOOLS, proxy_tool.NAME, accept_changes.NAME, review.RULE}


def declared(**more):
    return mcp_json.parse(json.dumps({"mcpServers": {"files": {"command": "true"} | more}}), Path("/p"))


def test_mcp_json_can_turn_a_server_or_its_tools_off():
    assert not declared(enabled=False).servers["files"].enabled
    for key in ("disabledTools", "disabled_tools", "excludeTools"):
        assert declared(**{key: ["write"]}).servers["files"].disabled_tools == ("write",)
    assert declared(tools=["*"], disabled=False, autoApprove=[]).servers["files"].enabled
    assert declared(enable=True, disable=False).servers["files"].enabled


@pytest.mark.parametrize(
    ("more", "advice"),
    [
        ({"disabled": "true"}, "without quotes"),
        ({"disable": True}, "`disabled`"),
        ({"enable": False}, "`enabled`"),
        ({"disabledTools": "write"}, "a list"),
        ({"includeTools": "read"}, "a list"),
    ],
)
def test_an_mcp_json_server_with_an_unenforceable_restriction_is_left_out(more, advice):
    found = declared(**more)
    assert (found.servers, advice in found.warnings[0]) == ({}, True)


def github(**tables):
    layers = [
        config.ConfigLayer("settings", tables, Path("/")),
        config.ConfigLayer("project", {"github": McpServer("true")}, Path("/")),
    ]
    return config.resolve_servers(layers, {"PATH": "/usr/bin:/bin"}, ())["github"]


@pytest.mark.parametrize(
    "written", ["delete_*", "mcp__github__delete*", "deleteIssue", "delete-issue ", "github.delete_issue"]
)
def test_a_disabled_tool_is_off_however_it_is_spelled(written):
    entry = github(github=McpServer(disabled_tools=(written,)))
    assert [entry.is_tool_enabled(f"mcp__github__{name}_issue") for name in ("delete", "get")] == [
        False,
        True,
    ]


def test_a_misspelt_disabled_tool_is_named_and_one_that_is_gone_is_not():
    tools = ["mcp__github__delete_issue", "mcp__github__get_file"]
    assert "is delete_issue" in github(
        github=McpServer(disabled_tools=("delete_isue",))
    ).check_disabled_tools(tools)
    assert (
        github(github=McpServer(disabled_tools=("merge", "delete_issue"))).check_disabled_tools(tools) is None
    )


@pytest.mark.parametrize("name", ["gihub", "GitHub"])
def test_a_server_does_not_start_while_its_restriction_is_under_a_misspelt_name(name):
    entry = github(**{name: McpServer(enabled=False)})
    assert (entry.launch, "rename it to [mcp.github]" in entry.problem) == (None, True)
    assert github(**{name: McpServer(enabled=False)}, github=McpServer()).launch
    assert github(gitlab=McpServer(enabled=False)).launch


@pytest.mark.parametrize("pattern", ["!src/conftest.py", "src/*.{py,pyi}", "/src", "src\\a.py", "a.py, b.py"])
def test_an_eval_tasks_writes_that_would_match_nothing_is_refused(tmp_path, pattern):
    (tmp_path / "task.toml").write_text(f"prompt = 'a'\ncheck = 'true'\nwrites = ['src', '{pattern}']")
    with pytest.raises(Refused, match="`writes` has"):
        load_tasks(tmp_path)
