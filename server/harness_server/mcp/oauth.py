"""The package's OAuth flow, with its tokens in the vault."""

import asyncio
from collections.abc import Awaitable, Callable

from mcp.client.auth import AuthorizationCodeResult, OAuthClientProvider
from mcp.shared.auth import OAuthClientInformationFull, OAuthClientMetadata, OAuthToken

from harness_server.mcp.token_store import SignIn, TokenStore


class _Storage:
    """Writes nothing until there are tokens, so that a sign-in that is given up leaves the last one."""

    def __init__(self, url: str, token_store: TokenStore, saved: SignIn | None) -> None:
        self._url, self._token_store = url, token_store
        self._client = OAuthClientInformationFull.model_validate(saved.client) if saved else None
        self._tokens = OAuthToken.model_validate(saved.tokens) if saved else None

    async def get_tokens(self) -> OAuthToken | None:
        return self._tokens

    async def get_client_info(self) -> OAuthClientInformationFull | None:
        return self._client

    async def set_client_info(self, client_info: OAuthClientInformationFull) -> None:
        self._client = client_info

    async def set_tokens(self, tokens: OAuthToken) -> None:
        assert self._client
        self._tokens = tokens
        sign_in = SignIn(self._client.model_dump(mode="json"), tokens.model_dump(mode="json"))
        await asyncio.to_thread(self._token_store.save_sign_in, self._url, sign_in)


async def saved_auth(url: str, token_store: TokenStore) -> OAuthClientProvider | None:
    """It refreshes its tokens, but has no way to ask a person."""
    if not (saved := await asyncio.to_thread(token_store.sign_in, url)):
        return None
    metadata = _metadata(saved.client.get("redirect_uris"))
    return OAuthClientProvider(url, metadata, _Storage(url, token_store, saved), select_scopes=_as_offered)


def interactive_auth(
    url: str,
    token_store: TokenStore,
    redirect_uri: str,
    show: Callable[[str], Awaitable[None]],
    hear: Callable[[], Awaitable[dict[str, str]]],
) -> OAuthClientProvider:
    """It registers afresh, since the address to come back to is new. `hear` gives that address's query."""

    async def code() -> AuthorizationCodeResult:
        query = await hear()
        return AuthorizationCodeResult(code=query["code"], state=query.get("state"), iss=query.get("iss"))

    storage = _Storage(url, token_store, None)
    return OAuthClientProvider(url, _metadata([redirect_uri]), storage, show, code, select_scopes=_as_offered)


def _metadata(redirect_uris: list[str] | None) -> OAuthClientMetadata:
    return OAuthClientMetadata.model_validate(
        {"client_name": "Harness", "redirect_uris": redirect_uris, "token_endpoint_auth_method": "none"}
    )


async def _as_offered(scopes: list[str]) -> list[str]:
    return scopes
