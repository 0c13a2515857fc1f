import asyncio
import os
import stat
import sys
from functools import partial
from pathlib import Path

import psutil
import pytest
from msgspec.structs import replace

from harness_server.processes import sandbox
from harness_server.processes.tracing.trace import WriteTrace
from harness_server.workspace.checkpoints import Checkpoints, Limits, ref_values
from harness_server.workspace.checkpoints.object_files import content_id

FILES = {"a": "a\n", "b": "b\n", "dir/c": "c\n", "dir/sub/d": "d\n", "big": "x" * 100_000}
PYTHON = f"{os.path.realpath(sys.executable)} -ISc"
LIBC = "import ctypes, os; libc = ctypes.CDLL(None)"
WRITERS = [
    "echo new >a; echo more >>b; echo made >new; : >empty; : <>dir/c",
    "rm -r dir big; mkdir -p x/y; ln -s a link; mv b a",
    "mv dir moved; echo more >>moved/c; mv big large; echo more >>large",
    "sed -i s/a/z/ a; cp -p b copy; truncate -s 1 big; chmod 700 b dir; install -m 755 a dir/sub/d",
    "cd dir/sub; echo new >../../a; echo new >$PWD/../c; cd /; rm $OLDPWD/d",
    "ln -s dir/c link; echo new >link; ln -s $PWD/dir /tmp/way; ln -s /tmp/way round; rm round/sub/d",
    "ln -s missing dangling; echo new >dangling; exec 3<a; echo new >/dev/fd/3; echo x >/proc/self/cwd/b",
    "d=$(printf %0250d/%0250d 1 2); mkdir -p $d; echo long >$d/a; mv $d x; ln -s $PWD/dir $d; rm $d/c",
    "ln a same; echo more >>same",
    "rm a; mkdir a; echo in >a/file; rm -r dir; echo file >dir",
    "chmod 0 a; chmod 644 a; echo more >>a; chmod 0 b; rm -f b; chmod 600 big; echo more >>big",
    "for n in $(seq 200); do echo $n >>a; done; for n in 1 2 3 4; do echo $n >p$n & done; wait",
    "mkfifo pipe; rm pipe; echo gone >temp; rm temp; ! rmdir dir; ! mv big dir/sub/d/e; ! rm big/",
    f"{PYTHON} \"import mmap; f = open('big', 'r+b'); m = mmap.mmap(f.fileno(), 0); f.close(); m[0] = 1\"",
    f"{PYTHON} \"import os; os.truncate('a', 0); os.fchmod(os.open('b', 0), 0o600)\"",
    f"{PYTHON} \"import os; f = os.open('.', os.O_TMPFILE | 1); os.write(f, b'1');"
    " os.link(f'/proc/self/fd/{f}', 'new', src_dir_fd=f); os.write(f, b'2')\"",
    f"{PYTHON} \"{LIBC}; assert libc.renameat2(-100, b'dir', -100, b'big', 2) == 0\"",
    f'{PYTHON} "{LIBC}; how = (ctypes.c_uint64 * 3)(1);'
    " os.write(libc.syscall(437, -100, b'a', how, 24), b'z')\"",
    f"{PYTHON} \"{LIBC}; libc.prctl(4, 0); open('a', 'w').write('undumpable'); os.remove('b')\"",
]


