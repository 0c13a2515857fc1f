"""Says what of Claude Code's settings files has no effect, for new sessions and `harness permissions`."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from harness_protocol.errors import InvalidParams
from harness_server.common.text import clean, clip
from harness_server.sessions.config import claude_files, unread_settings
from harness_server.sessions.config.claude_files import SettingsFile
from harness_server.sessions.services import Services
from harness_server.settings import claude_settings, project

_MAX_NAMED = 3
_MAX_QUOTED = 80


def warnings(services: Services, files: Sequence[SettingsFile], root: Path) -> list[str]:
    """Returns the warnings about a folder's files. Does blocking I/O."""
    if not files and not os.path.isdir(root / ".codex"):
        return []
    found = []
    for file in files:
        if file.error:
            effect = "Every call asks until it is fixed" if file.hides_rules else "It is ignored"
            found.append(f"{file.error} {effect}.")
        found += (
            f"{file.name}: {each.what} has no effect: {each.reason}." for each in file.settings.unenforced
        )
    now, then = claude_files.offered(files, root), claude_files.trusted(services, files, root)
    if not claude_files.is_trusted(now, then):
        names = " and ".join(str(Path(each.path).relative_to(root)) for each in now or then)
        state = "Changes to the allow rules and hooks" if then else "The allow rules and hooks"
        found.append(f"{state} in {names} count only after `harness trust`, which shows them.")
    # `harness trust` names what it leaves out, but nobody runs it for a file that has nothing to trust.
    for file in (each for each in files if not each.of_user and not now and not each.settings.disables_hooks):
        lost = (each for each in file.settings.unconverted if "PreToolUse" not in each.what)
        found += (f"{file.name}: left out {each}." for each in lost)
    return [clean(each) for each in (*found, *_not_followed(services, files, root))]


def _not_followed(services: Services, files: Sequence[SettingsFile], root: Path) -> Iterator[str]:
    """Warns of the guards that no trust brings into effect, until a config.toml has or quotes them."""
    configs, text = [services.settings.last_good()], ""
    with suppress(InvalidParams):
        text += project.read_text(services.home.config) or ""
        text += "\n" + (theirs := project.read(root, services.home.config) or "")
        configs.append(project.parse(theirs, root).settings)
    comments = "\n".join(re.findall(r"(?m)^\s*#.*", text))
    yield from unread_settings.warnings(files, root, comments)
    commands = {hook.command for config in configs for hook in config.hooks if hook.event == "PreToolUse"}
    for file in files:
        settings = file.settings
        missing = [str(each) for each in settings.unconverted if "PreToolUse" in each.what]
        if file.of_user or file.path not in claude_settings.project_files(root):
            guards = (hook.command for hook in settings.hooks if hook.event == "PreToolUse")
            missing += (command for command in guards if command not in commands)
        lines = (" ".join(each.split()) for each in missing)
        if missing := [each for each in lines if each[:_MAX_QUOTED] not in comments]:
            named = ", ".join(clip(each, _MAX_QUOTED + 3) for each in missing[:_MAX_NAMED])
            more = f" and {len(missing) - _MAX_NAMED} more" if len(missing) > _MAX_NAMED else ""
            config = "your config.toml" if file.of_user else ".harness/config.toml"
            yield (
                f"Restrictions in {file.name} are not enforced: {named}{more}. `harness hooks convert "
                f"{file.name}` prints what to add to {config}. To leave one out, quote it in a comment there."
            )
