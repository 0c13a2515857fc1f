"""A job that serves HTTP and WebSockets as a dev server does. Run it with a name, a host and a port."""

import asyncio
import json
import shlex
import sys
from contextlib import suppress
from urllib.parse import urlsplit

from websockets.asyncio.server import serve


def command(name="site", host="127.0.0.1", port=8123):
    """The command that starts this server, wherever the sandbox hides this file."""
    with open(__file__) as source:
        return shlex.join([sys.executable, "-c", source.read(), name, host, str(port)])


async def listening(session, count=1):
    """Waits until that many of a session's jobs have a port, and returns them."""

    def found():
        changes = [each for each in session.rpc.received("job/changed") if each["session_id"] == session.id]
        jobs = [job for change in changes[-1:] for job in change["jobs"] if job["ports"]]
        return jobs if len(jobs) == count else None

    await session.call("subscribe", after=session.events[-1]["seq"], jobs=True)
    return await session.rpc.until(found)


async def main(name, host, port):
    def answer(connection, request):
        origin, asked = request.headers.get("origin"), request.headers["host"]
        local = urlsplit(f"//{asked}").hostname.rpartition(".")[2] == "localhost"
        if not local or origin not in (None, f"http://{asked}"):
            return connection.respond(403, "Blocked request.")
        if "upgrade" in request.headers:
            return None
        seen = {"name": name, "path": request.path, "cookie": request.headers.get("cookie")}
        response = connection.respond(302 if request.path == "/away" else 200, json.dumps(seen))
        response.headers["location"] = f"http://localhost:{port}/there"
        response.headers["set-cookie"] = "own=1"
        return response

    async def echo(connection):
        with suppress(Exception):
            async for message in connection:
                await connection.send(message)

    async with serve(echo, host, port, process_request=answer, subprotocols=["hmr"]) as server:
        print("ready")
        await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], sys.argv[2], int(sys.argv[3])))
