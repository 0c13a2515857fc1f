"""Has this version's daemon write a home, and keeps it as `stored/VERSION`. `make stored-home` runs it."""

import asyncio
import base64
import io
import json
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from PIL import Image

from compat.homes import DATABASES, DEVICE_TOKEN, PROJECT, STORED, configure, move, swap
from harness_protocol import VERSION
from harness_server.files import RealPath
from harness_server.permissions.access import Edit
from harness_server.store.records import digest
from support.box import Box
from support.model_server import ModelServer, Reply, call

# One session speaks each format, since each keeps blocks of its own.
SETTINGS = 'model = "my-chat/m"\n' + "".join(
    f'[providers.my-{api}]\napi = "{api}"\nbase_url = "MODEL_URL"\ncontext_window = 100000\nimages = true\n'
    for api in ("chat", "responses", "anthropic")
)
FILES = {
    "AGENTS.md": "Write in plain words.\n",
    ".harness/config.toml": '[permissions]\ndeny = ["read(private/**)"]\nask = ["edit(prices.txt)"]\n',
    "menu.txt": "soup\n",
    "prices.txt": "soup 4\n",
}


async def finished(box):
    """It reads, edits under a grant for the project, and has an image and signed thinking."""
    picture = io.BytesIO()
    Image.new("RGB", (2, 2), "red").save(picture, "PNG")
    session = await box.session(
        Reply(calls=[call("read_file", path="menu.txt")], thinking="The menu comes first."),
        call("edit_file", path="menu.txt", old_string="soup", new_string="soupe à l'oignon"),
        "The menu is in French now.",
        model="my-anthropic/m",
        env={"LANG": "C.UTF-8"},
    )
    images = [{"data": base64.b64encode(picture.getvalue()).decode()}]
    await session.turn("Translate the menu.", images=images, key="first")
    await session.answer("allow", scope="project")
    assert (await session.stopped())["stop_reason"] == "done"
    return session


async def compacted(box):
    session = await box.session("Leeks. " * 300, "Potatoes.", env={"LANG": "C.UTF-8"})
    await session.turn("What goes into the soup?")
    await session.turn("What else?")
    box.model.script("The soup takes leeks.")
    await session.call("compact")
    assert (await session.next("compacted", "warning"))["summary"]
    box.model.script("An hour.")
    assert (await session.turn("How long does it cook?"))["stop_reason"] == "done"
    return session


async def waiting(box):
    session = await box.session(
        call("read_file", path="prices.txt"),
        Reply(
            calls=[call("edit_file", path="prices.txt", old_string="4", new_string="5")], thinking="Add one."
        ),
        model="my-responses/m",
        env={"LANG": "C.UTF-8"},
    )
    assert (await session.turn("Raise the price."))["stop_reason"] == "awaiting_human"
    return session


async def fill(box):
    """Returns what a later version is held to, and the device's token."""
    configure(box, SETTINGS)
    for name, text in FILES.items():
        box.write(name, text)
    rpc, folder = await box.rpc(), str(box.project)
    await rpc.call("trust/set", folder=folder, digest=(await rpc.call("trust/get", folder=folder))["digest"])
    await rpc.call("memory/set", folder=folder, name="oven", text="The oven runs hot.")
    code = (await rpc.call("device/pair", name="phone", role="approver"))["code"]
    token = (await (await box.socket()).call("device/claim", code=code))["token"]
    sessions = {}
    for make in (finished, compacted, waiting):
        session = await make(box)
        sessions[make.__name__] = {
            "info": await session.call("get"),
            "events": (await session.call("events", after=0))["events"],
            "request": box.model.requests[-1].body,
        }
    # As `agent/gate.py` binds the waiting edit.
    binding = f"{Edit(RealPath(PROJECT, 'prices.txt'))!a} False {digest(FILES['prices.txt'].encode())}"
    return token, {
        "settings": SETTINGS,
        "files": {name: (box.project / name).read_text() for name in FILES},
        "binding": binding,
        "grants": (await rpc.call("grant/list"))["grants"],
        "sessions": sessions,
    }


async def write(scratch):
    """The files to keep, by name."""
    with ModelServer() as model:
        box = Box(scratch / "user", scratch / "project", model)
        try:
            token, home = await fill(box)
        finally:
            await box.sockets.aclose()
            box.stop()
    notes = json.dumps(home, indent=1, ensure_ascii=False).replace(str(box.project), PROJECT)
    files = {"home.json": f"{notes}\n".encode()}
    for name in DATABASES:
        path = box.state / name
        move(path, str(box.project), PROJECT, home["binding"])
        swap(path, digest(token.encode()), digest(DEVICE_TOKEN.encode()))
        with closing(sqlite3.connect(path)) as db:
            # Free pages still hold what was replaced.
            db.execute("VACUUM")
        files[path.name] = path.read_bytes()
    if digest(home["binding"].encode()).encode() not in files["harness.db"]:
        sys.exit("The gate binds approvals in a new way. Make `binding` match it.")
    for private in (scratch.name, f"{Path.home()}/", f"{Path.cwd()}/", sys.prefix, token, box.token):
        if leaky := [name for name, data in files.items() if private.encode() in data]:
            sys.exit(f"{leaky[0]} would hold {private}, so nothing was written.")
    return files


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        written = asyncio.run(write(Path(scratch).resolve()))
    (STORED / VERSION).mkdir(parents=True, exist_ok=True)
    for name, data in written.items():
        (STORED / VERSION / name).write_bytes(data)
    print(f"Wrote {STORED / VERSION}")
