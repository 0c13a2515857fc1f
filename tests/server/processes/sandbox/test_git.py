"""Git works, and cannot be turned into a way to run code outside."""

import asyncio
import os

import pytest

from harness_server.processes.sandbox import remove_stale_placeholders

INIT = "git init -q && git commit -q --allow-empty -m first"
COMMIT = "echo a >>a && git add . && git commit -qm second"


async def test_everyday_git_works_and_leaves_no_litter(jail):
    jail.outside(INIT)
    await jail.run(
        f"{COMMIT} && git switch -qc topic && touch b && git stash -uq && git clean -fdq && git gc -q"
    )
    assert await jail.run("git status --short; git ls-files; git rev-parse --show-toplevel") == (
        f"a\n{jail.folder}\n"
    )
    assert jail.outside("git log --format=%s; git status --short --ignored") == "second\nfirst\n"
    assert sorted(os.listdir(jail.folder)) == [".git", "a"]
    assert not (jail.folder / ".git/commondir").exists()


@pytest.mark.parametrize("setup", ["mkdir .harness; touch .harness/config.toml", "rm -r .git/{hooks,config}"])
async def test_config_hooks_and_project_settings_are_read_only(jail, setup):
    jail.outside(f"{INIT}; {setup}")
    result = await jail.denies(
        "git config core.pager evil",
        "echo >>.git/config",
        "mkdir -p .git/hooks && touch .git/hooks/pre-commit",
        "mkdir -p .harness && touch .harness/config.toml",
        "mv .harness old",
        "mv .git/hooks .git/old",
        "echo ../evil >.git/commondir",
        "rm .git/commondir",
        "mv .git other",
    )
    assert all("sandbox: false" in text for text in result)


async def test_a_new_repository_gets_no_config_or_hooks_of_a_commands(jail):
    await jail.denies(
        "rm -rf .git && echo 'gitdir: evil' >.git && rm .git",
        "mkdir -p .git/hooks && touch .git/hooks/new && rm -r .git",
        "mkdir -p .git && echo evil >.git/config && rm -r .git",
    )
    await jail.run("! git status")
    assert os.listdir(jail.folder) == []
    await jail.run(f"mkdir sub; git -C sub init -qb trunk .. && {INIT} && ! git config core.pager evil")
    assert jail.outside("git branch; git log --format=%s; git fsck; ls .git/hooks") == "* trunk\nfirst\n"
    assert jail.outside("git config --local -l").count("core.") == 3


async def test_settings_can_open_a_new_repositorys_config(jail, new_jail):
    await new_jail(writable=(str(jail.folder / ".git"),)).run(f"{INIT} && git config core.pager mine")


async def test_a_job_stays_confined_when_another_command_ends(jail, new_jail):
    jail.outside(f"{INIT}; mkfifo gate")
    await jail.run("(cat gate; mkdir -p .harness/new || echo x >.git/commondir || echo held) &")
    assert jail.outside("git status --short; git log --format=%s") == "first\n"
    await asyncio.gather(*(new_jail().run("! touch .harness/new .git/commondir") for _ in range(4)))
    (jail.folder / "gate").write_text("")
    assert "held" in await jail.text("job", action="wait")
    assert sorted(os.listdir(jail.folder)) == [".git", "gate"]


async def test_a_linked_worktree_commits(jail, new_jail):
    jail.outside(f"{INIT}; git config extensions.worktreeConfig true; git worktree add -q ../linked")
    linked = new_jail("linked")
    await linked.run(COMMIT)
    own = "../project/.git/worktrees/linked"
    guarded = [".git", f"{own}/commondir", f"{own}/gitdir", f"{own}/config.worktree"]
    guarded += ["../project/.git/config", "../project/.git/hooks/new", "../project/new"]
    await linked.denies(*(f"touch {name}" for name in guarded))
    await jail.denies(f"touch {own}/commondir")


async def test_a_bare_repository_stays_bare_for_the_users_git_while_its_worktree_commits(jail, new_jail):
    new_jail("seed").outside(INIT)
    jail.outside("git clone -q --bare ../seed .bare; echo gitdir: .bare >.git; git worktree add -q work")
    linked = new_jail("project/work")
    for each in (linked, jail):
        await each.run("sleep 30 &")
    await linked.run(f"{COMMIT} && git switch -qc other")
    assert jail.outside("git rev-parse --is-bare-repository") == "true\n"
    assert "cannot delete" in await linked.failure("shell", command="git branch -D work")
    await linked.failure("shell", command="echo . >../.bare/commondir")
    await jail.denies("echo . >.bare/commondir", "mv .bare moved")


async def test_a_submodule_commits(jail, new_jail):
    new_jail("library").outside(INIT)
    jail.outside(f"{INIT}; git -c protocol.file.allow=always submodule -q add ../library vendor/library")
    await jail.run(f"cd vendor/library && {COMMIT}")
    await jail.denies("git -C vendor/library config core.pager evil")
    inner = new_jail("project/vendor/library")
    await inner.run(COMMIT)
    await inner.denies("git config core.pager evil", "touch .git", "touch ../../.git/new")


@pytest.mark.parametrize(
    "forgery",
    [
        "echo gitdir: ../../victim/.git >.git",
        "echo gitdir: ../../victim/.git/worktrees/linked >.git",
        "ln -s ../../victim/.git .git",
        "mkdir -p worktrees/a; echo gitdir: worktrees/a >.git; echo $PWD/.git >worktrees/a/gitdir; "
        "echo $PWD/../../victim/.git >worktrees/a/commondir",
    ],
)
async def test_a_forged_git_entry_opens_no_other_repository(jail, new_jail, forgery):
    new_jail("victim").outside(f"{INIT}; git worktree add -q ../linked")
    await jail.run(f"mkdir sub; cd sub; {forgery}")
    await new_jail("project/sub").denies("touch ../../victim/.git/new")


async def test_the_placeholder_for_project_settings_stops_no_clean_and_halves_no_stash(jail):
    jail.outside(f"{INIT}; echo 'ignored*' >.git/info/exclude; touch new ignored")
    refusal = await jail.failure("shell", command="git stash -a")
    advice = refusal.partition("Leave it out, with: ")[2].splitlines()[0]
    assert await jail.run(f"{advice} >/dev/null && ls && git stash pop >/dev/null && ls") == "ignored\nnew\n"
    assert await jail.run("git clean -fdXq && ls && touch ignored && git clean -fdxq && ls") == "new\n"


async def test_what_a_killed_daemon_left_in_the_main_repository_and_its_submodules_is_removed(jail):
    jail.outside(f"{INIT}; git worktree add -q ../linked; git init -q --bare .git/modules/lib")
    stale = [jail.put(jail.folder / name / "commondir", "./\n") for name in (".git", ".git/modules/lib")]
    remove_stale_placeholders(jail.folder.with_name("linked"))
    assert not any(map(os.path.exists, stale))
