async def test_json_shows_the_initial_block_and_the_nested_files(see, box):
    files = {"AGENTS.md": "@gone.md", "api/CLAUDE.md": "api", "api/db/AGENTS.md": "db"}
    seen = await see(files, home={"AGENTS.md": "mine"}, at="api")
    nested = {"path": f"{box.project}/api/db/AGENTS.md", "scope": "below", "status": "on_touch", "bytes": 2}
    assert box.json("instructions", "api") == {
        "folder": f"{box.project}/api",
        "root": str(box.project),
        "text": seen.event["text"],
        "warnings": seen.event["warnings"],
        "files": [*seen.event["files"], nested | {"reason": None, "imported_by": None}],
    }


async def test_the_plain_form_is_a_tree(see, box):
    files = {"AGENTS.md": "@a.md @gone.md", "a.md": "@b.md", "b.md": "b" * 1200, "CLAUDE.local.md": " "}
    seen = await see(files | {"web\x1b/AGENTS.md": "web"}, home={"AGENTS.md": "mine"})
    assert box.cli("instructions").stdout.splitlines() == [
        f"Instructions for {box.project}",
        "",
        "Yours",
        "└─ ~/.harness/AGENTS.md        4 B  read",
        "",
        "The project's",
        "├─ AGENTS.md                  14 B  read",
        "│  ├─ a.md                     5 B  read",
        "│  │  └─ b.md              1,200 B  read",
        "│  └─ gone.md                    -  left out: it is missing",
        "└─ CLAUDE.local.md             1 B  left out: it is blank",
        "",
        "Below the folder",
        "└─ web\\x1b/AGENTS.md           3 B  on touch",
        "",
        f"A session opens with {len(seen.event['text']):,} bytes of instructions.",
        "",
        "warning: gone.md is not imported by AGENTS.md: it is missing.",
    ]


def test_the_command_handles_no_folder_and_a_missing_one(box):
    box.write("AGENTS.md", "x")
    assert "no instruction files" in box.cli("instructions", "--no-folder").stdout
    assert "not both" in box.cli("instructions", ".", "--no-folder", status=2).stderr
    assert "nowhere" in box.cli("instructions", "nowhere", status=1).stderr


def test_the_tree_is_printed_on_an_ascii_terminal(box):
    box.write("AGENTS.md", "x")
    assert " AGENTS.md" in box.cli("instructions", env={"PYTHONIOENCODING": "ascii"}).stdout
