"""File tools run outside the sandbox, while a job inside may be changing the folders that they walk."""

import os

import pytest
from msgspec.structs import replace

from harness_server.common.safe_files import replace_contents
from harness_server.tools import arguments
from harness_server.tools.builtin import TOOLS
from harness_server.tools.files import content, paths
from harness_server.tools.tool import ToolError


@pytest.fixture
def swap(jail):
    jail.put("sub/a", "mine")
    jail.put(jail.user / "sub/a", "hush")
    yield lambda name: jail.run(f"rm -r {name}; ln -s ~/{name} {name}")
    assert os.listdir(jail.user / "sub") == ["a"]
    assert (jail.user / "sub/a").read_text() == "hush"


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("read_file", {"path": "sub/a"}),
        ("write_file", {"path": "sub/a", "content": "new"}),
        ("list_files", {"path": "sub"}),
        ("shell", {"command": "cat a", "cwd": "sub"}),
    ],
)
async def test_a_link_made_after_the_decision_is_refused(jail, swap, name, given):
    ctx = replace(jail.context(), access=jail.access(name, **given))
    args = arguments.parse(TOOLS[name], given)
    assert not (await TOOLS[name].run(args, ctx)).failed
    await swap("sub")
    with pytest.raises(ToolError, match="a link has changed"):
        await TOOLS[name].run(args, ctx)


@pytest.mark.parametrize(("name", "swapped"), [("sub/a", "sub"), ("sub/a", "sub/a"), ("sub/new/b", "sub")])
async def test_a_link_made_just_before_the_open_is_not_followed(jail, swap, name, swapped):
    path = paths.resolve(name, jail.context())
    await swap(swapped)
    with pytest.raises(OSError, match=r"link|No such file"):
        content.open_regular(path)
    with pytest.raises(OSError, match=r"link|Not a regular file"):
        replace_contents(path, b"new")
