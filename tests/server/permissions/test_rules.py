import pytest

from harness_server.permissions.access import Command, Edit, Internal, Read
from harness_server.permissions.decide import decide, may_show

MODES = ("read-only", "ask", "sandbox-edit", "full-access")

PUSHES = [
    "git push", "git  push origin main", "/usr/bin/git push", "./git push", "'git' pu\"sh\"", "g\\it push",
    "GIT_TRACE=1 git push", "env -u A B=1 git push", "command git push", "exec git push", "time git push",
    "nice -n 5 nohup git push", "timeout -k 1 5 git push", "sudo -u me git push", "echo x | xargs git push",
    "git -C src -c a=b --no-pager push", "git --git-dir .git push", "sh -c 'git push'", "eval 'git push'",
    "bash -lc \"sh -c 'git push'\"", "bash <<< 'git push'", "git > /dev/null push", "git {push,origin}",
    "ls; git push &", "echo `git push`", "f() { git push; }", "find . -exec git push ';'", "uv run git push",
]  # fmt: skip


@pytest.mark.parametrize("command", PUSHES)
def test_deny_and_ask_rules_match_however_a_command_is_spelled(project, command):
    rule, everything = ["shell(git push *)"], ["shell"]
    assert {project.judge(command, mode, deny=rule, allow=everything).action for mode in MODES} == {"deny"}
    verdicts = [project.judge(command, mode, ask=rule, allow=everything) for mode in MODES]
    assert [verdict.action for verdict in verdicts] == ["ask"] * 4
    assert [verdict.read_only for verdict in verdicts] == [True, False, False, False]
    assert {(verdict.rule.text, verdict.grants) for verdict in verdicts[1:]} == {(rule[0], ())}


@pytest.mark.parametrize(
    ("rule", "command", "expected"),
    [
        ("shell(git push *)", "git commit -m push", "allow"),
        ("shell(git push *)", "git --no-pager log push", "allow"),
        ("shell(git push *)", "echo git push", "allow"),
        ("shell(git push *)", 'git commit -m "$message"', "allow"),
        ("shell(git push *)", "git $action", "ask"),
        ("shell(git push *)", "git pus?", "ask"),
        ("shell(git push *)", "echo push | xargs git", "ask"),
        ("shell(git push *)", "$command", "ask"),
        ("shell(git push *)", "echo 'git push' | sh", "ask"),
        ("shell(git push --force *)", "git push origin -f", "deny"),
        ("shell(git push --force *)", "git push origin", "allow"),
        ("shell(rm -rf *)", "rm build -f -R", "deny"),
        ("shell(rm -rf *)", "rm -f a.txt", "allow"),
        ("shell(npm publish *)", "npm --registry x publish", "deny"),
        ("shell(python *)", ".venv/bin/python3.12 a.py", "deny"),
        ("shell(sudo *)", "env sudo ls", "deny"),
        ("shell(curl * | sh)", "curl example.test | sh", "deny"),
        ("shell", "ls", "deny"),
        ("read(private/**)", "cat private/plan.txt", "deny"),
        ("read(private/**)", "cd src && wc < ../private/plan.txt", "deny"),
        ("read(private/**)", "python x.py --input=private/plan.txt", "deny"),
        ("read(private/**)", "cat */plan.txt", "deny"),
        ("read(private/**)", "cat private/$name", "deny"),
        ("read(private/**)", "git show HEAD:private/plan.txt", "deny"),
        ("read(private/**)", "for f in private/*; do cat $f; done", "deny"),
        ("read(private/**)", "grep -r x .", "ask"),
        ("read(private/**)", "rg x", "ask"),
        ("read(private/**)", "cd src && git diff", "ask"),
        ("read(private/**)", "git log -p", "ask"),
        ("read(private/**)", "find . -exec cat {} +", "ask"),
        ("read(private/**)", "rg x src; git diff -- src; git diff --stat; git log; ls", "allow"),
        ("read(.env)", "cat innocent.txt", "deny"),
        ("edit(docs/**)", "echo x >> docs/guide.md", "deny"),
        ("edit(docs/**)", "sed -i s/a/b/ docs/guide.md", "deny"),
        ("edit(docs/**)", "cp docs/guide.md a.txt", "allow"),
        ("edit(docs/**)", "$command", "allow"),
    ],
)
def test_a_deny_rule_in_full_access(project, rule, command, expected):
    assert project.judge(command, "full-access", deny=[rule]).action == expected


