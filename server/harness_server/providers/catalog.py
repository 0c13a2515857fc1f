"""Defines the built-in model providers and their quirks, and merges in the user's provider settings."""

from typing import Literal
from urllib.parse import urlsplit

from msgspec import Struct, structs

from harness_protocol.errors import InvalidParams
from harness_server.settings.schema import Api, ProviderSettings, Settings


class Provider(Struct, frozen=True):
    """A model provider's address, API format and quirks. The defaults suit an OpenAI-compatible server."""

    name: str
    base_url: str
    api: Api = "chat"
    api_key_env: str | None = None
    default_model: str | None = None
    # The provider's id in the genai-prices table.
    price_table: str | None = None
    # Whether each reply says what it cost.
    reports_cost: bool = False
    # Id prefixes of models that do not reason, and reject a request with reasoning options.
    non_reasoning_models: tuple[str, ...] = ()
    # What the Chat Completions format calls the output limit and the effort.
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    effort_field: Literal["reasoning_effort", "reasoning"] = "reasoning_effort"
    # Whether the server wants `reasoning_content` on every assistant message, even an empty one.
    always_reasoning: bool = False
    # Whether the server rejects a call with no thought signature, such as one that another model made.
    signed_calls: bool = False
    # Whether a Chat Completions request may carry `prompt_cache_key`; strict servers refuse unknown fields.
    cache_key: bool = False
    # The id prefix of models that cache nothing unless a Chat Completions request has `cache_control`.
    cache_control_prefix: str | None = None
    # Whether the server may be llama.cpp or Ollama, which report the context window on their own endpoints.
    self_hosted: bool = True
    # Whether the address is only being tested, as during login, and is not in config.toml yet.
    unsaved: bool = False

    @property
    def address(self) -> str:
        """The base URL to show in messages, without any password that it holds."""
        parts = urlsplit(self.base_url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    @property
    def section(self) -> str:
        """The name of this provider's section of the settings, to show in messages."""
        return f"[providers.{self.name}] in config.toml"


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
            cache_control_prefix="anthropic/",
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
            default_model="deepseek-chat",
            price_table="deepseek",
            always_reasoning=True,
            self_hosted=False,
        ),
        Provider("ollama", "http://127.0.0.1:11434/v1"),
    )
}


def names(settings: Settings) -> list[str]:
    return list(BUILT_IN | settings.providers)


def resolve(name: str, settings: Settings) -> Provider:
    if name not in BUILT_IN and name not in settings.providers:
        raise InvalidParams(
            f'There is no provider "{name}". Use one of {", ".join(names(settings))}, '
            f"or add [providers.{name}] with a base_url to config.toml.",
            kind="bad_setting",
        )
    own = settings.providers.get(name) or ProviderSettings()
    base = BUILT_IN.get(name) or Provider(name, base_url="")
    base_url = own.base_url or base.base_url
    if not _usable(base_url):
        raise InvalidParams(
            f'The provider "{name}" has no usable address. Set base_url under {base.section}, '
            'for example "http://127.0.0.1:8080/v1".',
            kind="bad_setting",
        )
    return structs.replace(
        base,
        base_url=base_url.rstrip("/"),
        api=own.api or base.api,
        # An empty name says that a built-in provider needs no key, as behind a gateway.
        api_key_env=base.api_key_env if own.api_key_env is None else own.api_key_env or None,
    )


def key_variables(settings: Settings) -> set[str]:
    """Returns the names of the environment variables that may hold a provider's API key."""
    providers: list[Provider | ProviderSettings] = [*BUILT_IN.values(), *settings.providers.values()]
    return {provider.api_key_env for provider in providers if provider.api_key_env}


def _usable(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
