"""The promise, on random histories: undo takes all of the agent's work, and none of the user's."""

import os
import random
import shutil
import subprocess

import pytest

from support.box import eventually
from support.model_server import call

SEEDS = int(os.environ.get("FUZZ_TIMES", "1")) * 2
SHARED = ("one.txt", "src/two.txt", "ignored.log")
START = {
    **dict.fromkeys(SHARED, "top\n" + "".join(f"{n}\n" for n in range(8))),
    ".gitignore": "*.log\n*.db\n",
    "own/a.txt": "a\n",
    "own/deep/b.txt": "b\n",
    "own/dev.db": "rows\n" * 20_000,
    "notes.md": "notes\n",
}
GIT = "git -c user.name=x -c user.email=x@localhost"
SET_UP = f"""
git init -qb main; git add -A; {GIT} commit -qm first; git branch old; git tag start
echo draft >>notes.md; {GIT} stash -q; mkdir own/empty; git init -q own/nested
"""
# The agent has the top of each shared file, and all of `own`. Some of these fail, depending on those before.
AGENT = (
    "sed -i '1i agent {n}' {shared}",
    "{{ echo agent {n}; cat {shared}; }} >/tmp/t; cat /tmp/t >{shared}",
    "echo agent {n} >>own/a.txt; chmod +x own/a.txt",
    "mkdir -p made/{n}/empty; echo agent {n} >made/{n}/file; ln -s file made/{n}/link",
    "rm own/dev.db",
    "head -3 own/dev.db >t && mv t own/dev.db",
    "mv own/deep own/moved{n}",
    "rm -rf own/nested own/empty",
    "rm -rf own; mkdir own",
    "echo agent {n} >own/c{n}; git add own/c{n}; " + GIT + " commit -qm agent own/c{n}",
    "git branch -D old; git branch agent{n}",
    "git stash drop",
    "git gc -q",
)
# The user has the end of each shared file, and the rest.
USER = (
    "echo user {n} >>{shared}",
    "{{ cat {shared}; echo user {n}; }} >saving; mv saving {shared}",
    "echo user {n} >>notes.md",
    "mkdir -p mine; echo user {n} >mine/{n}.db",
    "echo user {n} >staged{n}; git add staged{n}",
    "git branch user{n} start",
    "git status",
    "git pack-refs --all",
)
PLANTS = {
    "changes go by time": """
from harness_server.agent.checkpoints import checkpointer
from harness_server.sessions.changes import undo
checkpointer.tracing_problem = lambda: "planted"
plan = undo.Planner._plan
undo.Planner._plan = lambda self, steps, turns, uncertain: plan(self, steps, turns, "restore")
""",
    "ignored files are not saved": """
from harness_server.processes.tracing import reading
add = reading.TracedChanges.add
reading.TracedChanges.add = lambda self, path, *rest: path.endswith((".db", ".log")) or add(self, path, *rest)
""",
    "the trace is not read after a command": """
from harness_server.processes.tracing import trace
trace.WriteTrace.has_news = False
read = trace.WriteTrace.read
trace.WriteTrace.read = lambda self, whole: (found := read(self, whole), setattr(self, "_last", 0))[0]
""",
}


