"""What methods take. An unknown name is an error."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from harness_protocol.limits import (
    MAX_ANSWER,
    MAX_ATTACHED,
    MAX_BLOB_PART,
    MAX_INSTRUCTIONS,
    MAX_REDACTED,
    MAX_TOOL_OUTPUT,
    MAX_USAGE_DAYS,
)
from harness_protocol.mcp import McpServer, check_servers
from harness_protocol.values import (
    URL_PATTERN,
    Check,
    ClientTool,
    Delivery,
    Effort,
    Limits,
    Mode,
    RecordedReply,
    Restrictions,
    Role,
    Scope,
    distinct,
)

Name = Annotated[str, Meta(min_length=1, max_length=256)]
PathText = Annotated[str, Meta(min_length=1, max_length=4096)]
Seq = Annotated[int, Meta(ge=0, le=2**53)]
PageSize = Annotated[int, Meta(ge=1)]
Environment = dict[str, str]


class Params(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class ClientInfo(Struct, frozen=True):
    name: Name


class Initialize(Params, frozen=True):
    protocol: int
    client: ClientInfo
    token: str | None = None


class InSession(Params, frozen=True):
    session_id: Name


class CreateSession(Params, frozen=True):
    """`checks` take the place of those in the settings.

    `instructions` join the opening block, even if `bare`. `replies` stand in for a model, one for each step.
    With `worktree`, the session works in a git worktree of its own, made from the project as it stands.
    `mcp_servers` join those of the settings. They are not stored, so give them again after a restart.
    """

    folder: PathText | None = None
    model: Name | None = None
    mode: Mode | None = None
    effort: Effort | None = None
    bare: bool = False
    limits: Limits | None = None
    tools: tuple[Name, ...] | None = None
    env: Environment | None = None
    key: Name | None = None
    checks: Annotated[tuple[Check, ...], Meta(max_length=50)] | None = None
    instructions: Annotated[str, Meta(max_length=MAX_INSTRUCTIONS)] | None = None
    restrictions: Restrictions | None = None
    replies: Annotated[tuple[RecordedReply, ...], Meta(max_length=10_000)] | None = None
    worktree: bool = False
    client_tools: Annotated[tuple[ClientTool, ...], Meta(max_length=100)] = ()
    mcp_servers: dict[Name, McpServer] | None = None

    def __post_init__(self) -> None:
        check_servers(self.mcp_servers or {})
        distinct(self.checks or ())
        if self.model and self.replies is not None:
            raise ValueError("Give `model` or `replies`, not both")
        if self.worktree and not self.folder:
            raise ValueError("`worktree` needs a `folder`")


class ListSessions(Params, frozen=True):
    """`parent_id` lists only that session's children, and `top_level` leaves out all children."""

    folder: PathText | None = None
    id_prefix: Name | None = None
    cursor: Name | None = None
    limit: PageSize = 50
    parent_id: Name | None = None
    top_level: bool = False


class ImageUpload(Params, frozen=True):
    """`data` is base64. The daemon reads the type from the bytes."""

    data: bytes
    media_type: str | None = None


class Send(InSession, frozen=True):
    """`files` are attached if they exist. With `careful`, every change of the turn asks first.

    With `expand`, a text such as `/init be brief` calls one of `session/commands`.
    """

    text: str
    images: Annotated[tuple[ImageUpload, ...], Meta(max_length=MAX_ATTACHED)] = ()
    delivery: Delivery = "queue"
    key: Name | None = None
    files: Annotated[tuple[PathText, ...], Meta(max_length=MAX_ATTACHED)] = ()
    careful: bool = False
    expand: bool = False
    schema: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        if self.schema is not None and self.delivery == "steer":
            raise ValueError("A message with a `schema` needs a turn of its own, so it cannot steer")


class ServeTools(InSession, frozen=True):
    """`key` is a secret of the client's choosing, by which it is known again on another connection."""

    tools: Annotated[tuple[Name, ...], Meta(max_length=100)]
    key: Name


class ToolAnswer(InSession, frozen=True):
    """`session_id` and `key` are those that `tool/serve` was given."""

    call_id: Name
    key: Name
    output: Annotated[str, Meta(max_length=MAX_TOOL_OUTPUT)]
    failed: bool = False


class Cancel(InSession, frozen=True):
    """With `jobs`, those that earlier turns left running end too."""

    jobs: bool = False


class PageProject(InSession, frozen=True):
    cursor: PathText | None = None


class Redact(InSession, frozen=True):
    text: Annotated[str, Meta(max_length=MAX_REDACTED)]


class Withdraw(InSession, frozen=True):
    message_id: Name


class Subscribe(InSession, frozen=True):
    after: Seq = 0
    presence: bool = False


class RunCommand(InSession, frozen=True):
    command: Annotated[str, Meta(min_length=1, max_length=100_000)]


class FindFiles(InSession, frozen=True):
    query: Annotated[str, Meta(max_length=256)] = ""


class PageEvents(InSession, frozen=True):
    after: Seq | None = None
    before: Seq | None = None
    limit: PageSize = 1000


class PageTrace(InSession, frozen=True):
    cursor: Name | None = None


class UsageDays(Params, frozen=True):
    """Each day's start in the caller's zone, as in `2026-03-29T00:00:00+01:00`. The last has no end."""

    days: Annotated[list[Annotated[datetime, Meta(tz=True)]], Meta(min_length=1, max_length=MAX_USAGE_DAYS)]


