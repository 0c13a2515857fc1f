import pytest

from harness_server.instructions import roles
from harness_server.instructions.place import Place
from harness_server.sessions.subagents.spawn import _with_editors_for
from support.model_server import call
from support.subagents import child_of, outputs

TESTER = """---
name: tester
description: Use when: tests must run
tools: Read, Bash
disallowedTools: Bash(touch:*)
model: {model}
color: blue
---
You run the tests.
"""


def tools_of(request):
    return {tool["function"]["name"]: tool["function"]["description"] for tool in request["tools"]}


@pytest.mark.parametrize(
    ("named", "encoding", "used"),
    [("test/small", "utf-8-sig", "small"), ("sonnet", "utf-16", "m"), ("openai/elsewhere", "utf-8", "m")],
)
async def test_a_role_sets_the_prompt_the_tools_and_the_model(box, scripts, named, encoding, used):
    text = TESTER.format(model=named).replace("\n", "\r\n")
    box.write(".claude/agents/any.md", "").write_bytes(text.encode(encoding))
    scripts("go", call("delegate", task="test it", role="tester"), "done")
    scripts("test it", call("write_file", path="a", content=""), call("shell", command="touch a"), "passed")
    parent = await box.session(mode="full-access")
    await parent.send()
    child = await child_of(parent)
    await parent.next("turn_ended")

    assert tools_of(scripts.requests("go")[0])["delegate"].endswith("\nrole tester: Use when: tests must run")
    request = scripts.requests("test it")[0]
    assert (request["model"], list(tools_of(request))) == (used, ["read_file", "shell", "job"])
    assert "You run the tests." in request["messages"][1]["content"]
    assert child.events[0]["role"] == "tester"
    assert "no tool named 'write_file'" in outputs(child)[0][1]
    assert "the deny rule shell(touch *)" in outputs(child)[1][1]


def test_a_subagent_edits_with_the_tools_that_its_role_and_model_allow(tmp_path):
    both, patch = ["edit_file", "write_file"], ["apply_patch"]
    for field, parents, model, expected in [
        ("tools: Edit, Write", patch, None, patch),
        ("tools: Edit", patch, None, ["edit_file"]),
        ("tools: Read", patch, None, []),
        ("tools: apply_patch", both, None, patch),
        ("disallowedTools: Write", patch, None, ["edit_file"]),
        ("disallowedTools: Edit", [*patch, "edit_notebook"], None, ["write_file"]),
        ("color: red", patch, "test/small", both),
        ("color: red", both, "test/gpt-5", patch),
        ("color: red", ["edit_file"], "test/gpt-5", ["edit_file"]),
    ]:
        (path := tmp_path / "role.md").write_text(f"---\n{field}\n---\nWork.")
        role = roles._role(*roles._read(path, None), path, None)
        assert list(filter(role.allows, _with_editors_for(parents, role, model))) == expected, field


@pytest.mark.parametrize("role", ["explorer", "reviewer"])
async def test_the_built_in_roles_are_read_only_in_every_mode(box, scripts, role):
    scripts("go", call("delegate", task="look", role=role), "done")
    scripts("look", call("shell", command="touch made"), "seen")
    parent = await box.session(mode="full-access", checks=[{"name": "unit", "command": "make unit"}])
    await parent.send()
    child = await child_of(parent)
    await parent.next("turn_ended")

    # Only a reviewer's commands can write, to an overlay.
    assert outputs(child)[0][0] == ("ok" if role == "reviewer" else "error")
    assert ("- unit: make unit" in str(scripts.requests("look")[0])) == (role == "reviewer")
    assert not (box.project / "made").exists()
    refusal = await child.rpc.error("session/configure", session_id=child.id, mode="full-access")
    assert "read-only, and stays so" in refusal.message


async def test_an_invalid_role_file_is_reported_and_a_denied_one_is_not_read(box, scripts, tmp_path):
    box.configure('[permissions]\ndeny = ["read(.agents/agents/closed.md)"]')
    box.write(".agents/agents/closed.md", "A prompt.")
    box.write(".agents/agents/broken.md", "---\ntools: [a\n---\nA prompt.")
    (tmp_path / "private.md").write_text("Not the project's.")
    (box.project / ".agents/agents/linked.md").symlink_to(tmp_path / "private.md")
    scripts("go", call("delegate", task="look", role="closed"), "done")
    parent = await box.session()
    await parent.turn()

    broken, linked = (warning["message"] for warning in parent.all("warning"))
    assert "broken.md is left out: its front matter is not valid YAML" in broken
    assert "linked.md is left out: it is a link" in linked
    assert "A rule keeps the file" in outputs(parent)[0][1]


