"""Reads a person's answers from the terminal, even when stdin is a pipe."""

import asyncio
import os
import select
import sys
import termios
import tty

from harness_cli.output.screen import echo

_PASTE_SECONDS = 0.05
_QUIET_SECONDS = 0.5


def terminal() -> str | None:
    """The device that a person types at, if one is watching."""
    if not sys.stderr.isatty():
        return None
    device = os.ttyname(sys.stderr.fileno())
    try:
        in_background = os.tcgetpgrp(sys.stderr.fileno()) != os.getpgrp()
    except OSError:
        # Not this process's controlling terminal, so only a person who also feeds stdin can be meant.
        return device if os.isatty(0) else None
    return None if in_background else device


def is_interactive() -> bool:
    return bool(terminal()) and os.isatty(0) and os.isatty(1)


async def ask(question: str, *, secret: bool = False, fresh: bool = False) -> str | None:
    """A line, or None at the end of input.

    With `fresh`, the question waits for a pause in the typing, and keys from before it do not count.
    """
    loop = asyncio.get_running_loop()
    keys = os.dup(0) if os.isatty(0) else os.open(terminal() or "/dev/tty", os.O_RDONLY | os.O_NOCTTY)
    before, typed = termios.tcgetattr(keys), asyncio.Event()
    try:
        if fresh:
            await _drop_keys_until_quiet(keys)
            termios.tcsetattr(keys, termios.TCSANOW, before)
        if secret:
            termios.tcsetattr(keys, termios.TCSANOW, [*before[:3], before[3] & ~termios.ECHO, *before[4:]])
        echo(question, err=True, end=" ", bold=True)
        loop.add_reader(keys, typed.set)
        await typed.wait()
        line = os.read(keys, 65536)
        # What is left of a paste would be run by the user's shell.
        if line and (secret or fresh):
            tty.setcbreak(keys, termios.TCSANOW)
            while select.select([keys], [], [], _PASTE_SECONDS)[0] and (more := os.read(keys, 65536)):
                line += more
    except asyncio.CancelledError:
        # Half an answer must not reach the next question, or the shell.
        termios.tcflush(keys, termios.TCIFLUSH)
        echo(err=True)
        raise
    finally:
        loop.remove_reader(keys)
        termios.tcsetattr(keys, termios.TCSANOW, before)
        os.close(keys)
    if secret or not line:
        echo(err=True)
    return line.decode(errors="replace").strip() if line else None


async def _drop_keys_until_quiet(keys: int) -> None:
    """A repeated answer to the last question must not answer this one."""
    # Without line buffering, half a line is typing too.
    tty.setcbreak(keys, termios.TCSANOW)
    termios.tcflush(keys, termios.TCIFLUSH)
    while True:
        await asyncio.sleep(_QUIET_SECONDS)
        if not select.select([keys], [], [], 0)[0] or not os.read(keys, 65536):
            return


async def confirm(question: str) -> bool:
    return (await ask(f"{question} [y/n]", fresh=True) or "").lower() in ("y", "yes")


async def choose(question: str, options: list[str]) -> int | None:
    for number, option in enumerate(options, 1):
        echo(f"  {number}. {option}", err=True)
    numbers = [str(number) for number in range(1, len(options) + 1)]
    while (answer := await ask(f"{question} [1-{len(options)}]")) is not None:
        if answer in numbers:
            return numbers.index(answer)
    return None
