import asyncio
import shutil
from pathlib import Path

import pytest

from support.box import eventually
from support.model_server import call
from support.repos import LINES, contents, git, git_state, replace, repository, write
from support.rpc import RpcError


def sh(command):
    return call("shell", command=command)


def put(path, content="new\n"):
    return call("write_file", path=str(path), content=content)


async def tree(session, method, **params):
    return await session.rpc.call(f"worktree/{method}", session_id=session.id, **params)


async def path_of(session):
    return Path((await session.call("get"))["worktree"])


def statuses(session):
    return [result["status"] for result in session.all("tool_result")]


async def test_a_sub_folders_changes_wait_until_they_are_accepted(repo):
    before, folder = contents(repo.project), str(repo.project / "src")
    steps = put("c"), put("notes.local.txt"), sh("echo more >> b"), "done", "ok"
    session = await repo.session(*steps, worktree=True, folder=folder, mode="sandbox-edit")
    await session.turn()
    assert contents(repo.project) == before
    (listed,) = (await session.rpc.call("session/list", folder=folder))["sessions"]
    assert Path(listed["worktree"]).parent == repo.home / "worktrees"
    shown = await tree(session, "diff")
    assert shown["paths"] == ["src/b", "src/c", "src/notes.local.txt"]
    assert "+more" in shown["diff"]

    write(await path_of(session), {"src/c": "newer\n"})
    with pytest.raises(RpcError, match="changed after its diff was shown"):
        await tree(session, "accept", version=shown["version"])
    assert (await tree(session, "accept"))["paths"] == shown["paths"]
    assert [(repo.project / "src" / name).read_text() for name in "bc"] == ["b\nmore\n", "newer\n"]
    assert (await tree(session, "accept"))["seq"] is None
    await session.turn()
    assert "accepted your changes" in str(repo.messages())


async def test_the_sandbox_has_git_but_cannot_write_the_project(repo):
    repo.configure(f'sandbox.writable = ["{repo.project.parent}"]\nsandbox.hidden = ["{repo.project}/src/b"]')
    before = contents(repo.project), git_state(repo.project)
    commit = "git -c user.name=t -c user.email=t@example.com commit -qm work a"
    steps = [
        sh(f"echo x >> a && git status --short a && git diff a && {commit}"),
        sh(f"echo x >> {repo.project}/a"),
        sh("git branch mine"),
        sh(f"git -C {repo.project} rm -q --cached a"),
        sh("grep b src/*"),
        put(repo.project / "other"),
    ]
    session = await repo.session(*steps, "done", worktree=True, mode="sandbox-edit")
    await session.send()
    while (await session.stopped())["type"] == "turn_paused":
        await session.answer("allow")
    assert statuses(session) == ["ok", "error", "error", "error", "error", "denied"]
    assert " M a\n" in session.all("tool_result")[0]["output"]
    assert (contents(repo.project), git_state(repo.project)) == before
    assert "git branch NAME" in (await tree(session, "discard"))["message"]


async def test_what_applies_in_the_project_applies_in_its_worktree(repo):
    repo.configure(f'permissions.deny = ["read({repo.project}/absolute/**)"]')
    settings = """
        permissions = {allow = ["edit(docs/**)"], deny = ["read(private/**)"]}
        checks = [{name = "here", command = "test -f docs/new"}]
        hooks = [{event = "PreToolUse", matcher = "Write", command = "sh .harness/guard"}]
    """
    files = {"private/x": "x", "absolute/x": "x", "CLAUDE.local.md": "Speak in rhyme."}
    write(repo.project, files | {".harness/config.toml": settings, ".harness/guard": "exit 0"})
    rpc, folder = await repo.rpc(), str(repo.project)
    digest = (await rpc.call("trust/get", folder=folder))["digest"]
    await rpc.call("trust/set", folder=folder, digest=digest)
    await rpc.call("memory/set", folder=folder, name="ports", text="The server is on 9911.")
    reads = [call("read_file", path=name) for name in ("private/x", "absolute/x", f"{folder}/private/x")]
    session = await repo.session(*reads, put("docs/new"), put("elsewhere"), "done", worktree=True)
    assert (await session.turn())["stop_reason"] == "awaiting_human"
    await session.answer("allow", scope="project")
    assert (await session.stopped())["verdict"] == "verified"
    assert statuses(session) == ["denied", "denied", "denied", "ok", "ok"]
    assert "Speak in rhyme." in str(repo.messages(0))
    assert "9911" in str(repo.messages(0))
    (grant,) = (await rpc.call("grant/list"))["grants"]
    assert grant["root"] == folder
    second = await repo.session(put("granted"), "done", worktree=True, checks=[])
    assert (await second.turn())["stop_reason"] == "done"
    await rpc.call("grant/revoke", grant_id=grant["grant_id"])


async def test_the_last_session_of_a_worktree_is_not_deleted_with_its_work(repo):
    session = await repo.session(put("c"), "done", worktree=True, mode="sandbox-edit")
    await session.turn()
    path, fork = await path_of(session), (await session.call("fork"))["session_id"]
    await session.rpc.call("session/delete", session_id=fork)
    with pytest.raises(RpcError, match="1 file that are not accepted"):
        await session.call("delete")
    await tree(session, "accept")
    await session.call("delete")
    assert not path.exists()
    assert len(git(repo.project, "worktree", "list").splitlines()) == 1


