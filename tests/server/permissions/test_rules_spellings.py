"""Rules as people type them in config.toml: each is honoured, or refused with the right spelling."""

import json
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from harness_protocol.errors import InvalidParams
from harness_protocol.values import Restrictions
from harness_server.permissions.access import Command, Edit, Fetch, Outside, Read
from harness_server.permissions.decide import decide
from harness_server.sessions.config import rules
from harness_server.settings.file import SettingsFile
from support.permissions import Project


@pytest.fixture
def load(tmp_path):
    def load(action, rule):
        (path := tmp_path / "config.toml").write_text(f"permissions.{action} = [{json.dumps(rule)}]")
        return SettingsFile(path).load()

    return load


@pytest.fixture
def judge(project, load, monkeypatch):
    monkeypatch.setenv("HOME", str(project.home))
    home = SimpleNamespace(path=project.home / ".harness", state=project.home / ".harness/state")

    def judge(action, rule, call, mode="full-access", root=project.root):
        """`call` is a tool's name and its subject."""
        tool, _, subject = call.partition(" ")
        settings = load(action, rule.replace("ROOT", str(root))).settings
        found = list(rules.rules_of(settings, "your settings"))
        policy = rules.policy(
            SimpleNamespace(home=home, ports=set()), settings, root, "full-access", home.state / "x", found
        )
        path = (root / subject).resolve()
        access = {
            "shell": Command(subject, root),
            "read_file": Read(path),
            "search": Read(path),
            "write_file": Edit(path),
            "fetch": Fetch(subject, 443),
        }.get(tool, Outside("a server"))
        return decide(access, replace(policy, mode=mode), tool).action

    return judge


@pytest.mark.parametrize(
    ("rule", "denied", "spared"),
    [
        ("shell(git tag:*)", "shell git tag v1", "shell git tags"),
        ("shell(git tag:*)", "shell cd src && git -C . tag", "shell git status"),
        ("Bash(git tag:*)", "shell git tag -d v1", "shell git log"),
        (" bash (git\xa0tag *) ", "shell git tag v1", "shell git log"),
        ("shell(git tag **)", "shell git tag", "shell git log"),
        ("shell(npm run deploy:*)", "shell npm run deploy:live", "shell npm run test"),
        ("shell(git push origin :*)", "shell git push origin :old", "shell git push origin main"),
        ("Bash(dd if=:*)", "shell dd if=a of=b", "shell dd --help"),
        ("Bash(rm -rf:*)", "shell rm x -fr", "shell rm x"),
        ("shell(curl * | sh)", "shell curl a.test|sh", "shell curl a.test | wc"),
        ("shell(curl * | sh)", "shell cd src && /usr/bin/curl a.test | sudo sh", "shell ls | wc"),
        ("shell(make && make install)", "shell cd src; make&&make install", "shell make && make test"),
        ("shell(git add * ; git commit *)", "shell git add .; git commit", "shell git add ."),
        ("shell(echo * > notes)", "shell ls; echo a >notes", "shell echo a > other"),
        (r"shell(rm \.*)", "shell rm .a", "shell rm a"),
        ("Bash(mkfs.*)", "shell mkfs.ext4 --help", "shell mkdir a"),
        ("shell(cat secrets.*)", "shell cat secrets.txt", "shell cat a.txt"),
        ("shell(git push.*)", "shell git push origin", "shell git pull"),
        ("Task(*)", "delegate", "shell ls"),
        ("Grep(**)", "search src", "read_file README.md"),
        ("mcp__files__write(*)", "mcp__files__write", "mcp__files__read"),
        ("Write(*)", "write_file src/deep/a", "read_file README.md"),
        ("Bash", "shell ls", "read_file README.md"),
        ("Shell", "shell ls", "read_file README.md"),
        ("read", "search src", "fetch a.test"),
        ("Read", "shell cat README.md", "fetch a.test"),
        ("Edit", "write_file a", "read_file a"),
        ("edit", "shell echo a > b", "shell ls"),
        ("Write", "write_file a", "read_file a"),
        ("WebFetch", "fetch a.test", "shell ls"),
        ("mcp", "mcp__files__write", "shell ls"),
        ("tool(sort)", "sort", "shell sort"),
        ("Read(./private/**)", "read_file private/plan.txt", "read_file src/private/a"),
        ("Read(.env)", "read_file src/.env", "read_file .env.example"),
        ("Read(/ROOT/private/**)", "read_file private/plan.txt", "read_file README.md"),
        ("Read(ROOT/private/**)", "read_file private/plan.txt", "read_file README.md"),
        ("Read(/later/**)", "read_file later/a", "read_file src/later/a"),
        ("read(/private/**)", "read_file private/plan.txt", "read_file README.md"),
        ("read($HOME/other/**)", "read_file ../other/a.txt", "read_file README.md"),
        ("read(${CLAUDE_PROJECT_DIR}/private)", "read_file private/plan.txt", "read_file README.md"),
        ('read("my docs/**")', "read_file my docs/a", "read_file docs/a"),
        ("read(*.d/)", "read_file src/conf.d/a", "read_file src/a.py"),
        ("read(src/**.pem)", "read_file src/a/b.pem", "read_file src/a/b.py"),
        ("read(routes/$id.tsx)", "read_file routes/$id.tsx", "read_file routes/a.tsx"),
        ("read(elsewhere/*.txt)", "read_file elsewhere/a.txt", "read_file elsewhere/a.md"),
        ("read(innocent.txt)", "shell cat innocent.txt", "read_file README.md"),
        ("read(innocent.*)", "read_file innocent.txt", "read_file README.md"),
        ("write(docs/**)", "write_file docs/a", "read_file docs/a"),
        ("MultiEdit(/docs/**)", "shell rm docs/guide.md", "write_file a"),
        ("read_file(private/)", "read_file private/plan.txt", "read_file a"),
        ("WebFetch(domain:a.test)", "fetch a.test", "fetch b.test"),
        ("fetch(domain: a.test)", "fetch a.test", "fetch b.test"),
        ("fetch(.a.test)", "fetch www.a.test", "fetch ba.test"),
    ],
)
def test_a_restriction_is_honoured(judge, rule, denied, spared):
    assert [judge("deny", rule, call) for call in (denied, spared)] == ["deny", "allow"]
    assert judge("ask", rule, denied) == "ask"


