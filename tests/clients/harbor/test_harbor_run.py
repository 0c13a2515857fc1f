"""Runs the real `harbor run` on the adapter. `make test-harbor` needs root, bubblewrap and PyPI."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from harness_protocol import VERSION
from support import tiny_mcp
from support.model_server import Fail
from support.model_streams import Reply, call

HERE = Path(__file__).parent
CHECKOUT = HERE.parents[2]
# Read before `conftest.py` cleans the environment.
TRUST = {name: os.environ[name] for name in ("SSL_CERT_FILE",) if name in os.environ}
KEY, TEAM = "key-3f9a1c0b7d2e4a65", "team-7d2e4a653f9a1c0b"
SERVER = call("shell", command="while sleep 0.1; do touch /tmp/alive; done", background=True)
SERVER_IS_ALIVE = "rm -f /tmp/alive; timeout 20 sh -c 'until test -e /tmp/alive; do sleep 0.1; done'"

pytestmark = pytest.mark.timeout(600)


def write_task(folder, instruction, check, settings="", files=()):
    reward = f"if {check}; then echo 1; else echo 0; fi > /logs/verifier/reward.txt"
    contents = {
        "instruction.md": instruction,
        "task.toml": settings,
        "tests/test.sh": f"#!/bin/bash\n{reward}",
    }
    contents |= {f"environment/{name}": text for name, text in {"Dockerfile": "", **dict(files)}.items()}
    for name, text in contents.items():
        (folder / "task" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "task" / name).write_text(text)


def harbor_run(folder, *options, **variables):
    """Returns the trial's result and the folder of the agent's logs."""
    command = [
        *(CHECKOUT / ".venv/harbor/bin/harbor", "run", "--agent", "harness_harbor.agent:Harness", "--yes"),
        *("--env", "bubblewrap_environment:Bubblewrap", "--path", "task"),
        *("--agent-env", "UV_PYTHON_DOWNLOADS=never", *options),
    ]
    env = os.environ | TRUST | variables
    env |= {"HARBOR_TELEMETRY": "0", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    env["PYTHONPATH"] = os.pathsep.join(map(str, [CHECKOUT / "clients/harbor", CHECKOUT / "protocol", HERE]))
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    [result] = folder.glob("jobs/*/*/result.json")
    return json.loads(result.read_text()), result.parent / "agent"


def priced(*calls, text=""):
    return Reply(text, calls, usage=(1000, 100))


def write_config(folder, model):
    (folder / "config.toml").write_text(f"""
        [providers.mine]
        base_url = "{model.url}"
        api_key_env = "MY_KEY"
        headers = {{ X-Team = "${{MY_TEAM:-none}}" }}
        prices = {{ input = 1, output = 10 }}
    """)
    return "--model", "mine/m", "--agent-kwarg", "config=config.toml"


def test_an_ordinary_user_solves_a_task_with_skills_mcp_a_subagent_and_a_server(tmp_path, model):
    instruction = "/init --help @notes 'a' \"b\" $(touch /app/ran) é\n" + "A long task. " * 12_000 + "End."
    write_task(
        tmp_path,
        instruction,
        f'test "$(cat /app/out)" = "1234 /app/lib" && test ! -e /app/ran && {{ {SERVER_IS_ALIVE}; }}',
        """
        agent.user = 1234
        environment.skills_dir = "/skills"
        environment.env.PYTHONPATH = "/app/lib"
        [[environment.mcp_servers]]
        name = "tiny"
        transport = "stdio"
        command = "python3"
        args = ["-I", "/tiny.py"]
        """,
        {
            "tiny.py": Path(tiny_mcp.__file__).read_text(),
            "skills/tide/SKILL.md": "---\nname: tide\ndescription: Tides.\n---\nHigh water at noon.",
            "app/lib/msgspec.py": "raise SystemExit('The task has its own module of this name.')",
        },
    )
    (tmp_path / "task/environment/app").chmod(0o777)
    model.script(
        priced(call("question", text="Which?")),
        priced(call("skill", name="tide"), call("mcp__tiny__echo", text="ping")),
        priced(call("delegate", task="Look around.")),
        priced(text="Nothing here."),
        priced(call("shell", command="echo $(id -u) $PYTHONPATH > out; env; cat /installed-agent/*-*/*.*")),
        priced(SERVER),
        priced(text="Done."),
    )
    options = [*write_config(tmp_path, model), "--effort", "high"]
    result, logs = harbor_run(tmp_path, *options, MY_KEY=KEY, MY_TEAM=TEAM)

    assert result["exception_info"] is None
    assert result["verifier_result"]["rewards"] == {"reward": 1}
    assert result["agent_info"]["version"].startswith(VERSION)
    spent = result["agent_result"]
    assert (spent["n_input_tokens"], spent["n_output_tokens"]) == (7000, 700)
    assert spent["cost_usd"] == pytest.approx(0.014)
    assert spent["model_usage"]["mine/m"]["n_input_tokens"] == 7000

    first = model.requests[0]
    assert (first.headers["Authorization"], first.body["reasoning_effort"]) == (f"Bearer {KEY}", "high")
    assert json.dumps(instruction)[1:-1] in json.dumps(first.body)
    assert first.headers["X-Team"] == TEAM
    seen = model.requests[-1].raw.decode() + (tmp_path / "jobs/commands.log").read_text()
    assert KEY not in seen
    assert TEAM not in seen

    trajectory = json.loads((logs / "trajectory.json").read_text())
    results = [
        each for step in trajectory["steps"] for each in step.get("observation", {}).get("results", ())
    ]
    expected = ["Nobody is here", "High water", "ping", "Nothing here", "PATH=", ""]
    assert all(text in each["content"] for text, each in zip(expected, results, strict=True)), results
    [subagent] = trajectory["subagent_trajectories"]
    assert results[3]["subagent_trajectory_ref"] == [{"trajectory_id": subagent["trajectory_id"]}]
    assert (logs / "daemon.log").exists()


@pytest.mark.parametrize("server", [True, False])
def test_a_timeout_stops_the_work_but_not_its_server_and_reports_the_cost(tmp_path, model, server):
    # The verifier lets the model's last command end, and gives the model time to go on.
    check = "touch /tmp/verifying; sleep 3; test ! -e /app/late"
    check += f" && {{ {SERVER_IS_ALIVE}; }}" if server else ""
    write_task(tmp_path, "Serve.", check, "agent.timeout_sec = 30")
    model.script(
        priced(SERVER if server else call("shell", command="true")),
        priced(call("shell", command="until test -e /tmp/verifying; do sleep 0.1; done")),
        priced(call("shell", command="touch /app/late")),
    )
    result, logs = harbor_run(tmp_path, *write_config(tmp_path, model), MY_KEY=KEY)

    assert result["exception_info"]["exception_type"] == "AgentTimeoutError"
    assert result["verifier_result"]["rewards"] == {"reward": 1}
    assert result["agent_result"]["cost_usd"] == pytest.approx(0.004)
    assert len(json.loads((logs / "trajectory.json").read_text())["steps"]) == 4


def test_a_limit_leaves_the_work_to_be_graded(tmp_path, model):
    write_task(tmp_path, "Write.", "test -e /app/out")
    model.script(call("shell", command="touch out"))
    options = ["--model", "openai/m", "--base-url", model.url, "--agent-kwarg", "max_steps=1"]
    result, _ = harbor_run(tmp_path, *options, OPENAI_API_KEY=KEY)

    assert result["exception_info"] is None
    assert result["verifier_result"]["rewards"] == {"reward": 1}
    assert result["agent_result"]["cost_usd"] is None
    assert [each.path for each in model.requests] == ["/v1/responses"]


def test_a_refused_key_is_an_error_and_no_score(tmp_path, model):
    write_task(tmp_path, "Write.", "true")
    model.script(Fail(401))
    gateway = {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": model.url.removesuffix("/v1")}
    result, _ = harbor_run(tmp_path, "--model", "anthropic/m", **gateway)

    assert result["exception_info"]["exception_type"] == "AgentAuthenticationError"
    assert result["verifier_result"] is None
    assert (model.requests[0].path, model.requests[0].headers["x-api-key"]) == ("/v1/messages", KEY)
