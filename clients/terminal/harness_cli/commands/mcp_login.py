"""Runs the browser step of an MCP server's OAuth sign-in, in the client since the daemon may be remote."""

import asyncio
import threading
import webbrowser
from contextlib import suppress
from urllib.parse import parse_qs, urlsplit

from harness import Client, HarnessError
from harness_cli.input import keyboard
from harness_cli.output.screen import echo, echo_err, has_display
from harness_protocol import methods
from harness_protocol.params import AuthorizeMcp, LoginMcp, NamedMcp

WAIT_SECONDS = 600
_REPLY = "HTTP/1.1 {}\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n{}\n"


async def sign_in(client: Client, named: NamedMcp, *, opens: bool) -> None:
    redirect: asyncio.Future[str] = asyncio.get_running_loop().create_future()
    state: list[str] | None = None

    async def receive(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(
            OSError, EOFError, IndexError, ValueError, asyncio.LimitOverrunError, asyncio.CancelledError
        ):
            address = (await reader.readuntil(b"\r\n\r\n")).split()[1].decode()
            # Any web page can redirect here, so only a request with the right `state` may end the sign-in.
            if state and _oauth_state(address) == state and not redirect.done():
                redirect.set_result(address)
                writer.write(_REPLY.format("200 OK", "You can go back to the terminal.").encode())
            else:
                writer.write(_REPLY.format("404 Not Found", "This is not the current sign-in.").encode())
        writer.close()

    listener = await asyncio.start_server(receive, "127.0.0.1", 0)
    try:
        callback_url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}/callback"
        params = LoginMcp(named.server, callback_url, folder=named.folder, env=named.env)
        login = await client.call(methods.MCP_LOGIN, params)
        if not login.login_id or not login.url:
            echo_err(f"{named.server} asks for no sign-in.")
            return
        state = _oauth_state(login.url)
        echo_err("Sign in on this page:")
        echo(login.url)
        if opens and has_display():
            threading.Thread(target=webbrowser.open, args=(login.url,), daemon=True).start()
        address = await _wait_for_redirect(redirect)
        await client.call(methods.MCP_AUTHORIZE, AuthorizeMcp(login.login_id, address))
        echo_err("Signed in.")
    finally:
        listener.close()


def _oauth_state(address: str) -> list[str] | None:
    return parse_qs(urlsplit(address).query).get("state")


async def _wait_for_redirect(redirect: asyncio.Future[str]) -> str:
    async def pasted() -> None:
        while (
            line := await keyboard.ask("If the browser is elsewhere, paste the address that it ends on:")
        ) == "":
            pass
        if line and not redirect.done():
            redirect.set_result(line)

    asking = asyncio.create_task(pasted()) if keyboard.terminal() else None
    try:
        return await asyncio.wait_for(redirect, WAIT_SECONDS)
    except TimeoutError:
        raise HarnessError("No sign-in came within ten minutes. Start again.") from None
    finally:
        if asking:
            asking.cancel()
            await asyncio.wait([asking])
