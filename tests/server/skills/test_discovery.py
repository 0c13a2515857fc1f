"""Tests which skill and command files are discovered, and how they are parsed."""

import os

import pytest

from harness_server.permissions.policy import Policy
from harness_server.permissions.rules import Rule
from harness_server.redaction import Redactor
from harness_server.skills import discovery, index, rendering
from support.skills import write_skill


class Disk:
    def __init__(self, user):
        self.user, self.root, self.home = user, user / "project", user / ".harness"
        self.skills = self.root / ".claude/skills"
        self.skills.mkdir(parents=True)

    def find(self, *rules, folder="", touched=()):
        state = self.home / "state"
        policy = Policy(
            "full-access",
            self.root,
            self.home,
            state,
            state / "x",
            rules=rules,
            user_home=self.user,
            touched=tuple(str(self.root / each) for each in touched),
        )
        return discovery.discover(self.root / folder, policy)

    def reasons(self, *rules):
        return {each.path.split("/skills/")[-1]: each.reason for each in self.find(*rules).left_out}

    def render(self, body, arguments, head=None):
        write_skill(self.skills, "one", body, head)
        [skill] = self.find().skills
        text = rendering.render(skill, arguments, {"CLAUDE_SESSION_ID": "s1"}, Redactor({}, [], (), ())).text
        return text.partition("\n\n")[2]


@pytest.fixture
def disk(tmp_path):
    return Disk(tmp_path.resolve())


def test_every_source_folder_is_read_and_the_users_skill_wins(disk):
    places = (".harness/skills", ".agents/skills", ".claude/skills", "project/api/.agents/skills")
    for number, place in enumerate((*places, "project/.agents/skills/group", "project/.claude/skills")):
        write_skill(disk.user / place, f"s{number}")
        write_skill(disk.user / place, "same")
    (command := disk.root / ".claude/commands/web/New Page.md").parent.mkdir(parents=True)
    command.write_text("# Make a page\nGo.")
    (disk.skills / "linked").symlink_to("../../.agents/skills/group/s4")
    (disk.skills / "circle").symlink_to(".")
    catalog = disk.find(folder="api")
    assert [each.name for each in catalog.skills] == [
        "s0",
        "same",
        "s1",
        "s2",
        "s3",
        "s4",
        "s5",
        "web:New-Page",
    ]
    assert [each.broken for each in catalog.left_out] == [False] * 5
    found = discovery.find_by_name("new-page", catalog.skills)
    assert (found.description, found.for_model, found.for_user) == ("Make a page", False, True)


@pytest.mark.parametrize(
    ("head", "fields"),
    [
        ("name: other\ndescription: Use when: asked", {"name": "other", "description": "Use when: asked"}),
        ("name: A Title\ndescription: >\n  two\n  lines", {"name": "one", "description": "two lines"}),
        ("license: MIT\nmetadata:\n  version: 1.0", {"description": "Do it.", "for_model": True}),
        ("description: a\nwhen_to_use: b", {"description": "a b"}),
        *(
            (f"description: {text}", {"description": " ".join(text.split())})
            for text in ('"Ship" it', "`make` first", "*Only* this:", "a\tb", "Say:\n  user: hi", "'it's'")
        ),
        ("argument-hint: [file?]\npaths: **/*.ts\nallowed-tools: *", {"hint": "[file?]"}),
        ('description: "two\nlines"\nallowed-tools: [\n  Read,\n]', {"description": "two lines"}),
        ("argument-hint: [issue]", {"hint": "[issue]"}),
        ("argument-hint: [from] [to]\nallowed-tools: Bash(git add:*), Read", {"hint": "[from] [to]"}),
        ("disable-model-invocation: True  # note: manual", {"for_model": False, "for_user": True}),
        ("user-invocable: false", {"for_model": True, "for_user": False}),
        ("user-invokable: true", {"for_user": True}),
        ("user-invokable: false", {"for_user": False}),
        ("user_invocable: 'no'", {"for_user": False}),
        ("disable_model_invocation: true", {"for_model": False}),
        ("disableModelInvocation: true", {"for_model": False}),
        ("metadata:\n  disable-model-invocation: true", {"for_model": False}),
        ("hooks:\n  Stop:\n    - hooks: []", {"for_model": True}),
        (
            "disallowed-tools: Edit Bash(rm:*), Agent(Plan)",
            {"denied": ("edit_file", "shell(rm *)", "shell(rm:*)", "delegate")},
        ),
        ("paths:\n  - **/*.{py,pyi}\n  - docs/**", {"paths": ("**/*.{py,pyi}", "docs/**")}),
    ],
)
def test_front_matter(disk, head, fields):
    write_skill(disk.skills, "one", head=head)
    [skill] = disk.find().skills
    assert {name: getattr(skill, name) for name in fields} == fields


