"""Uses a daemon until its home holds one of everything that a release must keep."""

import base64
import io

from PIL import Image

from compat.homes import PROJECT, placeholders, replaced
from harness_server.common.safe_files import RealPath
from harness_server.permissions.access import Command, Edit
from harness_server.store.records import digest
from support.box import eventually
from support.model_server import Reply, call
from support.repos import git, write
from support.subagents import child_of

# One session speaks each format, since each keeps blocks of its own.
SETTINGS = 'model = "my-chat/m"\n' + "".join(
    f'[providers.{name}]\napi = "{api}"\nbase_url = "{url}"\ncontext_window = 100000\nimages = true\n'
    for name, api, url in (
        ("my-chat", "chat", "MODEL_URL"),
        ("my-responses", "responses", "MODEL_URL"),
        ("my-anthropic", "anthropic", "MODEL_URL"),
        ("my-side", "chat", "SIDE_URL"),
    )
)
FILES = {
    "AGENTS.md": "Write in plain words.\n",
    ".harness/config.toml": '[permissions]\ndeny = ["read(private/**)"]\nask = ["edit(prices.txt)"]\n',
    "menu.txt": "soup\n",
    "prices.txt": "soup 4\n",
    "hours.txt": "Mon 9\nTue 9\nWed 9\nThu 9\nFri 9\n",
}
# A session stores these, so they name nothing of the machine.
ENV = {"LANG": "C.UTF-8", "PATH": "/usr/bin:/bin"}
CHILDS_COMMAND = "cp hours.txt sign.txt"
# Large enough for its copy to be a file of its own.
LEDGER = "soup 4\n" * 150_000


async def allow(session, scope="once"):
    await session.answer("allow", scope=scope)
    return await session.stopped()


async def recorded(box):
    """Makes the session that is recorded as `case.json`, before a grant can cover its two approvals."""
    session = await box.session(
        call("read_file", path="hours.txt"),
        call("edit_file", path="hours.txt", old_string="Wed 9", new_string="Wed 10"),
        call("shell", command="grep Wed hours.txt | tee late.txt"),
        "Wednesday starts at 10.",
        env=ENV,
    )
    await session.turn("Open later on Wednesday.")
    await allow(session)
    assert (await allow(session))["stop_reason"] == "done"
    box.cli("eval", "record", session.id, "-o", str(box.project.parent / "case.json"))
    return session


async def finished(box):
    """Makes a session that reads, edits under a project grant, and has an image and signed thinking."""
    picture = io.BytesIO()
    Image.new("RGB", (2, 2), "red").save(picture, "PNG")
    session = await box.session(
        Reply(calls=[call("read_file", path="menu.txt")], thinking="The menu comes first."),
        call("edit_file", path="menu.txt", old_string="soup", new_string="soupe à l'oignon"),
        "The menu is in French now.",
        model="my-anthropic/m",
        env=ENV,
    )
    images = [{"data": base64.b64encode(picture.getvalue()).decode()}]
    await session.turn("Translate the menu.", images=images, key="first")
    await session.answer("allow", scope="project")
    assert (await session.stopped())["stop_reason"] == "done"
    return session


async def compacted(box):
    session = await box.session("Leeks. " * 300, "Potatoes.", env=ENV)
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
        env=ENV,
    )
    assert (await session.turn("Raise the price."))["stop_reason"] == "awaiting_human"
    return session


async def changed(box):
    """Makes a session with a file tool's turn, a command's turn under a session grant, and an undone turn."""
    session = await box.session(
        call("write_file", path="stock.txt", content="leeks\n"),
        "Listed.",
        call("shell", command="mv stock.txt pantry.txt"),
        "Moved.",
        call("write_file", path="orders.txt", content="salt\n"),
        "Ordered.",
        env=ENV,
    )
    await session.turn("List the stock.")
    await session.turn("Call it the pantry.")
    await allow(session, "session")
    await session.turn("Order salt.")
    assert (await session.call("undo"))["restored"]
    return session


