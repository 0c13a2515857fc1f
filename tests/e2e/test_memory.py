import re
import shlex
from pathlib import Path

import pytest

import harness
from support.box import HARNESS
from support.notes import Notes


async def test_the_python_api_and_the_limits(box):
    async with harness.connect(home=box.home) as client:
        memory = client.memory(box.project)
        note = await memory.save("Style.md", "\ufeff# Tabs\r\nAlways\r\n")
        assert (note.name, note.text) == ("style", "# Tabs\nAlways\n")
        assert await memory.save("style", note.text) == note
        newer = await memory.save("style", "Spaces", version=note.version)
        for version in (None, note.version):
            with pytest.raises(harness.Conflict):
                await memory.save("style", "Lost?", version=version)
        with pytest.raises(harness.Conflict):
            await memory.delete("style", version=note.version)
        assert await memory.read("style") == newer
        assert [hit.note for hit in await memory.search("space")] == ["style"]

        for number in range(199):
            await memory.save(f"n{number}", "x")
        with pytest.raises(harness.InvalidParams, match="200 notes"):
            await memory.save("more", "x")
        await memory.save("style", "x" * 7999, version=newer.version)
        box.project.rmdir()
        await memory.delete("style")
        assert len(await memory.notes()) == 199


async def test_the_memory_command(box):
    secret = "q8Zk3vLw92mXp0Tr"
    text = f"Deploy with {secret}\r\n\x1b[31m".encode("utf-16")
    assert "redacted" in box.cli("memory", "add", "deploy", stdin=text, env={"MY_TOKEN": secret}).stderr
    box.cli("memory", "edit", "deploy", env={"EDITOR": "sed -i s/Deploy/Ship/"})
    assert box.cli("memory", "show", "deploy").stdout == "Ship with [REDACTED:MY_TOKEN]\n\\x1b[31m\n"
    assert [note["name"] for note in box.json("memory")] == ["deploy"]
    assert box.cli("memory", "search", "shipping").stdout.startswith("note deploy")
    box.cli("memory", "delete", "deploy")
    assert await (await Notes.of(box)).texts() == {}


async def test_an_edit_that_raced_loses_neither_text(box, tmp_path):
    notes = await Notes.of(box, style="Tabs")
    editor = f"echo Theirs | {shlex.quote(HARNESS)} memory add --replace style; echo Mine >"
    said = box.cli(
        "memory", "edit", "style", env={"EDITOR": editor, "TMPDIR": str(tmp_path)}, status=1
    ).stderr
    assert await notes.texts() == {"style": "Theirs\n"}
    assert Path(re.search(r"has changed.* kept in (\S+)\. ", said)[1]).read_text() == "Mine\n"