class Traced:
    def __init__(self, jail, **limits):
        assert sandbox.tracing_problem() is None
        self.jail, self.root, self.logged = jail, jail.folder, 0
        self.checkpoints = Checkpoints(jail.state / "checkpoints", Limits(**limits))
        self.trace = WriteTrace(self.checkpoints, "one", self.root, lambda: self.logged)
        plain = jail.context
        jail.context = lambda: replace(plain(), trace=partial(self.trace.attach, "c"))
        for name, text in FILES.items():
            self.jail.put(name, text)

    def read(self, whole=False):
        found = self.trace.read(whole)
        self.logged = found.segment or self.logged
        return found

    def texts(self, found):
        def text(version):
            return version and self.checkpoints.content(version).decode()

        return [(os.path.relpath(c.path, self.root), text(c.before), text(c.after)) for c in found.changes]

    def tree(self):
        found = {}
        for path in self.root.rglob("*"):
            mode = path.lstat().st_mode
            if stat.S_ISLNK(mode):
                found[str(path)] = f"120000 {content_id(os.fsencode(os.readlink(path)))}"
            elif not stat.S_ISFIFO(mode) and not {".git", ".harness"} & set(path.parts):
                found[str(path)] = f"{mode:o} {'-' if path.is_dir() else content_id(path.read_bytes())}"
        return found

    async def assert_exact(self, command):
        before = self.tree()
        await self.jail.run(command)
        found, after = self.read(), self.tree()
        expected = [(path, before.get(path), after.get(path)) for path in sorted({*before, *after})]
        got = [(change.path, change.before, change.after) for change in found.changes]
        assert got == [each for each in expected if each[1] != each[2]], command
        assert (found.uncertain, found.not_saved, found.refused) == (set(), {}, {}), command
        for _, old, new in got:
            if old and not old.endswith("-") and (not new or old.split()[1] != new.split()[1]):
                assert content_id(self.checkpoints.content(old)) == old.split()[1], command

    async def start_job(self, command):
        """Starts a job that waits, at each `step`, for `go_on`."""
        steps = "n=0; step() { echo step $((n+=1)); until [ -e /tmp/$n ]; do sleep 0.01; done; }"
        self._steps = 0
        self._job = asyncio.create_task(self.jail.run(f"{steps}; {command}"))
        await self.jail.wait_for_output("step 1")

    async def go_on(self, last=False):
        self._steps += 1
        (self.jail.sandbox_config.temp / str(self._steps)).touch()
        await (self._job if last else self.jail.wait_for_output(f"step {self._steps + 1}"))


@pytest.fixture
def traced(jail):
    made = Traced(jail)
    yield made
    made.trace.release()


def tracer_of(traced):
    folder = str(traced.checkpoints.traces / "one")
    processes = psutil.Process().children(recursive=True)
    (found,) = (each for each in processes if folder in map(os.path.realpath, _descriptors(each.pid)))
    return found


def _descriptors(pid):
    return Path(f"/proc/{pid}/fd").glob("*")


async def test_each_way_to_write_is_recorded_exactly(traced):
    traced.jail.shells.hold_sandbox()
    for command in WRITERS:
        await traced.jail.run("rm -rf ./* /tmp/*")
        traced.read()
        for name, text in FILES.items():
            traced.jail.put(name, text)
        await traced.assert_exact(command)
    await traced.jail.shells.release_sandbox()


async def test_a_write_through_a_commands_own_mounts_is_recorded(traced):
    if os.geteuid() == 0:
        # Root cannot map itself in a nested namespace without capabilities, but needs no map to mount.
        mount = "assert libc.unshare(0x10020000) == libc.mount(b'dir', b'/mnt', None, 4096, None) == 0"
        await traced.assert_exact(f"{PYTHON} \"{LIBC}; {mount}; open('/mnt/c', 'r+').write('z')\"")
    else:
        await traced.assert_exact("unshare -Urm sh -c 'mount --bind dir /mnt; echo z >/mnt/c'")
    assert (traced.root / "dir/c").read_text() == "z\n"


async def test_io_uring_is_not_available(traced):
    code = "import ctypes as c; l = c.CDLL(None, use_errno=True); l.syscall(425, 1, 0); print(c.get_errno())"
    assert await traced.jail.run(f'{PYTHON} "{code}"') == "38\n"


async def test_what_the_user_saves_while_a_command_runs_is_not_the_commands(traced):
    await traced.start_job("echo first >a; echo first >b; step; echo third >>b")
    traced.jail.put("a", "the user's\n")
    traced.jail.put("b", "second\n")
    traced.jail.put("new", "the user's\n")
    await traced.go_on(last=True)
    assert traced.texts(found := traced.read()) == [
        ("a", "a\n", "first\n"),
        ("b", "b\n", "first\n"),
        ("b", "second\n", "second\nthird\n"),
    ]
    assert not found.uncertain


