import json
import os
import shutil

import pytest

from support.model_server import Reply, call
from support.skills import write_skill

SAVE = call(
    "skill", name="count", description="Count: lines", text="Run scripts/count.sh.", scripts=["count.sh"]
)


def user_messages(box):
    return [each["content"] for each in box.conversation() if each["role"] == "user"]


def outputs(session):
    return [each["output"] for each in session.all("tool_result")]


async def test_the_list_is_sent_at_the_start_and_changes_as_notices(box):
    skills = box.project / ".agents/skills"
    write_skill(skills, "release", "Tag it.")
    write_skill(skills, "manual", head="disable-model-invocation: true")
    broken = write_skill(skills, "broken", head='description: "a')
    loads = Reply(calls=[call("skill", name=name) for name in ("release", "manual", "broken", "nope")])
    session = await box.session(loads, "ok", "ok", "ok")
    await session.turn()
    first = box.model.requests[0].body
    assert first["messages"][1]["content"].endswith("<output>\n- release: About release\n</output>")
    assert "release" not in json.dumps([first["messages"][0], first["tools"]])
    wanted = (f"start at {skills}/release\n\nTag it.", "Only the user", "not valid YAML", "- release: About")
    for output, words in zip(outputs(session), wanted, strict=True):
        assert words in output

    await session.turn()
    shutil.rmtree(skills / "release")
    write_skill(skills, "lint")
    before = box.messages()
    await session.turn()
    assert box.messages()[: len(before)] == before
    assert "- lint: About lint\n- release: (This skill is gone.)" in user_messages(box)[-1]
    assert [each["names"] for each in session.all("skills_listed")] == [["release"], ["lint"]]
    [warning] = session.all("warning")
    assert warning["message"].startswith(f"{broken} is left out: its front matter is not valid YAML")


async def test_a_packages_skill_comes_with_a_touch_and_a_hidden_name_gets_a_prefix(box):
    write_skill(box.project / "packages/web/.claude/skills", "moor", "Tie it.")
    box.write("packages/web/a.ts", "")
    box.write(".claude/commands/plan.md", "---\nmodel: opus\n---\nPlan $ARGUMENTS my way.")
    load = call("skill", name="moor")
    session = await box.session(load, call("read_file", path="packages/web/a.ts"), load, "ok", "ok", "ok")
    await session.turn("/skill:plan it", expand=True)
    assert user_messages(box)[0] == "Plan it my way."
    assert "- moor: About moor" in user_messages(box)[-1]
    assert ("no skill named" in outputs(session)[0], outputs(session)[2][-7:]) == (True, "Tie it.")
    menu = (await session.call("commands"))["commands"]
    assert [each["name"] for each in menu[-2:]] == ["skill:plan", "moor"]
    await session.turn("/moor", expand=True)
    assert user_messages(box)[-1].endswith("Tie it.")
    assert [each["name"] for each in (await session.call("skills"))["skills"]] == ["plan", "moor"]
    listed = await session.rpc.call("skill/list", folder=str(box.project))
    assert listed["left_out"][0]["reason"].endswith("once a session works in packages/web")
    assert [each["text"].split()[0] for each in listed["notes"]] == ["`model`", "/plan"]


async def test_disallowed_tools_hold_for_the_turn_and_bind_a_subagent(box):
    write_skill(box.project / ".claude/skills", "audit", head="disallowed-tools: Write, Bash")
    box.write(".claude/agents/brief.md", "---\nmaxTurns: 2\n---\nBe brief.")
    write, shell = call("write_file", path="a", content="x"), call("shell", command="touch a")
    patch = call("apply_patch", patch="*** Begin Patch\n*** Add File: a\n+x\n*** End Patch")
    by_model = Reply(calls=[call("skill", name="audit"), write])
    delegate = call("delegate", task="write", role="brief")
    tools = ["skill", "write_file", "apply_patch", "shell", "delegate", "edit_file"]
    box.write("e", "old")
    edit = call("edit_file", path="e", old_string="old", new_string="new")
    steps = (by_model, patch, delegate, write, shell, "ok", shell, edit, "ok", write, "ok")
    session = await box.session(
        *steps, mode="full-access", tools=tools, checks=[{"name": "mine", "command": "true"}]
    )
    await session.send()
    await session.next("turn_ended")
    assert (await session.turn("/audit", expand=True, files=["e"]))["verdict"] == "verified"
    assert [each["status"] for each in session.all("tool_result")][:-1] == [
        "ok",
        "denied",
        "denied",
        "error",
        "denied",
    ]
    assert "from the skill audit" in outputs(session)[1]
    assert ("maxTurns: 2" in outputs(session)[3], "Denied: 2" in outputs(session)[3]) == (True, True)
    assert not (box.project / "a").exists()
    await session.turn()
    assert (box.project / "a").exists()