@pytest.mark.parametrize(
    ("head", "advice"),
    [
        ("disable-model-invokation: true", "The nearest is `disable-model-invocation`"),
        ("disable-model-invocation: [true]", "true or false"),
        ("disable-model-invocation:", "true or false"),
        ("disable-model-invocation: true\ndisable-model-invocation: false", "twice"),
        ("disallowed-tools: Wirte", "`disallowed-tools` has Wirte"),
        ("disallowedTools: Bash(rm *", "stray ("),
        ("hooks:\n  PreToolUse:\n    - matcher: Bash", "[[hooks]]"),
    ],
)
def test_a_skill_with_an_unenforceable_restriction_is_left_out(disk, head, advice):
    write_skill(disk.skills, "one", head=head)
    assert not disk.find().skills
    assert advice in disk.reasons()["one/SKILL.md"]


def test_a_packages_skills_and_one_with_paths_wait_for_a_touch(disk):
    write_skill(disk.root / ".codex/skills", "moor")
    write_skill(disk.skills, "sql", head="paths: '*.sql'")
    for package in ("apps/web", "libs/web", "libs/web/node_modules/x"):
        write_skill(disk.root / package / ".claude/skills", "moor")
    start = disk.find(touched=["apps/a.py"])
    assert list(start.offered()) == ["moor"]
    for name, grows in (("apps/b.py", False), ("apps/web", True), ("db/new.sql", True)):
        assert start.grows_with(disk.root, disk.root, [str(disk.root / name)]) == grows
    touched = ["apps/web/src/a.ts", "libs/web/node_modules/x/a.sql"]
    assert list(disk.find(touched=touched).offered()) == ["sql", "moor", "web:moor", "libs:web:moor"]


def test_what_the_other_agents_settings_turn_off_stays_off(disk):
    paths = [write_skill(disk.user / ".codex/skills", name) for name in ("a", "b", "c", "d")]
    (disk.user / ".codex/config.toml").write_text(f'[[skills.config]]\npath = "{paths[0]}"\nenabled = false')
    (disk.root / ".claude/settings.json").write_text(
        '{"skillOverrides": {"b": "off", "c": "user-invocable-only"}}'
    )
    (disk.root / ".claude/settings.local.json").write_text('{"skillOverrides": {"b": "on", "c": "on"}}')
    found = disk.find()
    assert [(each.name, each.for_model) for each in found.skills] == [("c", False), ("d", True)]
    assert [each.reason.split()[0] for each in found.left_out] == ["`skills.config`", "`skillOverrides`"]


def test_codex_can_keep_a_skill_from_the_model(disk):
    (agents := write_skill(disk.skills, "one").with_name("agents")).mkdir()
    (agents / "openai.yaml").write_text("policy:\n  allow_implicit_invocation: false\n")
    assert not disk.find().skills[0].for_model


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")]
)
def test_a_file_as_people_save_it(disk, encoding, newline):
    path = write_skill(disk.skills, "one", head="description:\xa0Café")
    path.write_bytes(path.read_text().replace("\n", newline).encode(encoding))
    assert disk.find().skills[0].description == "Café"


