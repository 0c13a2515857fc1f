"""The promise, on random histories: undo takes all of the agent's work, and none of the user's."""

import os
import random
import shutil
import subprocess
import time

import pytest

from support.box import eventually
from support.model_server import call

SEEDS = int(os.environ.get("FUZZ_TIMES", "1"))
SHARED = ("one.txt", "src/two.txt", "ignored.log")
START = {
    **dict.fromkeys(SHARED, "top\n" + "".join(f"{n}\n" for n in range(8))),
    ".gitignore": "*.log\n*.db\n",
    "own/a.txt": "a\n",
    "own/deep/b.txt": "b\n",
    "own/dev.db": "rows\n" * 20_000,
    "notes.md": "notes\n",
}
# With a fixed time, the user's commits have the same ids in the mirror.
AUTHOR = "".join(
    f"export GIT_{who}_NAME=x GIT_{who}_EMAIL=x@localhost GIT_{who}_DATE='{int(time.time())} +0000'\n"
    for who in ("AUTHOR", "COMMITTER")
)
SET_UP = """
git init -qb main; git add -A; git commit -qm first; git branch old; git tag start; git tag -am v release
echo draft >>notes.md; git stash -q; mkdir own/empty; git init -q own/nested
"""
# The agent has the top of each shared file, and all of `own`. Some of these fail, depending on those before.
AGENT = (
    "sed -i '1i agent {n}' {shared}",
    "{{ echo agent {n}; cat {shared}; }} >$T/t; cat $T/t >{shared}",
    "echo agent {n} >>own/a.txt; chmod +x own/a.txt",
    "mkdir -p made/{n}/empty; echo agent {n} >made/{n}/file; ln -s file made/{n}/link",
    "rm own/dev.db",
    "head -3 own/dev.db >t && mv t own/dev.db",
    "mv own/deep own/moved{n}",
    "rm -rf own/nested own/empty",
    "rm -rf own; mkdir own",
    "echo agent {n} >own/c{n}; git add own/c{n}; git commit -qm agent own/c{n}",
    "git branch -D old; git branch agent{n}",
    "git stash drop",
    "git gc -q",
    "git tag -fam {n} release; git tag -f agent",
    "git switch -qc topic{n}",
    "git reset -q start",
    "git reset -q --soft HEAD~",
    "echo agent {n} >>own/a.txt; git stash push -q own/a.txt",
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
    "git gc -q",
    "git stash store -m user{n} $(git commit-tree -m {n} -p start -p $(git commit-tree -m i start:) start:)",
)
# One history, in which each planted fault spoils something of its own.
PLANTED_AGENT = "sed -i '1i agent' one.txt; rm own/dev.db; git tag -f release; mkdir made"
PLANTED_USER = "echo user >>one.txt; echo user >>notes.md; git pack-refs --all"
PLANTS = {
    "changes go by time": (
        """
from harness_server.agent.checkpoints import checkpointer
from harness_server.sessions.changes import undo
checkpointer.tracing_problem = lambda: "planted"
plan = undo.Planner._plan
undo.Planner._plan = lambda self, steps, turns, uncertain: plan(self, steps, turns, "restore")
""",
        {"one.txt", "notes.md"},
    ),
    "ignored files are not saved": (
        """
from harness_server.processes.tracing import reading
add = reading.TracedChanges.add
reading.TracedChanges.add = lambda self, path, *rest: path.endswith(".db") or add(self, path, *rest)
""",
        {"own/dev.db"},
    ),
    "packed refs are not read": (
        """
from harness_server.workspace.checkpoints import ref_values
ref_values.Packed.all = lambda self: {}
""",
        {"refs/tags/release", "refs/tags/release^{}"},
    ),
    "a later edit is overwritten": (
        """
from harness_server.workspace.checkpoints import merging
merging.revert = lambda checkpoints, now, before, after: before
""",
        {"one.txt"},
    ),
}


class Differs(AssertionError):
    def __init__(self, names, report):
        super().__init__(report)
        self.names = names


