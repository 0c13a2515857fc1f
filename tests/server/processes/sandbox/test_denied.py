"""`read` rules, as the sandbox enforces them."""

import asyncio
import shutil
from functools import partial

import pytest
from msgspec.structs import replace

from harness_server.permissions.denied_paths import denied_paths
from harness_server.permissions.policy import Policy
from harness_server.permissions.rules import Rule
from harness_server.processes.sandbox import seatbelt
from harness_server.processes.sandbox.layout import Layout

FILES = ("private/pay.csv", "private/deep/old [1].csv", "src/données.db", "keys.txt")
RULES = ("private/**", "*.db", "keys.txt")


def restrict(jail, *globs, action="deny", sandboxed=True, **fields):
    rules = tuple(Rule(action, f"read({glob})", "your settings") for glob in globs)
    places = jail.folder, jail.home, jail.state, jail.sandbox_config.spill
    policy = Policy(
        "sandbox-edit", *places, rules=rules, user_home=jail.user, project=jail.sandbox_config.project
    )
    jail.sandbox_config = replace(jail.sandbox_config, denied=partial(denied_paths, policy))
    fields |= {} if sandboxed else {"sandbox_config": None}
    jail.context = lambda: replace(type(jail).context(jail), policy=policy, **fields)


async def output(jail, command):
    return (await jail.call("shell", command=command)).text


@pytest.fixture
def repo(jail):
    for name in FILES:
        jail.put(name, "hush\n")
    jail.put("src/open.csv", "open\n")
    jail.outside("git init -qb main; git add -A; git commit -qm first")
    restrict(jail, *RULES)
    return jail


async def test_no_route_reads_a_denied_file_and_the_result_names_the_rule(repo):
    repo.outside("ln -s private link; ln -s keys.txt alias")
    for command in (
        "find . -name '*.csv' | xargs head",
        'for f in private/*.csv; do cat "$f"; done; true',
        "cat src/*.db",
        "grep -R . link",
        "chmod -R 777 private; cat private/pay.csv",
        "mv src moved; cat */*.db",
        "ln keys.txt hard; cat hard alias keys.txt",
        "tar cf - . | tar xOf - --exclude=.git",
    ):
        text = await output(repo, command)
        assert "hush" not in text
        assert "which the deny rule read(" in text, command
    assert all((repo.folder / name).read_text() == "hush\n" for name in FILES)
    assert not [path for path in repo.sandbox_config.spill.iterdir() if path.is_dir()]


@pytest.mark.parametrize(
    ("glob", "name"),
    [
        ("*.db", "node_modules/a/b/c.db"),
        ("a/*/secret*", "a/b/secrets/c"),
        ("**/private/**", "x/y/private/z"),
        ("~/notes/*.md", "../user/notes/a.md"),
        ("~/notes", "../user/notes/a.md"),
    ],
)
async def test_a_rule_covers_files_that_appear_between_commands(jail, glob, name):
    restrict(jail, glob)
    jail.put("open", "open")
    assert await jail.run("cat open") == "open"
    jail.put(name, "hush")
    await jail.denies(f"cat {name}")


@pytest.mark.parametrize(
    "command",
    [
        "git add -A && git commit -qm second",
        "git commit -qam second",
        "cd src && git -C .. add . && git -c a.b=c commit -qm second",
        "git stash -q && git stash pop -q && git commit -qam second",
        "git stash -uq && git stash pop -q && git commit -qam second",
        "git checkout -qb side && git commit -qam second && git checkout -q main && git merge -q side",
        "git commit -qam second && git reset -q --hard && git clean -fdq && git rebase -qf HEAD~",
    ],
)
async def test_git_records_only_what_the_command_changed(repo, command):
    repo.put("private/pay.csv", "hush, edited by the user\n")
    repo.put("new.db", "hush")
    repo.put("private/new.csv", "hush")
    assert await repo.run("echo more >> src/open.csv; git status --short; git diff --name-only") == (
        " M src/open.csv\nsrc/open.csv\n"
    )
    assert await repo.run(f"{command} && git status --short") == "[Done, with no output.]"
    assert repo.outside("git show --format= --name-status") == "M\tsrc/open.csv\n"
    assert repo.outside("git status --short") == " M private/pay.csv\n?? new.db\n?? private/new.csv\n"


async def test_a_git_that_is_called_by_its_path_records_no_loss_either(repo):
    git = shutil.which("git")
    await output(repo, f"{git} add -A; {git} commit -am second; {git} stash")
    assert repo.outside("git status --short; git stash list; git log --format=%s") == "first\n"


async def test_the_users_own_index_flags_and_ignore_rules_stay(repo):
    repo.put("../user/.config/git/ignore", "*.tmp\n")
    repo.outside("git update-index --skip-worktree keys.txt")
    assert await repo.run("touch a.tmp b; git add -A; git status --short") == "A  b\n"
    assert repo.outside("git ls-files -t | grep ^S") == "S keys.txt\n"


