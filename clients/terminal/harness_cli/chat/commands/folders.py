"""Slash commands that give a session a folder outside its project, and take one back."""

from harness.folder_commands import add_folder, remove_folder
from harness_cli.chat.chat import Chat


async def add(chat: Chat, path: str) -> None:
    """Let this session use a folder outside the project"""
    if message := await add_folder(chat.session, path):
        chat.transcript.note(message)


async def remove(chat: Chat, path: str) -> None:
    """Take an added folder back"""
    if path:
        await remove_folder(chat.session, path)
    elif not (added := (await chat.session.info()).added_folders):
        await add(chat, "")
    elif chosen := await chat.pick("Remove which folder?", {folder: folder for folder in added}):
        await chat.session.configure(remove_folders=[chosen])