async def test_a_file_that_is_held_open_is_uncertain_only_if_someone_else_writes_into_it(traced):
    await traced.start_job("exec 3>>a 4>>b 5>>dir/c; echo 1 >&3; echo 1 >&4; echo 1 >&5; step; echo 2 >&3")
    assert not traced.read().changes
    with open(traced.root / "b", "a") as file:
        file.write("the user's\n")
    os.replace(traced.jail.put("draft", "the user's\n"), traced.root / "dir/c")
    await traced.go_on(last=True)
    assert traced.texts(found := traced.read()) == [
        ("a", "a\n", "a\n1\n2\n"),
        ("b", "b\n", "b\n1\nthe user's\n"),
        ("dir/c", "c\n", "c\n1\n"),
    ]
    assert found.uncertain == {str(traced.root / "b")}


async def test_a_file_that_the_user_has_open_for_writing_is_uncertain(traced):
    with open(traced.root / "a", "a"):
        await traced.jail.run("echo more >>a")
        assert traced.read().uncertain == {str(traced.root / "a")}


async def test_a_jobs_open_file_is_recorded_in_parts(traced):
    await traced.start_job("exec 3>>a; echo 1 >&3; step; echo 2 >&3; step")
    assert traced.texts(traced.read(whole=True)) == [("a", "a\n", "a\n1\n")]
    assert traced.trace.writers_of([str(traced.root / "a")]) == ["c"]
    await traced.go_on()
    await traced.go_on(last=True)
    assert traced.texts(traced.read()) == [("a", "a\n1\n", "a\n1\n2\n")]
    assert traced.trace.writers_of([str(traced.root / "a")]) == []


async def test_a_jobs_open_file_is_uncertain_while_the_user_has_it_open_too(traced):
    await traced.start_job("exec 3>>a 4>>b; echo 1 >&3; echo 1 >&4; step")
    with open(traced.root / "a", "ab", buffering=0) as file, open(traced.root / "b"):
        file.write(b"the user's")
        assert traced.read(whole=True).uncertain == {str(traced.root / "a")}
    await traced.go_on(last=True)


async def test_large_files_are_saved_before_and_only_identified_after(traced):
    data = os.urandom(9_000_000)
    for name in ("removed", "cut"):
        traced.jail.put(name, data + name.encode())
    inode = (traced.root / "removed").stat().st_ino
    await traced.assert_exact("cat removed cut >made; echo >>made; rm removed; head -c 9 cut >t; mv t cut")
    kept = {path.stat().st_ino: path.stat().st_size for path in traced.checkpoints.objects.iterdir()}
    assert inode in kept
    assert sorted(kept.values()) == [9, 9_000_003, 9_000_007]


async def test_a_git_object_that_a_command_makes_and_deletes_is_kept_since_a_commit_may_rest_on_it(traced):
    traced.jail.outside("git init -q")
    await traced.jail.run("git hash-object -w a; rm -r .git/objects/??")
    made, deleted = (change for change in traced.read().changes if len(os.path.basename(change.path)) == 38)
    assert made.after == deleted.before
    assert traced.checkpoints.has(deleted.before)


async def test_what_cannot_be_saved_is_not_destroyed(jail):
    traced = Traced(jail, max_bytes=50_000)
    odd = traced.root / os.fsdecode(b"caf\xe9")
    odd.write_text("mine")
    before = traced.tree()
    for command in ("rm big", ": >big", "mv a big", "mv big other", "rm caf*"):
        await jail.failure("shell", command=command)
    assert traced.tree() == before
    found = traced.read()
    assert not found.changes
    assert "checkpoints.max_mb" in found.refused[str(traced.root / "big")]
    assert "its name is not UTF-8" in found.refused.values()
    await jail.run("touch $'new\\xff'; rm $'new\\xff'")
    assert list(traced.read().not_saved.values()) == ["its name is not UTF-8"]
    traced.trace.release()


