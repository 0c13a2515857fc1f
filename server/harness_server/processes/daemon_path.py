"""Protects the daemon from folders on its inherited PATH that a model's commands can write."""

import os
from pathlib import Path

_PROJECT_MARKERS = (".git", ".harness", ".envrc", "pyvenv.cfg", "pyproject.toml", "package.json")


def move_project_folders_last(search_path: str) -> str:
    """Reorders PATH so that the daemon's `git` or `bash` is never one planted in `.venv/bin`."""

    def is_writable_by_a_model(folder: str) -> bool:
        # Homebrew's prefix is a git repository too.
        return not os.path.isabs(folder) or (
            in_a_project(Path(folder, "x")) and not Path(folder, "brew").exists()
        )

    return os.pathsep.join(sorted(search_path.split(os.pathsep), key=is_writable_by_a_model))


def in_a_project(program: Path) -> bool:
    folders = set(program.parents) - {Path("/"), Path(os.path.expanduser("~"))}
    return any(os.path.lexists(folder / sign) for folder in folders for sign in _PROJECT_MARKERS)
