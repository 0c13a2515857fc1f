"""The definition of a tool, with the context that a call gets and the output that it returns."""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from msgspec import Struct, field

from harness_protocol import calls
from harness_protocol.events import Event
from harness_protocol.params import ExplainCall
from harness_protocol.values import CallDisplay, OutputStyle, Preview, ToolKind
from harness_server.common.images import Picture
from harness_server.common.text import clip
from harness_server.memory import Memory
from harness_server.permissions.access import Access
from harness_server.permissions.policy import Policy
from harness_server.permissions.shell.script import Script
from harness_server.processes.jobs import ShellManager
from harness_server.processes.network.questions import AskHost
from harness_server.processes.process import Trace
from harness_server.processes.resources.limits import ResourceLimits
from harness_server.processes.sandbox.config import SandboxConfig
from harness_server.redaction import Redactor
from harness_server.settings.schema import AgentSettings
from harness_server.store.values import LoadedSkill, Plan, StartedJob

A = TypeVar("A")

# The most text, in bytes, that one call gives the model, apart from a closing note.
OUTPUT_BYTES = 29_000
MAX_SUBJECT = 2000


class ToolError(Exception):
    """The call failed. The message goes to the model, and says how to recover."""


class Stale(ToolError):
    """Nothing was written, because someone else has changed the file."""


class Denied(ToolError):
    """A permission rule stopped the call after it had started, such as on a redirect."""


class LogReader(Protocol):
    """Read access to the calling session's event log."""

    async def events(self, after: int, through: int) -> list[Event]: ...

    def is_rewound(self, event: Event) -> bool: ...

    async def blob(self, blob_id: str) -> bytes: ...


class FileWrite(Struct, frozen=True):
    """One of the files that a call writes together."""

    path: Path
    # The digest that the file must still have, or "absent".
    digest: str
    # None deletes it.
    data: bytes | None
    # The file whose permissions it gets: itself, unless it was moved here.
    mode_of: Path


class FileEdit(Struct, frozen=True):
    """What a call that edits several files does to one, as rules and hooks see it."""

    # As the model wrote it.
    path: str
    # The tools whose rules and hooks apply, and the arguments that hooks expect of those.
    as_tools: tuple[str, ...]
    arguments: dict[str, str]
    creates: bool = False
    removes: bool = False


class Context(Struct, frozen=True):
    """What a tool call can use of its session."""

    call_id: str
    folder: Path
    root: Path
    # The digest of each file, by real path, as the model last read or wrote it.
    seen: Mapping[str, str]
    # Whether a file met on the way (a search hit, a near match) may be shown to the model.
    may_show: Callable[[Path], bool]
    shells: ShellManager
    env: Mapping[str, str]
    # Sends live output to the clients. Call it on the event loop.
    emit: Callable[[str], None]
    log: LogReader
    redactor: Redactor
    # The plan in force, and whether the turn waits for a person to accept one.
    plan: Plan = field(default_factory=Plan)
    planning: bool = False
    # The model is so small that it gets files without line numbers, and its writes are checked for slips.
    tiny_model: bool = False
    # What a person answered, if the call was a question.
    answer: str | None = None
    # None if commands run unconfined.
    sandbox_config: SandboxConfig | None = None
    # What the gate decided on. A tool touches no other path, even if a link has changed since.
    access: Access | None = None
    # For a command, the gate's analysis of it.
    script: Script | None = None
    # The fingerprint of the proposal that a person allowed, if one was asked.
    approved: str | None = None
    # By real path, the contents that they allowed in place of the proposed ones.
    edited: Mapping[str, bytes] = field(default_factory=dict)
    memory: Memory | None = None
    agents: Mapping[str, AgentSettings] = field(default_factory=dict)
    # The permission rules and mode that the gate applied.
    policy: Policy | None = None
    session_id: str = ""
    # None if nobody can be asked, in which case only rules let a command reach a host.
    ask_host: AskHost | None = None
    # Reads the rules and mode afresh, for a command that connects long after the gate decided.
    current_policy: Callable[[], Awaitable[Policy]] | None = None
    resource_limits: ResourceLimits | None = None
    # Traces a sandboxed command's writes, for undo.
    trace: Trace | None = None
    # Whether any status but 0 is a failure, as for a check. Otherwise `grep` may find nothing.
    status_is_verdict: bool = False
    # The content id of each seen file that only the session's own commands and hooks have changed since.
    own_versions: Mapping[str, str] = field(default_factory=dict)
    write_files: "WriteFiles | None" = None


class Written(NamedTuple):
    """The bytes that an edit replaced, if the file was there and was loaded, and those that it wrote."""

    before: bytes | None
    after: bytes


