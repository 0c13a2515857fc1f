"""Makes all sessions take turns on a file, so that their edits cannot interleave."""

import asyncio
import weakref
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

from harness_server.workspace.worktrees.local_files import is_in_dependencies

_locks: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()


@asynccontextmanager
async def holding(resolve: Callable[[], Iterable[Path]]) -> AsyncIterator[None]:
    """Holds the locks of the files that `resolve` gives. It is called in a thread."""
    # Taking them in order keeps two patches from waiting for each other.
    keys = await asyncio.to_thread(lambda: sorted(set(map(_key, resolve()))))
    async with AsyncExitStack() as held:
        for key in keys:
            await held.enter_async_context(_locks.setdefault(key, asyncio.Lock()))
        yield


def is_linked_to_cache(path: Path) -> bool:
    """Whether a file is an installed package's, with a hard link such as uv and pnpm keep in their caches."""
    with suppress(OSError):
        return path.stat().st_nlink > 1 and is_in_dependencies(Path("/"), str(path))
    return False


def _key(path: Path) -> str:
    with suppress(OSError):
        if (status := path.stat()).st_nlink > 1 and not is_linked_to_cache(path):
            return f"{status.st_dev}:{status.st_ino}"
    # Key by path, since each write replaces the inode. Fold case, since some file systems ignore it.
    return str(path).casefold()