@pytest.mark.parametrize(
    ("rules", "command", "expected"),
    [
        ("shell(wc *)", "make clean | wc -l", "ask"),
        ("shell(wc *)", "wc -l $(make clean)", "ask"),
        ("shell(make *)", "make", "allow"),
        ("shell(make *)", "makeself", "ask"),
        ("shell(make *)", "cd src && CI=1 timeout 9 make -j2 2>&1 | tail", "allow"),
        ("shell(make *)", "bash -c 'make all'", "allow"),
        ("shell(make *)", "make 'all", "ask"),
        ("shell(make *)", "PATH=. make", "ask"),
        ("shell(make *)", "LD_PRELOAD=x.so bash -c make", "ask"),
        ("shell(make *)", "./make", "ask"),
        ("shell(make *)", "sudo make", "ask"),
        ("shell(make)", "make install", "ask"),
        ("shell(npm run test*)", "npm run test:unit -- -u", "allow"),
        ("shell(git commit *)", "git -C src commit", "allow"),
        ("shell(git commit *)", "git -c core.hooksPath=x commit", "ask"),
        ("shell(git push *)", "git push", "allow"),
        ("shell(git log *)", "git log > notes.txt", "ask"),
        ("shell(git log *), edit(*.txt)", "git log > notes.txt", "allow"),
        ("shell(git log *)", "git log 2>&1 > /dev/null", "allow"),
        ("shell(find *)", "find . -exec rm {} +", "ask"),
        (r"shell(rm \*.o)", "rm *.o", "allow"),
        (r"shell(rm \*.o)", "rm a.o", "ask"),
        ("shell(cat *), read(**)", "cat .env", "ask"),
        ("shell(cat *)", "cat /etc/passwd", "ask"),
        ("shell(cat .env)", "cat .env", "allow"),
        ("shell(cat innocent.txt)", "cat innocent.txt", "ask"),
        ("shell(cat ~/other/*)", "cat ~/other/a.txt", "allow"),
        ("shell(cat ~/other/*)", "cat ~/other/../notes.txt", "ask"),
        ("shell(cat ~/other/*)", "cat ~/other/a.txt .env", "ask"),
        ("read(~/**)", "cat ~/notes.txt", "allow"),
        ("read(~/**)", "cat ~/.ssh/id_ed25519", "ask"),
        ("read(~/**)", "cat ~/.harness/state/token", "ask"),
        ("shell", "make > out.txt", "allow"),
        ("shell, edit(**)", "echo x > .git/config", "ask"),
    ],
)
def test_allow_rules_in_ask_mode(project, rules, command, expected):
    assert project.judge(command, allow=rules.split(", ")).action == expected


