import pytest
from msgspec.structs import replace

from harness_server.processes.capture import RESULT_HEAD
from harness_server.processes.jobs import ShellManager
from harness_server.processes.reaper import Reaper
from harness_server.tools.tool import ToolError
from server.redaction.fakes import (
    BODY,
    HIDDEN_BODY,
    HIDDEN_KEY,
    HIDDEN_VALUE,
    KEY,
    PEM,
    REDACTOR,
    VALUE,
    leaks,
)
from server.tools.builtin.test_read_file import make_pdf
from support.tool_caller import ToolCaller

SETTINGS = f"name=app\r\ntoken={KEY} # old\r\ndeploy={VALUE}\r\n"


class SecretDesk(ToolCaller):
    def context(self):
        return replace(super().context(), redactor=REDACTOR)


@pytest.fixture
async def caller(tmp_path):
    reaper = Reaper()
    caller = SecretDesk(tmp_path / "project", ShellManager(reaper, tmp_path / "spill"))
    caller.put("settings", SETTINGS)
    yield caller
    await caller.shells.stop_jobs()
    reaper.close()


async def test_a_command_leaks_nothing_to_the_result_the_watchers_or_the_disk(caller, tmp_path):
    coloured = f"{KEY[:9]}\x1b[31m{KEY[9:]}\x1b[0m"
    caller.put("out", f"{' ' * (RESULT_HEAD - 20)}{KEY}\n{PEM}{'.' * 40_000}\n{coloured} {VALUE}")
    text = await caller.text("shell", command="cat out")
    (spilled,) = (path.read_text() for path in (tmp_path / "spill").rglob("*") if path.is_file())
    assert f"{HIDDEN_KEY} {HIDDEN_VALUE}" in text
    assert spilled.count(HIDDEN_KEY) == 2
    assert not leaks(text + spilled + "".join(caller.live), KEY, VALUE, *BODY)


@pytest.mark.parametrize("filler", [0, 26_200, 78_630])
async def test_a_page_or_a_hit_from_the_middle_of_a_private_key_is_hidden(caller, filler):
    # The larger files have the key across two of the pieces in which they are read.
    caller.put("id", "123456789\n" * filler + PEM)
    for line in (filler + 8, filler + 10):
        page = await caller.text("read_file", path="id", offset=line, limit=1)
        assert page.startswith(f"{line}\t{HIDDEN_BODY}\n")
    assert await caller.text("search", pattern=f"{BODY[6][:9]}|{BODY[-1]}") == (
        f"id:{filler + 8}:{HIDDEN_BODY}\nid:{filler + 10}:{HIDDEN_BODY}"
    )


async def test_a_line_is_redacted_before_it_is_cut(caller):
    caller.put("wide", "".join(f"wide{'.' * (width - 24)}{KEY}\n" for width in (280, 300, 2000)))
    texts = [
        await caller.text("read_file", path="wide"),
        await caller.text("search", pattern="wide"),
        await caller.failure("edit_file", path="wide", old_string="wide" + "." * 250 + "!", new_string=""),
    ]
    assert all("[REDACTED:" in text and not leaks(text, KEY) for text in texts)


async def test_pdf_text_is_redacted_across_pages_and_before_the_cut(caller):
    lines = PEM.splitlines()
    caller.put("a.pdf", make_pdf(" ".join(lines[:4]), " ".join(lines[4:]), "." * 28_960 + KEY + "." * 99))
    assert HIDDEN_BODY in (second := await caller.text("read_file", path="a.pdf", offset=2))
    assert "is cut" in (third := await caller.text("read_file", path="a.pdf", offset=3))
    assert not leaks(second + third, KEY, *BODY)


async def test_a_syntax_warning_is_redacted_before_it_is_cut(caller):
    table = f'["{"." * 262}{KEY}"]\n'
    text = await caller.text("write_file", path="a.toml", content=table * 2)
    assert "does not parse" in text
    assert not leaks(text, KEY)


@pytest.mark.parametrize(
    "stand_in",
    [
        HIDDEN_KEY,
        "[redacted: github-token]",
        "<REDACTED:TOKEN>",
        "REDACTED:TOKEN",
        "[REDACTED]",
        "*redacted*",
    ],
)
async def test_a_placeholder_is_never_written_back(caller, stand_in):
    arguments = {"path": "settings", "content": SETTINGS.replace(KEY, stand_in)}
    with pytest.raises(ToolError, match="Edit only the text around it"):
        caller.propose("write_file", **arguments)
    assert "Nothing was written" in await caller.failure("write_file", **arguments)
    assert (caller.folder / "settings").read_bytes() == SETTINGS.encode()


async def test_a_placeholder_cannot_come_in_by_an_edit_or_a_new_file(caller):
    assert HIDDEN_KEY in await caller.failure(
        "edit_file", path="settings", old_string="app", new_string=HIDDEN_KEY
    )
    assert HIDDEN_KEY in await caller.failure("write_file", path="copy", content=HIDDEN_KEY)
    assert not (caller.folder / "copy").exists()


async def test_a_placeholder_in_old_string_is_explained(caller):
    text = await caller.failure("edit_file", path="settings", old_string=f"token={HIDDEN_KEY}", new_string="")
    assert f"{HIDDEN_KEY} is not the file's text" in text


async def test_text_about_placeholders_can_be_edited(caller):
    path = caller.put("notes", f"It shows {HIDDEN_KEY}.\n")
    await caller.text(
        "edit_file", path="notes", old_string=f"shows {HIDDEN_KEY}", new_string=f"is {HIDDEN_KEY}"
    )
    await caller.text("write_file", path="notes", content=path.read_text() + 'MASK = "[REDACTED]"\n')
    assert path.read_text() == f'It is {HIDDEN_KEY}.\nMASK = "[REDACTED]"\n'


async def test_an_edit_beside_a_secret_keeps_it_and_does_not_show_it(caller):
    path = caller.put("settings", SETTINGS + PEM)
    arguments = {"path": "settings", "old_string": "# old", "new_string": "# new"}
    preview = caller.propose("edit_file", **arguments).preview
    diff = (await caller.call("edit_file", **arguments)).diff
    assert path.read_bytes() == (SETTINGS.replace("old", "new") + PEM).encode()
    assert f"+token={HIDDEN_KEY} # new" in diff
    assert not leaks(diff + repr(preview), KEY, VALUE, *BODY)
