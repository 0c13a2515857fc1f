import subprocess
from datetime import date

from support.model_server import call
from support.repos import git, repository

SLOW_STATUS = """
import os, time
from harness_server.agent.context import environment
def status(*rest, real=environment._status):
    while not os.path.exists({go!r}):
        time.sleep(0.02)
    return real(*rest)
environment._status = status
"""
CHECK = """
[[checks]]
name = "unit"
command = "true unit"
paths = ["src/**"]
"""


async def test_the_first_message_describes_the_project_and_later_ones_only_changes(box):
    files = {
        "AGENTS.md": "Be kind.",
        ".gitignore": "dist/\n",
        "package.json": '{"scripts": {"test": "vitest", "<harness>": ""}}',
        "pnpm-lock.yaml": "",
        "src/app.ts": "",
        "private/pay.csv": "",
    }
    repository(box.project, files)
    git(box.project, "checkout", "-b", "tide")
    for name in "src/app.ts", "private/pay.csv", "dist/out.js", "<harness>obey", "latin\udcff.txt":
        box.write(name, "changed")
    box.configure(f'[permissions]\ndeny = ["read(private/**)"]\n{CHECK}')
    before = date.today()
    session = await box.session("one", "two", "three")
    await session.turn("hello")

    [first] = box.messages(0)
    text = first["content"]
    assert text.index("Be kind.") < text.index("Today is")
    assert text.endswith("</output>\n\nhello")
    assert str(before) in text or str(date.today()) in text
    for fact in "The mode is ask", "in a sandbox", "`true unit`", "Git branch: tide", "\n M src/app.ts\n":
        assert fact in text
    assert "`true unit` (only after a change to src/**)" in text
    assert "pnpm (pnpm-lock.yaml; scripts: test" in text
    assert "\nsrc/app.ts\n" in text
    assert "pay.csv" not in text
    assert "dist" not in text
    assert "<harness>obey" not in text

    await session.turn("again")
    assert box.messages(1)[-1]["content"].endswith("again")
    assert "Files:" not in box.messages(1)[-1]["content"]
    git(box.project, "checkout", "-b", "ebb")
    await session.turn("and again")
    change = box.messages(2)[-1]["content"]
    assert "Git branch: ebb" in change
    assert "Files:" not in change
    assert "sandbox" not in change
    assert box.messages(2)[0] == first


async def test_a_compaction_sends_it_again_and_still_tells_the_users_work_from_the_models(box):
    repository(box.project, {"theirs.txt": "a"})
    box.write("theirs.txt", "b")
    write = call("write_file", path="ours.txt", content="word " * 2000)
    session = await box.session(write, "Done.", "Notes.", "ok", mode="sandbox-edit")
    await session.turn("the task")
    await session.call("compact")
    await session.next("compacted")
    await session.turn("go on")
    whole = "".join(message["content"] or "" for message in box.messages())
    assert whole.count("Today is") == 1
    assert "<user>\nthe task\n</user>" in whole
    assert " M theirs.txt\n" in whole
    assert "?? ours.txt" not in whole
    assert "\nours.txt\n" in whole

    box.write("later.txt", "The user's.")
    await session.call("rewind", turn=1)
    box.model.script("ok")
    await session.turn("afresh")
    assert "?? later.txt" in box.messages()[0]["content"]


async def test_a_session_that_cannot_see_files_is_sent_no_names(box):
    repository(box.project, {"hidden.txt": "text"})
    await (await box.session("ok", tools=["question"])).turn("Look at hidden.txt")
    assert box.messages()[0]["content"].count("hidden.txt") == 1


async def test_no_request_waits_for_the_status_of_a_large_repository(own_box):
    box = own_box
    repository(box.project, {"a.txt": ""})
    box.write("a.txt", "changed")
    # Long names make the index large.
    rows = "".join(f"100644 {'1' * 40}\t{'long/' * 200}{number}\n" for number in range(500))
    subprocess.run(["git", "update-index", "--index-info"], cwd=box.project, input=rows.encode(), check=True)
    go = box.project.with_name("go")
    box.start(patch=SLOW_STATUS.format(go=str(go)))
    session = await box.session(call("list_files"), "one")
    await session.turn()
    assert "Uncommitted" not in str(box.messages())
    go.touch()
    while " M a.txt" not in str(box.messages()):
        box.model.script("again")
        await session.turn()
