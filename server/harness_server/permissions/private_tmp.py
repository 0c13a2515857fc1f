"""Maps between the `/tmp` that sandboxed commands see and the session's folder that holds its files."""

import os
from pathlib import Path

from msgspec import Struct

from harness_server.permissions.paths import within

TMP = Path("/tmp")
_MAX_LINKS = 40


class PrivateTmp(Struct, frozen=True):
    """A session's own `/tmp`, which file tools share with its sandboxed commands."""

    folder: Path
    # The folders in the machine's /tmp that commands see too, such as a project that lies there.
    mounted: tuple[Path, ...] = ()

    def holds(self, real: Path) -> bool:
        return within(real, self.folder)

    def name_of(self, real: Path) -> Path:
        """Returns the path by which commands know a file."""
        return TMP / real.relative_to(self.folder) if self.holds(real) else real

    def covers(self, name: Path) -> bool:
        """Whether a path is the session's own. The neighbours of a mounted folder count as the machine's."""
        return within(name, TMP) and not any(each.parts[2:3] == name.parts[2:3] for each in self.mounted)

    def resolve(self, name: Path) -> Path:
        """Returns the real path of an absolute one, following links as a sandboxed command would."""
        reached, ahead, followed = Path("/"), list(reversed(name.parts)), 0
        while ahead:
            part = ahead.pop()
            step = reached.parent if part == ".." else Path("/") if part[0] == "/" else reached / part
            try:
                target = os.readlink(self._locate(step))
            except OSError:
                target = None
            # A circular link stays in the path, where opening it fails.
            if target is None or (followed := followed + 1) > _MAX_LINKS:
                reached = step
            else:
                ahead += reversed(Path(target).parts)
        return self._locate(reached)

    def _locate(self, name: Path) -> Path:
        if not within(name, TMP) or any(within(name, each) for each in self.mounted):
            return name
        own = self.folder / name.relative_to(TMP)
        return own if self.covers(name) or (os.path.lexists(own) and not os.path.lexists(name)) else name
