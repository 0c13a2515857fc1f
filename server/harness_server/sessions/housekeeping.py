"""The daemon's periodic jobs: expiring approvals, unloading idle sessions and pruning old data."""

import asyncio
from contextlib import suppress
from pathlib import Path

import structlog

from harness_protocol.errors import Conflict, HarnessError, NotFound
from harness_protocol.params import ListSessions
from harness_server.common.removal import remove_folder
from harness_server.processes import sandbox
from harness_server.sessions.manager import SessionManager
from harness_server.sessions.services import Services
from harness_server.store.records import now
from harness_server.workspace.checkpoints import CheckpointError
from harness_server.workspace.worktrees import WorktreeError

log = structlog.get_logger()

TICK_SECONDS = 0.5
PRUNE_SECONDS = 3600
RECENT_SESSIONS = 200


async def expire_and_unload(sessions: SessionManager, services: Services) -> None:
    while True:
        try:
            for session_id in await services.store.approvals.sessions_with_expired(now()):
                await (await sessions.get(session_id)).expire()
        except HarnessError as error:
            log.warning("cannot expire approvals", problem=error.message)
        await sessions.unload_idle()
        if (baselines := services.checkpoints.baselines).watched_roots() - sessions.roots:
            await asyncio.to_thread(baselines.release, sessions.roots)
        services.mcp.stop_idle()
        await asyncio.sleep(TICK_SECONDS)


async def prune(sessions: SessionManager, services: Services) -> None:
    # Pruning at once would slow the daemon's start.
    await asyncio.sleep(2 * TICK_SECONDS)
    recent, _ = await services.store.sessions(ListSessions(limit=RECENT_SESSIONS))
    for folder in {info.folder for info in recent if info.folder}:
        await asyncio.to_thread(sandbox.remove_stale_placeholders, Path(folder))
    while True:
        try:
            await _prune_once(sessions, services)
        except (HarnessError, CheckpointError) as error:
            log.warning("cannot prune", problem=str(error))
        await asyncio.to_thread(services.worktrees.prune_discarded)
        await asyncio.to_thread(services.worktrees.prune_unfinished)
        await asyncio.to_thread(sandbox.prune_caches, services.home.path, sessions.roots)
        await asyncio.sleep(PRUNE_SECONDS)


async def _prune_once(sessions: SessionManager, services: Services) -> None:
    if days := services.settings.load().settings.retention.days:
        cutoff = now(-days * 86400)
        for info in await services.store.last_active_before(cutoff):
            # The session may have been resumed since the query. A paused session is never pruned.
            current = await services.store.info(info.session_id)
            if current.status == "idle" and current.updated < cutoff and not sessions.in_use(info.session_id):
                try:
                    await sessions.delete(info.session_id, None)
                except (Conflict, WorktreeError) as error:
                    log.info("not pruned", session_id=info.session_id, reason=error.message)
                else:
                    log.info("pruned", session_id=info.session_id, last_active=info.updated)
    await _delete_orphaned_traces(services)
    in_use = {Path(root): ids for root, ids in (await services.store.saved.by_root()).items()}
    await asyncio.to_thread(services.checkpoints.collect_garbage, in_use)


async def _delete_orphaned_traces(services: Services) -> None:
    for folder in await asyncio.to_thread(list, services.checkpoints.traces.glob("*")):
        try:
            await services.store.info(folder.name)
        except NotFound:
            with suppress(OSError):
                await asyncio.to_thread(remove_folder, folder)
