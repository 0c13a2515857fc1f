"""Tests `.claude/CLAUDE.md`, the rules folders, and rules that wait for a matching file."""

import re
from pathlib import Path

import pytest
from msgspec.structs import replace

from harness_server.instructions import rule_files
from harness_server.instructions.load import explain, initial_block, nested_blocks
from harness_server.instructions.place import Place
from harness_server.instructions.rule_files import read_head
from harness_server.permissions.rules import Rule
from harness_server.settings.schema import InstructionSettings
from support.model_server import call

DEFAULTS = InstructionSettings()


def rule(paths, text="text"):
    return f"---\npaths: {paths}\n---\n{text}"


def labels(text):
    return re.findall(r"^\(from (.*)\)$", text, re.MULTILINE)


@pytest.fixture
def place(tmp_path):
    (tmp_path / "p").mkdir()
    return Place(tmp_path / "p", tmp_path / "p", tmp_path / ".harness", tmp_path)


def touch(place, name, settings=DEFAULTS, pinned=None):
    sent = initial_block(place, settings).sources
    blocks = nested_blocks(place, settings, [place.root / name], sent, pinned or {})
    return "\n".join(block.text for _, block in blocks)


def test_rules_follow_their_directorys_files_and_share_the_budget(place, write):
    names = [
        "CLAUDE.md",
        ".claude/CLAUDE.md",
        ".claude/rules/a/z.md",
        ".claude/rules/b.md",
        "CLAUDE.local.md",
    ]
    names += ["api/AGENTS.md", "api/.claude/rules/c.md"]
    write(place.root, dict.fromkeys([*names, "api/.claude/CLAUDE.md", ".claude/rules/d.mdc"], "0123456789"))
    write(place.home, {"rules/mine.md": "---\ndescription: hush\n---\nmine"})
    place = replace(place, folder=place.root / "api")
    block = initial_block(place, DEFAULTS)
    assert (labels(block.text), "hush" in block.text) == (["~/.harness/rules/mine.md", *names], False)
    assert [each.split()[0] for each in block.warnings] == [".claude/rules/d.mdc", "api/.claude/CLAUDE.md"]
    for chosen, wanted in (
        ({"max_bytes": 30}, names[:3]),
        ({"load": "user"}, []),
        ({"exclude": ["./.claude"]}, [names[0], *names[4:]]),
    ):
        assert labels(initial_block(place, InstructionSettings(**chosen)).text)[1:] == wanted


def test_a_rule_with_paths_waits_for_a_matching_file(place, write):
    files = {
        ".claude/rules/api.md": rule("api/**/*.{py,pyi}, !api/gen/**", "See @../../style.md"),
        ".claude/rules/make.md": rule("Makefile"),
        "web/.claude/rules/all.md": "text",
        "web/.claude/rules/src.md": rule("./src/**"),
        "web/src/deep/a.ts": "",
        "style.md": "text",
    }
    write(place.root, files)
    write(place.home, {"rules/go.md": rule("*.go")})
    api, web = [".claude/rules/api.md", "style.md"], ["web/.claude/rules/all.md", "web/.claude/rules/src.md"]
    mine = ["~/.harness/rules/go.md"]
    for name, wanted in {
        "api/new.py": api,
        "api/a/b.pyi": api,
        "api/gen/a.py": [],
        "other/api/a.py": [],
        "src/a.ts": [],
        "Makefile": [".claude/rules/make.md"],
        "web/src/deep": web[:1],
        "web/src/a.go": mine + web,
    }.items():
        assert labels(touch(place, name)) == wanted, name
    assert labels(touch(replace(place, folder=place.root / "web"), "api/a.py")) == api
    assert labels(touch(place, "web/src/a.go", InstructionSettings(load="user"))) == mine
    found = explain(place, DEFAULTS)
    assert (found.text, [file.status for file in found.files]) == ("", ["on_touch"] * 6)
    deleted = {str(place.root / ".claude/rules/old.md"): rule("*.c", "as it was")}
    assert "[For files that match: *.c]\nas it was" in touch(place, "a.c", pinned=deleted)