class Fork(InSession, frozen=True):
    seq: Annotated[int, Meta(ge=1, le=2**53)] | None = None
    key: Name | None = None


class Configure(InSession, frozen=True):
    """`env` sets variables. From `offer_env` only providers' keys and what a restart lost are taken.

    `mcp_servers` replace those that a client gave before. `folder` is the new place of one that has moved.
    """

    model: Name | None = None
    mode: Mode | None = None
    effort: Effort | None = None
    title: Name | None = None
    env: Environment | None = None
    offer_env: Environment | None = None
    mcp_servers: dict[Name, McpServer] | None = None
    folder: PathText | None = None

    def __post_init__(self) -> None:
        check_servers(self.mcp_servers or {})


class Explain(Params, frozen=True):
    folder: PathText | None = None


class AcceptWorktree(InSession, frozen=True):
    """With the `version` of a diff, nothing is accepted if the worktree has changed since."""

    version: Name | None = None


class DiscardWorktree(InSession, frozen=True):
    """With the `version` of a diff, nothing is discarded if the worktree has changed since."""

    version: Name | None = None


class DiffOf(InSession, frozen=True):
    """Without `turn_id`, the whole session."""

    turn_id: Name | None = None


class VersionsOf(DiffOf, frozen=True):
    """The edit that waits as `approval_id`, or else a `path` that `session/diff` lists."""

    approval_id: Name | None = None
    path: PathText | None = None


class InFolder(Params, frozen=True):
    folder: PathText


class SetTrust(InFolder, frozen=True):
    """`digest` is the one that `trust/get` gave. Null ends the trust."""

    digest: Name | None


class NamedNote(InFolder, frozen=True):
    name: Name


class SetNote(NamedNote, frozen=True):
    """Without the `version` of a note to replace, the note must be new. `env`'s secrets are hidden."""

    text: str
    version: Name | None = None
    env: Environment | None = None


class DeleteNote(NamedNote, frozen=True):
    """With `version`, only if the note is still at it."""

    version: Name | None = None


class SearchMemory(InFolder, frozen=True):
    query: str


class Where(Params, frozen=True):
    """A session, or a folder in which one would start."""

    folder: PathText | None = None
    session_id: Name | None = None
    mode: Mode | None = None


class ExplainCall(Where, frozen=True):
    """`subject` is a command, a file tool's path, or a URL to fetch."""

    tool: Name = "shell"
    subject: Annotated[str, Meta(max_length=100_000)] = ""
    sandbox: bool = True


class McpPlace(Params, frozen=True, kw_only=True):
    """A session, or else the folder and environment that one would start with."""

    session_id: Name | None = None
    folder: PathText | None = None
    env: Environment | None = None


class ListMcp(McpPlace, frozen=True):
    """With `server`, only that one, and its tools have descriptions."""

    server: Name | None = None


class NamedMcp(McpPlace, frozen=True):
    server: Name


class SwitchMcp(NamedMcp, frozen=True):
    """Without `tool`, the whole server."""

    enabled: bool
    tool: Name | None = None


class LoginMcp(NamedMcp, frozen=True):
    """`redirect_uri` is where the browser is sent afterwards, for the client to listen at."""

    redirect_uri: Annotated[str, Meta(pattern=URL_PATTERN, max_length=2000)]


class AuthorizeMcp(Params, frozen=True):
    """`address` is the one that the browser was sent to, with its query."""

    login_id: Name
    address: Annotated[str, Meta(max_length=20_000)]


class Revoke(Params, frozen=True):
    grant_id: Name


class ListApprovals(Params, frozen=True):
    session_id: Name | None = None
    cursor: Name | None = None


class Resolve(Params, frozen=True):
    approval_id: Name
    decision: Literal["allow", "deny"]
    scope: Scope = "once"
    reason: Annotated[str, Meta(max_length=MAX_ANSWER)] | None = None
    # With `allow`, to a question: one of its choices, or any other text.
    answer: Annotated[str, Meta(max_length=MAX_ANSWER)] | None = None


class ReadBlob(InSession, frozen=True):
    blob_id: Name
    offset: Seq = 0
    length: Annotated[int, Meta(ge=1, le=MAX_BLOB_PART)] = MAX_BLOB_PART


class SetSettings(Params, frozen=True):
    """`values` maps dotted keys, as TOML writes them, to new values. Null removes a key."""

    values: dict[Name, Any]


class SetCredential(Params, frozen=True):
    """A null `api_key` forgets the saved one."""

    provider: Name
    api_key: Annotated[str, Meta(min_length=1, max_length=8192)] | None


class WithEnvironment(Params, frozen=True):
    """`env` is searched for keys first, as a session's would be."""

    env: Environment | None = None


class ListModels(WithEnvironment, frozen=True):
    """`base_url` and `api_key` try a server or a key before it is saved."""

    provider: Name | None = None
    base_url: Annotated[str, Meta(pattern=URL_PATTERN)] | None = None
    api_key: str | None = None


class Pair(Params, frozen=True):
    name: Name
    role: Role


class Claim(Params, frozen=True):
    code: Name


class RevokeDevice(Params, frozen=True):
    device_id: Name


class TailLog(Params, frozen=True):
    lines: Annotated[int, Meta(ge=1)] = 50


class Stop(Params, frozen=True):
    if_idle: bool = False
