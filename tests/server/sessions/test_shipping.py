import asyncio
import os

import pytest

from support.box import eventually
from support.model_server import call
from support.repos import LINES, git, git_state, hook, identify, replace, repository, write
from support.rpc import RpcError

ODD = "-odd *\n:name"
SECRET = "s3cr3t-Value-918273645"


def put(path, content="new\n"):
    return call("write_file", path=path, content=content)


async def ask(session, method, **params):
    return await session.rpc.call(f"git/{method}", session_id=session.id, **params)


async def commit(session, shown, message="Add things", **more):
    paths = [each["path"] for each in shown["files"] if each["chosen"]]
    return await ask(session, "commit", paths=paths, message=message, version=shown["version"], **more)


async def push(session, shown, **more):
    return await ask(session, "push", **{key: shown[key] for key in ("branch", "remote", "version")}, **more)


def notes(shown):
    return {each["path"]: (each["chosen"], each["note"]) for each in shown["files"]}


async def test_a_commit_holds_what_was_shown_and_other_staged_work_stays_staged(repo):
    project = repo.project
    write(project, {"staged": "one\n"})
    git(project, "add", "staged")
    write(project, {"staged": "one\ntwo\n", "a": f"mine\n{LINES}", ".env": f"API_TOKEN={SECRET}\n"})
    steps = put(ODD), put("id_rsa"), call("shell", command="mv src/b src/c; echo more >> a"), "done"
    session = await repo.session(*steps, "```\nAdd things\n```", "ok", mode="full-access")
    await session.turn()
    shown = await ask(session, "preview_commit")
    assert notes(shown) == {
        **dict.fromkeys((ODD, "src/b", "src/c"), (True, None)),
        "a": (False, "also holds uncommitted work from before this session's"),
        "id_rsa": (False, "may hold secrets"),
        ".env": (False, "may hold secrets; not changed by this session"),
        "staged": (False, "not changed by this session"),
    }
    assert shown["warnings"] == ["The commit will lack this session's changes to a."]
    paths = [ODD, "a", "src/b", "src/c"]
    shown = await ask(session, "preview_commit", paths=paths)
    before = (await session.call("get"))["usage"]
    assert await ask(session, "propose_message", paths=paths) == {"message": "Add things"}
    (request,) = repo.messages()
    assert "start" in request["content"]
    assert "+more" in request["content"]
    assert (await session.call("get"))["usage"] != before

    hook(project, ".git/hooks/pre-commit", "cat .env; exit 1")
    identify(project)
    state = lambda: (git(project, "ls-files", "--stage"), git_state(project)[1:])  # noqa: E731
    before, failed = state(), await commit(session, shown)
    assert (failed["status"], state()) == ("failed", before)
    assert "API_TOKEN=" in failed["output"]
    assert SECRET not in failed["output"]
    assert (await ask(session, "preview_commit"))["message"] == "Add things"

    replace(project / "a", "mine", "Mine")
    with pytest.raises(RpcError, match="changed after they were shown"):
        await commit(session, shown)
    hook(project, ".git/hooks/pre-commit", "echo formatted >> a; git add a")
    shown = await ask(session, "preview_commit", paths=paths)
    other = await (await repo.rpc()).attach(session.id)
    done, twice = await asyncio.gather(*(commit(each, shown, key="k") for each in (session, other)))
    assert done == twice == await commit(session, shown, key="k")
    assert "hooks changed a in" in done["message"]
    changed = git(project, "diff", "--name-status", "-z", "HEAD~").split("\0")
    assert changed == ["A", ODD, "M", "a", "R100", "src/b", "src/c", "A", "staged", ""]
    assert git(project, "status", "--short") == "AM staged\n?? .env\n?? id_rsa\n"
    assert git(project, "show", ":staged") == "one\n"

    await session.call("undo")
    assert (git(project, "rev-parse", "HEAD").strip(), (project / ODD).exists()) == (done["commit"], False)
    await session.turn()
    assert "Committed 4 files" in str(repo.messages())
    assert "recent_messages" not in str(repo.messages())


async def test_a_hook_that_a_model_changed_needs_consent_and_can_be_stopped(repo):
    project = repo.project
    identify(project)
    hook(project, ".husky/_/pre-commit", 'sh "$(dirname "$(dirname "$0")")/$(basename "$0")"')
    git(project, "config", "core.hooksPath", ".husky/_")
    script = "trap 'touch cleaned; exit 1' INT; echo at https://a:pw@b ready; while :; do sleep 0.05; done\n"
    session = await repo.session(put(".husky/pre-commit", script), "done", "ok", mode="sandbox-edit")
    await session.turn()
    shown = await ask(session, "preview_commit")
    assert "+trap" in shown["unsandboxed"]["diff"]
    with pytest.raises(RpcError, match="outside the sandbox"):
        await commit(session, shown)
    other = await (await repo.rpc()).attach(session.id)
    running = asyncio.create_task(commit(other, shown, allow_unsandboxed=True))
    await session.rpc.until(
        lambda: "at https://b ready" in "".join(d["text"] for d in session.deltas("tool_output"))
    )
    await session.send()
    await ask(session, "stop")
    assert ((await running)["status"], (project / "cleaned").exists()) == ("stopped", True)
    await session.stopped()
    assert "Git was stopped" in str(repo.messages())
    assert (await ask(session, "preview_commit"))["unsandboxed"] is None

    (project / ".git/MERGE_HEAD").touch()
    with pytest.raises(RpcError, match="git merge --abort"):
        await ask(session, "preview_commit")