async def test_a_new_budget_reaches_a_running_tracer_and_a_damaged_copy_is_not_reused(traced):
    await traced.assert_exact("echo more >>a")
    (traced.checkpoints.objects / content_id(b"a\nmore\n")).write_text("damaged")
    await traced.assert_exact("rm a")
    traced.checkpoints._read_limits = lambda: Limits(max_bytes=50_000)
    assert "quota" in await traced.jail.failure("shell", command="rm big")


async def test_a_refs_move_is_recorded_by_its_value_whether_it_is_loose_or_packed(traced):
    def moves():
        found = {c.path: (c.before, c.after) for c in traced.read().changes}
        return {
            path.split("/")[-2]: tuple(map(ref_values.value_in, versions))
            for path, versions in found.items()
            if path.endswith(ref_values.SUFFIX)
        }

    commit = "git -c user.name=x -c user.email=x@localhost commit -q --allow-empty -m"
    traced.jail.outside(f"git init -qb main; {commit} 1; git tag moved; git tag gone; git gc -q; {commit} 2")
    old, new = ((traced.root / ".git/logs/HEAD").read_text().splitlines()[-1]).split()[:2]
    await traced.jail.run("git tag -f moved; git tag -d gone; git pack-refs --all; git tag -f moved")
    assert moves() == {"moved": (old, new), "gone": (old, None)}
    await traced.jail.run("git tag -f moved HEAD~; rm .git/refs/tags/moved; echo x >.git/refs/tags/bad")
    assert moves() == {"bad": (None, "broken")}


async def test_dependencies_are_named_and_not_saved_unless_git_tracks_them(traced):
    jail = traced.jail
    for name in ("node_modules/x/i.js", "kept/node_modules/i.js", "env/prod", "target/CACHEDIR.TAG", ".tox"):
        jail.put(name, "old")
    jail.outside("git init -q; git add kept; touch env/pyvenv.cfg; ln -s ../dir node_modules/own")
    await jail.run(
        "echo new >node_modules/own/c; rm -r node_modules/x kept/node_modules/i.js env/prod target .tox;"
        "mkdir -p venv/bin; touch venv/pyvenv.cfg venv/bin/python"
    )
    found = traced.read()
    assert [name for name, _, _ in traced.texts(found)] == [
        ".tox",
        "dir/c",
        "env/prod",
        "kept/node_modules/i.js",
    ]
    assert sorted(map(os.path.basename, found.not_saved)) == ["node_modules", "target", "venv"]


async def test_a_write_to_an_installed_file_does_not_reach_the_cache_that_it_is_linked_to(traced):
    cached = traced.jail.put(traced.jail.user / "store/i.js", "cached\n")
    (traced.root / "node_modules").mkdir()
    os.link(cached, traced.root / "node_modules/i.js")
    assert await traced.jail.run("echo more >>node_modules/i.js; cat node_modules/i.js") == "cached\nmore\n"
    assert cached.read_text() == "cached\n"


async def test_when_the_tracer_is_killed_writes_fail_and_what_was_begun_is_uncertain(traced):
    await traced.start_job("rm b; exec 3>>a; echo 1 >&3; step; ! rm big")
    traced.read()
    (tracer := tracer_of(traced)).kill()
    await asyncio.to_thread(tracer.wait)
    await traced.go_on(last=True)
    traced.logged = 0
    assert traced.texts(found := traced.read()) == [("a", "a\n", "a\n1\n"), ("b", "b\n", None)]
    assert found.uncertain == {str(traced.root / "a")}
    await traced.assert_exact("rm big")


async def test_the_tracer_exits_once_it_is_released_and_its_job_has_ended(traced):
    await traced.start_job("step; rm a")
    tracer = tracer_of(traced)
    traced.trace.release()
    await traced.go_on(last=True)
    await asyncio.to_thread(tracer.wait)
    assert traced.texts(traced.read()) == [("a", "a\n", None)]
    traced.trace.release()
    assert not list((traced.checkpoints.traces / "one").iterdir())
