"""Input past each limit that the manual states is refused, in words that name the limit."""

import asyncio
import base64
import io
import json
import struct
import zlib
from contextlib import AsyncExitStack
from pathlib import Path

import pytest
from PIL import Image
from websockets.exceptions import ConnectionClosed

from harness import HarnessError
from harness_cli.input import clipboard
from harness_server.api.outbox import Outbox
from support import dev_server, previews, tiny_mcp
from support.model_bench import chunk
from support.model_server import Call, call, sse
from support.repos import repository
from support.rpc import RpcError
from support.site import Page, Site, redirect

MIB = 1 << 20


def vast_picture():
    """A small file that says it has 81 million pixels."""
    Image.new("RGB", (1, 1)).save(file := io.BytesIO(), "PNG")
    data = file.getvalue()
    header = b"IHDR" + struct.pack(">II", 9000, 9000) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


def bomb():
    """A megabyte of gzip that unpacks to twice the cap. After a full flush, a block can be repeated."""
    packer = zlib.compressobj(wbits=31)
    first, block = (packer.compress(bytes(MIB)) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return Page(first + block * 1024, headers={"content-encoding": "gzip"})


def copies(box, pattern, count, text=""):
    first = box.write(pattern.format(0), text)
    for number in range(1, count):
        (box.project / pattern.format(number)).hardlink_to(first)


def tool(**fields):
    return {"name": "a", "description": "", "schema": {"type": "object"}} | fields


def table(**rows):
    """Parametrizes a test from rows of an input and the words that must be in the answer."""
    return pytest.mark.parametrize(("given", "words"), rows.values(), ids=rows)


def request(params):
    return f'{{"jsonrpc": "2.0", "id": 1, "method": "session/create", "params": {params}}}'


@table(
    depth=(lambda: "[" * 900_000, "64 levels"),
    batch=(lambda: json.dumps([{}] * 101), "100 requests"),
    values=(lambda: request(f'{{"tools": [{"[]," * (10 * MIB)}0]}}'), "1,000,000 values"),
)
async def test_frames(box, given, words):
    assert words in (await (await box.rpc()).exchange(given()))["error"]["message"]


async def test_punctuation_inside_a_string_is_not_counted_as_values(box):
    rpc = await box.rpc()
    assert (
        "8,000"
        in (await rpc.error("memory/set", folder=str(box.project), name="a", text='\\",[{' * 400_000)).message
    )


async def test_a_frame_past_its_size_closes_the_connection(box):
    for rpc, limit in ((await box.socket(), 64 * 1024), (await box.rpc(), 32 * MIB)):
        with pytest.raises(ConnectionClosed) as closed:
            await rpc.exchange("x" * (limit + 1))
        assert (closed.value.rcvd.code, str(limit) in closed.value.rcvd.reason) == (1009, True)


async def test_the_queue_for_a_client():
    # Without the daemon, where the limit for a stalled client would race with this one.
    overflows, frame = [], bytes(MIB)
    outbox = Outbox(None, lambda: overflows.append(True))
    for _ in range(64):
        outbox.put(frame)
    assert not overflows
    outbox.put(b"x")
    assert overflows


async def test_wrong_codes(box):
    kinds = [(await (await box.socket()).error("device/claim", code="WRONG")).kind for _ in range(11)]
    assert kinds.index("rate_limited") == 10


@table(
    search_query=(("session/search", {"query": "a" * 501}), "500"),
    event_types=(("session/events", {"session_id": "a", "types": ["a"] * 101}), "100"),
    client_tools=(("session/create", {"client_tools": [tool()] * 101}), "100"),
    around_selection=(
        (
            "session/send",
            {"session_id": "a", "text": "a", "context": [{"path": "a", "before": "a" * 20_001}]},
        ),
        "20000",
    ),
    commit_files=(("git/preview_commit", {"session_id": "a", "paths": ["a"] * 2001}), "2000"),
    commit_message=(("git/commit", {"session_id": "a", "message": "a" * 20_001}), "20000"),
    added_folders=(("session/create", {"add_folders": ["/a"] * 21}), "20"),
    editor_paths=(("editor/attach", {"paths": ["/a"] * 1001}), "1000"),
    diagnostics=(
        (
            "editor/answer",
            {"request_id": "a", "diagnostics": [{"path": "/a", "line": 1, "message": ""}] * 101},
        ),
        "100",
    ),
    tool_name=(("session/create", {"client_tools": [tool(name="a" * 65)]}), "64"),
    tool_schema=(
        ("session/create", {"client_tools": [tool(schema={"type": "object", "title": "a" * 65536})]}),
        "64 KiB",
    ),
    tool_output=(
        ("tool/answer", {"session_id": ..., "call_id": "a", "key": "a", "output": "a" * 1_000_001}),
        "1000000",
    ),
    edited=(
        ("approval/resolve", {"approval_id": "a", "decision": "allow", "edited": {"a": "a" * 1_000_001}}),
        "1000000",
    ),
    check_timeout=(("session/create", {"checks": [{"name": "a", "command": "a", "timeout": 3601}]}), "3600"),
    answer_schema=(
        ("session/send", {"session_id": ..., "text": "a", "schema": {"title": "a" * 65536}}),
        "64 KiB",
    ),
    selection=(
        (
            "session/send",
            {"session_id": ..., "text": "a", "context": [{"path": "a", "text": "a" * 50_001}] * 2},
        ),
        "100,000",
    ),
    pixels=(
        (
            "session/send",
            {"session_id": ..., "text": "a", "images": [{"data": base64.b64encode(vast_picture()).decode()}]},
        ),
        "64 million",
    ),
    note=(("memory/set", {"folder": ..., "name": "a", "text": "a" * 8001}), "8,000"),
    usage_days=(("usage/get", {"days": ["2026-01-01T00:00:00Z"] * 1001}), "1000"),
    note_name=(("memory/set", {"folder": ..., "name": "a" * 65, "text": "a"}), "64"),
)
async def test_params(box, given, words):
    session, (method, params) = await box.session(), given
    known = {"session_id": session.id, "folder": str(box.project)}
    params = {name: known[name] if value is ... else value for name, value in params.items()}
    assert words in (await session.rpc.error(method, **params)).message


async def test_counts(box):
    session, folder = await box.session(), str(box.project)
    for number in range(200):
        await session.rpc.call("memory/set", folder=folder, name=f"n{number}", text="a")
    assert "200 notes" in (await session.rpc.error("memory/set", folder=folder, name="a", text="a")).message
    copies(box, "{}", 5001)
    assert "5,000" in (await session.rpc.error("session/project", session_id=session.id)).message


async def test_skills(box):
    copies(box, ".claude/commands/c{}.md", 501, "Do it.")
    assert "500 files" in json.dumps(await (await box.rpc()).call("skill/list", folder=str(box.project)))


async def test_denied_paths(box):
    box.configure('permissions.deny = ["read(*.csv)"]')
    copies(box, "data/{}.csv", 1001, "hush")
    session = await box.session(
        call("shell", command="find data -type f | xargs cat"), "ok", mode="sandbox-edit"
    )
    await session.turn()
    output = session.all("tool_result")[0]["output"]
    assert ("1,000 paths" in output, "read(*.csv)" in output, "hush" in output) == (True, True, False)


@table(
    processes=("for n in $(seq 20); do sleep 20 & done; wait", "limit is 10"),
    memory=("held=$(head -c 60M /dev/zero | tr '\\0' x); sleep 20; true", "limit is 40 MB"),
)
async def test_a_commands_resources(box, given, words):
    box.configure("resources = {processes = 10, memory_mb = 40}")
    session = await box.session(call("shell", command=given), "ok", mode="full-access")
    await session.turn()
    assert words in session.all("tool_result")[0]["output"]


async def test_checkpoints(own_box):
    own_box.configure("checkpoints.max_mb = 1")
    huge = own_box.write("huge", "x" * 2 * MIB)
    session = await own_box.session(call("shell", command="echo > huge"), "ok", mode="sandbox-edit")
    await session.turn()
    assert "`checkpoints.max_mb`, which is 1 MB" in json.dumps(session.events)
    assert huge.stat().st_size > MIB


async def test_a_worktrees_changes(box):
    repository(box.project, {"a": "a\n"})
    session = await box.session(worktree=True)
    tree = Path((await session.call("get"))["worktree"])
    box.huge("huge", size=100 << 30).rename(tree / "huge")
    for method in ("worktree/diff", "worktree/accept"):
        with pytest.raises(RpcError, match="500 MB"):
            await session.rpc.call(method, session_id=session.id)
    (tree / ".gitignore").write_text("huge\n")
    assert (await session.rpc.call("worktree/accept", session_id=session.id))["paths"] == [".gitignore"]
    box.huge("huge", size=100 << 30).rename(tree / "a")
    with pytest.raises(RpcError, match=f"500 MB.*{tree.name}/a "):
        await session.rpc.call("worktree/diff", session_id=session.id)
    (tree / "a").write_text("a\n")
    box.huge("a", size=100 << 30)
    with pytest.raises(RpcError, match=f"500 MB.*{box.project.name}/a "):
        await session.rpc.call("worktree/update", session_id=session.id)
    await session.rpc.call("worktree/discard", session_id=session.id)


async def test_a_case(box):
    session = await box.session("ok")
    await session.turn()
    copies(box, "{}.txt", 43, " " * 250_000)
    assert "10 MiB" in box.command("eval", "record", session.id, "-o", "case.json")


@table(
    image=(call("read_file", path="huge.png"), "50 MB"),
    pixels=(call("read_file", path="vast.png"), "64 million"),
    edit=(call("edit_file", path="huge.txt", old_string="a", new_string="b"), "10 MB"),
    patch=(call("apply_patch", patch="*** Add File: a\n" * 201), "200 files"),
    arguments=(Call("read_file", '{"path": ' + "[" * 100_000), "32 levels"),
    plan=(call("plan", steps=[{"text": "a"}] * 31), "30"),
    script=(call("skill", name="a", description="a", text="a", scripts=["huge.txt"]), "64 KiB"),
    scripts=(call("skill", name="a", description="a", text="a", scripts=["a"] * 11), "10"),
)
async def test_calls(box, given, words):
    box.huge("huge.png", b"\x89PNG")
    box.huge("huge.txt", b"a" * 10_000)
    (box.project / "vast.png").write_bytes(vast_picture())
    session = await box.session(given, "ok", tools=[given.tool] if given.tool == "apply_patch" else None)
    assert (await session.turn())["stop_reason"] == "done"
    [result] = session.all("tool_result")
    assert (result["status"], words in result["output"]) == ("error", True), result["output"]


@table(
    characters=("echo " + "a" * 200_000, "200,000 characters"),
    parts=("true;" * 5000, "1,000 parts"),
    paths=("cat " + " ".join(f"a{number}" for number in range(5001)), "5,000 paths"),
)
async def test_commands(box, given, words):
    session = await box.session(call("shell", command=given), "ok")
    await session.turn()
    [request] = session.all("approval_requested")
    assert words in request["reason"]


@table(
    instructions=(("AGENTS.md", "instructions/explain"), "4 MiB"),
    skill=((".agents/skills/a/SKILL.md", "skill/list"), "256 KiB"),
    project_settings=((".harness/config.toml", "trust/get"), "256 KiB"),
    imported=((".codex/config.toml", "import/preview"), "64 MB"),
    project_servers=((".mcp.json", "trust/get"), "256 KiB"),
)
async def test_files(box, given, words):
    name, method = given
    box.huge(name)
    frame = {"jsonrpc": "2.0", "id": 1, "method": method, "params": {"folder": str(box.project)}}
    assert words in json.dumps(await (await box.rpc()).exchange(frame))


async def test_imports_rules_and_roles(box):
    copies(box, ".claude/rules/{}~", 2001)
    for number in range(6):
        box.write(f"{number}.md" if number else "AGENTS.md", f"@{number + 1}.md")
    box.write(".agents/agents/long.md", "---\ndescription: a\n---\n" + "a" * 30_001)
    session = await box.session("ok")
    await session.turn()
    assert [
        words
        for words in ("4 hops", "2,000 entries", "30,000 characters")
        if words not in json.dumps(session.events)
    ] == []


@table(
    endless=(lambda: Page(b"x" * MIB, endless=True), "10 MiB"),
    packed=(bomb, "10 MiB"),
    redirects=(lambda: redirect("/"), "10 times"),
)
async def test_pages(box, given, words):
    with Site() as site:
        site.pages = {"/": given()}
        box.configure(f'permissions.allow = ["fetch({site.host})"]')
        session = await box.session(call("fetch", url=site.url), "ok")
        await session.turn()
    assert words in session.all("tool_result")[0]["output"]


async def test_a_servers_message(box):
    box.configure(f'mcp.endless = {{ command = "cat", args = ["{box.huge("huge")}"] }}')
    assert "32 MiB" in json.dumps(await (await box.rpc()).call("mcp/list", env=box.env))


async def test_a_servers_tools(box):
    box.configure(tiny_mcp.settings("many", "--tools=1001"))
    [server] = (await (await box.rpc()).call("mcp/list", env=box.env))["servers"]
    assert len(server["tools"]) == 1000


BULK = "x" * MIB
THOUGHT = {"type": "reasoning.text", "text": BULK}
SEALED = {"type": "response.output_item.done", "item": {"type": "reasoning", "encrypted_content": BULK}}
REDACTED = {"type": "content_block_start", "content_block": {"type": "redacted_thinking", "data": BULK}}


@table(
    text=(("chat", chunk(content=BULK)), "8,000,000 characters"),
    reasoning=(("chat", chunk(reasoning_details=[THOUGHT])), "8,000,000 characters"),
    items=(("responses", SEALED), "8,000,000 characters"),
    blocks=(("anthropic", REDACTED), "8,000,000 characters"),
    one_event=(("chat", BULK.encode()), f"{32 * MIB} byte"),
)
async def test_a_reply_without_end(box, given, words):
    api, event = given
    box.configure(api=api, provider="retries = 0")
    session = await box.session(sse(repeat=sse(event).data))
    assert words in (await session.turn())["error"]["message"]


async def test_a_preview(box):
    box.configure('server.listen = "127.0.0.1:0"')
    box.write("server.py", previews.STREAMING_SERVER)
    session = await previews.serving(box, "python server.py", dev_server.command())
    site, sockets = [await previews.signed_in(await previews.link(session, number)) for number in (1, 2)]
    assert "64 KiB of headers" in (await site.get("/headers")).text
    async with sockets.socket() as connection:
        # Only the frame's header, which gives its length.
        connection.transport.write(b"\x82\xff" + struct.pack(">Q", 32 * MIB + 1) + bytes(4))
        with pytest.raises(ConnectionClosed, match=str(32 * MIB)):
            await connection.recv()
    async with AsyncExitStack() as stack:
        await asyncio.gather(*(stack.enter_async_context(sockets.socket()) for _ in range(256)))
        assert "256 requests" in (await sockets.get()).text
    await session.call("cancel", jobs=True)


async def test_the_command_line(box):
    huge = box.huge("huge.png", b"\x89PNG")
    assert "32 MiB" in box.command("run", "go", stdin=huge)
    assert "32 MiB" in box.command("run", "go", "--image", str(huge))
    assert "63" in box.command("machines", "add", "a" * 64, "link")


async def test_what_the_clipboard_holds(tmp_path, monkeypatch):
    (tmp_path / "wl-paste").write_text("#!/bin/sh\nexec /bin/cat /dev/zero")
    (tmp_path / "wl-paste").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("WAYLAND_DISPLAY", "stand-in")
    with pytest.raises(HarnessError, match="over 32 MiB"):
        await clipboard.read()


async def test_an_image_that_is_dragged_into_the_chat(box):
    huge = box.huge("huge.png", b"\x89PNG")
    code = f"from harness_cli.chat.composer import read_images as read; print(len(read({str(huge)!r})[0]))"
    assert int(box.python(code).stdout) == 32 * MIB


@pytest.mark.parametrize(
    ("glob", "limit"),
    [("{a,b}" * 40, "256 alternatives"), ("[" * 2001, "2,000 char")],
    ids=["braces", "long"],
)
async def test_a_large_glob(box, glob, limit):
    session = await box.session(call("list_files", glob=glob), "done")
    await session.turn()
    assert limit in box.messages(1)[-1]["content"]
