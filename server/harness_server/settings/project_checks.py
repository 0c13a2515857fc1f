"""Adds a check to a project's settings file. Does blocking I/O."""

import itertools
from collections.abc import Sequence
from pathlib import Path

from harness_protocol.errors import Conflict, HarnessError, InvalidParams
from harness_protocol.values import Check
from harness_server.common.safe_files import RealPath, replace_contents
from harness_server.settings import project


def add(
    root: Path, command: str, trusted: str | None, own_config: Path, taken: Sequence[Check]
) -> tuple[str, str]:
    """Writes the check, and returns its name and the file's new text, which is as trustworthy as the old."""
    import tomlkit

    path = project.path_in(root)
    if path.resolve() == own_config.resolve():
        raise InvalidParams(f"{path} has your own settings, so a check there would run in every project.")
    if (text := project.read(root, own_config)) not in (None, trusted):
        raise Conflict(
            f"{path} is not trusted as it is now, so no check was added. Run `harness trust` first.",
            kind="untrusted",
        )
    checks = project.parse(text or "", root).settings.checks
    if same := next((check for check in checks if check.command.strip() == command), None):
        raise Conflict(f'That is already the check "{same.name}", in {path}.', kind="exists")
    stem = "tests" if "test" in command else "check"
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    name = next(name for name in names if all(name != check.name for check in (*checks, *taken)))
    document = tomlkit.parse(text or "")
    if "checks" not in document:
        document["checks"] = tomlkit.aot()
    document["checks"].append({"name": name, "command": command})
    project.check(text := tomlkit.dumps(document), root)
    try:
        # A link in the project must not lead the write elsewhere.
        replace_contents(RealPath(path), text.encode())
    except OSError as error:
        raise HarnessError(
            f"Cannot write {path}: {error.strerror}. It is unchanged.", kind="storage"
        ) from error
    return name, text
