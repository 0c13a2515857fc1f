"""The parameters of each RPC method. An unknown parameter is an error."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from harness_protocol import values as v
from harness_protocol.importing import OtherAgent
from harness_protocol.limits import (
    MAX_ADDED_FOLDERS,
    MAX_ANSWER,
    MAX_AROUND_SELECTION,
    MAX_ATTACHED,
    MAX_BLOB_PART,
    MAX_EDITED,
    MAX_INSTRUCTIONS,
    MAX_REDACTED,
    MAX_TOOL_OUTPUT,
    MAX_USAGE_DAYS,
)
from harness_protocol.mcp import McpServer, check_servers

Name = Annotated[str, Meta(min_length=1, max_length=256)]
PathText = Annotated[str, Meta(min_length=1, max_length=4096)]
Seq = Annotated[int, Meta(ge=0, le=2**53)]
Line = Annotated[int, Meta(ge=1, le=2**53)]
PageSize = Annotated[int, Meta(ge=1)]
Folders = Annotated[tuple[PathText, ...], Meta(max_length=MAX_ADDED_FOLDERS)]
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
    """Creates a session. `checks` replace those in the settings.

    `instructions` join the opening block, even if `bare`. `replies` stand in for a model, one for each step.
    With `worktree`, the session works in a git worktree of its own, made from the project as it stands.
    `mcp_servers` join those of the settings. They are not stored, so give them again after a restart.
    `add_folders` are absolute paths outside the project, which the session may use as it does the project.
    """

    folder: PathText | None = None
    model: Name | None = None
    mode: v.Mode | None = None
    effort: v.Effort | None = None
    bare: bool = False
    limits: v.Limits | None = None
    tools: tuple[Name, ...] | None = None
    env: Environment | None = None
    key: Name | None = None
    checks: Annotated[tuple[v.Check, ...], Meta(max_length=50)] | None = None
    instructions: Annotated[str, Meta(max_length=MAX_INSTRUCTIONS)] | None = None
    restrictions: v.Restrictions | None = None
    replies: Annotated[tuple[v.RecordedReply, ...], Meta(max_length=10_000)] | None = None
    worktree: bool = False
    client_tools: Annotated[tuple[v.ClientTool, ...], Meta(max_length=100)] = ()
    mcp_servers: dict[Name, McpServer] | None = None
    add_folders: Folders = ()

    def __post_init__(self) -> None:
        check_servers(self.mcp_servers or {})
        v.distinct(self.checks or ())
        if self.model and self.replies is not None:
            raise ValueError("Give `model` or `replies`, not both")
        if self.worktree and not self.folder:
            raise ValueError("`worktree` needs a `folder`")


class ListSessions(Params, frozen=True):
    """Lists sessions. `parent_id` selects one session's subagents, and `top_level` leaves them all out."""

    folder: PathText | None = None
    id_prefix: Name | None = None
    cursor: Name | None = None
    limit: PageSize = 50
    parent_id: Name | None = None
    top_level: bool = False


class ImageUpload(Params, frozen=True):
    """An image sent with a message, as base64 `data`. The daemon reads its type from the bytes."""

    data: bytes
    media_type: str | None = None


class Selection(Params, frozen=True):
    """What the user has in front in an editor. Without `text`, it is a file and the cursor's line.

    `path` is absolute or relative to the session's folder. With `untitled`, it names a buffer with no file.
    Lines count from 1. `problems` are the editor's diagnostics for these lines.
    `before` and `after` are the text around `text`. They only serve to find a secret that the selection cuts
    through, and are never stored. Without them, the file on disk serves.
    """

    path: PathText
    start_line: Line | None = None
    end_line: Line | None = None
    text: str = ""
    before: Annotated[str, Meta(max_length=MAX_AROUND_SELECTION)] = ""
    after: Annotated[str, Meta(max_length=MAX_AROUND_SELECTION)] = ""
    problems: Annotated[tuple[str, ...], Meta(max_length=100)] = ()
    untitled: bool = False

    def __post_init__(self) -> None:
        if "\0" in self.path:
            raise ValueError("A `path` cannot have a NUL character")
        if self.end_line and not (self.start_line and self.start_line <= self.end_line):
            raise ValueError("An `end_line` needs a `start_line` that is not after it")