async def rewound(box):
    """Makes a session with a traced turn that removes a large file, and an untraced turn that is rewound."""
    box.write("ledger.txt", LEDGER)
    session = await box.session(
        call("shell", command="rm ledger.txt"),
        "Removed.",
        call("shell", command="echo tips > $(echo jar).txt", sandbox=False),
        "Filled the jar.",
        env=ENV,
        mode="sandbox-edit",
    )
    assert (await session.turn("Drop the ledger."))["stop_reason"] == "done"
    await session.turn("Count the tips.")
    await allow(session)
    assert (await session.call("rewind", turn=2, uncertain="restore"))["restored"]
    return session


async def worktree(box):
    """Makes a worktree session with two changes not yet accepted, and then changes the project too."""
    session = await box.session(
        call("read_file", path="hours.txt"),
        call("edit_file", path="hours.txt", old_string="Mon 9", new_string="Mon closed"),
        call("shell", command="echo 'echo open' > open.sh; chmod +x open.sh"),
        "Closed on Mondays.",
        env=ENV,
        mode="sandbox-edit",
        worktree=True,
    )
    assert (await session.turn("Close on Mondays."))["stop_reason"] == "done"
    box.write("hours.txt", (box.project / "hours.txt").read_text().replace("Fri 9", "Fri 8"))
    return session


async def parent(box):
    """Makes a session with two subagents: one has finished, and one waits for an approval."""
    session = await box.session(
        call("delegate", task="Find the price of soup.", role="explorer"),
        call("read_file", path="prices.txt"),
        "Soup costs 4.",
        call("delegate", task="Make a sign."),
        call("shell", command=CHILDS_COMMAND),
        env=ENV,
    )
    await session.send("Prepare the shop.")
    children = {"finished_child": await child_of(session), "waiting_child": await child_of(session)}
    await session.next("child_approval")
    return {"parent": session, **children}


async def interrupted(box, side_model):
    """Makes a session whose command is still running when the daemon stops."""
    side_model.script(call("shell", command="echo stirred >> pot.txt; sleep 600"))
    session = await box.session(env=ENV, mode="sandbox-edit", model="my-side/m")
    await session.send("Stir the pot.")
    pot = box.project / "pot.txt"
    await eventually(lambda: pot.exists() and pot.read_text())
    return session


async def fill(box, side_model):
    """Fills the home. Returns the device's token, and `home.json`, which later versions must match."""
    (box.home / "config.toml").write_text(replaced(SETTINGS, placeholders(box, side_model)))
    write(box.project, FILES)
    # Without sample hooks, and without reflogs, which name the user and the machine.
    git(box.project, "init", "-q", "--template=", "--initial-branch=main")
    git(box.project, "config", "core.logAllRefUpdates", "false")
    git(box.project, "add", "-A")
    git(box.project, "commit", "-qm", "start")

    rpc, folder = await box.rpc(), str(box.project)
    await rpc.call("trust/set", folder=folder, digest=(await rpc.call("trust/get", folder=folder))["digest"])
    await rpc.call("memory/set", folder=folder, name="oven", text="The oven runs hot.")
    await rpc.call("credential/set", provider="my-side", api_key="made-up-key")
    code = (await rpc.call("device/pair", name="phone", role="approver"))["code"]
    token = (await (await box.socket()).call("device/claim", code=code))["token"]

    sessions, requests = {}, {}
    for make in (recorded, finished, compacted, waiting, changed, rewound, worktree):
        sessions[make.__name__] = await make(box)
        requests[make.__name__] = box.model.requests[-1].body
    sessions |= await parent(box)
    sessions["interrupted"] = await interrupted(box, side_model)
    # A search fills the index, so that the index is stored too.
    await rpc.call("memory/search", folder=folder, query="soup")

    kept = {
        name: {"info": await session.call("get"), "events": await rpc.log(session.id)}
        for name, session in sessions.items()
    }
    for name in ("finished", "compacted", "waiting"):
        kept[name]["request"] = requests[name]
    # As `agent/gate.py` binds the waiting edit and the waiting command.
    bindings = [
        f"{Edit(RealPath(PROJECT, 'prices.txt'))!a} False {digest(FILES['prices.txt'].encode())}",
        f"{Command(CHILDS_COMMAND, RealPath(PROJECT))!a} True {PROJECT}",
    ]
    return token, {"bindings": bindings, "grants": (await rpc.call("grant/list"))["grants"], "sessions": kept}
