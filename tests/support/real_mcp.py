"""An MCP server on the official package. With no argument it is on stdio; given a socket's number, on HTTP.

`/open/mcp` takes anyone, `/keyed/mcp` wants a header, `/mcp` wants OAuth, and `/old/sse` speaks SSE.
"""

import asyncio
import io
import secrets
import sys
import time
from contextlib import AsyncExitStack
from pathlib import Path

import uvicorn
from mcp.server.auth import provider as auth
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.shared.auth import OAuthToken
from PIL import Image as Pillow
from starlette.responses import PlainTextResponse


class Authority:
    """An OAuth server that authorizes everyone at once. A refresh token works one time."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        code, given = secrets.token_hex(), params.model_dump(exclude={"state", "scopes"})
        self.codes[code] = auth.AuthorizationCode(
            code=code, scopes=[], expires_at=time.time() + 60, client_id=client.client_id, **given
        )
        return auth.construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.pop(authorization_code, None)

    async def exchange_authorization_code(self, client, *_):
        access, refresh = secrets.token_hex(), secrets.token_hex()
        self.access[access] = auth.AccessToken(token=access, client_id=client.client_id, scopes=[])
        self.refresh[refresh] = auth.RefreshToken(token=refresh, client_id=client.client_id, scopes=[])
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)

    exchange_refresh_token = exchange_authorization_code

    async def load_refresh_token(self, client, refresh_token):
        return self.refresh.pop(refresh_token, None)

    async def load_access_token(self, token):
        return self.access.get(token)


def build(authority=None, **options):
    server = MCPServer("real", log_level="CRITICAL", auth_server_provider=authority, **options)

    @server.tool()
    def add(a: int, b: int) -> int:
        """Add two numbers"""
        return a + b

    @server.tool()
    def picture():
        Pillow.new("RGB", (3000, 10), "red").save(buffer := io.BytesIO(), "PNG")
        return ["A red bar", Image(data=buffer.getvalue(), format="png"), Image(data=b"junk", format="png")]

    @server.tool()
    def flood(last: str):
        return "".join(f"line {n} of a great many\n" for n in range(50_000)) + last

    @server.tool()
    def refuse():
        raise ToolError("not today")

    @server.tool()
    async def linger(mark: str, context: Context):
        try:
            await context.report_progress(1, message="lingering")
            await asyncio.sleep(60)
        finally:
            Path(mark).touch()

    @server.resource("note://welcome", description="A greeting")
    def welcome():
        return "Hello from a resource"

    if authority:

        @server.tool()
        def expire(for_good: bool = False):
            token = get_access_token().token
            authority.access.clear()
            if for_good:
                authority.refresh.clear()
            return f"That was {token}"

    return server


async def serve(descriptor, url):
    registration = ClientRegistrationOptions(enabled=True)
    settings = AuthSettings(
        issuer_url=url,
        resource_server_url=f"{url}/mcp",
        client_registration_options=registration,
        validate_token_resource=False,
    )
    servers = {"open": build(), "keyed": build(), "": build(Authority(), auth=settings)}
    apps = {
        name: server.streamable_http_app(streamable_http_path=f"/{name}/mcp" if name else "/mcp")
        for name, server in servers.items()
    }
    apps["old"] = build().sse_app(sse_path="/old/sse", message_path="/old/messages/")
    known, forgotten = set(), {}

    async def route(scope, receive, send):
        name, headers = scope["path"].split("/")[1], dict(scope["headers"])
        app = apps.get(name, apps[""])
        known.update(filter(None, [headers.get(b"mcp-session-id")]))
        if name == "forget":
            forgotten.update(dict.fromkeys(known, int(scope["query_string"])))
            app = PlainTextResponse("As after a restart")
        elif headers.get(b"mcp-session-id") in forgotten:
            app = PlainTextResponse("No such session", forgotten[headers[b"mcp-session-id"]])
        elif name == "keyed" and headers.get(b"authorization") != b"Bearer let-me-in-4711":
            app = PlainTextResponse("No", 401)
        await app(scope, receive, send)

    async with AsyncExitStack() as stack:
        for server in servers.values():
            await stack.enter_async_context(server.session_manager.run())
        print("ready", flush=True)
        await uvicorn.Server(
            uvicorn.Config(route, fd=descriptor, lifespan="off", log_level="critical")
        ).serve()


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1]), sys.argv[2])) if sys.argv[1:] else build().run()
