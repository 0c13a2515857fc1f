"""Opens a file in the user's own editor."""

import asyncio
import os
import shlex
from pathlib import Path

from harness import HarnessError


async def open_editor(path: Path) -> None:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    process = await asyncio.create_subprocess_shell(f"{editor} {shlex.quote(str(path))}")
    if status := await process.wait():
        raise HarnessError(f"`{editor}` ended with status {status}. Set EDITOR to choose another editor.")
