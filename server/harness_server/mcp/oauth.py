"""Sets up the `mcp` package's OAuth flow, with its tokens kept in the `TokenStore`."""

import asyncio
from collections.abc import Awaitable, Callable

from mcp.client.auth import AuthorizationCodeResult, OAuthClientProvider
from mcp.shared.auth import OAuthClientInformationFull, OAuthClientMetadata, OAuthToken

from harness_server.mcp.token_store import SignIn, TokenStore


class _Storage:
    """Token storage for the package. It saves only with tokens, so a failed sign-in keeps the old one."""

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
    """Returns the auth for a server's saved sign-in, if any. It refreshes tokens, but cannot prompt."""
    if not (saved := await asyncio.to_thread(token_store.sign_in, url)):
        return None
    metadata = _metadata(saved.client.get("redirect_uris"))
    return OAuthClientProvider(url, metadata, _Storage(url, token_store, saved), select_scopes=_all_scopes)


def interactive_auth(
    url: str,
    token_store: TokenStore,
    redirect_uri: str,
    open_page: Callable[[str], Awaitable[None]],
    redirect_query: Callable[[], Awaitable[dict[str, str]]],
) -> OAuthClientProvider:
    """Returns the auth for a new sign-in. It registers a new client, since the redirect URI has changed."""

    async def code() -> AuthorizationCodeResult:
        query = await redirect_query()
        return AuthorizationCodeResult(code=query["code"], state=query.get("state"), iss=query.get("iss"))

    metadata, storage = _metadata([redirect_uri]), _Storage(url, token_store, None)
    return OAuthClientProvider(url, metadata, storage, open_page, code, select_scopes=_all_scopes)


def _metadata(redirect_uris: list[str] | None) -> OAuthClientMetadata:
    return OAuthClientMetadata.model_validate(
        {"client_name": "Harness", "redirect_uris": redirect_uris, "token_endpoint_auth_method": "none"}
    )


async def _all_scopes(scopes: list[str]) -> list[str]:
    return scopes
