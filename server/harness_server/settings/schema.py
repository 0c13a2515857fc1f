"""Every setting. `make reference` puts each field's type, default and docstring in the manual."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from harness_protocol.mcp import McpServer, check_servers
from harness_protocol.values import (
    URL_PATTERN,
    BashLine,
    Check,
    Effort,
    Hook,
    Limits,
    Mode,
    Profile,
    distinct,
)

REGEX = "a regular expression that matches no empty text"

Api = Literal["chat", "responses", "anthropic"]
Count = Annotated[int, Meta(ge=1)]
Dollars = Annotated[float, Meta(ge=0)]
Url = Annotated[str, Meta(pattern=URL_PATTERN, description="an http:// or https:// address")]
ModelName = Annotated[
    str, Meta(pattern=r"^[^\s/]+/\S+$", description='provider/model, such as "anthropic/claude-haiku-5-5"')
]
RelativePath = Annotated[
    str, Meta(pattern=r"^(?!/|(.*/)?\.\.(/|$))[^\x00]+$", description="a relative path with no `..` in it")
]
FullPath = Annotated[str, Meta(pattern=r"^(/|~/|~$)[^\x00]*$", description="a path that starts with / or ~/")]
Regex = Annotated[str, Meta(description=REGEX)]
HostAndPort = Annotated[
    str, Meta(pattern=r"^\S+:\d{1,5}$", description='host:port, such as "127.0.0.1:7420"')
]
Origin = Annotated[
    str,
    Meta(
        pattern=r"^https?://([A-Za-z0-9._-]+|\[[0-9a-fA-F:.]+\])(:\d{1,5})?/?$",
        description='an address with no path or wildcard, such as "https://harness.example.com"',
    ),
]
PreviewUrl = Annotated[
    str,
    Meta(
        pattern=r"^https?://((\*\.)?[A-Za-z0-9.-]+|\[[0-9a-fA-F:.]+\])(:[1-5]?\d{1,4}|:6[0-4]\d{3})?/?$",
        description='an address with no path, such as "https://*.example.com" or "https://example.com:8443"',
    ),
]


class Prices(Struct, frozen=True):
    """A model's prices, in US dollars per million tokens. The cache prices default to `input`."""

    input: Dollars
    """Input tokens."""
    output: Dollars
    """Output tokens."""
    cache_read: Dollars | None = None
    """Defaults to `input`."""
    cache_write: Dollars | None = None
    """Defaults to `input`."""


class ModelSettings(Struct, frozen=True):
    context_window: Count | None = None
    """In tokens. Normally the server reports it."""
    max_output_tokens: Count | None = None
    """The limit for one reply."""
    prices: Prices | None = None
    """US dollars per million tokens."""
    images: bool | None = None
    """Whether the model accepts images."""
    profile: Profile | None = None
    """Normally chosen by model size."""


class ProviderSettings(ModelSettings, frozen=True):
    """The settings of one provider. Unset fields come from the built-in provider of the same name."""

    api: Api | None = None
    """The wire format."""
    base_url: Url | None = None
    """The API's address."""
    api_key_env: str | None = None
    """The variable that holds the key."""
    headers: dict[str, str] = field(default_factory=dict)
    """Sent with every request."""
    idle_timeout: Annotated[float, Meta(gt=0)] = 300
    """Seconds to wait for content."""
    retries: Annotated[int, Meta(ge=0)] | None = None
    """Attempts after the first."""
    models: dict[str, ModelSettings] = field(default_factory=dict)
    """Overrides `context_window`, `max_output_tokens`, `prices`, `images` or `profile` for one model."""


class PermissionSettings(Struct, frozen=True):
    mode: Mode = "ask"
    """The mode of new sessions."""
    # Rules as the user typed them, which `rule_syntax` parses.
    allow: tuple[str, ...] = ()
    """Rules for calls that run without asking."""
    ask: tuple[str, ...] = ()
    """Rules for calls that need approval."""
    deny: tuple[str, ...] = ()
    """Rules for calls that never run."""
    expiry_minutes: Annotated[float, Meta(gt=0, le=1_000_000)] | None = None
    """How long an approval waits."""


class SandboxSettings(Struct, frozen=True):
    enabled: bool = True
    """Whether commands are sandboxed."""
    network: bool = False
    """Gives commands the machine's whole network."""
    writable: tuple[FullPath, ...] = ()
    """More paths to write."""
    readable: tuple[FullPath, ...] = ()
    """Hidden paths to uncover."""
    hidden: tuple[FullPath, ...] = ()
    """More paths to hide."""


class ResourceSettings(Struct, frozen=True):
    """What one command may use. An unset limit follows from the machine's size."""

    memory_mb: Annotated[int, Meta(ge=32, le=1_000_000_000)] | None = None
    """Defaults to 80% of the machine's memory."""
    processes: Annotated[int, Meta(ge=8, le=1_000_000_000)] | None = None
    """Includes threads. Defaults to at most 10,000."""


