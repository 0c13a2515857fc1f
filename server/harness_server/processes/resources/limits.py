"""Works out a command's resource limits from the machine's size and the user's and project's settings."""

from msgspec import Struct

from harness_server.processes.resources import machine
from harness_server.settings.schema import ResourceSettings

MB = 1_000_000
MAX_DEFAULT_PROCESSES = 10_000
_MEMORY_SHARE = 0.8
_UNSET = ResourceSettings()
_USERS, _PROJECTS = "their config.toml", "the project's .harness/config.toml"


class Limit(Struct, frozen=True):
    value: int
    # The file in which the user can raise it, as messages name it.
    file: str = _USERS


class ResourceLimits(Struct, frozen=True):
    memory_mb: Limit
    # Threads count too, since they use up the same ids.
    processes: Limit


def resolve(
    own: ResourceSettings = _UNSET, project: ResourceSettings = _UNSET, trusted: bool = False
) -> ResourceLimits:
    """Returns the limits in force. A project's settings can only lower them, unless they are trusted."""

    def choose(default: int, users: int | None, projects: int | None) -> Limit:
        value = users or default
        return Limit(projects, _PROJECTS) if projects and (trusted or projects < value) else Limit(value)

    return ResourceLimits(
        choose(int(machine.total_memory() * _MEMORY_SHARE) // MB, own.memory_mb, project.memory_mb),
        choose(min(MAX_DEFAULT_PROCESSES, machine.max_tasks() // 2), own.processes, project.processes),
    )


def advice(key: str, limit: Limit) -> str:
    return f"If it needs more, the user can raise `resources.{key}` in {limit.file}"