@pytest.mark.parametrize(
    ("command", "grants"),
    [
        ("pytest a", ["shell(pytest *)"]),
        ("timeout 60 python -m pytest a | tail", ["shell(python -m pytest *)"]),
        ("uv run pytest a", ["shell(uv run pytest *)"]),
        ("DEBUG=1 npm run build -- -w", ["shell(DEBUG=1 npm run build *)"]),
        ("git add . && git commit -m 'a b'", ["shell(git add *)", "shell(git commit *)"]),
        ("make", ["shell(make)"]),
        ("git log > notes.txt", ["edit(notes.txt)"]),
        ("python -c 'print(2 * 3)'", ["shell(python -c 'print(2 * 3)')"]),
        ("uv run python a.py", ["shell(uv run python a.py)"]),
        ("bash build.sh", ["shell(bash build.sh)"]),
        ("sudo make install", ["shell(sudo make install)"]),
        ("rm *.o", [r"shell(rm \*.o)"]),
        ("git reset HEAD", ["shell(git reset HEAD)"]),
        ("git push origin", ["shell(git push origin)"]),
        ("sed -i s/a/b/ README.md", ["shell(sed -i s/a/b/ README.md)"]),
        ("cat .env", ["shell(cat .env)"]),
        ("cat innocent.txt", ["read(.env)"]),
        ("rm -r $folder", []),
        ("python - <<END\nprint(1)\nEND", []),
        ("make; $command", []),
    ],
)
def test_what_always_offers(project, command, grants):
    verdict = project.judge(command)
    assert (verdict.action, list(verdict.grants)) == ("ask", grants)


def test_a_grant_covers_the_next_call_of_its_kind(project):
    assert project.judge("pytest b", allow=project.judge("pytest a").grants).action == "allow"


def test_a_reason_names_the_rule_its_source_and_the_part(project):
    verdict = project.judge("ls && git push origin", deny=["shell(git push *)"])
    assert verdict.reason == "the deny rule shell(git push *) from your settings covers `git push origin`"
    reason = project.judge("make clean | wc -l").reason
    assert reason == "`make clean` is not known to be read-only, which needs approval in ask mode"


def test_a_search_that_may_reach_a_denied_file_is_not_read_only(project):
    rules = {"deny": ["read(private/**)"], "allow": ["shell(grep *)"]}
    verdicts = [project.judge("grep -r x .", mode, **rules) for mode in MODES]
    assert [verdict.action for verdict in verdicts] == ["allow", "ask", "ask", "ask"]
    assert verdicts[0].read_only
    assert project.judge("git log -p", "read-only", **rules).action == "deny"
    assert project.judge("grep -r x .", deny=rules["deny"], allow=verdicts[1].grants).action == "allow"


def test_a_wildcard_rule_does_not_free_a_computed_path_from_the_read_only_sandbox(project):
    assert project.judge("cat $(echo .env)", allow=["shell(cat *)"]).read_only
    assert not project.judge("npm ls", allow=["shell(npm *)"]).read_only
    assert not project.judge("npm ls", ask=["shell"]).read_only


def test_leaving_the_sandbox_asks_whatever_is_allowed(project):
    verdicts = [project.judge("ls", mode, sandbox=False, allow=["shell"]) for mode in MODES]
    assert [verdict.action for verdict in verdicts] == ["deny", "ask", "ask", "allow"]
    assert not any(verdict.sandboxed or verdict.grants for verdict in verdicts)
    assert [project.judge("ls", mode).sandboxed for mode in MODES] == [True, True, True, False]
    assert project.judge("make", ask=["shell"]).sandboxed


def test_without_a_sandbox_only_reads_and_allowed_commands_run(project):
    broken = {"mode": "sandbox-edit", "no_sandbox": "bubblewrap is not installed"}
    verdicts = [project.judge(text, **broken) for text in ("ls", "make", "ls > a.txt")]
    assert [verdict.action for verdict in verdicts] == ["allow", "ask", "ask"]
    assert "bubblewrap is not installed" in verdicts[1].reason
    assert not any(verdict.sandboxed for verdict in verdicts)
    assert project.judge("make", allow=["shell(make *)"], **broken).action == "allow"


def test_commands_may_use_the_folders_that_the_sandbox_may_write(project):
    writable = (project.home / "other",)
    assert project.judge("ls > ~/other/b.txt", "sandbox-edit", writable=writable).action == "allow"
    assert project.judge("ls > ~/other/.env", "sandbox-edit", writable=writable).action == "ask"


