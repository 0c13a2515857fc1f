from pathlib import Path

import pytest


async def test_imports_follow_their_importer_depth_first(see, box):
    files = {
        "AGENTS.md": "See @docs/a.md and @c.md",
        "docs/a.md": "@b.md @../AGENTS.md",
        "docs/b.md": "b @a.md",
        "c.md": "c",
        "CLAUDE.local.md": "@~/.harness/shared.md",
    }
    seen = await see(files, home={"shared.md": "s"})
    assert seen.labels == [
        "AGENTS.md",
        "docs/a.md",
        "docs/b.md",
        "c.md",
        "CLAUDE.local.md",
        "~/.harness/shared.md",
    ]
    assert "See @docs/a.md and @c.md\n\n(from docs/a.md)\n@b.md" in seen.message
    assert (seen.file("docs/b.md")["imported_by"], seen.warnings) == (str(box.project / "docs/a.md"), "")


async def test_the_forms_of_a_path(see):
    names = ["a.md", "b.md", "c!", "my notes.md", "pkg/__init__.py", "README", "d.md", "e.md"]
    text = (
        "Read @a.md. (@b.md), @c! @my\\ notes.md\n- @pkg/__init__.py\n\n**@README** @d.md#top \\`@x @e.md `"
    )
    seen = await see({"AGENTS.md": text, "c": "x"} | dict.fromkeys(names, "x"))
    assert (seen.labels[1:], seen.warnings) == (names, "")


async def test_a_linked_files_imports_start_where_it_really_is(see):
    seen = await see({"AGENTS.md": Path("docs/rules.md"), "docs/rules.md": "@more.md", "docs/more.md": "x"})
    assert seen.labels == ["AGENTS.md", "docs/more.md"]


async def test_code_and_other_uses_of_the_at_sign_import_nothing_and_give_no_warning(see):
    text = (
        "me@a.md `see @a.md now` ``a ` @a.md `` `two\nlines @a.md `\n\n```\n@a.md\n```\n\n    @a.md\n\n"
        "- item\n\n  ~~~\n  @a.md\n  ~~~\n\n<example>\n```\n@a.md\n```\n</example>\n\n"
        "@types/node @scope/pkg.js @/lib/x.ts @octocat, @pytest.mark.slow @docs @ me@example.com"
    )
    seen = await see({"AGENTS.md": text, "a.md": "a", "docs/b.md": "b"})
    assert (seen.labels, seen.warnings, text in seen.message) == (["AGENTS.md"], "", True)


async def test_a_missing_path_is_reported(see):
    seen = await see({"AGENTS.md": "@./x.txt, @docs/x.md and @src/gone.py", "src/a.py": ""})
    assert [warning.split()[0] for warning in seen.event["warnings"]] == ["x.txt", "docs/x.md", "src/gone.py"]
    assert "@./x.txt, @docs/x.md" in seen.message


async def test_the_fifth_hop_stays_text(see):
    seen = await see({"AGENTS.md": "@1.md"} | {f"{hop}.md": f"@{hop + 1}.md" for hop in range(1, 6)})
    assert seen.labels == ["AGENTS.md", "1.md", "2.md", "3.md", "4.md"]
    assert ("@5.md" in seen.message, seen.warnings.startswith("5.md is not imported")) == (True, True)


@pytest.mark.parametrize(
    "path",
    [
        "~/outside.md",
        "../beside.md",
        "link.md",
        "~/.harness/a.txt",
        ".env",
        "env.md",
        "deploy.pem",
        "logo.png",
    ],
)
async def test_what_a_project_may_not_import(see, path):
    files = dict.fromkeys(["../beside.md", ".env", "deploy.pem"], "PRIVATE") | {"logo.png": b"PRIVATE\0"}
    files |= {"AGENTS.md": f"@{path}", "link.md": Path("../beside.md"), "env.md": Path(".env")}
    seen = await see(files, home={"a.txt": "PRIVATE"}, user={"outside.md": "PRIVATE"})
    assert ("PRIVATE" in seen.message, f"@{path}" in seen.message) == (False, True)
    assert "is not imported by AGENTS.md" in seen.warnings


async def test_the_user_may_import_any_text_in_the_home_except_state_and_settings(see):
    home = {"AGENTS.md": "@a.txt @config.toml @state/token @~/outside.md", "a.txt": "a"}
    seen = await see(home=home, user={"outside.md": "x"})
    assert (seen.labels[1:], len(seen.event["warnings"])) == (["~/.harness/a.txt"], 3)


async def test_a_project_gains_no_import_rights_through_the_homes_markdown(see):
    seen = await see({"AGENTS.md": "@~/.harness/a.md"}, home={"a.md": "@b.txt", "b.txt": "b"})
    assert (seen.labels, "only Markdown" in seen.warnings) == (["AGENTS.md", "~/.harness/a.md"], True)


async def test_a_root_that_holds_the_harness_home_does_not_own_it(see, box):
    user = {"AGENTS.md": "@.harness/a.txt @.harness/state/token"}
    seen = await see(home={"a.txt": "a"}, user=user, folder=str(box.home.parent))
    assert (seen.labels, len(seen.event["warnings"])) == (["AGENTS.md"], 2)


async def test_whole_line_comments_are_removed_before_imports_are_resolved(see):
    text = "<!-- @a.md -->\none\n  <!--\n\n```\n@a.md\n-->  \ntwo\n<!-- a --> <!-- b -->\n@b.md\n<!-- c -->"
    seen = await see({"AGENTS.md": text, "a.md": "a", "b.md": "b"})
    assert "(from AGENTS.md)\none\ntwo\n@b.md\n\n(from b.md)\nb\n</" in seen.message


async def test_other_comments_stay(see):
    text = (
        "a <!-- after -->\n<!-- before --> b\n\n```\n<!-- fenced -->\n```\n\n    <!-- indented -->\n\n"
        "<!-- unclosed\n\n```\n@a.md\n```"
    )
    assert f"{text}\n</INSTRUCTIONS>" in (await see({"AGENTS.md": text, "a.md": "a"})).message
