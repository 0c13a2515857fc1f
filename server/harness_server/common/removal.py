"""Removing a folder that commands have written in."""

import os
import shutil
from pathlib import Path


def remove_folder(path: Path) -> None:
    """It need not exist. Blocks. Raises `OSError`."""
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
