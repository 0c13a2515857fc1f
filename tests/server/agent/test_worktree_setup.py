from support.model_server import call
from support.repos import write

SECRET = "sk-live-9f8e7d6c5b4a39281716"


async def test_a_trusted_projects_command_runs_once_in_each_worktree_and_in_the_sandbox(repo):
    command = f"echo ran >> built.local.txt; touch {repo.project}/escaped; false"
    write(repo.project, {".harness/config.toml": f"worktree.setup = '{command}'"})
    untrusted = await repo.session("ok", worktree=True, mode="sandbox-edit")
    await untrusted.turn()
    assert not untrusted.all("user_command")

    assert command in repo.cli("trust", "--yes").stdout
    count = call("shell", command="cat built.local.txt")
    steps = call("delegate", task="count", worktree=True), count, "counted", "ok", count, "ok"
    session = await repo.session(*steps, worktree=True, mode="sandbox-edit")
    await session.send()
    await session.next("turn_ended")
    await session.turn()
    assert "set-up command failed" in str(repo.messages(1))
    assert [repo.messages(request)[-1]["content"] for request in (3, -1)] == ["ran\n", "ran\n"]
    assert "`worktree.setup` failed" in str(session.all("warning"))
    assert not (repo.project / "escaped").exists()


async def test_the_command_does_not_run_unasked_where_no_sandbox_works(repo):
    repo.configure("sandbox.enabled = false\nworktree.setup = 'touch made'")
    session = await repo.session("ok", worktree=True)
    await session.turn()
    assert not session.all("user_command")
    assert "`worktree.setup` was not run" in str(repo.messages())


async def test_the_copy_of_env_is_guarded_and_stays_behind(repo):
    write(repo.project, {".env": f"API_KEY={SECRET}\n"})
    steps = call("shell", command="echo MORE=1 >> .env; cat .e*; echo b > a"), call("read_file", path=".env")
    session = await repo.session(*steps, "ok", worktree=True, mode="sandbox-edit")
    await session.send()
    while (await session.stopped())["type"] == "turn_paused":
        await session.answer("allow")
    assert session.all("approval_requested")[-1]["tool"] == "read_file"
    assert ["API_KEY=" in each["output"] for each in session.all("tool_result")] == [True, True]
    assert SECRET not in str(session.events)
    accepted = await session.rpc.call("worktree/accept", session_id=session.id)
    assert (accepted["paths"], ".env stay in the worktree" in accepted["message"]) == (["a"], True)
    assert (repo.project / ".env").read_text() == f"API_KEY={SECRET}\n"


async def test_the_command_is_not_shown_as_the_users_own(repo):
    repo.configure("worktree.setup = 'printf built'")
    repo.model.script("ok")
    shown = repo.cli("run", "--worktree", "go").stderr
    assert "built\nThe worktree's set-up ran: printf built\n" in shown
