"""Finds ripgrep: the one that is installed with Harness, and any other on a `PATH`."""

import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec


def programs(search_path: str, writable: Sequence[Path] = ()) -> Iterator[str]:
    """Yields the real path of each ripgrep, Harness's own first, but none in a `writable` folder.

    A search needs no approval and has no sandbox, so it must not run a program that the model can write.
    """
    seen = set()
    for folder in filter(os.path.isabs, (*_install_folders(), *search_path.split(os.pathsep))):
        if program := shutil.which("rg", path=folder):
            places = Path(os.path.realpath(folder)), Path(real := os.path.realpath(program))
            if real not in seen and not any(at.is_relative_to(each) for at in places for each in writable):
                seen.add(real)
                yield real


def _install_folders() -> list[str]:
    # A wheel's programs go to PREFIX/bin, and its libraries to PREFIX/lib/pythonX.Y/site-packages. That
    # prefix is not Python's own after `pip install --user` or in the layers of `uv run --with`.
    libraries = Path(msgspec.__file__).parents[1]
    prefixes = libraries.parents[2:3] if libraries.name.endswith("-packages") else ()
    return [*(f"{prefix}/bin" for prefix in prefixes), os.path.dirname(sys.executable)]
