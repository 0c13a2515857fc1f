"""Where Claude Code and Codex keep the user's files, which a variable of each can move."""

from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct


class AgentFolders(Struct, frozen=True):
    """Each agent's folder: absolute, or relative to the user's home."""

    claude: str = ".claude"
    codex: str = ".codex"

    @classmethod
    def of(cls, env: Mapping[str, str]) -> "AgentFolders":
        claude, codex = env.get("CLAUDE_CONFIG_DIR") or ".claude", env.get("CODEX_HOME") or ".codex"
        return cls(claude.removeprefix("~/"), codex.removeprefix("~/"))

    def paths(self, name: str, user_home: Path) -> list[Path]:
        """Lists the places of a path such as `.codex/skills`: in the moved folder, then in the usual one."""
        top, _, rest = name.partition("/")
        moved = {".claude": self.claude, ".codex": self.codex}.get(top, top)
        return list(dict.fromkeys((user_home / moved / rest, user_home / name)))
