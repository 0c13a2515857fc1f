import random
from pathlib import Path

import pytest

from harness_server.workspace.checkpoints import patches
from support.model_server import call
from support.repos import repository, write
from support.rpc import RpcError

TEXT = "".join(f"line {n}\n" for n in range(30))
TOKEN = "ghp_" + "a1B2c3D4e5" * 3 + "a1B2c3"


class Review:
    def __init__(self, session, worktree):
        self.session, self.worktree = session, worktree

    async def call(self, method, **params):
        return await self.session.rpc.call(method, session_id=self.session.id, **params)

    async def files(self):
        found, offset = {}, 0
        while offset is not None:
            self.page = await self.call("changes/list", worktree=self.worktree, offset=offset, limit=5)
            found |= {each["path"]: each for each in self.page["files"]}
            offset = self.page["next_offset"]
        assert len(found) == self.page["total"]
        return found

    async def parts(self, file):
        offset = 0
        while offset is not None:
            part = await self.call("changes/file", worktree=self.worktree, offset=offset, **naming(file))
            offset = part["next_offset"]
            yield part["diff"]

    async def take_back(self, file, **more):
        await self.call("worktree/revert" if self.worktree else "session/undo", **naming(file), **more)

    async def redo(self):
        if not self.worktree:
            return await self.call("session/redo")
        await self.files()
        return await self.call("worktree/redo", revert_id=self.page["reverted"][0]["revert_id"])


def naming(file):
    return {"path": file["path"], "file_version": file["version"]}


@pytest.mark.parametrize("worktree", [False, True])
async def test_every_kind_of_change_is_listed_shown_taken_back_and_put_back(box, worktree):
    repository(box.project, {"text": TEXT, "old": "a\nb\nc\n", "gone": "1\n2\n", "tool": "run\n"})
    first = "sed -i 's/line 2$/two/' text; mv old new; rm gone; chmod +x tool; printf '\\0' > binary"
    second = f"sed -i 's/line 25/late/' text; echo d >> new; seq 1500 > lock; echo {TOKEN} > key"
    steps = call("shell", command=first), "1", call("shell", command=second), "2"
    session = await box.session(*steps, mode="sandbox-edit", worktree=worktree)
    await session.turn()
    await session.turn()
    files = await (review := Review(session, worktree)).files()
    text = (root := Path(review.page["root"])) / "text"
    assert {name: (each["status"], each["added"], each["removed"]) for name, each in files.items()} == {
        "binary": ("added", 0, 0),
        "gone": ("deleted", 0, 2),
        "key": ("added", 1, 0),
        "lock": ("added", 1500, 0),
        "new": ("renamed", 1, 0),
        "text": ("modified", 2, 2),
        "tool": ("modified", 0, 0),
    }
    assert (files["new"]["old_path"], files["tool"]["new_mode"]) == ("old", "100755")
    assert files["binary"]["note"].startswith("Binary")
    start, rest = [part async for part in review.parts(files["lock"])]
    assert start + rest == "@@ -0,0 +1,1500 @@\n" + "".join(f"+{n + 1}\n" for n in range(1500))
    assert TOKEN not in await anext(review.parts(files["key"]))

    both = text.read_text()
    await review.take_back(files["text"], hunk="@@ -1,6 +1,6 @@")
    assert text.read_text() == TEXT.replace("line 25", "late")
    with pytest.raises(RpcError, match="has changed since its diff was shown"):
        await review.take_back(files["text"])
    write(root, {"text": text.read_text().replace("line 15", "mine")})
    await review.redo()
    assert text.read_text() == both.replace("line 15", "mine")

    # The file's changes are from two turns. Only a worktree's list has the user's own edit too.
    await review.take_back((await review.files())["text"])
    assert text.read_text() == (TEXT if worktree else TEXT.replace("line 15", "mine"))
    with pytest.raises(RpcError, match="can only be taken back whole"):
        await review.take_back(files["new"], hunk="@@ -1,3 +1,4 @@")
    await review.take_back(files["new"])
    assert (root / "old").read_text() == "a\nb\nc\n"
    assert [(root / name).exists() for name in ("old", "new")] == [True, False]
    await review.redo()
    assert [(root / name).exists() for name in ("old", "new")] == [False, True]
    if worktree:
        await review.call("worktree/discard")


def test_a_long_files_scattered_changes_are_found():
    old = [line for n in range(10_000) for line in (f"package {n}\n", "version 1\n", "}\n")]
    new = list(old)
    for index in random.Random(0).sample(range(10_000), 500):
        new[3 * index + 1] = "version 2\n"
    new += [new.pop(30)]
    opcodes = patches.opcodes(old, new)
    rebuilt = [old[a:b] if tag == "equal" else new[c:d] for tag, a, b, c, d in opcodes]
    assert [line for lines in rebuilt for line in lines] == new
    assert sum(b - a for tag, a, b, _, _ in opcodes if tag != "equal") == 501
