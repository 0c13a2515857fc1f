import asyncio
import sqlite3
from contextlib import closing

from support.box import eventually
from support.model_server import call
from support.repos import repository

REPLY = "Le Café: run `make db_reset` AND NOT src/auth/login.py => 数据库迁移失败 in C++, Ελλάδα 🎉 migration"
# A query, and what it marks in the reply.
QUERIES = {
    "CAFE": ["Café"],
    "cafe\u0301": ["Café"],
    "migrati": ["migrati"],
    "migr*": ["migr"],
    "db_reset make": ["make", "db_reset"],
    "auth/login.py": ["auth/login.py"],
    'AND "NOT': ["AND", "NOT"],
    '"le cafe"': ["Le Café"],
    "=>": ["=>"],
    "c++": ["C++"],
    "迁移": ["迁移"],
    "ελλαδα": ["Ελλάδα"],
    "🎉": ["🎉"],
    **dict.fromkeys(
        (
            '"cafe le"',
            "db-reset",
            "cafe walrus",
            "迁失",
            '"',
            "*",
            "NEAR(x y)",
            "text:^ -{ ) OR",
            "a\0zz",
            "%",
        )
    ),
}


async def search(rpc, query="", **params):
    while (page := await rpc.call("session/search", query=query, **params))["indexing"]:
        pass
    return page


def ids(page):
    return [result["session"]["session_id"] for result in page["results"]]


async def test_any_text_finds_its_event_until_the_session_is_deleted(box):
    box.write("a.txt", "filler " * 99 + "walrus")
    session = await box.session(call("read_file", path="a.txt"), REPLY, bare=True)
    await session.turn("go")
    for query, wanted in QUERIES.items():
        results = (await search(session.rpc, query))["results"]
        assert (results[0]["matches"][0]["excerpt"][1::2] if results else None) == wanted, query
    [match] = (await search(session.rpc, "walrus"))["results"][0]["matches"]
    assert (match["seq"], match["source"]) == (session.all("tool_result")[0]["seq"], "tool")
    assert (await session.call("events", types=["tool_result"]))["events"] == session.all("tool_result")

    printed = (await asyncio.to_thread(box.cli, "sessions", "search", "filler walrus")).stdout
    assert session.id[:8] in printed
    assert f"{match['seq']} tool  …" in printed

    for title in ("Pelicans", "Ocelots"):
        await session.call("configure", title=title)
        assert ids(await search(session.rpc, title)) == [session.id]
    assert ids(await search(session.rpc, "Pelicans")) == []
    blank = await session.rpc.error("session/configure", session_id=session.id, title=" \u00a0\u200b")
    assert "blank" in blank.message
    await session.call("delete")
    with closing(sqlite3.connect(box.state / "harness.db", check_same_thread=False)) as db:
        assert db.execute("SELECT * FROM event_text('walrus')").fetchall() == []
        # A word's start may be stored only as what it shares with the word before.
        words = "SELECT 1 FROM event_text_data WHERE instr(block, CAST('lrus' AS BLOB))"
        await eventually(lambda: not db.execute(words).fetchall())


async def test_those_that_need_a_person_come_first_and_filters_apply_before_paging(box):
    repository(box.project, {"a.txt": "a"})
    write = call("write_file", path="new.txt", content="b")
    asking = await box.session(write)
    await asking.turn()
    tree = await box.session(write, "done", worktree=True, mode="sandbox-edit")
    await tree.turn()
    rpc = tree.rpc
    done = (await rpc.call("session/create"))["session_id"]
    first = await search(rpc, limit=1)
    assert (ids(first), first["results"][0]["unaccepted"]) == ([tree.id], True)
    assert ids(await search(rpc, cursor=first["cursor"])) == [asking.id, done]
    assert ids(await search(rpc, status="done", limit=1)) == [done]
    for method, params in ("undo", {}), ("rewind", {"turn": 1}):
        await tree.call(method, **params)
        assert ids(await search(rpc, status="attention")) == [asking.id]
        await tree.call("redo")
        assert ids(await search(rpc, status="attention")) == [tree.id, asking.id]
    await rpc.call("worktree/accept", session_id=tree.id)
    assert ids(await search(rpc, folder=str(box.project))) == [asking.id, tree.id]
    assert first["folders"] == [str(box.project)]
