"""Installs the `git` that sandboxed commands run.

`git_guard.sh` keeps git from stopping halfway at what is read-only. If files are hidden, it goes on to
`git_wrapper.sh`, which stops git from printing them or seeing them change.
"""

import json
import os
import re
import shutil
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path

from harness_server.processes.sandbox.layout import Layout, View
from harness_server.workspace.git_index import find_top


def install(layout: Layout, env: Mapping[str, str], stack: ExitStack) -> dict[str, str]:
    """Writes the scripts and their lists of files, until `stack` closes. Returns a PATH for them."""
    search_path = env.get("PATH", os.defpath)
    if not (real := shutil.which("git", path=search_path)):
        return {}
    folder, real = layout.scratch(stack), os.path.abspath(real)
    _copy_script("git_guard.sh", folder / "bin")
    _write(folder / "next", [_wrap_for_hidden_files(layout, folder, real)])
    closed = (path for path, view in layout.views.items() if view is not View.WRITE)
    protected = (str(path) for path in closed if layout.view(path.parent) is View.WRITE)
    # An empty list would make awk take the next input for it.
    _write(
        folder / "protected",
        ["-", *protected],
    )
    return {"PATH": f"{folder / 'bin'}{os.pathsep}{search_path}"}


def _wrap_for_hidden_files(layout: Layout, folder: Path, real: str) -> str:
    """Returns the program to run as git: the real one, if no repository has hidden files."""
    by_top: dict[Path, list[str]] = {}
    for path in layout.hidden:
        if top := find_top(path.parent):
            by_top.setdefault(top, []).append(str(path.relative_to(top)))
    if not by_top:
        return real
    _write(folder / "git", [real])
    for number, (top, names) in enumerate(by_top.items()):
        patterns = ["/" + re.sub(r"[*?[\\ ]", r"\\\g<0>", name).replace("\n", "?") for name in names]
        quoted = (json.dumps(each + end, ensure_ascii=False) for each in patterns for end in ("", "/**"))
        _write(folder / f"{number}.top", [str(top)])
        _write(folder / f"{number}.names", names)
        _write(folder / f"{number}.exclude", patterns)
        _write(folder / f"{number}.attributes", (f"{each} -diff export-ignore" for each in quoted))
    return str(_copy_script("git_wrapper.sh", folder / "wrapper"))


def _copy_script(name: str, folder: Path) -> Path:
    folder.mkdir()
    shutil.copyfile(Path(__file__).with_name(name), folder / "git")
    (folder / "git").chmod(0o700)
    return folder / "git"


def _write(path: Path, lines: Iterable[str]) -> None:
    path.write_bytes(os.fsencode("".join(f"{line}\n" for line in lines)))
