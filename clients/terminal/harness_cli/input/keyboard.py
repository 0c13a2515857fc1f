"""Reads the user's answers from the terminal, even when stdin is a pipe."""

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
    """Returns the path of the terminal device to prompt on, or None if no user is there."""
    if not sys.stderr.isatty():
        return None
    device = os.ttyname(sys.stderr.fileno())
    try:
        in_background = os.tcgetpgrp(sys.stderr.fileno()) != os.getpgrp()
    except OSError:
        # It is not our controlling terminal, so assume a user only if stdin is a terminal too.
        return device if os.isatty(0) else None
    return None if in_background else device


def is_interactive() -> bool:
    return bool(terminal()) and os.isatty(0) and os.isatty(1)


async def ask(question: str, *, secret: bool = False, fresh: bool = False) -> str | None:
    """Prompts for a line on the terminal. Returns None at the end of input.

    With `fresh`, it waits for a pause in the typing, and discards what was typed before.
    """
    loop = asyncio.get_running_loop()
    fd = os.dup(0) if os.isatty(0) else os.open(terminal() or "/dev/tty", os.O_RDONLY | os.O_NOCTTY)
    saved, typed = termios.tcgetattr(fd), asyncio.Event()
    try:
        if fresh:
            await _drop_keys_until_quiet(fd)
            termios.tcsetattr(fd, termios.TCSANOW, saved)
        if secret:
            termios.tcsetattr(fd, termios.TCSANOW, [*saved[:3], saved[3] & ~termios.ECHO, *saved[4:]])
        echo(question, err=True, end=" ", bold=True)
        loop.add_reader(fd, typed.set)
        await typed.wait()
        line = os.read(fd, 65536)
        # Read the rest of a paste too, or the user's shell would run it.
        if line and (secret or fresh):
            tty.setcbreak(fd, termios.TCSANOW)
            while select.select([fd], [], [], _PASTE_SECONDS)[0] and (more := os.read(fd, 65536)):
                line += more
    except asyncio.CancelledError:
        # Half an answer must not reach the next question, or the shell.
        termios.tcflush(fd, termios.TCIFLUSH)
        echo(err=True)
        raise
    finally:
        loop.remove_reader(fd)
        termios.tcsetattr(fd, termios.TCSANOW, saved)
        os.close(fd)
    if secret or not line:
        echo(err=True)
    return line.decode(errors="replace").strip() if line else None


async def _drop_keys_until_quiet(fd: int) -> None:
    """Discards keys until typing pauses, so that a repeated answer cannot answer the next question."""
    # Turn off line buffering, so that half a line counts as typing too.
    tty.setcbreak(fd, termios.TCSANOW)
    termios.tcflush(fd, termios.TCIFLUSH)
    while True:
        await asyncio.sleep(_QUIET_SECONDS)
        if not select.select([fd], [], [], 0)[0] or not os.read(fd, 65536):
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
