"""What the `job/` methods take and return: a session's background commands, and previews of their ports."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from harness_protocol.params import InSession, Name, Params, Seq
from harness_protocol.values import one_of


class JobPort(Struct, frozen=True):
    """A TCP port that a job listens on. `job/preview` gives a link that opens it.

    `url` is its address on the daemon's machine, or null if the port is on the sandbox's own network.
    """

    port: int
    url: str | None


class Job(Struct, frozen=True):
    """A background command. Its `number` is unique among the jobs of a session and its subagents.

    `session_id` is the session that started it, and `parent_id` that session's parent. `exit_code` is null
    while the job runs or if it is unknown, and a signal's negated number if one killed it.
    """

    session_id: str
    parent_id: str | None
    number: int
    command: str
    state: Annotated[str, one_of(Literal["running", "ended", "stopped"])]
    started: str
    ended: str | None
    exit_code: int | None
    ports: list[JobPort]


class ListJobs(Params, frozen=True):
    session_id: Name | None = None


class JobList(Struct, frozen=True):
    jobs: list[Job]


class JobsChanged(Struct, frozen=True):
    """All of a session's jobs, sent when one starts or ends or its ports change."""

    session_id: str
    jobs: list[Job]


class InJob(InSession, frozen=True):
    number: int


class ReadJob(InJob, frozen=True):
    after: Seq = 0


class JobOutput(Struct, frozen=True):
    """A job's latest output. Pass `end` as `after` to get what follows. `skipped` bytes are not kept."""

    text: str
    end: int
    skipped: int
    running: bool


class OpenPreview(InJob, frozen=True):
    """`port` defaults to the job's lowest."""

    port: Annotated[int, Meta(ge=1, le=65535)] | None = None


class PreviewLink(Struct, frozen=True):
    """A link to a job's port. Unless `expires` is null, it works once, and signs that browser in."""

    url: str
    expires: str | None
