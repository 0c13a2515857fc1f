"""Deletes a folder tree, even if commands left parts of it read-only."""

import os
import shutil
from pathlib import Path


def remove_folder(path: Path) -> None:
    """Deletes a folder and its contents, if it exists. Blocking I/O. Raises `OSError`."""
    shutil.rmtree(path, ignore_errors=True)
    if not path.exists():
        return
    # Some tools, such as Go, leave folders read-only.
    if not path.is_symlink():
        path.chmod(0o700)
        for parent, folders, _ in os.walk(path):
            for folder in (os.path.join(parent, name) for name in folders):
                if not os.path.islink(folder):
                    os.chmod(folder, 0o700)
    shutil.rmtree(path)