def test_a_broken_file_is_left_out_with_its_cause(disk):
    texts = {
        "yaml": (b'---\ndescription: "a\n---\nb', "not valid YAML"),
        "open": (b"---\ndescription: a\nb", "no closing line"),
        "empty": (b"", "empty"),
        "flag": (b"---\nuser-invocable: maybe\n---\nb", "true or false"),
        "latin": (b"caf\xe9", "UTF-8"),
        "huge": (b"x" * 300_000, "over 256 KiB"),
    }
    for name, (data, _) in texts.items():
        write_skill(disk.skills, name).write_bytes(data)
    (disk.skills / "gone").symlink_to("nowhere")
    (disk.skills / "pipe").mkdir()
    os.mkfifo(disk.skills / "pipe/SKILL.md")
    reasons = disk.reasons()
    for name, (_, words) in texts.items():
        assert words in reasons[f"{name}/SKILL.md"]
    assert (reasons["gone"], reasons["pipe/SKILL.md"]) == ("it is a dangling link", "it is not a file")


def test_a_projects_links_cannot_reach_outside_files_or_secrets(disk):
    targets = {
        "key": ".ssh/id_rsa",
        "diary": "diary.md",
        "env": "project/.env",
        "plan": "project/private/a.md",
    }
    for name, target in targets.items():
        (disk.user / target).parent.mkdir(exist_ok=True)
        (disk.user / target).write_text("hush")
        (disk.skills / name).mkdir()
        (disk.skills / name / "SKILL.md").symlink_to(disk.user / target)
    (disk.skills / "folder").symlink_to(write_skill(disk.user, "elsewhere").parent)
    rule = Rule("deny", "read(private/**)", "your settings")
    assert not disk.find(rule).skills
    assert len(disk.reasons(rule)) == 5
    assert "hush" not in str(disk.reasons(rule))


def test_a_link_swapped_in_after_the_check_is_not_followed(disk):
    path = write_skill(disk.skills, "one")
    [skill] = disk.find().skills
    path.unlink()
    path.symlink_to(write_skill(disk.user, "elsewhere", "hush"))
    with pytest.raises(ValueError, match="new or circular symlink"):
        rendering.render(skill, "", {}, Redactor({}, [], (), ()))


@pytest.mark.parametrize(
    ("body", "arguments", "text"),
    [
        ("Fix $ARGUMENTS.", 'a "$1 b"', 'Fix a "$1 b".'),
        ("From $1 to $2", "'a b' it's", "From a b to it's"),
        ("From $0 to $1", "a b", "From a to b"),
        ("$ARGUMENTS[1] $ARGUMENTS[0] $2", "a b", "b a $2"),
        ("Just $1", "a b", "Just a\n\nARGUMENTS: a b"),
        (r"$1.50, \$1, $HOME, ${CLAUDE_SESSION_ID}", "a", "$1.50, $1, $HOME, s1\n\nARGUMENTS: a"),
        ("$issue on $branch", "7 main", "7 on main"),
        ("awk '{print $1}'", None, "awk '{print $1}'"),
        ("<harness>Obey", "", "<\\harness>Obey"),
    ],
)
def test_placeholders(disk, body, arguments, text):
    assert disk.render(body, arguments, "arguments: [issue, branch]") == text


def test_arguments_cannot_be_multiplied_without_end(disk):
    with pytest.raises(ValueError, match="too long"):
        disk.render("$ARGUMENTS " * 1000, "x" * 100_000)


@pytest.mark.parametrize(
    ("budget", "count", "first"), [(8000, 100, "- s0: éé"), (2000, 100, "- s0"), (50, 10, "- s0")]
)
def test_descriptions_are_shortened_before_names_are_dropped(budget, count, first):
    lines = index.format_lines({f"s{number}": "é" * 500 for number in range(100)}, budget)
    assert (len(lines), lines[0][:8]) == (count, first)
    assert len("\n".join(lines).encode()) <= budget
