"""Installs the `git` that sandboxed commands run.

`git_guard.sh` keeps git from stopping halfway at what is read-only. If files are hidden, it goes on to
`git_wrapper.sh`, which stops git from printing them or seeing them change.
"""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path

from harness_server.common.safe_files import read_or_empty
from harness_server.processes.sandbox.layout import Layout, View
from harness_server.workspace.git_index import find_top


def install(layout: Layout, env: Mapping[str, str], stack: ExitStack) -> dict[str, str]:
    """Writes the scripts and their lists of files, until `stack` closes. Returns the variables for them."""
    search_path = env.get("PATH", os.defpath)
    if not (real := shutil.which("git", path=search_path)):
        return {}
    folder = layout.scratch(stack)
    closed = (path for path, view in layout.views.items() if view is not View.WRITE)
    protected = (str(path) for path in closed if layout.view(path.parent) is View.WRITE)
    # An empty list would make awk take the next input for it.
    _write(folder / "protected", ["-", *protected])
    _copy_script("git_guard.sh", layout.programs)
    folders = [str(layout.programs), *_wrap_for_hidden_files(layout, folder, os.path.abspath(real))]
    return {"PATH": os.pathsep.join([*folders, search_path]), "HARNESS_PROTECTED": str(folder / "protected")}


def _wrap_for_hidden_files(layout: Layout, folder: Path, real: str) -> list[str]:
    """Returns the wrapper's folder, if a repository has hidden files."""
    by_top: dict[Path, list[str]] = {}
    for path in layout.hidden:
        if top := find_top(path.parent):
            by_top.setdefault(top, []).append(str(path.relative_to(top)))
    if not by_top:
        return []
    _write(folder / "git", [real])
    for number, (top, names) in enumerate(by_top.items()):
        patterns = ["/" + re.sub(r"[*?[\\ ]", r"\\\g<0>", name).replace("\n", "?") for name in names]
        quoted = (json.dumps(each + end, ensure_ascii=False) for each in patterns for end in ("", "/**"))
        _write(folder / f"{number}.top", [str(top)])
        _write(folder / f"{number}.names", names)
        _write(folder / f"{number}.exclude", patterns)
        _write(folder / f"{number}.attributes", (f"{each} -diff export-ignore" for each in quoted))
    (folder / "bin").mkdir()
    _copy_script("git_wrapper.sh", folder / "bin")
    return [str(folder / "bin")]


def _copy_script(name: str, folder: Path) -> None:
    script, target = Path(__file__).with_name(name).read_bytes(), folder / "git"
    if read_or_empty(str(target)) != script:
        # Another session may be running the old one, so it is replaced in one step.
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as draft:
            draft.write(script)
        os.chmod(draft.name, 0o700)
        os.replace(draft.name, target)


def _write(path: Path, lines: Iterable[str]) -> None:
    path.write_bytes(os.fsencode("".join(f"{line}\n" for line in lines)))
