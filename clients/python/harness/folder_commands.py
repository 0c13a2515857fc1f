"""`/add-dir` and `/remove-dir`, which the chat and the editors' bridge share."""

import re

from harness.session import Session


async def add_folder(session: Session, typed: str) -> str | None:
    """Adds a folder, or with none named lists them. Returns what to say beyond the session's own notice."""
    before = (await session.info()).added_folders
    if not typed.strip():
        listed = "".join(f"\n- {folder}" for folder in before)
        return (
            f"Added folders, which /remove-dir takes back:{listed}"
            if before
            else "No folder is added. /add-dir PATH lets this session use one outside the project."
        )
    after = (await session.configure(add_folders=[_path(typed)])).added_folders
    return "That folder is already added." if after == before else None


async def remove_folder(session: Session, typed: str) -> None:
    await session.configure(remove_folders=[_path(typed)])


def _path(typed: str) -> str:
    """Undoes the quotes or backslashes that a terminal puts around a dragged path."""
    typed = typed.strip()
    if len(typed) > 1 and typed[0] == typed[-1] and typed[0] in "'\"":
        return typed[1:-1]
    return re.sub(r"\\(.)", r"\1", typed)