class History:
    """Plays one random history. The user's steps are also made in `mirror`, which the agent never sees."""

    def __init__(self, box, seed, plant=""):
        self.box, self.rng, self.plant, self.steps = box, random.Random(seed), plant, []
        self.project, self.mirror = box.project / str(seed), box.project / f"mirror{seed}"
        for name, text in START.items():
            box.write(f"{seed}/{name}", text)
        self.run(SET_UP, self.project)
        shutil.copytree(self.project, self.mirror)

    def run(self, script, folder):
        done = subprocess.run(["bash", "-ec", script], cwd=folder, env=self.box.env, capture_output=True)
        assert done.returncode == 0, (done.stderr, self.steps)
        return done.stdout.decode()

    def choose(self, scripts):
        self.steps.append(self.rng.choice(scripts).format(n=len(self.steps), shared=self.rng.choice(SHARED)))
        return self.steps[-1]

    def user_works(self):
        for _ in range(self.rng.randint(1, 3)):
            script = self.choose(USER)
            self.run(script, self.project), self.run(script, self.mirror)

    def state(self, folder):
        paths = (path for path in folder.rglob("*") if not path.is_relative_to(folder / ".git"))
        files = {
            f"{path.relative_to(folder)} {path.lstat().st_mode:o} {path.is_file() and path.read_text()!r}"
            for path in paths
        }
        git = "git fsck --no-dangling; git show-ref --head; git ls-files -s; git stash list"
        return files | set(self.run(git, folder).splitlines())

    def expect(self, wanted):
        found = self.state(self.project)
        left = [event["left"] for event in self.session.events if event.get("left")]
        wrong = [
            *(f"+ {each:.200}" for each in found - wanted),
            *(f"- {each:.200}" for each in wanted - found),
        ]
        assert not wrong, "\n".join(["the project differs:", *wrong, str(left), *self.steps])

    async def play(self):
        if not self.box.running:
            self.box.start(patch=self.plant)
        self.session = await self.box.session(mode="sandbox-edit", folder=str(self.project))
        self.tmp = self.box.state / "tmp" / self.session.id
        kinds = ["command", "job", "kill", "edit"]
        for kind in self.rng.sample(kinds, len(kinds)):
            self.steps.append(kind)
            await (self.edit() if kind == "edit" else self.command(kind))
            self.user_works()
        await eventually(lambda: not (self.project / ".harness").exists())
        worked = self.state(self.project)
        if self.rng.random() < 0.5:
            await self.session.call("rewind", turn=1)
        else:
            while (await self.session.call("undo"))["seq"]:
                pass
        self.expect(self.state(self.mirror))
        for _ in range(len(self.session.all("undone")) + 1):
            await self.session.call("redo")
        self.expect(worked)

    async def edit(self):
        path, number = self.rng.choice(SHARED), len(self.steps)
        self.box.model.script(
            call("read_file", path=path),
            call("edit_file", path=path, old_string="top\n", new_string=f"agent {number}\ntop\n"),
            call("write_file", path=f"new{number}/deep/file", content="agent\n"),
            "Done.",
        )
        assert (await self.session.turn())["stop_reason"] == "done"

    async def command(self, kind):
        """Runs a script in two halves, with the user at work in between."""
        first, second = ("\n".join(self.choose(AGENT) for _ in range(3)) for _ in range(2))
        # The pause is the least that a person takes to react.
        wait = "sleep 0.03; : >/tmp/0; : >/tmp/{0}; until rm /tmp/go 2>&-; do sleep 0.01; done".format
        self.tmp.mkdir(parents=True, exist_ok=True)
        (self.tmp / kind).write_text("\n".join([first, wait(f"{kind}1"), second, wait(f"{kind}2")]))
        self.box.model.script(call("shell", command=f"bash /tmp/{kind} {'&' * (kind == 'job')}"), "Done.")
        await (self.session.turn() if kind == "job" else self.session.send())
        for half in "12":
            await eventually((self.tmp / f"{kind}{half}").exists)
            self.user_works()
            if kind == "kill" and (half == "2" or self.rng.random() < 0.5):
                await self.restart()
                return
            (self.tmp / "go").touch()
        await eventually(lambda: not (self.project / ".harness").exists())
        if kind != "job":
            await self.session.stopped()

    async def restart(self):
        self.box.kill()
        self.user_works()
        self.box.start(patch=self.plant)
        self.session = await (await self.box.rpc()).attach(self.session.id)
        while (await self.session.call("get"))["status"] != "idle":
            await self.session.stopped()


@pytest.mark.parametrize("seed", range(SEEDS))
async def test_undo_takes_all_of_the_agents_work_and_none_of_the_users(own_box, seed):
    await History(own_box, seed).play()


@pytest.mark.parametrize("plant", PLANTS)
async def test_a_planted_fault_is_caught(own_box, plant):
    with pytest.raises(AssertionError, match="the project differs"):
        await History(own_box, 0, PLANTS[plant]).play()