class Output(Struct, frozen=True):
    """What a tool returns. The model gets `text` and `pictures`."""

    text: str
    failed: bool = False
    pictures: tuple[Picture, ...] = ()
    # By real path, the digests of the files whose content the model now knows.
    seen: Mapping[str, str] = field(default_factory=dict)
    # For clients to show; the model does not get it.
    diff: str | None = None
    summary: str | None = None
    # The real paths of the files that the call deleted, of which the model needs no notice.
    removed: tuple[str, ...] = ()
    written: Written | None = None
    stale: bool = False
    plan: Plan | None = None
    skill: LoadedSkill | None = None
    # The job that the call left running, and the call ids of the jobs that `text` shows to have ended.
    job: StartedJob | None = None
    ended_jobs: tuple[str, ...] = ()
    denied: bool = False
    # The call was started in another process, and nobody knows how it ended.
    unknown: bool = False


# Writes all of the files, or raises `HarnessError` and writes none. It takes the output that will report it.
WriteFiles = Callable[[Sequence[FileWrite], Output, Context], Awaitable[None]]
# Each file's bytes now and as they would be, by real path. None means that it is absent.
FileVersions = Mapping[str, tuple[bytes | None, bytes | None]]


class Proposal(Struct, frozen=True):
    """What a person is asked to approve. The approval goes stale if `fingerprint` changes."""

    preview: Preview
    fingerprint: str = ""
    # The answers on offer, if the call is a question.
    choices: tuple[str, ...] | None = None
    # The request's heading, if the preview's kind does not say what is asked.
    title: str | None = None
    # Allowing the call accepts a plan, so the answer may choose the mode to carry it out in.
    is_plan: bool = False


# A call's arguments as (name, value), among which a name may repeat.
Pairs = Iterator[tuple[str, Any]]


class Aliases(Struct, frozen=True):
    """How models that know other agents call a tool. Names match in any case, with or without underscores."""

    # Other names for the tool, besides its `hook_names`.
    names: tuple[str, ...] = ()
    # Our name for each of their arguments.
    arguments: Mapping[str, str] = field(default_factory=dict)
    # Arguments that can be dropped without changing what the call means: always, or at these values.
    ignored: tuple[str, ...] = ()
    defaults: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    # Converts values of another shape or unit. It runs first, on the unvalidated arguments and the name
    # that the model called, and must leave a call in our own form as it is.
    convert: Callable[[dict[str, Any], str], Pairs] | None = None


PATH_ALIASES = dict.fromkeys(("file_path", "file", "filename", "absolute_path", "notebook_path"), "path")
FOLDER_ALIASES = dict.fromkeys(("dir_path", "directory", "dir", "folder"), "path")


class Tool(Struct, Generic[A], frozen=True):
    """Everything that Harness knows about one tool: what it does, and how it is checked and shown."""

    name: str
    description: str
    # A Struct, from which the model's JSON Schema is made. For an MCP or client tool, a plain `dict`.
    arguments: type[A]
    # Says what the call would touch, for the gate to decide on. It may resolve paths, but reads no file.
    access: Callable[[A, Context], Access]
    # Makes the preview if a person must approve. It changes nothing, and runs in a thread.
    propose: Callable[[A, Context], Proposal]
    # None if a subagent does the work.
    run: Callable[[A, Context], Awaitable[Output]] | None
    # For a tool that writes files: what an editor's diff view compares. It runs in a thread.
    versions: Callable[[A, Context], FileVersions] | None = None
    # For a tool that edits several files: the edit of each, given its arguments. It does no I/O.
    file_edits: Callable[[Mapping[str, Any]], Sequence[FileEdit]] | None = None
    # A Lark grammar for its one argument, which some models then write as plain text.
    grammar: str | None = None

    # How clients show a call: see `CallDisplay`. `subject` is given arguments that are not yet validated.
    kind: ToolKind = "other"
    verb: str = ""
    subject: Callable[[Mapping[str, Any]], str] = calls.subject
    output: OutputStyle = "collapsed"

    # Claude Code's names for the tool, which hooks get and match on, and for its arguments, by our names.
    hook_names: tuple[str, ...] = ()
    hook_arguments: Mapping[str, str] = field(default_factory=dict)

    aliases: Aliases = Aliases()

    # Which sessions are offered the tool.
    in_subagents: bool = True
    in_bare_sessions: bool = True
    needs_project: bool = False
    # If False, a call still runs after the session's folder has moved or changed branch.
    uses_folder: bool = True
    # Whether it runs on another machine, and so cannot write the project's files.
    remote: bool = False
    # The access that `harness permissions check` reports on, given the session's folder and root.
    # By default, that is a read or an edit of `path` if the tool has that argument, and otherwise none.
    explain: Callable[[ExplainCall, Path, Path], Access] | None = None

    @property
    def takes_path(self) -> bool:
        return "path" in getattr(self.arguments, "__struct_fields__", ())

    def display(self, arguments: Mapping[str, Any]) -> CallDisplay:
        return CallDisplay(self.kind, self.verb, clip(self.subject(arguments), MAX_SUBJECT), self.output)
