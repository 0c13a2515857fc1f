"""Lets the user edit a commit message in their own editor."""

import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path


async def edit_message(message: str, edit: Callable[[Path], Awaitable[None]]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        # Editors know this name, and wrap and colour the text as for git.
        path = Path(folder, "COMMIT_EDITMSG")
        path.write_text(f"{message}\n", "utf-8")
        await edit(path)
        return path.read_text("utf-8", "replace").strip()