class Send(InSession, frozen=True):
    """Sends a message, with the `files` that exist attached. With `careful`, every change asks first.

    With `expand`, a text such as `/init be brief` calls one of `session/commands`.
    """

    text: str
    images: Annotated[tuple[ImageUpload, ...], Meta(max_length=MAX_ATTACHED)] = ()
    delivery: v.Delivery = "queue"
    key: Name | None = None
    files: Annotated[tuple[PathText, ...], Meta(max_length=MAX_ATTACHED)] = ()
    careful: bool = False
    expand: bool = False
    schema: dict[str, Any] | None = None
    context: Annotated[tuple[Selection, ...], Meta(max_length=MAX_ATTACHED)] = ()

    def __post_init__(self) -> None:
        if self.schema is not None and self.delivery == "steer":
            raise ValueError("A message with a `schema` needs a turn of its own, so it cannot steer")


class ServeTools(InSession, frozen=True):
    """Offers to run a session's client tools. `key` is a secret that identifies the client on a reconnect."""

    tools: Annotated[tuple[Name, ...], Meta(max_length=100)]
    key: Name


class ToolAnswer(InSession, frozen=True):
    """A client's result for a `tool/call`, with the `session_id` and `key` that it gave `tool/serve`."""

    call_id: Name
    key: Name
    output: Annotated[str, Meta(max_length=MAX_TOOL_OUTPUT)]
    failed: bool = False


class Cancel(InSession, frozen=True):
    """Cancels the current turn. With `jobs`, it also stops the jobs that earlier turns left running."""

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
    jobs: bool = False


class RunCommand(InSession, frozen=True):
    command: Annotated[str, Meta(min_length=1, max_length=100_000)]


class FindFiles(InSession, frozen=True):
    query: Annotated[str, Meta(max_length=256)] = ""


class PageEvents(InSession, frozen=True):
    after: Seq | None = None
    before: Seq | None = None
    limit: PageSize = 1000
    # If any are given, only events of these types.
    types: Annotated[tuple[Name, ...], Meta(max_length=100)] = ()


class PageTrace(InSession, frozen=True):
    cursor: Name | None = None


class UsageDays(Params, frozen=True):
    """A usage report's days, by their starts, as in `2026-03-29T00:00:00+01:00`. The last has no end."""

    days: Annotated[list[Annotated[datetime, Meta(tz=True)]], Meta(min_length=1, max_length=MAX_USAGE_DAYS)]


class Fork(InSession, frozen=True):
    seq: Annotated[int, Meta(ge=1, le=2**53)] | None = None
    key: Name | None = None


class Configure(InSession, frozen=True):
    """Changes a session's settings. `folder` is the new path of a folder that has moved.

    `env` sets variables, while `offer_env` supplies only providers' keys and what a restart lost.
    `mcp_servers` replace those that a client gave before. `add_folders` and `remove_folders` change the
    session's `added_folders`, and may start at its folder. A waiting call that the new mode or folders allow
    is settled, and runs.
    """

    model: Name | None = None
    mode: v.Mode | None = None
    effort: v.Effort | None = None
    title: Name | None = None
    env: Environment | None = None
    offer_env: Environment | None = None
    mcp_servers: dict[Name, McpServer] | None = None
    folder: PathText | None = None
    add_folders: Folders = ()
    remove_folders: Folders = ()

    def __post_init__(self) -> None:
        check_servers(self.mcp_servers or {})


class Explain(Params, frozen=True):
    folder: PathText | None = None


