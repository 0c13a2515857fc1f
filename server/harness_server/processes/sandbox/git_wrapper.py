"""Installs `git_wrapper.sh`, which stops sandboxed git from printing hidden files or seeing them change."""

import json
import os
import re
import shutil
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path

from harness_server.processes.sandbox.layout import Layout
from harness_server.workspace.git_index import find_top

_SCRIPT = Path(__file__).with_suffix(".sh")


def install(layout: Layout, env: Mapping[str, str], stack: ExitStack) -> dict[str, str]:
    """Writes the git wrapper and its lists of hidden files, until `stack` closes. Returns a PATH for it."""
    by_top: dict[Path, list[str]] = {}
    for path in layout.hidden:
        if top := find_top(path.parent):
            by_top.setdefault(top, []).append(str(path.relative_to(top)))
    search_path = env.get("PATH", os.defpath)
    if not by_top or not (real := shutil.which("git", path=search_path)):
        return {}
    folder = layout.scratch(stack)
    (folder / "bin").mkdir()
    shutil.copyfile(_SCRIPT, folder / "bin/git")
    (folder / "bin/git").chmod(0o700)
    _write(folder / "git", [os.path.abspath(real)])
    for number, (top, names) in enumerate(by_top.items()):
        patterns = ["/" + re.sub(r"[*?[\\ ]", r"\\\g<0>", name).replace("\n", "?") for name in names]
        quoted = (json.dumps(each + end, ensure_ascii=False) for each in patterns for end in ("", "/**"))
        _write(folder / f"{number}.top", [str(top)])
        _write(folder / f"{number}.names", names)
        _write(folder / f"{number}.exclude", patterns)
        _write(folder / f"{number}.attributes", (f"{each} -diff export-ignore" for each in quoted))
    return {"PATH": f"{folder / 'bin'}{os.pathsep}{search_path}"}


def _write(path: Path, lines: Iterable[str]) -> None:
    path.write_bytes(os.fsencode("".join(f"{line}\n" for line in lines)))
