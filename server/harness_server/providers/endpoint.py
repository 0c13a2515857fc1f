"""Makes authenticated HTTP requests to one model provider."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager
from typing import Any

from harness_server.providers.catalog import BUILT_IN, Provider
from harness_server.providers.conversation import ProviderError
from harness_server.providers.failures import ErrorFactory
from harness_server.providers.transport import Transport

ANTHROPIC_VERSION = "2026-10-21"


class Endpoint:
    def __init__(self, transport: Transport, provider: Provider, key: str | None) -> None:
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
        self.failures = ErrorFactory(provider, key)
        self._transport = transport
        self._headers = {"authorization": f"Bearer {key}"} if key else {}
        if provider.api == "anthropic":
            self._headers["anthropic-version"] = ANTHROPIC_VERSION
            if key and provider.base_url != BUILT_IN["anthropic"].base_url:
                # Gateways often read only the older header.
                self._headers["x-api-key"] = key

    async def get(self, path: str, *, from_root: bool = False) -> Any:
        """Fetches JSON from the provider. `from_root` is for paths outside /v1, such as `/props`."""
        base = self.provider.base_url.removesuffix("/v1") if from_root else self.provider.base_url
        return await self._transport.get(base + path, self._headers, self.failures)

    def stream(self, path: str, body: bytes) -> AbstractAsyncContextManager[AsyncIterator[tuple[str, str]]]:
        return self._transport.stream(self.provider.base_url + path, self._headers, body, self.failures)