class AcceptWorktree(InSession, frozen=True):
    """Merges a worktree's changes. With a diff's `version`, only if the worktree has not changed since."""

    version: Name | None = None


class DiscardWorktree(InSession, frozen=True):
    """Discards a worktree. With a diff's `version`, only if the worktree has not changed since."""

    version: Name | None = None


class DiffOf(InSession, frozen=True):
    """Selects the changes to diff: one turn's, or without `turn_id` the whole session's."""

    turn_id: Name | None = None


class AddCheck(InSession, frozen=True):
    command: Annotated[str, Meta(pattern=r"^[^\x00]*$", max_length=10_000)]


class Undo(InSession, frozen=True):
    """Selects what to take back: by default all of the last turn that changed anything and is not undone.

    `turn_id` names another turn. `path` narrows it to one file or folder, in the last turn that changed it.
    `hunk` narrows that to the hunk with this `@@ … @@` header in `session/diff`, for the same `turn_id`.
    With the `version` of an `uncertain` conflict, `uncertain` covers only what that conflict showed.
    With the `file_version` of `path` in `changes/list`, it takes back all that the list shows of that file,
    whichever turns made it, and is a `conflict` of kind `stale` if the file's diff has changed since.
    """

    turn_id: Name | None = None
    path: PathText | None = None
    hunk: Name | None = None
    uncertain: v.Uncertain = "ask"
    version: Name | None = None
    file_version: Name | None = None


class Rewind(InSession, frozen=True):
    """Returns to just before a turn, as `session/turns` numbers it. The rest is as in `Undo`."""

    turn: Annotated[int, Meta(ge=1, le=2**53)]
    restore: v.RewindScope = "both"
    uncertain: v.Uncertain = "ask"
    version: Name | None = None


class VersionsOf(DiffOf, frozen=True):
    """Selects a file to compare: the pending edit `approval_id`, or a `path` that `session/diff` lists.

    Both together select one of the `paths` in that approval's preview.
    """

    approval_id: Name | None = None
    path: PathText | None = None


class InFolder(Params, frozen=True):
    folder: PathText


class ListSkills(InFolder, frozen=True):
    """Selects the skills of a new session with `folder` and `env`."""

    env: Environment | None = None


class SetTrust(InFolder, frozen=True):
    """Trusts a project's settings, given the `digest` from `trust/get`. Null removes the trust."""

    digest: Name | None


class NamedNote(InFolder, frozen=True):
    name: Name


class SetNote(NamedNote, frozen=True):
    """Saves a note, which must be new unless its `version` is given. The secrets in `env` are redacted."""

    text: str
    version: Name | None = None
    env: Environment | None = None


class DeleteNote(NamedNote, frozen=True):
    """Deletes a note. With `version`, only if the note has not changed since."""

    version: Name | None = None


class SearchMemory(InFolder, frozen=True):
    query: str


class Where(Params, frozen=True):
    """Selects whose permissions to report: a session's, or those of a new session in `folder`."""

    folder: PathText | None = None
    session_id: Name | None = None
    mode: v.Mode | None = None
    # The client's CLAUDE_CONFIG_DIR, which a new session would get from its environment.
    claude_config_dir: PathText | None = None


class ExplainCall(Where, frozen=True):
    """A tool call to check against the rules. `subject` is a command, a file's path, or a URL to fetch."""

    tool: Name = "shell"
    subject: Annotated[str, Meta(max_length=100_000)] = ""
    sandbox: bool = True


class McpPlace(Params, frozen=True, kw_only=True):
    """Selects whose MCP servers to use: a session's, or those of a new session with `folder` and `env`."""

    session_id: Name | None = None
    folder: PathText | None = None
    env: Environment | None = None


class ListMcp(McpPlace, frozen=True):
    """Lists MCP servers. With `server`, only that one, and its tools have descriptions."""

    server: Name | None = None