async def test_git_does_not_print_committed_copies_of_denied_files(repo):
    for command in (
        "git log -p",
        "git show",
        "git grep hush HEAD",
        "git grep --cached hush",
        "git archive HEAD | tar xO",
        "git worktree add /tmp/tree; cat /tmp/tree/keys.txt",
        "git clone . /tmp/clone; cat /tmp/clone/keys.txt",
        "git checkout-index -a --prefix=/tmp/out/; cat /tmp/out/keys.txt",
        'git ls-files | while read f; do git show "HEAD:$f"; done',
        "git ls-files -z | xargs -0n1 git blame HEAD --",
    ):
        assert "hush" not in await output(repo, command), command
    assert "+open" in await repo.run("git log -p")


async def test_the_projects_own_attributes_do_not_make_git_print_its_copies(repo):
    repo.put(".gitattributes", "*.csv diff=csv\n*.txt diff\n")
    repo.put(".git/info/attributes", "open.csv -diff\n")
    for command in ("git log -p", "cd src; git show", "git format-patch --root --stdout"):
        text = await repo.run(command)
        assert ("keys.txt" in text, "hush" in text, "+open" in text) == (True, False, False), command


async def test_a_bisection_takes_no_denied_file_for_changed(repo):
    repo.outside("for n in 1 2 3; do echo $n > n; git add n; git commit -qm $n; done")
    assert "keys.txt" not in await repo.run("git bisect start HEAD HEAD~3 && git bisect reset")


async def test_a_folder_that_holds_a_denied_file_cannot_be_moved_and_the_result_says_why(repo):
    assert "since the deny rule read(*.db)" in await repo.failure("shell", command="git mv src lib")


async def test_a_branch_that_changes_a_denied_file_is_not_checked_out(repo):
    repo.outside("git checkout -qb side; echo new > keys.txt; git commit -qam b; git checkout -q main")
    assert "read(keys.txt)" in await repo.failure("shell", command="git checkout side")
    assert repo.outside("git status -sb") == "## main\n"


async def test_a_cancelled_git_leaves_no_lock_and_no_mark(repo):
    repo.put(".git/hooks/pre-commit", "#!/bin/sh\necho waiting; sleep 60").chmod(0o755)
    running = asyncio.create_task(repo.run("git commit --allow-empty -m b"))
    await repo.wait_for_output("waiting")
    running.cancel()
    await asyncio.wait([running])
    assert repo.outside("git add -A; git ls-files -t | cut -c1 | uniq") == "H\n"


async def test_other_repositories_are_left_alone(repo):
    command = "cd /tmp; git init -q other; cd other; echo a > keys.txt; git add -A; git status --short"
    assert await repo.run(command) == "A  keys.txt\n"


async def test_a_worktree_sees_neither_its_copy_nor_the_projects(repo, new_jail):
    repo.outside("git worktree add -q --detach ../tree")
    tree = new_jail("tree")
    tree.sandbox_config = replace(tree.sandbox_config, project=repo.folder)
    restrict(tree, *RULES)
    await tree.denies(*(f"cat {top}/{name}" for top in (".", repo.folder) for name in (FILES[0], "src/*.db")))
    assert "+open" in await tree.run("git log -p")
    assert await tree.run("touch a; git add -A; git commit -qm b; git show --format= --name-only") == "a\n"


async def test_a_tool_that_walks_the_project_gets_through_a_denied_folder(repo):
    assert await repo.run("find private -name '*.py'; test ! -e private/conftest.py && echo ok") == "ok\n"


async def test_an_ask_rule_holds_until_the_command_is_approved(jail):
    jail.put("private/pay.csv", "hush")
    restrict(jail, "private/**", action="ask")
    text = await output(jail, "find . -name '*.csv' | xargs cat")
    assert "hush" not in text
    assert "To ask the user, name that path" in text
    restrict(jail, "private/**", action="ask", approved="shown")
    assert await jail.run("find . -name '*.csv' | xargs cat") == "hush"


@pytest.mark.parametrize("command", ["grep -R . src", "diff -rN src /tmp/none"])
async def test_with_no_sandbox_an_unasked_search_follows_no_link_into_a_rule(jail, command):
    jail.put("private/pay.csv", "hush")
    jail.put("src/a", "open")
    jail.outside("mkdir lib; ln -s ../lib src/lib; ln -s ../private lib/data")
    restrict(jail, "private/**", sandboxed=False)
    assert "would follow the link lib/data" in await jail.failure("shell", command=command)
    assert await jail.run("grep -rh . src") == "open\n"


async def test_the_seatbelt_profile_denies_the_same_paths(repo):
    _, profile, *defined, _ = seatbelt.arguments(Layout(repo.sandbox_config, repo.env, private_tmp=False))
    names = {path: name for name, path in (each[2:].split("=", 1) for each in defined)}
    for name in ("private", *FILES[2:]):
        assert (
            f'(deny file-read* file-write* (subpath (param "{names[str(repo.folder / name)]}")))' in profile
        )
