"""Lists a checkout's uncommitted changes, and runs nothing that its config names. Does blocking I/O."""

from pathlib import Path

from harness_server.workspace.worktrees.git import git, split

# A partial clone fetches missing objects on demand, through a transport that the repository chooses.
OFFLINE = {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1"}


def uncommitted(top: Path, seconds: float, untracked: str = "normal") -> list[tuple[str, str]]:
    """Returns each change's two-letter status and its path from `top`. Raises `WorktreeError`."""
    arguments = "status", "--porcelain", "-z", "--no-renames", f"--untracked-files={untracked}"
    env = OFFLINE | _without_filters(top, seconds) | {"GIT_WORK_TREE": str(top)}
    # Looking inside a submodule would run its own filters.
    entries = split(git(top, *arguments, "--ignore-submodules=dirty", env=env, seconds=seconds))
    return [(entry[:2], entry[3:]) for entry in entries]


def _without_filters(top: Path, seconds: float) -> dict[str, str]:
    """Builds the variables that turn off each filter, since `git status` runs one to compare a file."""
    pattern = r"^filter\..*\.(clean|process|required)$"
    found = git(top, "config", "-z", "--name-only", "--get-regexp", pattern, ok_codes=(0, 1), seconds=seconds)
    keys = split(found)
    env = {"GIT_CONFIG_COUNT": str(len(keys))}
    for number, key in enumerate(keys):
        env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": ""}
    return env
