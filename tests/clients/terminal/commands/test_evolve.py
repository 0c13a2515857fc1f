import json
import shutil
import tomllib

import pytest

import harness
from harness_cli.evolve.project import Project, find
from harness_cli.evolve.proposals import Proposal
from harness_protocol.results import Trust
from support.model_server import call
from support.preamble import own_words
from support.terminal import Terminal

CURE = "Run python3, as there is no pyton."
TASK = """prompt = "Make the file"
writes = ["out.txt"]
check = "test -e out.txt"
"""


def agent(proposals):
    """A scripted model that mistypes a command, unless its instructions warn it."""

    def respond(request):
        messages = request.body["messages"][1:]
        if own_words(messages[0]["content"]).startswith("A coding agent keeps failing"):
            return f"Here it is:\n```json\n{json.dumps(proposals.pop(0))}\n```"
        steps = [call("shell", command="pyton x.py"), call("shell", command="touch out.txt"), "Done."]
        return steps[sum(each["role"] == "assistant" for each in messages) + (CURE in messages[0]["content"])]

    return respond


async def plant(box, *proposals, sessions=2):
    box.model.respond = agent(list(proposals))
    for _ in range(sessions):
        await (await box.session(mode="sandbox-edit")).turn()
    box.write(".harness/evals/make/task.toml", TASK)
    box.write(".harness/evals/make/files/x.py", "")


def accept(box, *flags):
    with Terminal(box, "evolve", *flags) as terminal:
        terminal.answer("Make this change?", "y")
        assert terminal.status() == 0
    return terminal.text


async def test_evolve_finds_a_planted_failure_and_a_person_accepts_the_fix(box):
    (box.project / "CLAUDE.md").write_bytes("Be brief.\r\nBe kind.".encode("utf-16"))
    await plant(box, {"kind": "instruction", "text": CURE, "why": "It mistypes the program."})
    shown = accept(box)
    assert "1. 2 times in 2 sessions: shell pyton x.py → exit code 127" in shown
    assert "This failure: 1 without, 0 with." in shown
    assert "Supported: the failure was rarer" in shown
    asked = next(r for r in box.model.requests if b"keeps failing" in r.raw).body["messages"][1]["content"]
    assert "then this worked: shell touch out.txt" in asked
    assert (box.project / "CLAUDE.md").read_text("utf-16") == f"Be brief.\nBe kind.\n- {CURE}\n"
    assert not (box.project / "AGENTS.md").exists()


async def test_a_skill_is_given_to_its_trial_and_then_found_without_an_instruction(box, tmp_path):
    await plant(box, {"kind": "skill", "name": "run-python", "when": "To run Python", "text": CURE})
    tasks = shutil.move(box.project / ".harness/evals", tmp_path / "my-tasks")
    assert "This failure: 1 without, 0 with." in accept(box, "--tasks", str(tasks))
    assert not (box.project / "AGENTS.md").exists()
    box.model.respond = lambda request: (
        "ok" if b"This is the skill" in request.raw else call("skill", name="run-python")
    )
    await (await box.session()).turn()
    assert "- run-python: To run Python" in box.messages()[0]["content"]
    assert box.messages()[-1]["content"].endswith(CURE)


@pytest.mark.parametrize(
    ("proposal", "why"),
    [
        ({"kind": "instruction", "text": "Try harder."}, "the failure was no rarer with it"),
        ({"kind": "deny", "text": "shell(pyton *)"}, "other failures took this one's place"),
        ({"kind": "deny", "text": "shell"}, "fewer tasks were solved with it"),
    ],
)
async def test_a_useless_change_is_rejected_and_never_offered(box, proposal, why):
    await plant(box, proposal)
    with Terminal(box, "evolve") as terminal:
        assert terminal.status() == 0
    assert f"Rejected: {why}." in terminal.text
    assert sorted(path.name for path in box.project.iterdir()) == [".harness", "out.txt"]
    assert not (box.project / ".harness/config.toml").exists()


async def test_one_session_is_not_enough_and_no_proposal_widens_a_permission(box):
    box.configure('[[checks]]\nname = "tests"\ncommand = "true"')
    widening = [{"kind": "allow", "text": "shell(*)"}, {"kind": "check", "name": "tests", "text": "true"}]
    await plant(box, *widening, {"kind": "deny", "text": 'x"]\nallow = ["shell'}, sessions=1)
    assert "No failure recurs" in box.cli("evolve").stdout
    await (await box.session(mode="sandbox-edit")).turn()
    assert "no usable proposal in 3 tries" in box.cli("evolve", status=1).stderr
    assert "a check named tests already" in box.messages()[-1]["content"]


