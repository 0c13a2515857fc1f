import pytest

from harness_server.settings import tool_names
from harness_server.tools.builtin import TOOLS


@pytest.mark.parametrize("tool", TOOLS.values(), ids=list(TOOLS))
def test_a_tool_that_takes_a_path_is_in_the_group_that_rules_cover(tool):
    group = "edit" if tool.versions else "read" if tool.takes_path else None
    assert tool_names.TOOL_MODULES[tool.name] == group


def test_a_rule_takes_each_name_that_hooks_match_on():
    names = {name: tool.name for tool in TOOLS.values() for name in tool.hook_names}
    assert {name: tool_names.built_in(name) for name in names} == names
