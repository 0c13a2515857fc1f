"""Slash commands that give a session a folder outside its project, and take one back."""

from harness.folder_commands import add_folder, remove_folder
from harness_cli.chat.chat import Chat
from harness_cli.input.paths import existing_path


def _dropped(chat: Chat, path: str) -> str:
    """Reads an absolute path in any form that a terminal drops it. Others are the daemon's to resolve."""
    found = None if chat.client.is_remote else existing_path(path.strip())
    return found if found and found.startswith("/") else path


async def add(chat: Chat, path: str) -> None:
    """Let this session use a folder outside the project"""
    if message := await add_folder(chat.session, _dropped(chat, path)):
        chat.transcript.note(message)


async def remove(chat: Chat, path: str) -> None:
    """Take an added folder back"""
    if path:
        await remove_folder(chat.session, _dropped(chat, path))
    elif not (added := (await chat.session.info()).added_folders):
        await add(chat, "")
    elif chosen := await chat.pick("Remove which folder?", {folder: folder for folder in added}):
        await chat.session.configure(remove_folders=[chosen])
