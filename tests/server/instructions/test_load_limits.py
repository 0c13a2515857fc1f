import pytest

from support.model_server import call


async def test_user_and_project_budgets_each_allow_an_exact_fit(see):
    files = {"AGENTS.md": "<!-- free of charge -->\né @a.md", "a.md": "12"}
    seen = await see(files, home={"AGENTS.md": "0123456789"}, settings="max_bytes = 10")
    assert ([file["status"] for file in seen.event["files"]], seen.warnings) == (["read"] * 3, "")
    assert "(from a.md)\n12\n</" in seen.message


async def test_the_default_budget(see):
    seen = await see({"AGENTS.md": "é" * 20_000})
    assert seen.message.count("é") == 32768 // 2


async def test_the_crossing_file_is_cut_between_characters_and_later_ones_are_left_out(see, box):
    files = {"AGENTS.md": "@a.md", "a.md": "<!--\n\n-->\nab\n€€€ @b.md", "b.md": "b", "CLAUDE.local.md": "c"}
    seen = await see(files, settings="max_bytes = 13")
    assert seen.event["text"].endswith(
        "(from a.md)\nab\n€\n"
        f'[Cut at line 5. Continue with read_file(path="{box.project}/a.md", offset=5).]\n\n'
        f'[Left out for length: "{box.project}/b.md", "{box.project}/CLAUDE.local.md". Read with read_file.]'
        "\n</INSTRUCTIONS>"
    )
    assert [file["status"] for file in seen.event["files"]] == ["read", "cut", "left_out", "left_out"]
    assert seen.warnings.count("instructions.max_bytes") == 3


@pytest.mark.parametrize(
    ("kept", "closing"),
    [
        ("````sh\n```\nls", "\n````"),
        ("1. a\n   ~~~\n   ls", "\n   ~~~"),
        ("```\nls\n```\nok", ""),
        ("```", "\n```"),
    ],
)
async def test_a_fence_that_the_cut_left_open_is_closed(see, kept, closing):
    seen = await see({"AGENTS.md": f"{kept} and more"}, settings=f"max_bytes = {len(kept)}")
    assert f"\n{kept}{closing}\n[Cut" in seen.message


async def test_a_truncated_file_can_be_read_without_approval(see, box):
    home = {"AGENTS.md": "@more.md\nthe rest", "more.md": "left out", "other.md": "unrelated"}
    await see(home=home, settings="max_bytes = 9")
    session = await box.session(*(call("read_file", path=str(box.home / name)) for name in home))
    assert (await session.turn())["stop_reason"] == "awaiting_human"
    cut, left_out = (message["content"] for message in box.messages() if message["role"] == "tool")
    assert ("2\tthe rest" in cut, "left out" in left_out) == (True, True)