async def test_a_bare_session_and_a_denied_tool_get_no_list(box):
    write_skill(box.project / ".agents/skills", "release")
    bare = await box.session("ok", bare=True)
    await bare.turn()
    assert b"skill" not in box.model.requests[-1].raw
    assert (await bare.rpc.error("session/send", session_id=bare.id, text="/release", expand=True)).kind == (
        "unknown_command"
    )
    await (await box.session("ok", restrictions={"deny": ["skill"]})).turn()
    assert user_messages(box) == ["go"]


async def test_a_loaded_skill_stays_open_through_a_compaction_and_a_restart(own_box):
    box, folder = own_box, write_skill(own_box.home / "skills", "mine").parent
    (folder / "notes.md").write_text("the notes")
    (folder / "run.sh").write_text("echo it ran")
    (folder / ".env").write_text("A=1")
    (box.home.parent / "diary").write_text("hush")
    (folder / "link").symlink_to(box.home.parent / "diary")
    read = call("read_file", path=str(folder / "notes.md"))
    session = await box.session(read, call("skill", name="mine"), "ok", "summary", mode="sandbox-edit")
    assert (await session.turn())["stop_reason"] == "awaiting_human"
    await session.answer("deny")
    await session.stopped()
    await session.call("compact")
    await session.next("compacted")

    session = await box.restart(session)
    guarded = [call("read_file", path=str(folder / name)) for name in (".env", "link")]
    guarded.append(call("write_file", path=str(folder / "new"), content=""))
    box.model.script(read, call("shell", command=f"sh {folder}/run.sh"), *guarded, "ok")
    await session.send()
    for _ in guarded:
        assert (await session.stopped())["stop_reason"] == "awaiting_human"
        await session.answer("deny")
    assert (await session.stopped())["stop_reason"] == "done"
    assert ("the notes" in outputs(session)[2], "it ran" in outputs(session)[3]) == (True, True)
    [listing] = [text for text in user_messages(box) if "- mine: About mine" in text]
    assert "Load these again if you still need their text: mine." in listing


async def test_arguments_fill_a_fenced_command_but_not_its_awk_program(box):
    code = "```sh\ngh issue view {}\ngit log --oneline | awk '{{print $2}}'\n```"
    write_skill(box.project / ".agents/skills", "tally", code.format("$1"))
    session = await box.session("ok")
    await session.turn("/tally last week", expand=True)
    assert code.format("last") in user_messages(box)[-1]
    assert user_messages(box)[-1].endswith("ARGUMENTS: last week")


async def test_a_command_file_attaches_only_what_needs_no_approval_and_runs_nothing(box, user):
    box.write("notes.md", "the notes")
    box.write(".env", "hush")
    outside = box.write("../outside.md", "hush")
    head = "---\ndescription: Fix it\nargument-hint: [file]\nallowed-tools: Bash(touch:*)\n---\n"
    box.write(".claude/commands/git/fix.md", f"{head}Fix @$1, with @.env and @{outside}. Now: !`touch ran`")
    write_skill(user / ".claude/skills", "hidden", head="user-invocable: false")
    session = await box.session(call("shell", command="touch ran"))
    assert (await session.call("commands"))["commands"][3:] == [
        {"name": "git:fix", "description": "Fix it", "hint": "[file]"}
    ]
    for text, words in (("/hidden", "only for the model"), ("/git:fxi", "Did you mean /git:fix?")):
        assert (
            words
            in (
                await session.rpc.error("session/send", session_id=session.id, text=text, expand=True)
            ).message
        )
    assert (await session.turn("/fix notes.md", expand=True))["stop_reason"] == "awaiting_human"
    prompt = user_messages(box)[-1]
    assert prompt.startswith("Fix @notes.md, with")
    assert ("the notes" in prompt, "hush" in prompt, "run them first" in prompt) == (True, False, True)
    assert not (box.project / "ran").exists()


