"""`Memory`, which lists, edits and searches a project's memory notes."""

from harness.rpc import RpcClient
from harness_protocol import methods as m
from harness_protocol import params as p
from harness_protocol.values import Hit, Note, NoteInfo


class Memory:
    def __init__(self, rpc: RpcClient, folder: str, env: dict[str, str]) -> None:
        self._rpc = rpc
        self._folder = folder
        self._env = env

    async def notes(self) -> list[NoteInfo]:
        """Lists the project's notes, most recently changed first."""
        return (await self._rpc.call(m.MEMORY_LIST, p.InFolder(self._folder))).notes

    async def read(self, name: str) -> Note:
        return await self._rpc.call(m.MEMORY_GET, p.NamedNote(self._folder, name))

    async def save(self, name: str, text: str, *, version: str | None = None) -> Note:
        """Creates a note, or replaces the one that was read at `version`. Otherwise raises `Conflict`."""
        return await self._rpc.call(m.MEMORY_SET, p.SetNote(self._folder, name, text, version, self._env))

    async def delete(self, name: str, *, version: str | None = None) -> None:
        await self._rpc.call(m.MEMORY_DELETE, p.DeleteNote(self._folder, name, version))

    async def search(self, query: str) -> list[Hit]:
        """Searches the project's notes, then its sessions' messages. The best matches come first."""
        return (await self._rpc.call(m.MEMORY_SEARCH, p.SearchMemory(self._folder, query))).hits
