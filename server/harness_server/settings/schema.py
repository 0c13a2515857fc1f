"""Every setting, with its type and default. `docs/settings.md` describes them."""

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
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None


class ModelSettings(Struct, frozen=True):
    context_window: Count | None = None
    max_output_tokens: Count | None = None
    prices: Prices | None = None
    images: bool | None = None
    profile: Profile | None = None


class ProviderSettings(ModelSettings, frozen=True):
    """The settings of one provider. Unset fields come from the built-in provider of the same name."""

    api: Api | None = None
    base_url: Url | None = None
    api_key_env: str | None = None
    headers: dict[str, str] = field(default_factory=dict)
    idle_timeout: Annotated[float, Meta(gt=0)] = 300
    retries: Annotated[int, Meta(ge=0)] | None = None
    models: dict[str, ModelSettings] = field(default_factory=dict)


class PermissionSettings(Struct, frozen=True):
    mode: Mode = "ask"
    # Rules as the user typed them, which `rule_syntax` parses.
    allow: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    expiry_minutes: Annotated[float, Meta(gt=0, le=1_000_000)] | None = None


class SandboxSettings(Struct, frozen=True):
    enabled: bool = True
    network: bool = False
    writable: tuple[FullPath, ...] = ()
    readable: tuple[FullPath, ...] = ()
    hidden: tuple[FullPath, ...] = ()


class ResourceSettings(Struct, frozen=True):
    """What one command may use. An unset limit follows from the machine's size."""

    memory_mb: Annotated[int, Meta(ge=32, le=1_000_000_000)] | None = None
    processes: Annotated[int, Meta(ge=8, le=1_000_000_000)] | None = None


class WorktreeSettings(Struct, frozen=True):
    # Whether to copy dependency folders. Unset means yes, and lets a project's config leave it to the user's.
    dependencies: bool | None = None
    setup: BashLine | None = None


class SecretSettings(Struct, frozen=True):
    patterns: tuple[Regex, ...] = ()
    variables: tuple[str, ...] = ()


class RetentionSettings(Struct, frozen=True):
    days: Annotated[float, Meta(gt=0, le=100_000)] | None = None


class CheckpointSettings(Struct, frozen=True):
    max_mb: Annotated[int, Meta(ge=1, le=1_000_000_000)] = 10_000


class InstructionSettings(Struct, frozen=True):
    load: Literal["all", "user", "off"] = "all"
    files: tuple[RelativePath, ...] = ("AGENTS.override.md", "AGENTS.md", "CLAUDE.md")
    root_markers: tuple[RelativePath, ...] = (".git",)
    max_bytes: Annotated[int, Meta(ge=0)] = 32768
    exclude: tuple[str, ...] = ()
    # Files outside the Harness home that the user's own instruction files may import.
    imports: tuple[FullPath, ...] = ()


class ServerSettings(Struct, frozen=True):
    listen: HostAndPort | None = None
    public_url: Url | None = None
    preview_urls: tuple[PreviewUrl, ...] = ()
    allowed_origins: tuple[Origin, ...] = ()
    tls_cert: FullPath | None = None
    tls_key: FullPath | None = None
    allow_plain_text: bool = False


class NotificationSettings(Struct, frozen=True):
    urls: tuple[str, ...] = ()
    approval_seconds: Annotated[float, Meta(ge=0, le=10_000_000)] = 60
    turn_end: bool = True


class AgentSettings(Struct, frozen=True):
    """How to start an external ACP agent. `pass_env` names the provider keys that it may receive."""

    command: Annotated[str, Meta(pattern=r"^[^\x00]+$", description="a program's name or path")]
    args: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    pass_env: tuple[str, ...] = ()
    description: str = ""


class ProjectOverrides(Struct, frozen=True):
    """The user's own settings for one project."""

    mcp: dict[str, McpServer] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_servers(self.mcp)


class Settings(Struct, frozen=True):
    model: ModelName | None = None
    effort: Effort | None = None
    providers: dict[str, ProviderSettings] = field(default_factory=dict)
    permissions: PermissionSettings = PermissionSettings()
    sandbox: SandboxSettings = SandboxSettings()
    resources: ResourceSettings = ResourceSettings()
    worktree: WorktreeSettings = WorktreeSettings()
    secrets: SecretSettings = SecretSettings()
    retention: RetentionSettings = RetentionSettings()
    checkpoints: CheckpointSettings = CheckpointSettings()
    limits: Limits = Limits()
    checks: tuple[Check, ...] = ()
    agents: dict[str, AgentSettings] = field(default_factory=dict)
    hooks: tuple[Hook, ...] = ()
    mcp: dict[str, McpServer] = field(default_factory=dict)
    # By the path of the project's root, or of a folder in it.
    projects: dict[str, ProjectOverrides] = field(default_factory=dict)
    instructions: InstructionSettings = InstructionSettings()
    notifications: NotificationSettings = NotificationSettings()
    server: ServerSettings = ServerSettings()

    def __post_init__(self) -> None:
        distinct(self.checks)
        check_servers(self.mcp)
