import re
import shlex
import socket
import stat
import tomllib
from typing import get_args

import pytest
from click.testing import CliRunner

from harness_cli.__main__ import _needs_local_daemon
from harness_cli.main import harness
from harness_protocol.values import Mode
from support.model_server import Fail, call
from support.terminal import Terminal


def settings(box):
    return tomllib.loads((box.home / "config.toml").read_text())


def test_sessions_can_be_listed_shown_renamed_forked_and_deleted(box):
    box.model.script("the answer")
    box.cli("run", "the task")
    prefix = box.json("sessions")[0]["session_id"][:5]
    box.cli("sessions", "rename", prefix, "Better name")
    copy = box.cli("sessions", "fork", prefix).stdout.strip()
    assert box.cli("sessions", "--here").stdout.count("Better name") == 2
    box.cli("sessions", "delete", prefix)
    assert [info["session_id"] for info in box.json("sessions")] == [copy]
    shown = box.cli("sessions", "show", copy).stdout
    assert ("the task" in shown, "the answer" in shown) == (True, True)
    assert "harness sessions" in box.cli("sessions", "show", prefix, status=1).stderr


def test_only_a_valid_local_run_starts_the_daemon_before_it_is_parsed(monkeypatch):
    monkeypatch.delenv("HARNESS_URL", raising=False)
    for mode in get_args(Mode):
        assert _needs_local_daemon(["run", "--json", "--model", "a/b", "--mode", mode, "go"])
    for line in (
        "run",
        "run --model a/b",
        "run go --model",
        "run --mode aks go",
        "run go -h",
        "run --jsno go",
        "--url u run go",
    ):
        assert not _needs_local_daemon(line.split())
    monkeypatch.setenv("HARNESS_URL", "u")
    assert not _needs_local_daemon(["run", "go"])


def test_an_unknown_command_gets_a_suggestion(box):
    assert "Did you mean `harness sessions`?" in box.cli("session", status=2).stderr


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ("fix the test", "as the task: harness 'fix the test'"),
        ("refactor", "as the task: harness -- refactor"),
        ("--mode ask sesions list", "Did you mean `harness sessions`?"),
        ("exce 'fix the test'", "There is no command 'exce'"),
        ("resume --last", "`harness --continue`"),
        ("-p 'fix it'", "harness run"),
        ("'fix it' --yolo", "--mode full-access"),
        ("run --output-format=json go", "harness run --json"),
        ("-c model=o3", "harness config set"),
        ("-c -r", "Choose --continue or --resume"),
        ("--resume --bare", "are for a new session"),
        ("jobs --yolo", "No such option"),
    ],
)
def test_other_agents_flags_and_misspelt_commands_get_a_hint_and_reach_no_model(line, hint):
    done = CliRunner().invoke(harness, shlex.split(line))
    assert (done.exit_code, hint in done.output) == (2, True), done.output


def test_a_task_runs_with_no_terminal_and_resumes_by_title(box):
    box.model.script("one", "two")
    assert box.cli("explain this", "--mode", "read-only", stdin=b"the log").stdout == "one\n"
    assert box.conversation()[0]["content"] == "explain this\n\nthe log"
    title = box.json("sessions")[0]["title"]
    assert box.cli("--resume", title.upper(), "--", "more").stdout == "two\n"
    assert [each["content"] for each in box.messages()[-2:]] == ["one", "more"]


def test_config_edits_keep_comments_and_refuse_bad_values(box):
    box.configure("# my note")
    box.cli("config", "set", "limits.steps", "50")
    box.cli("config", "set", "permissions.mode", "read-only")
    before = (box.home / "config.toml").read_text()
    assert "# my note" in before
    assert "whole number" in box.cli("config", "set", "limits.steps", "-1", status=1).stderr
    assert "limits.steps" in box.cli("config", "set", "limits.stepz", "1", status=1).stderr
    assert (box.home / "config.toml").read_text() == before
    assert box.cli("config", "get", "permissions.mode").stdout == "read-only\n"
    box.cli("config", "unset", "permissions.mode")
    assert box.cli("config", "get", "permissions.mode").stdout == "ask\n"
    for key, value in [("limits.cost", "inf"), ("#", "1"), ("providers.x.base_url", "http://[::1:8080")]:
        assert key in box.cli("config", "set", key, value, status=1).stderr
    shown = box.cli("config").stdout
    assert ("limits.steps = 50" in shown, "read-only" in shown) == (True, False)


def test_login_tries_a_key_then_saves_it_privately(box):
    box.configure(provider='api_key_env = "TEST_KEY"')
    box.model.pages["/v1/models"] = Fail(401, "no")
    box.cli("login", "test", stdin=b"wrong\n", status=1)
    assert not (box.state / "keys.json").exists()
    del box.model.pages["/v1/models"]
    box.cli("login", "test", stdin=b"sk-right\r\n")
    assert stat.S_IMODE((box.state / "keys.json").stat().st_mode) == 0o600
    box.model.script("ok")
    box.cli("run", "go")
    assert box.model.requests[0].headers["authorization"] == "Bearer sk-right"
    box.configure()
    box.cli("config", "set", "providers.test.base_url", box.model.url.replace("127.0.0.1", "localhost"))
    box.model.script("ok")
    box.cli("run", "go")
    assert "authorization" not in box.model.requests[1].headers
    box.configure(provider='api_key_env = "TEST_KEY"')
    box.cli("login", "test", "--forget")
    box.cli("run", "go", status=3)