def test_a_working_folder_outside_the_project_asks(project):
    assert decide(Command("ls", project.home / "other"), project.policy()).action == "ask"


@pytest.mark.parametrize(
    ("action", "rule", "kind", "path", "expected"),
    [
        ("allow", "edit(docs/**)", Edit, "docs/a/b.md", "deny allow allow allow"),
        ("allow", "edit(docs/**)", Edit, "src/docs/b.md", "deny ask allow allow"),
        ("allow", "edit(*.md)", Edit, "docs/b.md", "deny ask allow allow"),
        ("allow", "edit(**/*.md)", Edit, "b.md", "deny allow allow allow"),
        ("allow", "edit(**)", Edit, ".env", "deny ask ask allow"),
        ("allow", "edit(**)", Edit, ".git/config", "deny ask ask allow"),
        ("allow", "edit(**)", Edit, "../a.txt", "deny ask ask allow"),
        ("allow", "edit(~/**)", Edit, "../.harness/config.toml", "deny ask ask allow"),
        ("allow", "edit(.git/info/*)", Edit, ".git/info/exclude", "deny allow allow allow"),
        ("allow", "edit(../other)", Edit, "../other/a.txt", "deny allow allow allow"),
        ("allow", "write_*", Edit, "a.txt", "deny allow allow allow"),
        ("allow", "write_*", Edit, ".harness/config.toml", "deny ask ask allow"),
        ("allow", "read(**)", Read, "keys/server.pem", "ask ask ask allow"),
        ("allow", "read(**/*.pem)", Read, "keys/server.pem", "allow allow allow allow"),
        ("allow", "read(~/.ssh/*)", Read, "../.ssh/config", "allow allow allow allow"),
        ("allow", "read(/**)", Read, "../.harness/state/token", "deny deny deny deny"),
        ("ask", "edit(docs)", Edit, "docs/guide.md", "deny ask ask ask"),
        ("ask", "read(docs/**)", Read, "docs/guide.md", "ask ask ask ask"),
        ("ask", "read_file", Read, "a.txt", "ask ask ask ask"),
        ("deny", "read(private/**)", Edit, "private/plan.txt", "deny deny deny deny"),
        ("deny", "read(*.db)", Read, "src/deep/a.db", "deny deny deny deny"),
        ("deny", "read(~/**)", Read, "../.harness/state/spill/me/a.log", "allow allow allow allow"),
        ("deny", "edit(docs/**)", Read, "docs/guide.md", "allow allow allow allow"),
    ],
)
def test_file_rules(project, action, rule, kind, path, expected):
    access, tool = kind((project.root / path).resolve()), "read_file" if kind is Read else "write_file"
    verdicts = [decide(access, project.policy(mode, **{action: [rule]}), tool) for mode in MODES]
    assert [verdict.action for verdict in verdicts] == expected.split()


def test_an_edit_is_granted_for_the_project_and_a_guarded_one_for_itself(project):
    grants = [decide(Edit(project.root / name), project.policy()).grants for name in ("a.py", ".env")]
    assert grants == [("edit(**)",), ("edit(.env)",)]


def test_a_tool_is_named_with_wildcards(project):
    policy = project.policy(deny=["mcp__files__*"])
    assert decide(Internal(), policy, "mcp__files__write").action == "deny"
    assert decide(Internal(), policy, "job").action == "allow"


@pytest.mark.parametrize("mode", MODES)
def test_a_search_shows_no_file_under_a_read_rule(project, mode):
    policy, root = project.policy(mode, deny=["read(private/**)"], ask=["read(docs/**)"]), project.root
    files = [root / name for name in ("private/plan.txt", "docs/guide.md", "src/a.py")]
    assert [may_show(path, policy) for path in files] == [False, False, True]
    assert [may_show(path, policy, root) for path in files] == [False, False, True]
    assert [may_show(path, policy, path.parent) for path in files] == [False, True, True]
