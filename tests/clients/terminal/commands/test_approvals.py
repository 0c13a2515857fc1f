"""The prompts and commands outside the chat answer only what they have shown."""

import asyncio
import os
import pty

from harness_cli.input import keyboard
from support.model_server import call
from support.terminal import Terminal


async def test_answers_that_keep_coming_do_not_answer_the_next_question(monkeypatch, capsys):
    master, slave = pty.openpty()
    repeats, sleep, dup = [b"y\n", b"y", b"\ny\n"], asyncio.sleep, os.dup

    async def pause_with_typing(_):
        if repeats:
            os.write(master, repeats.pop(0))
            readable = asyncio.Event()
            asyncio.get_running_loop().add_reader(slave, readable.set)
            await readable.wait()
            asyncio.get_running_loop().remove_reader(slave)

    monkeypatch.setattr(os, "isatty", lambda _: True)
    monkeypatch.setattr(os, "dup", lambda number: dup(number or slave))
    monkeypatch.setattr(asyncio, "sleep", pause_with_typing)
    asking = asyncio.create_task(keyboard.ask("Allow?", fresh=True))
    while "Allow?" not in capsys.readouterr().err:
        await sleep(0.01)
    os.write(master, b"".join(repeats) + b"n\n")
    assert await asking == "n"
    os.close(master)
    os.close(slave)


def test_a_long_preview_is_named_again_at_the_question_and_a_scope_names_its_rule(box):
    box.model.script(call("write_file", path="long.txt", content="line\n" * 200), "done")
    with Terminal(box, "run", "go") as terminal:
        terminal.expect("Allow?")
        assert "long.txt" in "".join(terminal.text.splitlines()[-3:])
        (request,) = box.json("approvals")
        answered = box.cli("approve", request["approval_id"], "--scope", "session")
        assert "Added for the session: edit(**)" in answered.stderr
        assert terminal.status() == 0