def test_a_server_that_only_shares_a_preset_s_name_needs_no_key_and_gets_none(box):
    box.env["XAI_API_KEY"] = "meant-for-xai"
    box.model.models = ["mine"]
    box.cli("login", "xai", "--base-url", f"{box.model.url}?code=in-the-query")
    assert "?code=[hidden]" in box.cli("config").stdout
    box.model.script("ok")
    box.cli("run", "go")
    assert box.model.requests[-1].path == "/v1/chat/completions"
    assert not any(sent["authorization"] for _, sent in box.model.heads)


def test_azure_behind_a_gateway_works_and_its_header_stays_secret(box):
    headers = '{ X-Pass = "${GATE}", X-Auth = "written-in-the-file", X-Team = "tide" }'
    box.configure(f'permissions.mode = "full-access"\n[providers.azure]\nheaders = {headers}')
    box.write("leak.txt", "from-the-environment written-in-the-file tide\n")
    box.env["GATE"] = "from-the-environment"
    box.model.models = ["not-a-deployment"]
    box.cli("login", "azure", "--base-url", f"{box.model.url}?v=1", "--model", "mine", stdin=b"azure-key")
    box.model.script(call("shell", command='cat leak.txt; echo "<$GATE>"'), "ok")
    box.cli("run", "go")
    seen = {(query, sent["api-key"], sent["x-pass"]) for query, sent in box.model.heads}
    assert seen == {("v=1", "azure-key", "from-the-environment")}
    output = box.model.requests[1].body["input"][-1]["output"]
    assert "tide\n<>" in output
    shown = box.cli("config").stdout
    assert '"${GATE}"' in shown
    assert not re.search("from-the-environment|written-in-the-file", output + shown)


def test_a_failed_login_blames_the_address_and_not_a_setting(box):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        down = box.cli("login", "--base-url", f"127.0.0.1:{closed.getsockname()[1]}", status=1).stderr
    assert down.endswith("Check that the server is up, and that this is its address.\n")
    wrong = box.model.url.replace("/v1", "/v2")
    assert f"Check the address, {wrong}." in box.cli("login", "--base-url", wrong, status=1).stderr


def test_doctor_says_what_is_wrong_and_how_to_fix_it(box):
    box.model.models = ["m"]
    assert {finding["status"] for finding in box.json("doctor")} == {"ok"}
    assert "test/m" in box.cli("models").stdout
    box.configure(provider='api_key_env = "TEST_KEY"')
    assert "harness login" in box.cli("doctor", status=1).stdout
    (box.home / "config.toml").write_text("model = \n")
    assert "line 1" in box.cli("doctor", status=1).stdout


async def test_doctor_shows_no_password_and_finds_ripgrep_off_the_path(box):
    box.model.models = ["m"]
    config = box.home / "config.toml"
    config.write_text(config.read_text().replace("http://", "http://me:hunter2@"))
    found = await (await box.rpc()).call("daemon/diagnose", env={"PATH": str(box.project)})
    said = {each["subject"]: each["message"] for each in found["findings"]}
    assert said["model"] == f"test/m at {box.model.url}"
    assert said["search"].startswith("ripgrep at ")


def test_a_first_run_logs_in_to_a_local_server_and_does_a_task(box):
    (box.home / "config.toml").unlink()
    box.model.models = ["small", "large"]
    box.model.script("Hello.")
    assert "harness login" in box.cli("run", "go", status=1).stderr
    with Terminal(box) as terminal:
        terminal.answer("What first?", "1")
        terminal.answer("Which provider?", "7")
        terminal.answer("address?", box.model.url.removesuffix("/v1"))
        terminal.expect("Which model?")
        terminal.type(terminal.text.partition(". local/large")[0][-1] + "\n")
        terminal.expect("new session")
        terminal.type("say hello\r")
        terminal.expect("Hello.")
        terminal.type("\x04")
        assert terminal.status() == 0
    assert settings(box) == {"model": "local/large", "providers": {"local": {"base_url": box.model.url}}}


def test_a_first_run_uses_a_key_in_the_environment(box):
    (box.home / "config.toml").write_text(f'providers.openai.base_url = "{box.model.url}"')
    box.model.script("Hello.")
    assert box.cli(stdin=b"say hello", env={"OPENAI_API_KEY": "made-up"}).stdout == "Hello.\n"
    assert box.model.requests[0].headers["authorization"] == "Bearer made-up"


def test_with_no_terminal_and_no_model_the_tour_plays_and_labels_its_answers(box, tmp_path):
    (box.home / "config.toml").unlink()
    (scratch := tmp_path / "tmp").mkdir()
    done = box.cli(env={"TMPDIR": str(scratch)})
    assert done.stdout.startswith("[scripted] The test passes")
    assert "receipts are still there" in done.stdout
    assert done.stderr.count("the tour's answer") == 4
    assert (list(scratch.iterdir()), box.json("sessions")) == ([], [])
