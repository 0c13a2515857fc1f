"""What a command line would do."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Script:
    paths: tuple[Path, ...]
    read_only: bool


def analyse(text: str, cwd: Path, user_home: Path) -> Script:
    return Script((cwd,), read_only=False)
