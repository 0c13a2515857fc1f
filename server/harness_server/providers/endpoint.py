"""Makes authenticated HTTP requests to one model provider."""

from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any

from harness_server.providers import headers
from harness_server.providers.catalog import BUILT_IN, Provider
from harness_server.providers.conversation import ProviderError
from harness_server.providers.failures import ErrorFactory
from harness_server.providers.transport import Transport

ANTHROPIC_VERSION = "2026-10-21"


class Endpoint:
    """A provider's API, with its key and headers. `env` has the variables that the headers may name."""

    def __init__(
        self, transport: Transport, provider: Provider, key: str | None, env: Mapping[str, str]
    ) -> None:
        key = (key or "").strip()
        if provider.api_key_env and not key:
            raise ProviderError(
                f"There is no key for {provider.name}. Run `harness login`, or set {provider.api_key_env}.",
                kind="no_credentials",
            )
        if not (key.isascii() and key.isprintable()):
            raise ProviderError(
                f"The key for {provider.name} holds characters that no key has, perhaps from pasting. "
                "Run `harness login` to enter it again.",
                kind="no_credentials",
            )
        self.provider = provider
        self.failures = ErrorFactory(
            provider, [key, *headers.secrets(provider.headers, provider.base_url, env)]
        )
        self._transport = transport
        self._headers = {}
        if key:
            self._headers[provider.key_header or "authorization"] = (
                key if provider.key_header else f"Bearer {key}"
            )
        if provider.api == "anthropic":
            self._headers["anthropic-version"] = ANTHROPIC_VERSION
            if key and provider.base_url != BUILT_IN["anthropic"].base_url:
                # Gateways often read only the older header.
                self._headers["x-api-key"] = key
        self._headers |= headers.expand(provider.headers, env, provider.section)

    async def get(self, path: str, *, from_root: bool = False) -> Any:
        """Fetches JSON from the provider. `from_root` is for paths outside /v1, such as `/props`."""
        return await self._transport.get(
            self.provider.url(path, from_root=from_root), self._headers, self.failures
        )

    def stream(self, path: str, body: bytes) -> AbstractAsyncContextManager[AsyncIterator[tuple[str, str]]]:
        return self._transport.stream(self.provider.url(path), self._headers, body, self.failures)
