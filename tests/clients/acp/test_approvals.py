"""An editor may show only a call's title and one option of each kind, as CodeCompanion does."""

from pathlib import Path

import pytest
from acp import RequestError

from support.acp_editor import open_editor
from support.model_server import call
from support.repos import git, identify, repository, write

COMMAND = "\n".join([*(f"echo 'step {number} of a long script'" for number in range(13)), "touch the_end"])
WRITE = call("write_file", path="new.txt", content="text\n")


async def test_the_whole_command_is_in_the_title_and_in_the_conversation(editor):
    await editor.new(call("shell", command=COMMAND), "Done.")
    turn = editor.start()
    question = await editor.questions.get()
    assert question.call.title.startswith(f"{COMMAND}\n# ")
    assert "sandbox" in question.call.title
    assert COMMAND in editor.text()
    question.choose("deny")
    await turn


async def test_a_diff_that_has_no_file_view_is_in_the_conversation(editor):
    await editor.new(call("write_file", path="new.txt", content="hid\u200bden\n"), "Done.")
    turn = editor.start()
    question = await editor.questions.get()
    assert "+hid\\u200bden" in editor.text()
    question.choose("deny")
    await turn


async def test_always_is_the_narrowest_scope_and_the_title_names_its_rule(box, editor):
    await editor.new(WRITE, "Done.")
    turn = editor.start()
    question = await editor.questions.get()
    by_kind = {option.kind: option.option_id for option in question.options}
    assert list(by_kind.values()) == ["once", "session", "deny"]
    assert "edit(**) for this session" in question.call.title
    question.choose(by_kind["allow_always"])
    await turn
    grants = (await (await box.rpc()).call("grant/list"))["grants"]
    assert [each["scope"] for each in grants if each["root"] == str(box.project)] == ["session"]


async def test_zed_gets_every_option(box):
    ask = call("question", text="Which?", choices=["2", "4"])
    async with open_editor(box, name="zed") as editor:
        await editor.new(ask, ask, WRITE, "Done.")
        turn = editor.start()
        question = await editor.questions.get()
        assert [option.name for option in question.options] == [
            "2",
            "4",
            "Answer in my own words",
            "You decide",
            "Do not answer",
        ]
        question.choose("1")
        (await editor.questions.get()).choose("own_words")
        await turn
        assert box.messages()[-1]["content"] == "The user answered: 4"
        turn = editor.start("2")
        question = await editor.questions.get()
        assert box.messages()[-1]["content"] == "The user answered: 2"
        assert [option.option_id for option in question.options] == ["once", "session", "project", "deny"]
        question.choose("deny")
        await turn


@pytest.fixture
async def worktree_editor(box):
    repository(box.project, {"a": "one\n"})
    async with open_editor(box, "--worktree") as opened:
        yield opened


async def test_a_discard_asks_and_neither_it_nor_an_accept_takes_a_later_file(box, worktree_editor):
    editor = worktree_editor
    await editor.new(call("read_file", path="a"), "Read.")
    await editor.prompt()
    tree = Path((await (await editor.beside()).call("get"))["worktree"])
    assert editor.updates("tool_call")[0]["locations"] == [{"path": str(tree / "a")}]
    write(tree, {"work": "mine"})

    async def discard(answer, saved=None):
        command = editor.start("/worktree discard")
        question = await editor.questions.get()
        assert "work" in question.call.title
        write(tree, saved or {})
        question.choose(answer)
        await command

    await discard("no")
    await editor.prompt("/worktree diff")
    with pytest.raises(RequestError, match="changed after its diff was shown"):
        await discard("yes", saved={"later": "too"})
    with pytest.raises(RequestError, match="changed after its diff was shown"):
        await editor.prompt("/worktree accept")
    await discard("yes")
    assert not tree.exists()
    await editor.prompt("/worktree restore")
    await editor.prompt("/worktree accept")
    assert (box.project / "later").read_text() == "too"

    identify(box.project)
    write(tree, {"last": "one"})
    command = editor.start("/worktree branch mine Save it")
    (await editor.questions.get()).choose("yes")
    await command
    assert git(box.project, "show", "--name-only", "--format=%s", "mine") == "Save it\n\nlast\n"
    git(box.project, "init", "-q", "--bare", remote := box.project.parent / "remote.git")
    git(box.project, "remote", "add", "origin", remote)
    for answer, pushed in (("no", ""), ("yes", "  mine\n")):
        command = editor.start("/push")
        (await editor.questions.get()).choose(answer)
        await command
        assert git(remote, "branch") == pushed
    (tree / "last").unlink()


async def test_plan_mode_offers_sandbox_edit_and_a_folder_can_be_added(box, editor):
    (lib := box.project.parent / "lib").mkdir()
    await editor.new(
        call("plan", steps=["Write it"]), call("write_file", path=f"{lib}/a", content="x"), "Done."
    )
    await editor.start("/add-dir ../lib")
    await editor.agent.set_session_mode(session_id=editor.session_id, mode_id="plan")
    turn = editor.start()
    question = await editor.questions.get()
    assert [option.option_id for option in question.options] == ["once", "sandbox-edit", "deny"]
    question.choose("sandbox-edit")
    await turn
    assert (lib / "a").exists()
    assert "Added the folder" in editor.text()
