"""`harness.run`, the blocking API for scripts."""

import asyncio
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from harness.client import StrPath, connect
from harness.functions import Functions
from harness.session import as_paths
from harness.turn import Approve, OnUpdate, Result
from harness_protocol.values import Effort, Limits, Mode


def run(
    text: str,
    *,
    folder: StrPath | None = ".",
    session: str | None = None,
    model: str | None = None,
    mode: Mode | None = None,
    effort: Effort | None = None,
    bare: bool = False,
    worktree: bool = False,
    limits: Limits | None = None,
    images: Sequence[bytes] = (),
    approve: Approve | None = None,
    on_update: OnUpdate | None = None,
    wait: bool = False,
    schema: Mapping[str, Any] | None = None,
    functions: Functions = (),
    add_folders: Sequence[StrPath] = (),
) -> Result:
    """Runs one turn in a new session, or in the one whose id is `session`. See `Session.run`."""
    if session and (bare or limits or worktree):
        raise ValueError(
            "`bare`, `limits` and `worktree` are for a new session, so they cannot go with `session`"
        )

    async def turn() -> Result:
        async with connect() as client:
            if session:
                handle = await client.session(session)
                added = [client.absolute(each) for each in as_paths(add_folders)]
                await handle.configure(model=model, mode=mode, effort=effort, add_folders=added)
                await handle.serve(functions)
            else:
                handle = await client.create_session(
                    folder,
                    model=model,
                    mode=mode,
                    effort=effort,
                    bare=bare,
                    limits=limits,
                    functions=functions,
                    worktree=worktree,
                    add_folders=add_folders,
                )
            return await handle.run(
                text, images=images, approve=approve, on_update=on_update, wait=wait, schema=schema
            )

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        # A notebook's thread already runs a loop.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, turn()).result()
    with asyncio.Runner() as runner:
        # `Runner.run` would hold back Ctrl-C while `approve` blocks in `input`.
        return runner.get_loop().run_until_complete(turn())
