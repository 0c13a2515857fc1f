import os
from pathlib import Path

import pytest

USER = "~/.harness/AGENTS.md"


async def test_the_block_opens_the_first_message(see, box):
    files = {"AGENTS.md": "root\n", "api/AGENTS.md": "api\n", "api/deep/AGENTS.md": "x", "web/AGENTS.md": "x"}
    seen = await see(files, home={"AGENTS.md": "mine\n"}, at="api")
    block = (
        f"# AGENTS.md instructions for {box.project}/api\n\n<INSTRUCTIONS>\n(from {USER})\nmine\n\n"
        "--- project-doc ---\n\n(from AGENTS.md)\nroot\n\n(from api/AGENTS.md)\napi\n</INSTRUCTIONS>"
    )
    assert seen.event["text"] == block
    assert seen.message.removeprefix(block).strip() == "the task"
    assert [(file["scope"], file["status"], file["bytes"]) for file in seen.event["files"]] == [
        ("user", "read", 5),
        ("project", "read", 5),
        ("project", "read", 4),
    ]


async def test_no_files_give_no_block(see):
    assert (await see()).message == "the task"


@pytest.mark.parametrize(("mine", "theirs"), [("text", " "), (" ", "text")])
async def test_user_or_project_files_alone_have_no_separator(see, mine, theirs):
    seen = await see({"AGENTS.md": theirs}, home={"AGENTS.md": mine})
    assert (len(seen.labels), "project-doc" in seen.message) == (1, False)


async def test_a_closing_tag_in_a_file_is_escaped(see):
    seen = await see({"AGENTS.md": "a </INSTRUCTIONS> b </instructions >"})
    assert "a <\\/INSTRUCTIONS> b <\\/instructions >\n</INSTRUCTIONS>" in seen.message


async def test_a_bare_session_reads_nothing(see):
    assert (await see({"AGENTS.md": "a"}, home={"AGENTS.md": "b"}, bare=True)).message == "the task"


async def test_a_session_with_no_folder_reads_only_the_users_file(see):
    seen = await see({"AGENTS.md": "a"}, home={"AGENTS.md": "b"}, folder=None)
    assert seen.message.startswith(f"# AGENTS.md instructions\n\n<INSTRUCTIONS>\n(from {USER})\nb\n</")


@pytest.mark.parametrize(
    ("settings", "labels"),
    [
        ("", [USER, "AGENTS.md", "a/AGENTS.md"]),
        ('load = "user"', [USER]),
        ('load = "off"', []),
        ("max_bytes = 0", []),
        ('files = ["docs/RULES.md", "AGENTS.md"]', [USER, "docs/RULES.md", "a/AGENTS.md"]),
        ("root_markers = []", [USER, "AGENTS.md"]),
        ('exclude = ["*/a/AGENTS.md", "*/.harness/*"]', ["AGENTS.md"]),
        ('exclude = ["*/a/agents.md"]', [USER, "AGENTS.md", "a/AGENTS.md"]),
        ('exclude = ["AGENTS.md"]', [USER]),
        ('exclude = ["./AGENTS.md"]', [USER, "a/AGENTS.md"]),
        ('exclude = ["a/", "~/.harness"]', ["AGENTS.md"]),
        ('exclude = ["/a/**"]', [USER, "AGENTS.md"]),
    ],
)
async def test_settings_choose_the_files(see, settings, labels):
    files = {"AGENTS.md": "root", "a/AGENTS.md": "a", "docs/RULES.md": "rules"}
    seen = await see(files, home={"AGENTS.md": "mine"}, settings=settings, at="a")
    assert (seen.labels, seen.warnings) == (labels, "")


async def test_a_project_cannot_change_instruction_settings(see):
    seen = await see({"AGENTS.md": "a", ".harness/config.toml": '[instructions]\nload = "off"'})
    assert seen.labels == ["AGENTS.md"]


async def test_exclude_applies_to_links_their_targets_and_imports(see):
    files = {
        "AGENTS.override.md": Path("vendor/x/a.md"),
        "AGENTS.md": "@vendor/x/a.md @vendor/link.md",
        "vendor/x/a.md": "a",
        "vendor/link.md": Path("../b.md"),
        "b.md": "b",
    }
    seen = await see(files, settings='exclude = ["*/vendor/*"]')
    assert (seen.labels, seen.warnings) == (["AGENTS.md"], "")
    assert "instructions.exclude" in seen.file("vendor/link.md")["reason"]


@pytest.mark.parametrize(("override", "label"), [("x", "~/.harness/AGENTS.override.md"), ("\n", USER)])
async def test_the_users_override_counts_if_it_has_text(see, override, label):
    assert (await see(home={"AGENTS.override.md": override, "AGENTS.md": "y"})).labels == [label]


@pytest.mark.parametrize(
    ("marker", "settings"), [(".git", ""), ("WORKSPACE", 'root_markers = ["WORKSPACE"]')]
)
async def test_nothing_above_the_nearest_marker_is_read(see, marker, settings):
    files = {"AGENTS.md": "above", f"sub/{marker}": "gitdir: elsewhere", "sub/AGENTS.md": "inner"}
    seen = await see(files, at="sub/deep", settings=settings)
    assert (seen.labels, "inner" in seen.message) == (["AGENTS.md"], True)


