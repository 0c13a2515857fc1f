"""The browser's half of a sign-in to an MCP server. It is here, since the daemon may be far away."""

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


async def sign_in(client: Client, which: NamedMcp, *, opens: bool) -> None:
    arrived: asyncio.Future[str] = asyncio.get_running_loop().create_future()
    state: list[str] | None = None

    async def receive(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(
            OSError, EOFError, IndexError, ValueError, asyncio.LimitOverrunError, asyncio.CancelledError
        ):
            address = (await reader.readuntil(b"\r\n\r\n")).split()[1].decode()
            # Any page can send a browser here, and must not be able to end the sign-in.
            if state and _state(address) == state and not arrived.done():
                arrived.set_result(address)
                writer.write(_REPLY.format("200 OK", "You can go back to the terminal.").encode())
            else:
                writer.write(
                    _REPLY.format("404 Not Found", "This is not the sign-in that was begun.").encode()
                )
        writer.close()

    listener = await asyncio.start_server(receive, "127.0.0.1", 0)
    try:
        back = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}/callback"
        begun = await client.call(
            methods.MCP_LOGIN, LoginMcp(which.server, back, folder=which.folder, env=which.env)
        )
        if not begun.login_id or not begun.url:
            echo_err(f"{which.server} asks for no sign-in.")
            return
        state = _state(begun.url)
        echo_err("Sign in on this page:")
        echo(begun.url)
        if opens and has_display():
            threading.Thread(target=webbrowser.open, args=(begun.url,), daemon=True).start()
        await client.call(methods.MCP_AUTHORIZE, AuthorizeMcp(begun.login_id, await _address(arrived)))
        echo_err("Signed in.")
    finally:
        listener.close()


def _state(address: str) -> list[str] | None:
    return parse_qs(urlsplit(address).query).get("state")


async def _address(arrived: asyncio.Future[str]) -> str:
    async def pasted() -> None:
        while (
            line := await keyboard.ask("If the browser is elsewhere, paste the address that it ends on:")
        ) == "":
            pass
        if line and not arrived.done():
            arrived.set_result(line)

    asking = asyncio.create_task(pasted()) if keyboard.terminal() else None
    try:
        return await asyncio.wait_for(arrived, WAIT_SECONDS)
    except TimeoutError:
        raise HarnessError("No sign-in came within ten minutes. Start again.") from None
    finally:
        if asking:
            asking.cancel()
            await asyncio.wait([asking])
