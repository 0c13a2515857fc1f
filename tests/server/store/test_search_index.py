import asyncio
import sqlite3
import threading
from contextlib import closing

from harness_server.store.database import Database
from harness_server.store.store import Store
from support.checks_and_plans import outputs
from support.model_server import call
from support.notes import Notes, memory


async def test_only_what_was_said_in_this_project_is_found(box):
    box.write(".git/HEAD", "")
    box.write("api/private.txt", "walrus")
    steps = call("read_file", path="private.txt"), "The pelican was to blame."
    session = await box.session(*steps, folder=str(box.project / "api"))
    await session.turn("look", files=["private.txt"])
    notes = await Notes.of(box)
    assert "walrus" in outputs(session)[0]
    assert await notes.search("walrus") == []
    [hit] = await notes.search("pelicans")
    assert (hit["session_id"], hit["author"], hit["text"]) == (
        session.id,
        "model",
        "The pelican was to blame.",
    )
    assert hit["seq"] == session.all("assistant_message")[-1]["seq"]
    assert await Notes(notes.rpc, box.project.parent).search("pelican") == []


async def test_forks_give_one_hit_and_deleting_removes_the_text(box):
    notes, session = await Notes.of(box), await box.session("An ocelot.")
    await session.turn()
    fork = await session.rpc.attach((await session.call("fork"))["session_id"])
    assert len(await notes.search("ocelot")) == 1
    box.model.script(memory("search", text="ocelot"), "ok")
    await fork.next("session_forked")
    await fork.turn()
    assert "No note or past session" in outputs(fork)[0]
    await session.call("delete")
    assert [hit["session_id"] for hit in await notes.search("ocelot")] == [fork.id]
    await fork.call("delete")
    assert await notes.search("ocelot") == []
    with closing(sqlite3.connect(box.state / "harness.db")) as db:
        assert db.execute("SELECT * FROM passage_text('ocelot')").fetchall() == []


async def test_a_withdrawn_message_is_not_found(box):
    notes, session = await Notes.of(box), await box.session(call("write_file", path="a", content="b"))
    await session.turn()
    await session.send("a narwhal")
    await session.call("cancel")
    assert await notes.search("narwhal") == []


async def test_a_long_session_is_indexed_whole_and_a_hit_shows_its_place_without_secrets(box):
    secret, filler = "q8Zk3vLw92mXp0Tr", "filler words " * 700
    session = await box.session(*[filler] * 12)
    for number in range(12):
        await session.turn(f"{filler} marker{number} is {secret} {filler}")
    later = await box.session(memory("search", name="marker11"), "ok", env=box.env | {"MY_TOKEN": secret})
    await later.turn()
    [found] = outputs(later)
    assert "marker11 is [REDACTED:MY_TOKEN] filler" in found
    assert len(found) < 1400


async def test_any_query_is_safe(box):
    notes = await Notes.of(
        box, zh="数据库迁移失败时先清空缓存", fr="Le café: run `make -j2 db_reset` AND wait"
    )
    for query, wanted in {
        "为什么迁移会失败": ["zh"],
        "缓": ["zh"],
        "CAFE": ["fr"],
        'how do I "db_reset*': ["fr"],
        "AND": ["fr"],
        "make " + "x" * 1_000_000: ["fr"],
        **{
            each: []
            for each in ("", " ", '"', "*", "NEAR(x y)", "text:^ -{ ) OR", "\0", "'; DROP TABLE notes")
        },
    }.items():
        assert [hit["note"] for hit in await notes.search(query)] == wanted, query[:40]
    assert (await notes.search("迁移"))[0]["text"] == "数据库迁移失败时先清空缓存"
    await notes.replace("fr", "tea")
    await notes.call("delete", name="zh")
    assert await notes.search("café 迁移") == []


async def test_a_search_keeps_off_the_thread_that_other_reads_share(tmp_path):
    with closing(Database(tmp_path / "harness.db")) as database:
        store, release = Store(database), threading.Event()
        await store.notes.swap("/p", "birds", None, "A pelican.")
        holding = asyncio.create_task(database.read(lambda _: release.wait()))
        await asyncio.sleep(0)
        try:
            [found] = await asyncio.wait_for(store.search_index.search("/p", "pelican", 5, None), 20)
        finally:
            release.set()
            await holding
    assert found.note == "birds"