@pytest.mark.parametrize(
    ("limit", "read_only", "has_shell"),
    [
        ("mode: Read only", True, True),
        ("permission-mode: Plan", True, True),
        ("mode: subagent", False, True),
        ("disallowed-tools: bash", False, False),
        ("allowed-tools: Read", False, False),
        ("Tools: read, bash", False, True),
        ("readonly: true", True, True),
        ("permissionMode: acceptEdits\nmodel: sonnet\nskills: a", False, True),
        ("disallowedTools: [Shell, WebSearch, mcp__files]", False, False),
        ("disallowedTools: Bash(*)", False, False),
        ("disallowedTools: Bash, TaskCreate, SendMessage, EnterWorktree", False, False),
        ("tools: Read, Bash(*), Task(explorer)", False, True),
    ],
)
def test_a_limit_is_enforced_however_it_is_spelled(tmp_path, limit, read_only, has_shell):
    (tmp_path / "agents").mkdir()
    (tmp_path / "agents/mine.md").write_text(f"---\n{limit}\n---\nA prompt.")
    role = roles.load_roles(Place(None, None, tmp_path, tmp_path))[0]["mine"]
    assert (role.read_only, role.allows("shell"), role.allows("read_file")) == (read_only, has_shell, True)


@pytest.mark.parametrize(
    ("head", "advice"),
    [
        ("tools: Read, Bash(pytest:*)", "cannot narrow a tool to Bash(pytest:*). Write Bash"),
        ("tools:\n  - Edit(docs/**)", "Write Edit"),
        ("tools: '*, !Bash'", "stray !"),
        ("tools: Read\nallowed-tools: Grep", "Keep `tools`"),
        ("tool: Read", "The nearest is `tools`"),
        ("disalowedTools: Bash", "The nearest is `disallowedTools`"),
        ("disallowedTools: Bash\ndisallowedTools: Edit", "`disallowedTools` twice"),
        ("disallowedTools: Wirte", "The nearest is write_file"),
        ("disallowedTools: rm", "Write Bash(rm *)"),
        ("disallowedTools: send_invoice", "write tool(send_invoice)"),
        ("disallowedTools: Bash(rm|mv)", "one rule each"),
        ("disallowedTools: Bash(rm *", "stray ("),
        ("mode: read-olny", "can only be `read-only`"),
        ("mode: ask", "can only be `read-only`"),
        ("permissionMode: planning", "can only be `read-only`"),
        ("permisionMode: plan", "The nearest is `permissionMode`"),
        ("permission:\n  edit: deny", "Use `disallowedTools`"),
        ("isolation: work-trees", "can only be `worktree`"),
        ("maxTurns: few", "a whole number"),
        ("hooks:\n  PreToolUse:\n    - matcher: Bash", "[[hooks]]"),
    ],
)
def test_a_role_with_an_unenforceable_limit_is_left_out_and_no_wider_one_replaces_it(tmp_path, head, advice):
    home, root = tmp_path / "home", tmp_path.resolve() / "project"
    for folder in (home / "agents", root / ".claude/agents"):
        folder.mkdir(parents=True)
    (home / "agents/mine.md").write_text("It has every tool.")
    (root / ".claude/agents/any.md").write_text(f"---\nname: mine\n{head}\n---\nA prompt.")
    found, [warning] = roles.load_roles(Place(root, root, home, home))
    assert "mine" not in found
    assert advice in warning


@pytest.mark.parametrize("text", ["# Mine\n---\ntools: Read\n---\nA prompt.", '+++\nmode = "plan"\n+++\nGo.'])
def test_limits_outside_front_matter_are_not_taken_for_the_prompt(tmp_path, text):
    (tmp_path / "agents").mkdir()
    (tmp_path / "agents/mine.md").write_text(text)
    found, [warning] = roles.load_roles(Place(None, None, tmp_path, tmp_path))
    assert ("mine" in found, "must be in front matter" in warning) == (False, True)


async def test_a_malformed_or_misleading_role_file_is_reported(box, scripts):
    box.write(".claude/agents/open.md", "---\nmode: read-only\nA prompt.")
    box.write(".claude/agents/reviewer.md", "---\ndescription: Ours\ntools: All tools\n---\nA prompt.")
    scripts("go", call("delegate", task="look", role="reviewer"), "done")
    parent = await box.session()
    await parent.turn()

    assert "open.md is left out: its front matter has no end" in parent.all("warning")[0]["message"]
    assert tools_of(scripts.requests("go")[0])["delegate"].endswith(
        "role reviewer (not read-only here): Ours"
    )
    assert "names no tool of this session's: All, tools" in outputs(parent)[0][1]
