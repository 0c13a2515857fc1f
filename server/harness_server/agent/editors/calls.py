"""Has the editors save the files that tool calls are about to use."""

from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path

from msgspec import Struct

from harness_server.agent.editors.buffers import Buffers
from harness_server.agent.gate import Refused
from harness_server.common.file_list import file_list
from harness_server.permissions.access import Access, Command, Edit, Edits, Outside, Read, SaveSkill
from harness_server.permissions.policy import Policy


class Use(Struct, frozen=True):
    """The files and folders that some calls would read or, if `edits`, replace."""

    paths: tuple[Path, ...] = ()
    edits: bool = False


def next_use(accesses: Iterable[Access | None], policy: Policy) -> Use:
    """Describes the first call, and with a read the reads after it, which run together."""
    match next(rest := iter(accesses)):
        case Read(path):
            reads = takewhile(lambda access: isinstance(access, Read), rest)
            return Use((path, *(each.path for each in reads if isinstance(each, Read))))
        case Edit(path):
            return Use((path,), edits=True)
        case Edits(paths) | SaveSkill(paths):
            return Use(paths, edits=True)
        case Command() | Outside():
            return Use((policy.root, *policy.added))
    return Use()


async def save_for(use: Use, buffers: Buffers, folder: Path) -> Refused | None:
    """Refuses an edit of a file that stays unsaved, since the user's next save would erase it."""
    unsaved = await buffers.save(use.paths, tell_model=not use.edits)
    if not (unsaved and use.edits):
        return None
    return Refused(
        "error",
        f"Nothing was written: the user's editor has changes to {file_list(unsaved, folder)} that it could "
        "not save. Leave those files alone, and ask the user to save or revert them.",
    )
