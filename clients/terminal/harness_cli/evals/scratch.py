"""Creates scratch folders for evals and copies files into them, with blocking I/O."""

import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

# A planted .pyc would be loaded in place of its source.
_NEVER_COPIED = (".harness", "__pycache__")


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="harness-eval-", ignore_cleanup_errors=True) as name:
        yield Path(name).resolve()


def copy_files(source: Path, target: Path, wanted: Callable[[str], bool] = lambda name: True) -> None:
    """Copies regular files only: a symlink could lead to the solution, and a pipe would block for ever."""
    target.mkdir(parents=True, exist_ok=True)
    for folder, subfolders, names in os.walk(source):
        subfolders[:] = [name for name in subfolders if name not in _NEVER_COPIED]
        for path in (Path(folder, name) for name in names):
            name, mode = path.relative_to(source), path.lstat().st_mode
            if stat.S_ISREG(mode) and name.name not in _NEVER_COPIED and wanted(str(name)):
                (target / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, target / name)
                (target / name).chmod(0o755 if mode & stat.S_IXUSR else 0o644)