async def test_a_worktree_becomes_a_branch_which_is_pushed_as_it_was_shown(repo, tmp_path):
    project, remote = repo.project, tmp_path / "remote.git"
    identify(project)
    git(tmp_path, "init", "-q", "--bare", remote)
    git(project, "remote", "add", "origin", remote)
    git(project, "tag", "-am", "private", "private")
    git(project, "config", "push.followTags", "true")
    write(project, {"a": f"mine\n{LINES}", "draft": "mine\n"})
    hook(project, ".git/hooks/commit-msg", 'echo "Seen: $(cat c)" >> "$1"')
    steps = put("c"), call("shell", command="echo more >> a"), "done"
    session = await repo.session(*steps, worktree=True, mode="sandbox-edit")
    await session.turn()
    shown = await ask(session, "preview_commit", new_branch=True)
    assert [(each["chosen"], each["has_earlier_work"]) for each in shown["files"]] == [
        (False, True),
        (True, False),
    ]
    assert "+mine" in (await ask(session, "preview_commit", new_branch=True, paths=["a"]))["diff"]
    index, _, head = git_state(project)
    with pytest.raises(RpcError, match="does not allow"):
        await commit(session, shown, branch="a..b")
    assert (await commit(session, shown, branch="fix/c"))["status"] == "ok"
    assert git_state(project)[::2] == (index, head)
    assert git(project, "show", "--name-only", "--format=%B", "fix/c").split() == [
        "Add",
        "things",
        "Seen:",
        "new",
        "c",
    ]
    assert not [name for name in os.listdir(project / ".git") if name.startswith("harness")]

    # A tracking ref that is wrong would hide the first commit.
    git(project, "update-ref", "refs/remotes/origin/old", "HEAD")
    assert (
        "1 commit more than you were shown"
        in (await push(session, await ask(session, "preview_push")))["message"]
    )
    git(project, "update-ref", "-d", "refs/remotes/origin/old")
    shown = await ask(session, "preview_push")
    assert (shown["url"], shown["branch"], shown["total"]) == (str(remote), "fix/c", 2)
    assert f"Pushed 2 commits to fix/c at origin ({remote})." in (await push(session, shown))["message"]
    assert git(project, "rev-parse", "--abbrev-ref", "fix/c@{upstream}") == "origin/fix/c\n"
    assert git(remote, "for-each-ref", "--format=%(refname) %(subject)").startswith("refs/heads/fix/c Add")
    pushed = git(remote, "for-each-ref")
    assert pushed.count("\n") == 1

    git(project, "branch", "-f", "fix/c", git(project, "commit-tree", "-m", "other", "HEAD^{tree}").strip())
    with pytest.raises(RpcError, match="changed after it was shown"):
        await push(session, shown)
    assert "never forces" in (await push(session, await ask(session, "preview_push")))["message"]
    assert git(remote, "for-each-ref") == pushed
    git(project, "remote", "set-url", "origin", "src")
    assert "a folder that a model can change" in (await ask(session, "preview_push"))["unsandboxed"]["reason"]
    git(project, "remote", "set-url", "origin", "https://ann:p@ss@example.invalid/x.git")
    assert (await ask(session, "preview_push"))["url"] == "https://example.invalid/x.git"


async def test_a_daemon_that_dies_lets_a_hook_clean_up_and_leaves_no_reversal_staged(own_box):
    project = repository(own_box.project, {"a": "one\n", "b": "one\n"})
    identify(project)
    script = "trap 'touch .git/cleaned; exit' INT; touch .git/started; while :; do sleep 0.05; done"
    hook(project, ".git/hooks/post-commit", script)
    write(project, {"a": "two\n", "c": "new\n"})
    (project / "b").unlink()
    session = await own_box.session()
    running = asyncio.create_task(commit(session, await ask(session, "preview_commit", paths=list("abc"))))
    await eventually((project / ".git/started").exists)
    running.cancel()
    own_box.kill()
    await eventually((project / ".git/cleaned").exists)
    assert (git(project, "log", "--format=%s"), git(project, "status", "--short")) == (
        "Add things\nstart\n",
        "",
    )


async def test_a_first_commit_needs_an_identity_and_a_detached_one_does_not_pause_the_turn(box):
    project = box.project
    git(project, "init", "-q")
    git(project, "config", "user.useConfigOnly", "true")
    write(project, {"a": "a\n", "b": "b\n"})
    session = await box.session(put("c"), "done", mode="ask")
    shown = await ask(session, "preview_commit", paths=["a"])
    assert "git config --global user.name" in (await commit(session, shown))["message"]
    identify(project)
    assert (await commit(session, shown))["status"] == "ok"

    git(project, "switch", "-q", "--detach")
    await session.send()
    await session.stopped()
    assert (
        "a detached HEAD"
        in (await commit(session, await ask(session, "preview_commit", paths=["b"])))["message"]
    )
    await session.answer("allow")
    assert (await session.stopped())["type"] == "turn_ended"
