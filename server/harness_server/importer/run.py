"""Builds the plan for an import, and carries it out whole or not at all."""

import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import get_args

from harness_protocol.errors import HarnessError
from harness_protocol.importing import ImportPlan, OtherAgent
from harness_protocol.values import Mode
from harness_server.common.safe_files import write_private
from harness_server.common.text import clean
from harness_server.importer import claude, codex, hiding
from harness_server.importer.plan import Plan, Source
from harness_server.settings.file import SettingsFile
from harness_server.store.records import digest

# Each agent, with the variable that moves its folder, and its reader.
_AGENTS: dict[OtherAgent, tuple[str, Callable[[Source], None]]] = {
    "claude": ("CLAUDE_CONFIG_DIR", claude.add),
    "codex": ("CODEX_HOME", codex.add),
}


def survey(plan: Plan, only: OtherAgent | None) -> ImportPlan:
    """Fills an empty plan from the agents' files, and returns what to show of it."""
    searched = []
    for agent, (variable, add) in _AGENTS.items():
        if only in (None, agent):
            folder = plan.place.user_home / (plan.env.get(variable) or f".{agent}").removeprefix("~/")
            searched.append(clean(str(folder)))
            add(Source(plan, agent, folder))
    _choose_mode(plan)
    changes = plan.values, plan.additions, plan.files
    version = digest(ascii(changes).encode()) if any(changes) else None
    return ImportPlan(hiding.shown_items(plan), version, searched)


def apply(plan: Plan, settings: SettingsFile) -> None:
    """Creates the plan's files and then changes config.toml. After a failure, the files are removed again."""
    with ExitStack() as undo:
        try:
            for path, content in plan.files.items():
                if not path.parent.is_dir():
                    path.parent.mkdir()
                    undo.callback(_remove, path.parent)
                path.symlink_to(content) if isinstance(content, Path) else write_private(
                    path, content.encode()
                )
                undo.callback(_remove, path)
        except OSError as error:
            message = f"Cannot create {path}: {error.strerror}. Nothing was imported."
            raise HarnessError(message, kind="storage") from error
        if plan.values or plan.additions:
            # A server's settings may hold its key.
            settings.extend(plan.values, plan.additions, private=bool(plan.seen))
        undo.pop_all()


def _remove(path: Path) -> None:
    with suppress(OSError):
        os.rmdir(path) if path.is_dir() and not path.is_symlink() else os.unlink(path)


def _choose_mode(plan: Plan) -> None:
    """Takes the strictest of the agents' modes, so that neither's is loosened."""
    strictest = min((mode for mode, _, _ in plan.modes), key=get_args(Mode).index, default=None)
    for mode, source, name in plan.modes:
        if mode != strictest:
            source.leave_out("setting", name, f"it means {mode}, and the other agent's mode is stricter")
        elif mode == "ask" and plan.lookup(("permissions", "mode")) is None:
            source.report("setting", name, "as_is", "the default mode, ask, is the nearest")
        elif mode != "sandbox-edit" or source.may_loosen("setting", name):
            source.set("setting", name, ("permissions", "mode"), mode)