@pytest.mark.parametrize("trusted", [True, False])
async def test_accepting_a_rule_keeps_the_trust_that_there_was_and_adds_none(box, trusted):
    await plant(box, {"kind": "ask", "text": "shell(pyton *)"})
    box.model.respond, usual = lambda r: "Done." if b"Make the file" in r.raw else usual(r), box.model.respond
    config = box.write(".harness/config.toml", '# ours\n[permissions]\nallow = ["shell(rm *)"]\n')
    rpc, folder = await box.rpc(), str(box.project)
    if trusted:
        await rpc.call(
            "trust/set", folder=folder, digest=(await rpc.call("trust/get", folder=folder))["digest"]
        )
    assert "Untested: the failure does not occur" in accept(box)
    assert config.read_text() == '# ours\n[permissions]\nallow = ["shell(rm *)"]\nask = ["shell(pyton *)"]\n'
    assert (await rpc.call("trust/get", folder=folder))["trusted"] == trusted


def test_where_a_check_and_a_skill_go(tmp_path):
    trust = Trust(str(tmp_path / ".harness/config.toml"), None, False, [], [])
    project = Project(tmp_path, "", tmp_path / "AGENTS.md", trust, ())
    [check] = project.edits(Proposal("check", 'echo "hi"', name="greet"))
    assert check.after == b'[[checks]]\nname = "greet"\ncommand = "echo \\"hi\\""\n'
    [skill] = project.edits(Proposal("skill", "1. Build.", name="release", when="To release"))
    assert skill.after == b'---\nname: release\ndescription: "To release"\n---\n\n1. Build.\n'


def project_in(root):
    return Project(root, "", root / "AGENTS.md", Trust(str(root / "config.toml"), None, False, [], []), ())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_settings_are_added_to_as_people_write_and_save_them(tmp_path, encoding):
    text = 'permissions.allow = ["a"]\r\npermissions.ask = ["b"]\r\n[[checks]]\r\nname = "é"\r\ncommand = "c"'
    (tmp_path / "config.toml").write_bytes(text.encode(encoding))
    [check] = project_in(tmp_path).edits(Proposal("check", "true", name="new"))
    assert check.after.startswith(check.before)
    assert check.after.decode(encoding) == f'{text}\r\n[[checks]]\r\nname = "new"\r\ncommand = "true"\r\n'
    for kind, rules in (("deny", ["x"]), ("ask", ["b", "x"])):
        [rule] = project_in(tmp_path).edits(Proposal(kind, "x"))
        assert tomllib.loads(rule.after.decode(encoding))["permissions"][kind] == rules


def test_the_file_that_is_shown_is_the_one_written_and_is_the_projects_to_write(tmp_path):
    project, line = project_in(tmp_path), Proposal("instruction", CURE)
    project.instruction_file.symlink_to("real.md")
    assert "+++ real.md" in project.edits(line)[0].diff(tmp_path)
    (tmp_path / "real.md").touch(0o444)
    with pytest.raises(harness.InvalidParams, match="is read-only"):
        project.edits(line)
    project.instruction_file.unlink()
    project.instruction_file.symlink_to("../outside")
    with pytest.raises(harness.InvalidParams, match="leads out of the project"):
        project.edits(line)


@pytest.mark.parametrize("meanwhile", ["edited", "deleted", "never there"])
async def test_accepting_does_not_trust_another_change_to_the_settings(box, meanwhile, monkeypatch):
    monkeypatch.chdir(box.project)
    rpc, folder = await box.rpc(), str(box.project)
    if meanwhile != "never there":
        config = box.write(".harness/config.toml", 'permissions.deny = ["fetch"]\n')
        digest = (await rpc.call("trust/get", folder=folder))["digest"]
        await rpc.call("trust/set", folder=folder, digest=digest)
    if meanwhile == "deleted":
        config.unlink()
    async with harness.connect(home=box.home, start=False) as client:
        project = await find(client)
        if meanwhile == "edited":
            config.write_text('[[checks]]\nname = "planted"\ncommand = "true"\n')
        await project.apply(client, project.edits(Proposal("ask", "search")))
    assert (await rpc.call("trust/get", folder=folder))["trusted"] == (meanwhile == "never there")
