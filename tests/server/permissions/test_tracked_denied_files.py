import pytest

from support.model_server import call
from support.repos import repository


@pytest.mark.parametrize("name", ["kept", "sub/kept"])
async def test_git_cannot_print_a_tracked_file_that_claude_codes_rule_denies(box, name):
    repository(box.project, {name: "hush-hush\n"})
    box.write(".claude/settings.json", f'{{"permissions": {{"deny": ["Read(./{name})"]}}}}')
    session = await box.session(call("shell", command="git grep hush HEAD"), "done", mode="full-access")
    await session.turn()
    assert "hush-hush" not in str(box.messages())
