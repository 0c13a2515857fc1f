"""Defines the built-in model providers and their quirks, and merges in the user's provider settings."""

from typing import Literal
from urllib.parse import urlsplit, urlunsplit

from msgspec import Struct, structs

from harness_protocol.errors import InvalidParams
from harness_server.providers import headers
from harness_server.settings.schema import Api, ProviderSettings, Settings

_LOW_TO_HIGH = ("low", "medium", "high")


class Provider(Struct, frozen=True):
    """A model provider's address, API format and quirks. The defaults suit an OpenAI-compatible server."""

    name: str
    base_url: str
    api: Api = "chat"
    api_key_env: str | None = None
    default_model: str | None = None
    # If set, the preset is for these domains. Elsewhere, a section of its name is the user's own provider.
    domains: tuple[str, ...] = ()
    # The user's own headers, with their variables not yet expanded.
    headers: tuple[tuple[str, str], ...] = ()
    # The header that carries the bare key, where the key is not a bearer token.
    key_header: str | None = None
    # For a provider whose address differs by account: an example, whose path completes a bare host.
    example_url: str = "http://127.0.0.1:8080/v1"
    # Whether requests name the user's own deployments, which `/models` does not list.
    deployments: bool = False
    # The provider's id in the genai-prices table.
    price_table: str | None = None
    # Whether each reply says what it cost.
    reports_cost: bool = False
    # Id prefixes of models that do not reason, and reject a request with reasoning options.
    non_reasoning_models: tuple[str, ...] = ()
    # The efforts that models accept, lowest first, by id prefix. The first match counts.
    efforts: tuple[tuple[str, tuple[str, ...]], ...] = ()
    # What the Chat Completions format calls the output limit and the effort.
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    effort_field: Literal["reasoning_effort", "reasoning"] = "reasoning_effort"
    # Whether the server wants `reasoning_content` on every assistant message, even an empty one.
    always_reasoning: bool = False
    # Whether the server rejects a call with no thought signature, such as one that another model made.
    signed_calls: bool = False
    # Whether a Chat Completions request may carry `prompt_cache_key`; strict servers refuse unknown fields.
    cache_key: bool = False
    # Whether a Chat Completions request may carry `stream_options`. If not, usage comes unasked.
    stream_options: bool = True
    # A pattern for the only call ids that the server accepts, if it is stricter than its format.
    call_id: str | None = None
    # Whether the server refuses a user message straight after a tool's result.
    reply_after_results: bool = False
    # Id prefixes of models, and of routers that may pick one, that cache nothing unless a request has
    # `cache_control`.
    cache_control_models: tuple[str, ...] = ()
    # Whether the server may be llama.cpp, Ollama or LM Studio, which report the window on their own paths.
    self_hosted: bool = True
    # Whether the address is only being tested, as during login, and is not in config.toml yet.
    unsaved: bool = False

    @property
    def address(self) -> str:
        """The base URL to show in messages, without any password or query that it holds."""
        parts = urlsplit(self.base_url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    @property
    def section(self) -> str:
        """The name of this provider's section of the settings, to show in messages."""
        return f"[providers.{self.name}] in config.toml"

    def url(self, path: str, *, from_root: bool = False) -> str:
        """Joins a path to the base URL, keeping the queries of both. `from_root` leaves out its /v1."""
        base, added = urlsplit(self.base_url), urlsplit(path)
        prefix = base.path.removesuffix("/v1") if from_root else base.path
        query = "&".join(filter(None, (base.query, added.query)))
        return urlunsplit((base.scheme, base.netloc, prefix + added.path, query, ""))

    def at(self, base_url: str) -> "Provider":
        """Returns this provider at another address. Raises `InvalidParams` if that is not usable."""
        if not _usable(base_url):
            raise InvalidParams(
                f'The provider "{self.name}" has no usable address. Set base_url under {self.section}, '
                f'for example "{self.example_url}".',
                kind="bad_setting",
            )
        address, mark, query = base_url.partition("?")
        address = address.rstrip("/")
        if self.deployments and not urlsplit(address).path:
            address += urlsplit(self.example_url).path
        return structs.replace(self, base_url=address + mark + query)


BUILT_IN = {
    provider.name: provider
    for provider in (
        Provider(
            "anthropic",
            "https://api.anthropic.com/v1",
            api="anthropic",
            api_key_env="ANTHROPIC_API_KEY",
            default_model="claude-sonnet-5-6",
            price_table="anthropic",
            self_hosted=False,
        ),
        Provider(
            "openai",
            "https://api.openai.com/v1",
            api="responses",
            api_key_env="OPENAI_API_KEY",
            default_model="gpt-6.2-sol",
            price_table="openai",
            non_reasoning_models=("gpt-3", "gpt-4"),
            max_tokens_field="max_completion_tokens",
            cache_key=True,
            self_hosted=False,
        ),
        Provider(
            "openrouter",
            "https://openrouter.ai/api/v1",
            api_key_env="OPENROUTER_API_KEY",
            default_model="openrouter/auto",
            price_table="openrouter",
            reports_cost=True,
            effort_field="reasoning",
            cache_key=True,
            cache_control_models=("anthropic/", "~anthropic/", "openrouter/", "auto", "@preset/"),
            self_hosted=False,
        ),
        Provider(
            "gemini",
            "https://generativelanguage.googleapis.com/v1beta/openai",
            api_key_env="GEMINI_API_KEY",
            default_model="gemini-flash-latest",
            price_table="google",
            signed_calls=True,
            self_hosted=False,
        ),
        Provider(
            "deepseek",
            "https://api.deepseek.com/v1",
            api_key_env="DEEPSEEK_API_KEY",
            default_model="deepseek-flash",
            price_table="deepseek",
            always_reasoning=True,
            self_hosted=False,
        ),
        Provider("ollama", "http://127.0.0.1:11434/v1"),
        Provider("lmstudio", "http://127.0.0.1:1234/v1"),
        Provider(
            "mistral",
            "https://api.mistral.ai/v1",
            api_key_env="MISTRAL_API_KEY",
            domains=("mistral.ai",),
            default_model="mistral-medium-latest",
            price_table="mistral",
            non_reasoning_models=("codestral", "devstral", "ministral", "voxtral"),
            efforts=tuple(
                (prefix, ("none", "high")) for prefix in ("mistral-medium", "mistral-small", "magistral")
            ),
            cache_key=True,
            stream_options=False,
            call_id="[A-Za-z0-9]{9}",
            reply_after_results=True,
            self_hosted=False,
        ),
        Provider(
            "groq",
            "https://api.groq.com/openai/v1",
            api_key_env="GROQ_API_KEY",
            domains=("groq.com",),
            default_model="openai/gpt-oss-120b",
            price_table="groq",
            non_reasoning_models=("llama", "meta-llama/"),
            efforts=(("openai/", _LOW_TO_HIGH), ("qwen/", ("none", *_LOW_TO_HIGH))),
            max_tokens_field="max_completion_tokens",
            self_hosted=False,
        ),
        Provider(
            "xai",
            "https://api.x.ai/v1",
            api="responses",
            api_key_env="XAI_API_KEY",
            domains=("x.ai",),
            default_model="grok-4.7",
            price_table="x-ai",
            efforts=(("grok-4.3", ("none", *_LOW_TO_HIGH, "xhigh")), ("grok", (*_LOW_TO_HIGH, "xhigh"))),
            self_hosted=False,
        ),
        Provider(
            "azure",
            "",
            api="responses",
            api_key_env="AZURE_OPENAI_API_KEY",
            domains=("azure.com", "azure.us", "azure.cn", "api.cognitive.microsoft.com"),
            key_header="api-key",
            example_url="https://RESOURCE.openai.azure.com/openai/v1",
            deployments=True,
            price_table="azure",
            non_reasoning_models=("gpt-3", "gpt-4"),
            max_tokens_field="max_completion_tokens",
            cache_key=True,
            self_hosted=False,
        ),
    )
}


def names(settings: Settings) -> list[str]:
    return list(BUILT_IN | settings.providers)


def resolve(name: str, settings: Settings) -> Provider:
    """Returns a provider that is ready for requests. Raises `InvalidParams` if it has no address."""
    if name not in BUILT_IN and name not in settings.providers:
        raise InvalidParams(
            f'There is no provider "{name}". Use one of {", ".join(names(settings))}, '
            f"or add [providers.{name}] with a base_url to config.toml.",
            kind="bad_setting",
        )
    provider = describe(name, settings)
    return provider.at(provider.base_url)


def describe(name: str, settings: Settings) -> Provider:
    """Returns a provider as the settings have it, perhaps with no address yet."""
    own = settings.providers.get(name) or ProviderSettings()
    base = _preset(name, own) or Provider(name, base_url="")
    provider = structs.replace(
        base,
        base_url=own.base_url or base.base_url,
        api=own.api or base.api,
        # An empty name says that a built-in provider needs no key, as behind a gateway.
        api_key_env=base.api_key_env if own.api_key_env is None else own.api_key_env or None,
        headers=tuple(own.headers.items()),
    )
    return provider.at(provider.base_url) if _usable(provider.base_url) else provider


def _preset(name: str, own: ProviderSettings) -> Provider | None:
    """Returns the preset that a section builds on, so that its key goes to no server that shares its name."""
    preset = BUILT_IN.get(name)
    if not (preset and preset.domains and own.base_url and _usable(own.base_url)):
        return preset
    host = f".{urlsplit(own.base_url).hostname}"
    at_home = any(host.endswith(f".{domain}") for domain in preset.domains)
    if not at_home and own.api_key_env != preset.api_key_env:
        return None
    if own.api_key_env is not None and own.api is None:
        # The section describes a compatible server in full, so it has the defaults of one.
        return structs.replace(preset, api="chat", key_header=None)
    return preset


def key_variables(settings: Settings) -> set[str]:
    """Returns the names of the environment variables that may hold a provider's key or a header's value."""
    providers: list[Provider | ProviderSettings] = [*BUILT_IN.values(), *settings.providers.values()]
    in_headers = headers.variables(
        [pair for own in settings.providers.values() for pair in own.headers.items()]
    )
    return {provider.api_key_env for provider in providers if provider.api_key_env} | in_headers


def _usable(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
