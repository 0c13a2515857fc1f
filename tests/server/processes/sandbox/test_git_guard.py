"""Git finishes what it starts in the sandbox, or changes nothing."""

import pytest

# `other` changes the protected file, and `plain` does not. The remote's `main` is `other`.
HISTORY = """
git init -q -b main; mkdir .harness; echo 1 | tee a .harness/config.toml; git add .; git commit -qm first
git switch -qc other; echo 2 | tee a .harness/config.toml; git commit -qam other
git switch -qc plain main; echo 1 >b; git add b; git commit -qm plain; git switch -q main
git clone -q --bare . ../remote; git -C ../remote branch -f main other; git -C ../remote branch theirs plain
git -C ../remote branch settings other; git remote add origin ../remote; git fetch -q
git branch -qu origin/main
git config alias.co checkout; echo 3 | tee a .harness/config.toml; git stash -q
git format-patch -q -o .. -1 other
"""
STATE = "git status -sb; git for-each-ref; git stash list; cat a .harness/*; ls . .git/rebase* 2>&1; true"


async def refuses(jail, *commands):
    before = jail.outside(STATE)
    for command in commands:
        result = await jail.failure("shell", command=f"git {command}")
        assert "Nothing was changed" in result, (command, result)
    assert jail.outside(STATE) == before


async def test_what_would_change_a_protected_file_is_refused_whole(jail):
    jail.outside(HISTORY)
    await refuses(
        jail,
        *("switch other", "switch settings", "switch -qc new other", "switch --orphan new", "co other"),
        *("-C .harness checkout -f other", "checkout other -- .", "restore -s other .", "reset --hard other"),
        *("merge other", "merge -m plain other", "pull -q", "pull --rebase", "rebase other", "rebase"),
        *("rebase plain other", "cherry-pick other", "revert HEAD", "stash pop", "remote remove origin"),
        *("am ../0001-other.patch", "apply <../0001-other.patch", "rm -r ."),
    )
    jail.outside("git switch -q other")
    await refuses(jail, "switch -", "rebase plain", "reset --keep HEAD~")
    jail.outside("echo 4 | tee a .harness/config.toml")
    await refuses(jail, "stash", "reset --hard", "checkout .", "restore .", "merge --autostash plain")
    await jail.run("git stash push -q -- :/ ':(top,exclude).harness/config.toml'; git restore a")


async def test_a_missing_or_hidden_file_is_protected_too(new_jail):
    jail = new_jail()
    jail.outside(f"{HISTORY}\ngit rm -qr .harness; git commit -qm none")
    await refuses(jail, "switch plain")
    await jail.run("touch c; git stash -uq; git stash pop -q")
    jail.outside("git switch -q plain")
    await refuses(new_jail(hidden=(str(jail.folder / "b"),)), "reset --hard HEAD~")


async def test_everyday_commands_work_without_writing_the_config(jail):
    jail.outside(HISTORY)
    config = (jail.folder / ".git/config").read_text()
    for command in (
        "git switch -q theirs && git checkout -qb mine --track origin/theirs && git pull -q origin theirs",
        "git branch -m renamed && git branch -qD theirs && git checkout -q other -- a && git co -q HEAD a",
        "git switch -q main && echo 5 >a && git stash -q && git stash pop -q && git commit -qam five",
        "git rebase -q plain && git reset -q --hard HEAD~ && git merge -q renamed && git fetch -q",
        "git diff HEAD~ | git apply -R --index && git reset -q --hard",
        "git worktree add -q /tmp/linked other && git worktree add -q inner",
        "git worktree remove /tmp/linked && git worktree remove inner",
        "git clone -q ../remote copy && git -C copy switch -q plain && git init -q new",
    ):
        assert "error" not in await jail.run(command)
    assert jail.outside("git log --format=%s; git worktree list | wc -l") == "plain\nfirst\n1\n"
    assert jail.outside("git -C copy config branch.plain.remote") == "origin\n"
    assert (jail.folder / ".git/config").read_text() == config


async def test_submodules_are_cloned_and_updated(jail, new_jail):
    library, source = new_jail("library"), new_jail("source")
    jail.outside("git config --global protocol.file.allow always")
    library.outside("git init -q; echo 1 >a; git add a; git commit -qm 1; echo 2 >a; git commit -qam 2")
    source.outside("git init -q; git submodule -q add ../library lib; git commit -qm first")
    jail.outside("git clone -q ../source .")
    assert (await jail.run("git submodule update --init --recursive; cat lib/a")).endswith("2\n")
    assert await jail.run("git -C lib checkout -q HEAD~; git submodule update; cat lib/a") == "2\n"


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("$(command -pv git) switch other", "stopped halfway"),
        ("git remote add b ../remote", "git -c"),
        ("cp a .git/hooks/pre-commit", "hooks read-only"),
        ("touch $(realpath ../remote)/new", "/remote to sandbox.writable"),
        (
            "git -c gpg.format=ssh -c user.signingkey=~/.ssh/k commit -S --allow-empty -m a",
            "signing keys",
        ),
    ],
)
async def test_what_still_breaks_is_explained(jail, command, advice):
    jail.outside(HISTORY)
    assert advice in (await jail.call("shell", command=command)).text


async def test_the_path_of_git_can_be_kept_for_later(jail):
    jail.put("git-path", await jail.run("command -v git"))
    assert await jail.run("$(<git-path) version") == jail.outside("$(<git-path) version")
    await jail.denies("touch $(<git-path)")