def test_the_command_line_lists_and_calls_a_linked_skill(box, user):
    real = write_skill(user / "dotfiles", "greet", "Greet $ARGUMENTS.").parent
    (real / "style.md").write_text("warmly")
    (user / ".agents/skills").mkdir(parents=True)
    (user / ".agents/skills/greet").symlink_to(real)
    write_skill(box.project / ".agents/skills", "greet")
    found = box.json("skills")
    assert [(each["name"], each["scope"]) for each in found["skills"]] == [("greet", "user")]
    assert "has its name" in found["left_out"][0]["reason"]
    box.model.script(call("read_file", path=str(real / "style.md")), "Hello.", "ok")
    assert "skills: greet" in box.cli("run", "/greet", "Ada").stderr
    assert user_messages(box)[-1].endswith("Greet Ada.")
    box.cli("run", stdin=b"/greet Ada")
    assert user_messages(box)[-1] == "/greet Ada"


async def test_a_skill_is_saved_only_as_a_person_saw_it_and_works_at_once(box):
    script, saved = box.write("count.sh", "#!/bin/sh\nwc -l\n"), box.project / ".agents/skills/count"
    box.configure('permissions.allow = ["skill", "edit(**)"]')
    session = await box.session(SAVE, SAVE, call("skill", name="count"), SAVE, "ok", mode="full-access")
    await session.turn()
    script.write_text("#!/bin/sh\nwc -w\n")
    await session.answer("allow")
    await session.stopped()
    assert (session.all("approval_resolved")[0]["decision"], saved.exists()) == ("stale", False)
    request = session.all("approval_requested")[1]
    assert request["scopes"] == [{"scope": "once", "rule": None}]
    for words in ("count/SKILL.md", "+Run scripts/count.sh.", "count/scripts/count.sh", "+wc -w"):
        assert words in request["preview"]["text"]
    await session.answer("allow")
    await session.stopped()
    assert outputs(session)[2].endswith("Run scripts/count.sh.")
    assert "exists already" in outputs(session)[3]
    assert os.access(saved / "scripts/count.sh", os.X_OK)
    assert (await session.call("commands"))["commands"][-1]["description"] == "Count: lines"
    await session.call("undo")
    assert not [path for path in saved.rglob("*") if path.is_file()]


@pytest.mark.parametrize(
    ("options", "arguments", "words"),
    [
        ({"mode": "read-only"}, {}, "read-only mode"),
        ({"restrictions": {"deny": ["edit(**/*.sh)"]}}, {}, "the deny rule edit(**/*.sh)"),
        ({"restrictions": {"deny": ["read(count.sh)"]}}, {}, "not a file that you may read"),
        ({"mode": "full-access"}, {"scripts": ["key.pem"]}, "not a file that you may read"),
        ({"env": {"MY_TOKEN": "q8Zr2LmXw4Tn"}}, {}, "would hold a secret"),
        ({}, {"name": "../../x"}, "small letters"),
    ],
)
async def test_what_is_not_saved(box, options, arguments, words):
    box.write("count.sh", "echo q8Zr2LmXw4Tn")
    box.write("key.pem", "hush")
    session = await box.session(call("skill", **SAVE.arguments | arguments), "ok", **options)
    assert (await session.turn())["stop_reason"] == "done"
    assert words in outputs(session)[0]
    assert not (box.project / ".agents").exists()


async def test_a_session_with_no_folder_saves_to_the_home(box, user):
    session = await box.session(
        call("skill", name="tidy", description="Tidy", text="Sweep."), "ok", folder=None
    )
    await session.turn()
    await session.answer("allow")
    await session.stopped()
    assert (box.home / "skills/tidy/SKILL.md").read_text().endswith("\nSweep.\n")


async def test_the_variables_that_move_the_other_agents_folders_are_followed(box, tmp_path):
    for folder, name in (("a", "one"), ("b", "two"), ("b", "three")):
        write_skill(tmp_path / folder / "skills", name)
    (tmp_path / "b/config.toml").write_text('[[skills.config]]\nname = "three"\nenabled = false')
    env = {"CLAUDE_CONFIG_DIR": str(tmp_path / "a"), "CODEX_HOME": str(tmp_path / "b")}
    session = await box.session("ok", env=box.env | env, tools=["skill"])
    await session.turn()
    listed = await session.rpc.call("skill/list", folder=str(box.project), env=env)
    assert (
        session.all("skills_listed")[0]["names"]
        == [each["name"] for each in listed["skills"]]
        == ["one", "two"]
    )