class History:
    """Plays one random history. The user's steps are also made in `mirror`, which the agent never sees."""

    def __init__(self, box, seed, mode="sandbox-edit", plant=""):
        self.box, self.rng, self.mode, self.plant, self.steps = box, random.Random(seed), mode, plant, []
        self.project, self.mirror = box.project / "real", box.project / "mirror"
        for name, text in START.items():
            box.write(f"real/{name}", text)
        self.run(SET_UP + self.rng.choice(("", "git pack-refs --all")), self.project)
        shutil.copytree(self.project, self.mirror)

    def run(self, script, folder):
        command = ["bash", "-ec", AUTHOR + script]
        done = subprocess.run(command, cwd=folder, env=self.box.env, capture_output=True)
        assert done.returncode == 0, "\n".join([str(done.stdout + done.stderr), *self.steps])
        return done.stdout.decode()

    def choose(self, scripts, count):
        for _ in range(count):
            self.steps.append(
                self.rng.choice(scripts).format(n=len(self.steps), shared=self.rng.choice(SHARED))
            )
        return "\n".join(self.steps[-count:])

    def user_works(self, script=None):
        script = script or self.choose(USER, self.rng.randint(1, 3))
        self.run(script, self.project), self.run(script, self.mirror)

    def state(self, folder):
        """Returns the files, refs, staged files and stash entries, each as a name and a value."""
        paths = (path for path in folder.rglob("*") if not path.is_relative_to(folder / ".git"))
        found = {
            (
                str(path.relative_to(folder)),
                f"{path.lstat().st_mode:o}\n{path.is_file() and path.read_text()}",
            )
            for path in paths
        }
        if (folder / ".git/HEAD").exists():
            git = """git fsck --no-dangling; git show-ref --head -d; echo $(git symbolic-ref HEAD) branch
            git ls-files --format='%(objectname) index:%(path)'; git stash list --format='%gs %gd'"""
            found |= {tuple(line.rsplit(" ", 1)[::-1]) for line in self.run(git, folder).splitlines()}
        return found

    def users_work(self):
        found = {(name, line) for name, value in self.state(self.project) for line in value.splitlines()}
        # An entry of the stash moves up or down the list.
        found = {("stash" if name.startswith("stash@") else name, line) for name, line in found}
        return {(name, line) for name, line in found if "user" in name + line or "staged" in name}

    def expect(self, wanted, found):
        if wanted != found:
            left = [event["left"] for event in self.session.events if event.get("left")]
            wrong = [f"{'+' if each in found else '-'} {each!s:.200}" for each in sorted(found ^ wanted)]
            raise Differs({name for name, _ in found ^ wanted}, "\n".join([*wrong, str(left), *self.steps]))

    async def start(self):
        self.box.start(patch=self.plant)
        self.session = await self.box.session(mode=self.mode, folder=str(self.project))
        # The folder for scripts and signals, and what a command calls it.
        if self.mode == "sandbox-edit":
            self.tmp, self.seen_as = self.box.state / "tmp" / self.session.id, "/tmp"
        else:
            self.tmp = self.seen_as = self.box.project / "signals"
        self.tmp.mkdir(parents=True, exist_ok=True)

    async def play(self):
        await self.start()
        kinds = ["command", "job", "kill", "edit", *["named"] * (self.mode == "full-access")]
        for kind in self.rng.sample(kinds, len(kinds)):
            self.steps.append(kind)
            if kind in ("edit", "named"):
                await (self.edit() if kind == "edit" else self.named())
            else:
                await self.command(kind, [self.choose(AGENT, 3), self.choose(AGENT, 3)])
            self.user_works()
        if self.rng.random() < 0.3:
            self.steps.append("last, with rm -rf .git")
            await self.command("last", [self.choose(AGENT, 2)], f"{self.choose(AGENT, 2)}\nrm -rf .git")

    async def undo(self, **options):
        await eventually(lambda: not (self.project / ".harness").exists())
        if self.rng.random() < 0.5:
            self.steps.append("rewind")
            await self.session.call("rewind", turn=1, **options)
        else:
            while (await self.session.call("undo", **options))["seq"]:
                pass

    async def redo(self):
        for _ in range(len(self.session.all("undone")) + 1):
            await self.session.call("redo")

    async def send(self):
        await self.session.send()
        if (await self.session.next("turn_paused", "tool_started"))["type"] == "turn_paused":
            await self.session.call("resume")

    async def finish(self):
        # A turn pauses if a job or a killed command has switched the branch.
        while (stop := await self.session.stopped())["type"] == "turn_paused":
            assert "The git branch has changed" in stop["message"]
            await self.session.call("resume")
        assert stop["stop_reason"] == "done"

    async def edit(self):
        path, number = self.rng.choice(SHARED), len(self.steps)
        self.box.model.script(
            call("read_file", path=path),
            call("edit_file", path=path, old_string="top\n", new_string=f"agent {number}\ntop\n"),
            call("write_file", path=f"new{number}/deep/file", content="agent\n"),
            "Done.",
        )
        await self.send()
        await self.finish()

    async def named(self):
        """Runs a command that names its files, so that undo is sure of them. The user waits meanwhile."""
        script = self.choose([each for each in AGENT if "$T" not in each], 3)
        self.box.model.script(call("shell", command=AUTHOR + script), "Done.")
        await self.send()
        await self.finish()

    async def command(self, kind, parts, end="", user=None):
        """Runs a script, with the user at work after each of its parts."""
        # The pause is the least that a person takes to react.
        wait = "\nsleep 0.03; : >$T/0; : >$T/{}; until rm $T/go 2>&-; do sleep 0.01; done\n".format
        script = "".join(part + wait(f"{kind}{n}") for n, part in enumerate(parts))
        (self.tmp / kind).write_text(f"{AUTHOR}T={self.seen_as}\n{script}{end}")
        command = f"bash {self.seen_as}/{kind} {'&' * (kind == 'job')}"
        self.box.model.script(call("shell", command=command), "Done.")
        await self.send()
        if kind == "job":
            await self.finish()
        for n in range(len(parts)):
            await eventually((self.tmp / f"{kind}{n}").exists)
            self.user_works(user)
            if kind == "kill" and (n or self.rng.random() < 0.5):
                await self.restart()
                return
            (self.tmp / "go").touch()
        await eventually(lambda: not (self.tmp / "go").exists() and not (self.project / ".harness").exists())
        if kind != "job":
            await self.finish()

    async def restart(self):
        self.box.kill()
        self.user_works()
        self.box.start(patch=self.plant)
        self.session = await (await self.box.rpc()).attach(self.session.id, self.session.events[-1]["seq"])
        await self.finish()
        await eventually(lambda: not (self.project / ".harness").exists())