async def test_pruning_spares_work_that_was_not_accepted(own_box):
    box = own_box
    repository(box.project, {"a": "a"})
    kept, pruned = await box.session(worktree=True), await box.session(worktree=True)
    paths = await path_of(kept), await path_of(pruned)
    write(paths[0], {"a": "work"})
    box.stop()
    box.configure("retention.days = 1")
    later = "import harness_server.store.records as r; n = r.now; r.now = lambda plus=0: n(plus + 2 * 86400)"
    box.start(prelude=later)
    await eventually(lambda: (box.state / "daemon.log").read_text().count('pruned"') == 2)
    rpc = await box.rpc()
    assert [info["session_id"] for info in (await rpc.call("session/list"))["sessions"]] == [kept.id]
    assert not paths[1].exists()
    assert (await rpc.call("worktree/accept", session_id=kept.id))["paths"] == ["a"]


async def test_a_worktree_that_was_removed_is_made_again(repo):
    session = await repo.session(put("c"), call("read_file", path="later"), "done", worktree=True)
    await session.turn()
    shutil.rmtree(await path_of(session))
    with pytest.raises(RpcError, match="has been removed"):
        await tree(session, "accept")
    with pytest.raises(RpcError, match="its worktree is gone"):
        await session.answer("allow")
    assert (await session.call("commands"))["commands"]
    await session.stopped()
    repo.write("later", "written since")
    await session.turn()
    assert session.all("worktree_changed")[0]["action"] == "renewed"
    assert "written since" in session.all("tool_result")[-1]["output"]
    assert len(git(repo.project, "worktree", "list").splitlines()) == 2


async def test_a_session_without_a_worktree_says_so(box):
    with pytest.raises(RpcError, match="not in a git repository"):
        await box.session(worktree=True)
    with pytest.raises(RpcError, match="has no worktree"):
        await tree(await box.session(), "accept")


async def test_the_command_line(repo):
    repo.model.script(sh("sed -i.bak 's/line 3/theirs/' a; rm a.bak"), "done")

    async def cli(*args, **options):
        return await asyncio.to_thread(repo.cli, *args, **options)

    assert "changes to 1 file" in (await cli("run", "--worktree", "--mode", "full-access", "go")).stderr
    replace(repo.project / "a", "line 3", "ours")
    shown = await cli("worktree", "diff")
    assert "+theirs\n" in shown.stdout
    assert "Would conflict: a: both changed it" in shown.stderr
    assert "harness worktree update" in (await cli("worktree", "accept", status=1)).stderr
    assert "add --yes" in (await cli("worktree", "discard", status=1)).stderr
    repo.write("a", LINES)
    assert (await cli("worktree", "accept")).stdout == "a\n"
    assert (repo.project / "a").read_text() == LINES.replace("line 3", "theirs")
    session_id = (await (await repo.rpc()).call("session/list"))["sessions"][0]["session_id"]
    assert "has a discarded worktree" in (await cli("worktree", "restore", status=1)).stderr
    assert f"harness worktree restore {session_id[:8]}" in (await cli("worktree", "discard", "--yes")).stderr
    assert "Restored" in (await cli("worktree", "restore")).stderr
    assert "nothing to restore" in (await cli("worktree", "restore", session_id, status=1)).stderr


async def test_a_discard_spares_what_was_not_shown_and_can_be_taken_back(repo):
    session = await repo.session("done", "done", worktree=True)
    path, shown = await path_of(session), await tree(session, "diff")
    write(path, {"saved": "since", "ignored.local.txt": "too"})
    work = contents(path)
    with pytest.raises(RpcError, match="changed after its diff was shown"):
        await tree(session, "discard", version=shown["version"])
    await tree(session, "discard")
    assert (await tree(session, "diff"))["restorable_until"]
    await session.turn()
    assert not (path / "saved").exists()
    await tree(session, "restore")
    assert contents(path) == work
    await session.turn()
    assert "restored a worktree" in str(repo.messages())
    assert (await tree(session, "accept"))["paths"] == ["saved"]


async def test_deleting_a_session_keeps_its_worktrees_ignored_files_for_a_while(repo):
    repo.write(".gitignore", "out.db")
    session = await repo.session(sh("echo rows > out.db"), "done", worktree=True, mode="sandbox-edit")
    await session.turn()
    await session.call("delete")
    assert "rows\n" in [path.read_text() for path in repo.home.glob("worktrees/discarded/*/files/out.db")]


async def test_no_approval_waits_in_a_worktree_that_has_gone_and_each_says_why(repo):
    session = await repo.session(put("c"), put("d"), put("e"), worktree=True)
    rpc, ids = session.rpc, []

    async def ask():
        await session.turn()
        ids.append(session.all("approval_requested")[-1]["approval_id"])
        assert (await rpc.call("approval/get", approval_id=ids[-1]))["resolution"] is None
        write(await path_of(session), {"kept": "x"})

    for method in ("discard", "restore"):
        await ask()
        await tree(session, method)
        assert (await session.next("turn_ended"))["stop_reason"] == "cancelled"
    await ask()
    shutil.rmtree(await path_of(session))
    with pytest.raises(RpcError, match="cancelled, as its worktree is gone"):
        await rpc.call("approval/resolve", approval_id=ids[-1], decision="allow")

    assert (await rpc.call("approval/list"))["approvals"] == []
    latest = (await rpc.call("approval/answered", limit=2))["approvals"]
    assert [each["request"]["approval_id"] for each in latest] == [ids[2], ids[1]]
    assert latest[1]["resolution"]["reason"] == "its worktree was replaced"
    first = await rpc.call("approval/get", approval_id=ids[0])
    assert first["resolution"]["reason"] == "its worktree was discarded"
    with pytest.raises(RpcError, match="no approval"):
        await rpc.call("approval/get", approval_id=ids[0][:8])