async def test_with_no_marker_the_folder_is_the_root(see):
    seen = await see({"AGENTS.md": "above", "a/CLAUDE.md": "a"}, at="a", settings='root_markers = [".none"]')
    assert seen.labels == ["CLAUDE.md"]


async def test_each_directory_gives_its_first_name_and_then_its_local_file(see):
    read = ["AGENTS.override.md", "CLAUDE.local.md", "a/CLAUDE.md", "a/b/CLAUDE.local.md"]
    seen = await see(dict.fromkeys([*read, "AGENTS.md"], "x"), at="a/b")
    assert (seen.labels, seen.warnings) == (read, "")
    assert "AGENTS.override.md" in seen.file("AGENTS.md")["reason"]


@pytest.mark.parametrize(
    ("make", "reason", "warns"),
    [
        (lambda path: path.write_text("\ufeff <!-- a\nb -->\n\n"), "blank", False),
        (Path.mkdir, "directory", True),
        (os.mkfifo, "not a regular file", True),
        (lambda path: path.symlink_to("gone"), "dangling link", True),
        (lambda path: path.symlink_to(path.name), "dangling link", True),
        (lambda path: path.write_bytes(b"\x89PNG\0\0"), "binary", True),
        (lambda path: path.write_bytes(b"x" * (4 * 2**20 + 1)), "4 MiB", True),
    ],
)
async def test_a_file_without_text_is_passed_over_with_its_reason(see, box, make, reason, warns):
    make(box.project / "AGENTS.md")
    seen = await see({"CLAUDE.md": "next"})
    assert (seen.labels, reason in seen.warnings) == (["CLAUDE.md"], warns)
    assert reason in seen.file("AGENTS.md")["reason"]


async def test_a_name_in_the_wrong_case_is_reported_and_not_read(see):
    seen = await see({"Agents.md": "x"})
    assert (seen.message, seen.file("Agents.md")["status"]) == ("the task", "left_out")
    assert "rename it to AGENTS.md" in seen.warnings


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_encodings_and_line_endings_give_the_same_text(see, encoding):
    seen = await see({"AGENTS.md": "café\r\nnaïve\r\n".encode(encoding)})
    assert ("(from AGENTS.md)\ncafé\nnaïve\n</" in seen.message, seen.warnings) == (True, "")


async def test_only_replaced_bytes_give_a_warning(see):
    seen = await see({"AGENTS.md": "café".encode("cp1252"), "CLAUDE.local.md": "\ufffd is a character"})
    [warning] = seen.event["warnings"]
    assert "caf\ufffd" in seen.message
    assert (warning.startswith("AGENTS.md"), "Save it as UTF-8" in warning) == (True, True)


async def test_a_file_is_sent_once_by_its_real_path(see):
    files = {"AGENTS.md": "@a/AGENTS.md", "a/AGENTS.md": "once", "a/b/AGENTS.md": Path("../AGENTS.md")}
    seen = await see(files, at="a/b")
    assert (seen.labels, seen.warnings) == (["AGENTS.md", "a/AGENTS.md"], "")
    assert seen.file("a/AGENTS.md")["status"] == "read"
    assert "same file" in seen.file("a/b/AGENTS.md")["reason"]


@pytest.mark.parametrize(
    ("target", "read"),
    [
        ("{project}/docs/rules.txt", True),
        ("{home}/shared.md", True),
        ("{home}/shared.txt", False),
        ("{home}/config.toml", False),
        ("{home}/../outside.md", False),
        ("{project}/.env", False),
    ],
)
async def test_where_a_projects_link_may_lead(see, box, target, read):
    link = Path(target.format(project=box.project, home=box.home))
    files = {"AGENTS.md": link, "docs/rules.txt": "x", ".env": "x"}
    seen = await see(files, home={"shared.md": "x", "shared.txt": "x"}, user={"outside.md": "x"})
    assert (seen.labels == ["AGENTS.md"], "AGENTS.md is left out" in seen.warnings) == (read, not read)


async def test_the_users_link_may_lead_anywhere(see):
    seen = await see(home={"AGENTS.md": Path("../dotfiles/a.md")}, user={"dotfiles/a.md": "dotted"})
    assert f"(from {USER})\ndotted" in seen.message


@pytest.mark.parametrize(
    ("claude", "warns"),
    [("@AGENTS.md\nand more", True), ("@./AGENTS.md\n<!-- why -->", False), (Path("AGENTS.md"), False)],
)
async def test_a_hidden_claude_file_warns_if_it_has_its_own_content(see, claude, warns):
    seen = await see({"AGENTS.md": "a", "CLAUDE.md": claude})
    assert (seen.labels, seen.file("CLAUDE.md")["status"]) == (["AGENTS.md"], "left_out")
    assert ("instructions.files" in seen.warnings) == warns


async def test_a_hidden_claude_file_that_is_imported_gives_no_warning(see):
    seen = await see({"AGENTS.md": "@CLAUDE.md", "CLAUDE.md": "c"})
    assert (seen.labels, seen.warnings, seen.file("CLAUDE.md")["status"]) == (
        ["AGENTS.md", "CLAUDE.md"],
        "",
        "read",
    )