class NamedMcp(McpPlace, frozen=True):
    server: Name


class SwitchMcp(NamedMcp, frozen=True):
    """Enables or disables an MCP server's `tool`, or without `tool` the whole server."""

    enabled: bool
    tool: Name | None = None


class LoginMcp(NamedMcp, frozen=True):
    """Begins a sign-in to an MCP server. The browser returns to `redirect_uri`, where the client listens."""

    redirect_uri: Annotated[str, Meta(pattern=v.URL_PATTERN, max_length=2000)]


class AuthorizeMcp(Params, frozen=True):
    """Finishes an MCP sign-in. `address` is the URL that the browser was redirected to, with its query."""

    login_id: Name
    address: Annotated[str, Meta(max_length=20_000)]


class Revoke(Params, frozen=True):
    grant_id: Name


class ListApprovals(Params, frozen=True):
    session_id: Name | None = None
    cursor: Name | None = None


class GetApproval(Params, frozen=True):
    approval_id: Name


class ListAnswered(Params, frozen=True):
    limit: Annotated[int, Meta(ge=1, le=20)] = 5


class Resolve(Params, frozen=True):
    approval_id: Name
    decision: Literal["allow", "deny"]
    scope: v.Scope = "once"
    reason: Annotated[str, Meta(max_length=MAX_ANSWER)] | None = None
    # The answer to a question, sent with `allow`: one of its choices, or any other text.
    answer: Annotated[str, Meta(max_length=MAX_ANSWER)] | None = None
    # For a plan, sent with `allow`: one of the request's `modes`, which the session changes to.
    mode: v.Mode | None = None
    # For an edit, sent with `allow`: by path, the user's version of the `after` text of `session/versions`.
    edited: dict[PathText, Annotated[str, Meta(max_length=MAX_EDITED)]] | None = None


class ReadBlob(InSession, frozen=True):
    blob_id: Name
    offset: Seq = 0
    length: Annotated[int, Meta(ge=1, le=MAX_BLOB_PART)] = MAX_BLOB_PART


class SetSettings(Params, frozen=True):
    """Changes settings. `values` maps dotted keys, as TOML writes them, to new values. Null removes a key."""

    values: dict[Name, Any]


class SetCredential(Params, frozen=True):
    """Saves a provider's API key. A null `api_key` deletes the saved one."""

    provider: Name
    api_key: Annotated[str, Meta(min_length=1, max_length=8192)] | None


class PreviewImport(Params, frozen=True):
    """Chooses what to import. `env` may move an agent's folder, and `folder` adds that project's servers."""

    folder: PathText | None = None
    env: Environment | None = None
    agent: OtherAgent | None = None


class ApplyImport(PreviewImport, frozen=True, kw_only=True):
    """Imports what `import/preview` showed for the same parameters, given its `digest`."""

    digest: Name


class WithEnvironment(Params, frozen=True):
    """Carries the client's `env`, which is searched first for providers' keys, as a session's would be."""

    env: Environment | None = None


class ListModels(WithEnvironment, frozen=True):
    """Lists a provider's models. `base_url` and `api_key` try a server or a key before it is saved."""

    provider: Name | None = None
    base_url: Annotated[str, Meta(pattern=v.URL_PATTERN)] | None = None
    api_key: str | None = None


class Pair(Params, frozen=True):
    name: Name
    role: v.Role
    # The address of another daemon's page. Its origin is admitted, and the code works only from there.
    origin: Annotated[str, Meta(max_length=2000)] | None = None


class WithdrawOrigin(Params, frozen=True):
    origin: Annotated[str, Meta(max_length=2000)]


class Claim(Params, frozen=True):
    code: Name


class RevokeDevice(Params, frozen=True):
    device_id: Name


class TailLog(Params, frozen=True):
    lines: Annotated[int, Meta(ge=1)] = 50


class Stop(Params, frozen=True):
    if_idle: bool = False