@pytest.mark.parametrize("seed", range(1, 2 * SEEDS))
async def test_undo_takes_all_of_the_agents_work_and_none_of_the_users(own_box, seed):
    await (history := History(own_box, seed)).play()
    worked = history.state(history.project)
    await history.undo()
    history.expect(history.state(history.mirror), history.state(history.project))
    await history.redo()
    history.expect(worked, history.state(history.project))


@pytest.mark.parametrize("seed", range(SEEDS))
async def test_without_tracing_the_users_work_outlasts_an_undo_of_what_is_certain(own_box, seed):
    await (history := History(own_box, seed, "full-access")).play()
    before = history.users_work()
    await history.undo(uncertain="leave")
    history.expect(before, before & history.users_work())
    assert not list(history.project.glob("new*/deep/file"))


@pytest.mark.parametrize("fault", PLANTS)
async def test_a_planted_fault_spoils_just_what_it_should(own_box, fault):
    plant, spoiled = PLANTS[fault]
    await (history := History(own_box, 0, plant=plant)).start()
    await history.command("command", [PLANTED_AGENT], user=PLANTED_USER)
    await history.undo()
    with pytest.raises(Differs) as caught:
        history.expect(history.state(history.mirror), history.state(history.project))
    assert caught.value.names == spoiled