class WorktreeSettings(Struct, frozen=True):
    # None lets a project's config leave the choice to the user's.
    dependencies: bool | None = None
    """Copies dependency folders, unless false."""
    setup: BashLine | None = None
    """A command to run there."""


class SecretSettings(Struct, frozen=True):
    patterns: tuple[Regex, ...] = ()
    """Regular expressions to redact."""
    variables: tuple[str, ...] = ()
    """Variables whose values are secret."""


class RetentionSettings(Struct, frozen=True):
    days: Annotated[float, Meta(gt=0, le=100_000)] | None = None
    """Deletes sessions idle this long, unless they have unaccepted worktree changes."""


class CheckpointSettings(Struct, frozen=True):
    max_mb: Annotated[int, Meta(ge=1, le=1_000_000_000)] = 10_000
    """Disk space for all projects. Past it, the oldest copies are deleted."""


class InstructionSettings(Struct, frozen=True):
    load: Literal["all", "user", "off"] = "all"
    """`user` skips the project's files."""
    files: tuple[RelativePath, ...] = ("AGENTS.override.md", "AGENTS.md", "CLAUDE.md")
    """Names to try, in order."""
    root_markers: tuple[RelativePath, ...] = (".git",)
    """Names that mark a project's root."""
    max_bytes: Annotated[int, Meta(ge=0)] = 32768
    """The limit for your files, and again for the project's."""
    exclude: tuple[str, ...] = ()
    """Patterns of files to skip."""
    imports: tuple[FullPath, ...] = ()
    """Outside files that yours may import."""


class ServerSettings(Struct, frozen=True):
    listen: HostAndPort | None = None
    """`host:port` for TCP. Port 0 picks one."""
    public_url: Url | None = None
    """The address that links use."""
    preview_urls: tuple[PreviewUrl, ...] = ()
    """Addresses for previews on other devices."""
    allowed_origins: tuple[Origin, ...] = ()
    """Other daemons' web apps that may connect."""
    tls_cert: FullPath | None = None
    """A PEM certificate file."""
    tls_key: FullPath | None = None
    """Its key file."""
    allow_plain_text: bool = False
    """Allows remote connections without TLS."""


class NotificationSettings(Struct, frozen=True):
    urls: tuple[str, ...] = ()
    """Apprise URLs."""
    approval_seconds: Annotated[float, Meta(ge=0, le=10_000_000)] = 60
    """The delay before notifying of an approval."""
    turn_end: bool = True
    """Notifies when an unwatched turn stops."""


class AgentSettings(Struct, frozen=True):
    """How to start an external ACP agent. `pass_env` names the provider keys that it may receive."""

    command: Annotated[str, Meta(pattern=r"^[^\x00]+$", description="a program's name or path")]
    """The program."""
    args: tuple[str, ...] = ()
    """Its arguments."""
    env: dict[str, str] = field(default_factory=dict)
    """Extra variables."""
    pass_env: tuple[str, ...] = ()
    """Provider keys that it may receive."""
    description: str = ""
    """Tells the model when to use it."""


class ProjectOverrides(Struct, frozen=True):
    """The user's own settings for one project."""

    mcp: dict[str, McpServer] = field(default_factory=dict)
    """Servers for that project, as above."""

    def __post_init__(self) -> None:
        check_servers(self.mcp)


class Settings(Struct, frozen=True):
    model: ModelName | None = None
    """`provider/model`. Defaults to the first built-in provider with a key."""
    effort: Effort | None = None
    """How hard the model thinks."""
    providers: dict[str, ProviderSettings] = field(default_factory=dict)
    """A model provider."""
    permissions: PermissionSettings = PermissionSettings()
    """What needs approval."""
    sandbox: SandboxSettings = SandboxSettings()
    """What commands can reach."""
    resources: ResourceSettings = ResourceSettings()
    """Limits for one command."""
    worktree: WorktreeSettings = WorktreeSettings()
    """How new worktrees are prepared."""
    secrets: SecretSettings = SecretSettings()
    """What else to redact."""
    retention: RetentionSettings = RetentionSettings()
    """How long sessions are kept."""
    checkpoints: CheckpointSettings = CheckpointSettings()
    """The copies that undo restores."""
    limits: Limits = Limits()
    """Limits for one turn."""
    checks: tuple[Check, ...] = ()
    """Commands that must pass before a turn is done."""
    agents: dict[str, AgentSettings] = field(default_factory=dict)
    """An outside ACP agent."""
    hooks: tuple[Hook, ...] = ()
    """Commands that run at events."""
    mcp: dict[str, McpServer] = field(default_factory=dict)
    """An MCP server."""
    projects: dict[str, ProjectOverrides] = field(default_factory=dict)
    """Your settings for the project whose path is NAME."""
    instructions: InstructionSettings = InstructionSettings()
    """Which instruction files are read."""
    notifications: NotificationSettings = NotificationSettings()
    """How you are notified while away."""
    server: ServerSettings = ServerSettings()
    """The TCP listener."""

    def __post_init__(self) -> None:
        distinct(self.checks)
        check_servers(self.mcp)