def test_paths_are_read_as_people_write_them():
    for value in (
        "**/*.{ts,tsx}, {a,b}/x",
        '"**/*.{ts,tsx},{a,b}/x"  # both',
        "[\n  \"**/*.{ts,tsx}\",\n  '{a,b}/x',\n]\nname: n",
        "\n- **/*.{ts,tsx}\n\n# - c/**\n- {a,b}/x\ndescription: Use: it",
        "\r\t- \u201c**/*.{ts,tsx}\u201d\r\t-\xa0{a,b}/x",
        "|\n  **/*.{ts,tsx}\n  {a,b}/x",
    ):
        assert read_head(rule(value)).paths == ("**/*.{ts,tsx}", "{a,b}/x"), value
    for source in (rule("[]"), rule('"**"'), "---\ndescription: |\n  paths: a\n---\n"):
        assert (read_head(source).paths, read_head(source).problem) == ((), None)
    for source, words in {
        "---\nglobs: *.py\n---\n": "Rename it to `paths`",
        "---\npaths: a\ntext": "between two lines",
        rule("{a,b}" * 20): "fewer braces",
        rule("*?" * 20): "wildcards",
        rule("src\\api\\**"): "Separate folders with /",
    }.items():
        assert words in read_head(source).problem


def test_a_projects_rules_stay_within_its_root_and_the_read_rules(place, write):
    outside = place.user_home / "outside"
    write(outside, {"a.md": rule("*.py", "hush")})
    links = {"dir": outside, "file.md": outside / "a.md", "circle": Path("."), "in": place.root / "docs"}
    write(place.root / ".claude/rules", links | {"denied.md": rule("*.py", "hush")})
    write(place.root, {"docs/ok.md": rule("*.py")})
    deny = Rule("deny", "read(denied.md)", "a test")
    place = replace(place, read_rule=lambda path: deny if path.name == "denied.md" else None)
    assert labels(touch(place, "a.py")) == [".claude/rules/in/ok.md"]
    warned = [each.split()[0] for each in initial_block(place, DEFAULTS).warnings]
    assert warned == [f".claude/rules/{name}" for name in ("denied.md", "dir", "file.md")]


def test_a_rules_folder_past_its_limit_is_named(place, write, monkeypatch):
    monkeypatch.setattr(rule_files, "MAX_ENTRIES", 2)
    write(place.root / ".claude/rules", dict.fromkeys(["a.md", "b.md", "c.md"], "text"))
    block = initial_block(place, DEFAULTS)
    assert (len(block.sources), "holds over 2 entries" in block.warnings[0]) == (2, True)


def test_a_superprojects_file_is_named_as_left_out(place, write):
    write(place.root, {"CLAUDE.md": "hush", ".gitmodules": "", "lib/.git": "gitdir: ../.git/modules/lib"})
    block = initial_block(replace(place, folder=place.root / "lib", root=place.root / "lib"), DEFAULTS)
    assert (block.text, [file.status for file in block.files]) == ("", ["left_out"])
    assert "p/CLAUDE.md is left out: it belongs to the superproject" in block.warnings[0]


async def test_a_rule_is_sent_once_by_any_route_and_again_after_a_compaction(box, write):
    kinds = ("attached", "read", "named", "made")
    write(box.project, {f".claude/rules/{kind}.md": rule(f"*.{kind}") for kind in kinds})
    write(box.project, {f"a.{kind}": "x" for kind in kinds[:3]} | {"make.sh": "echo > a.made"})
    read = call("read_file", path="a.read")
    commands = [call("shell", command=each) for each in ("cat a.named", "sh make.sh")]
    session = await box.session(read, read, *commands, "ok", "summary", read, "ok", mode="full-access")

    def sent():
        return [label for each in session.all("instructions") for label in labels(each["text"])]

    await session.turn(files=["a.attached"])
    assert sent() == [f".claude/rules/{kind}.md" for kind in kinds]
    await session.call("compact")
    await session.next("compacted")
    await session.turn()
    assert sent()[4:] == [".claude/rules/read.md"]
    assert "[For files that match: *.read]" in box.conversation()[-1]["content"]

    write(box.project, {".claude/rules/read.md": rule("*.read", "edited")})
    await session.rpc.call("instructions/reload", session_id=session.id)
    box.model.script("ok", read, "ok")
    await session.turn()
    await session.call("rewind", turn=2, restore="conversation")
    await session.turn()
    assert sent()[4:] == [".claude/rules/read.md"] * 3
    assert str(box.messages()).count("*.read]\\nedited") == 1