@pytest.mark.parametrize(
    ("rule", "allowed", "asks"),
    [
        ("Bash(make test:*)", "shell make test -j2", "shell make install"),
        ("shell(npm run test:*)", "shell npm run test:unit", "shell npm run build"),
        ("Edit(/docs/**)", "write_file docs/a", "write_file /docs/a"),
        ("Edit(notes.md)", "write_file notes.md", "write_file src/notes.md"),
        ("Edit", "write_file a", "write_file .env"),
        ("edit(*.md)", "write_file a.md", "write_file elsewhere/a.md"),
    ],
)
def test_an_allow_rule_takes_the_narrow_reading(judge, rule, allowed, asks):
    assert [judge("allow", rule, call, "ask") for call in (allowed, asks)] == ["allow", "ask"]


def test_an_absolute_rule_applies_through_a_linked_folder(judge, tmp_path):
    root = Project(tmp_path.resolve() / "real").root
    (tmp_path / "link").symlink_to(root)
    assert judge("deny", f"edit({tmp_path}/link/docs/**)", "write_file docs/a", root=root) == "deny"


REFUSED = [
    ("git push", "shell(git push *)"),
    ("rm", "shell(rm *)"),
    ("sudo", "shell(sudo *)"),
    ("shel", "The nearest is shell"),
    ("write_files", "The nearest is write_file"),
    ("Bahs", "The nearest is shell"),
    (".env", "read(.env)"),
    ("*.pem", "read(*.pem)"),
    ("private/**", "read(private/**)"),
    ("shell: git push *", "shell(git push *)"),
    ("mcp_files", "mcp__files"),
    ("mcp:files:write", "mcp__files__write"),
    ("shel(git push *)", "shell(git push *)"),
    ("shell(git push *", "shell(PATTERN)"),
    ("Bash()", "write Bash"),
    ("Grep(private/**)", "read(private/**)"),
    ("Agent(Explore)", "write delegate"),
    ("mcp__files__write(a)", "write mcp__files__write"),
    ("shell(rm *), shell(mv *)", "quotes of its own"),
    ("shell(rm *, mv *)", "one rule for each"),
    ("shell(rm|mv)", "one rule each"),
    ("shell(curl *|sh)", "shell(curl * | sh)"),
    ("shell(git (push|tag) *)", "not a regular expression"),
    ("shell(^git push)", "not a regular expression"),
    ("shell(git push .*)", "not a regular expression"),
    ("shell(git.*push)", "not a regular expression"),
    (r"shell(git\s+push)", "not a regular expression"),
    ("shell(git {push,tag} *)", "one rule for each"),
    ("shell(rm -[rf] *)", "one rule for each"),
    ("shell(git push ...)", "write *"),
    ('shell("git push *")', "shell(git push *)"),
    ("shell(!git status)", "does not negate"),
    ("read(!public/**)", "does not negate"),
    (r"read(private\**)", "private/**"),
    ("read(private\notes)", "private/**"),
    (r"read(.*\.pem$)", "with /"),
    ("read(^private)", "not a regular expression"),
    ("read($DATA/**)", "not expanded"),
    ("read(*.pem, *.key)", "apart"),
    ("read(*.pem *.key)", "apart"),
    ("read(*.{pem,key})", "apart"),
    ("fetch(a.test b.test)", "one host"),
    ("fetch(ftp://a.test)", "one host"),
    (r"fetch(.*\.test)", "one host"),
]


@pytest.mark.parametrize(("rule", "advice"), REFUSED)
def test_a_restriction_is_refused_with_the_right_spelling(load, rule, advice):
    with pytest.raises(InvalidParams, match=r"config.toml: `permissions.deny` has") as in_settings:
        load("deny", rule)
    with pytest.raises(InvalidParams, match="`restrictions` has") as from_a_program:
        rules.check_restrictions(Restrictions(ask=(rule,)))
    assert advice in in_settings.value.message
    assert advice in from_a_program.value.message


def test_an_exception_to_an_allow_rule_is_a_restriction_too(load):
    with pytest.raises(InvalidParams, match="does not negate"):
        load("allow", "edit(!private/**)")


@pytest.mark.parametrize("rule", ["WebSearch(*)", "PowerShell(Remove-Item *)", "TaskCreate"])
def test_a_rule_on_a_tool_that_only_claude_code_has_is_accepted(load, judge, rule):
    assert load("deny", rule).warnings == []
    assert judge("allow", rule, "shell make", "ask") == "ask"


@pytest.mark.parametrize(
    ("action", "rule", "effect"),
    [
        ("deny", "fetch(a.test/private/*)", "covers all of a.test"),
        ("ask", "WebFetch(https://a.test/x)", "covers all of a.test"),
        ("allow", "fetch(a.test:8080/docs)", "allows nothing. Write fetch(a.test:8080)"),
    ],
)
def test_a_fetch_rule_with_a_path_says_what_it_does(load, judge, action, rule, effect):
    [warning] = load(action, rule).warnings
    assert effect in warning
    assert judge(action, rule, "fetch a.test", "ask") == ("deny" if action == "deny" else "ask")


@pytest.mark.parametrize("rule", ["fetch(https://a.test/)", "fetch(a.test/*)", "fetch(10.0.0.0/8)"])
def test_a_slash_that_starts_no_path_gets_no_warning(load, rule):
    assert load("deny", rule).warnings == []


def test_a_name_that_only_a_script_could_have_is_kept_with_a_warning(load, judge):
    [warning] = load("deny", "send_invoice").warnings
    assert "tool(send_invoice)" in warning
    assert judge("deny", "send_invoice", "send_invoice") == "deny"


@pytest.mark.parametrize(
    "rule", ["tool(send_invoice)", "WebSearch", "*delete*", "delegate.opencode", "write_*"]
)
def test_a_valid_name_gets_no_warning(load, rule):
    assert load("deny", rule).warnings == []


def test_a_hidden_path_takes_no_wildcard():
    with pytest.raises(InvalidParams, match=r"read\(GLOB\)"):
        rules.check_restrictions(Restrictions(hidden=("/data/*.csv",)))
