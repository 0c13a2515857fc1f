import asyncio
import errno
import itertools
import os
import shutil
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import pytest

from harness_server.workspace.watcher import Limits, Watcher, worker
from harness_server.workspace.watcher.change import file_clock
from harness_server.workspace.watcher.inotify import Inotify
from harness_server.workspace.watcher.notifiers import open_notifier

NAMES = ["CLAUDE.local.md", ".claude/CLAUDE.md"]
COUNTS_WATCHES = sys.platform == "linux"
needs_inotify = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has inotify")
_markers = itertools.count()


def write(path, text="x"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.005)


def kernel_watches():
    """The inodes that each of this process's inotify instances watches."""
    instances = []
    for info in Path("/proc/self/fdinfo").glob("*"):
        with suppress(OSError):
            lines = [line.split() for line in info.read_text().splitlines() if line.startswith("inotify")]
            instances += [{int(line[2].removeprefix("ino:"), 16) for line in lines}] if lines else []
    return instances


async def watching_just(*folders):
    if COUNTS_WATCHES:
        inodes = {folder.stat().st_ino for folder in folders}
        await until(lambda: set().union(*kernel_watches()) == inodes)


def watcher_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("watcher")]


class Listener:
    def __init__(self, watcher, root, names=NAMES):
        self.root = root
        self.times = {}
        self.batches = []
        self.warnings = []
        # What the test wrote so far must be older than the watch, by the file system's coarse clock.
        tick = file_clock()
        while file_clock() - tick < 10_000_000:
            os.sched_yield()
        self.watch = watcher.watch(root, names, self._on_change, self.warnings.append)

    def _on_change(self, changes):
        assert threading.current_thread() is threading.main_thread()
        self.batches.append(len(changes))
        self.times.update((change.path, change.time) for change in changes)

    async def sees(self, *paths):
        """Waits until changes to these paths are reported, and then forgets them."""
        await until(lambda: all(path in self.times for path in paths))
        return [self.times.pop(path) for path in paths]

    async def rest(self):
        """Returns the other reported paths. The second marker comes after the batch that held the first."""
        for _ in range(2):
            await self.sees(write(self.root / f"marker{next(_markers)}"))
        times, self.times = self.times, {}
        names = {os.path.relpath(path, self.root) for path in times}
        return {name for name in names if not name.startswith("marker")} - {"."}


class Gate(Inotify):
    """Holds up the making of watches, so that a test can write while set-up is under way."""

    def __init__(self):
        super().__init__()
        self.reached = threading.Event()
        self.open = threading.Event()

    def add(self, subscriber, folder):
        self.reached.set()
        assert self.open.wait(30)
        return super().add(subscriber, folder)


class Refusing(Inotify):
    def __init__(self, number):
        super().__init__()
        self.number = number

    def add(self, subscriber, folder):
        raise OSError(self.number, os.strerror(self.number))


@pytest.fixture
def root(tmp_path):
    write(tmp_path / "root/.git/HEAD")
    return tmp_path / "root"


@pytest.fixture
async def new_watcher():
    made = []

    def make(**options):
        made.append(Watcher(**options))
        return made[-1]

    yield make
    for watcher in made:
        await watcher.close()
    assert watcher_threads() == []


@pytest.fixture
def watcher(new_watcher):
    return new_watcher()


@pytest.mark.parametrize("options", [{}, {"notifier": open_notifier}], ids=["natively", "as on macOS"])
async def test_each_kind_of_change_is_reported_with_its_time(new_watcher, root, options):
    written, renamed, deleted, read = (write(root / "src" / name) for name in "abcd")
    inner = write(root / "old/deep/file")
    write(root / ".gitignore", "*.log\n")
    listener = Listener(new_watcher(**options), root)
    assert await listener.rest() == set()

    read.read_text()
    write(root / ".git/index")
    write(root / "src/out.log")
    write(written, "y")
    (root / "old").rename(root / "new")
    renamed.rename(root / "src/moved")
    deleted.unlink()

    assert await listener.sees(written, deleted) == pytest.approx(
        [written.stat().st_ctime, (root / "src").stat().st_ctime], abs=1e-6
    )
    await listener.sees(renamed, root / "src/moved", inner, root / "new/deep/file")
    assert not {"src", "src/d", "src/out.log", ".git", ".git/index"} & await listener.rest()
    await listener.sees(write(root / "new/deep/later"))


async def test_ignored_trees_get_no_watch_even_if_they_come_later(watcher, root):
    write(root / ".gitignore", "node_modules/\n")
    write(root / "web/.gitignore", "/dist\n")
    for number in range(2000):
        (root / f"node_modules/{number}").mkdir(parents=True)
    listener = Listener(watcher, root)
    await watching_just(root, root / "web")

    for number in range(200):
        write(root / f"web/node_modules/{number}/CLAUDE.local.md")
    write(root / "web/dist/app.js")
    write(root / "web/src/dist/kept")

    assert await listener.rest() == {"web/src", "web/src/dist", "web/src/dist/kept"}
    await watching_just(root, root / "web", root / "web/src", root / "web/src/dist")


@pytest.mark.parametrize("rules", [".gitignore", ".git/info/exclude"])
async def test_changed_rules_take_effect(watcher, root, rules):
    first, second = write(root / "a/one/file"), write(root / "a/two/file")
    write(root / rules, "one/\n")
    listener = Listener(watcher, root)
    await watching_just(root, root / "a", second.parent)

    write(root / rules, "two/\n")
    await watching_just(root, root / "a", first.parent)
    await listener.sees(write(first))
    write(second)

    assert await listener.rest() <= {rules, "a/one/file"}


async def test_ignored_instruction_files_reach_the_watches_that_name_them(watcher, root):
    write(root / ".gitignore", "*.local.md\n.claude/\n")
    old = write(root / "api/.claude/CLAUDE.md")
    plain = Listener(watcher, root, names=[])
    await plain.rest()
    named = Listener(watcher, root)

    await named.sees(write(old), write(root / "api/CLAUDE.local.md"), write(root / ".claude/CLAUDE.md"))
    write(root / ".claude/cache/CLAUDE.local.md")
    write(root / "other.local.md")
    old.unlink()
    await named.sees(old)

    assert await named.rest() <= {"api/.claude/CLAUDE.md", "api/CLAUDE.local.md", ".claude/CLAUDE.md"}
    assert await plain.rest() == set()


async def test_tracked_files_are_watched_though_a_rule_ignores_them(watcher, root):
    write(root / ".gitignore", "build/\n*.log\n")
    script, log = write(root / "tools/build/pack.py"), write(root / "kept.log")
    write(root / "tools/build/out/old.o")
    (root / ".git/HEAD").unlink()
    for command in ("init -q", "add -f tools/build/pack.py kept.log"):
        await asyncio.to_thread(subprocess.run, ["git", *command.split()], cwd=root, check=True)
    listener = Listener(watcher, root)
    await listener.sees(write(script), write(log))
    for name in ("tools/build/new.o", "tools/build/out/new.o", "other.log"):
        write(root / name)
    assert await listener.rest() <= {"tools/build/pack.py", "kept.log"}
    await watching_just(root, root / "tools", root / "tools/build")
    script.unlink()
    await listener.sees(script)


async def test_links_are_not_followed_but_the_root_may_be_one(watcher, root, tmp_path):
    outside = write(tmp_path / "outside/file")
    (root / "link").symlink_to(outside.parent)
    (tmp_path / "alias").symlink_to(root)
    listener = Listener(watcher, tmp_path / "alias")
    await watching_just(root)

    write(outside)
    (root / "loop").symlink_to(root)

    assert await listener.rest() == {"loop"}


@needs_inotify
async def test_nothing_is_lost_during_set_up_or_a_new_registration(new_watcher, root):
    gate = Gate()
    kept, deleted = write(root / "src/kept"), write(root / "src/deleted")
    listener = Listener(new_watcher(inotify=gate), root)
    early = write(root / "early/file")

    await until(gate.reached.is_set)
    write(kept)
    deleted.unlink()
    gate.open.set()
    await listener.sees(early, kept, deleted)
    await listener.rest()

    gate.open.clear()
    gate.reached.clear()
    first = write(root / "a/b/first")
    await until(gate.reached.is_set)
    second = write(root / "a/b/c/second")
    gate.open.set()
    await listener.sees(first, second)


@pytest.mark.parametrize("name", ["src", "."])
@pytest.mark.parametrize("at_once", [True, False])
async def test_a_folder_that_is_deleted_and_made_again_is_still_watched(watcher, root, name, at_once):
    old = write(root / "src/deep/old")
    listener = Listener(watcher, root)
    await listener.rest()

    shutil.rmtree(root / name)
    if not at_once:
        await listener.sees(root / name)
    await listener.sees(write(root / "src/deep/new"), old)

    await watching_just(root, root / "src", root / "src/deep")
    await listener.sees(write(root / "src/deep/later"))


async def test_unreadable_folders_and_names_that_are_not_text_do_no_harm(watcher, root):
    locked = write(root / "locked/file")
    locked.parent.chmod(0)
    listener = Listener(watcher, root)
    await listener.rest()

    # macOS refuses such names.
    with suppress(OSError):
        write(root / "bad\udcff/file")
        write(root / "worse\udcff")
    await listener.sees(write(root / "after"))
    locked.parent.chmod(0o700)

    await watching_just(root, locked.parent)
    await listener.sees(write(locked))
    assert listener.warnings == []


async def test_a_root_whose_path_is_not_text_is_refused_alone(watcher, root, tmp_path):
    odd, other = Listener(watcher, tmp_path / "odd\udcff"), Listener(watcher, root)

    await until(lambda: odd.warnings)
    await watching_just(root)

    assert b"not UTF-8" in odd.warnings[0].encode()
    assert other.warnings == []


async def test_single_files_are_reported_wherever_they_are(watcher, root, tmp_path):
    write(root / ".gitignore", ".env\n")
    ignored, dropped, target = write(root / ".env"), write(tmp_path / "dropped"), write(tmp_path / "target")
    missing, link = tmp_path / "not/yet", tmp_path / "link"
    link.symlink_to(target)
    listener = Listener(watcher, root)
    listener.watch.set_extra_files([dropped, ignored, missing, link])

    write(root / ".git/draft").replace(ignored)
    write(target)
    await listener.sees(ignored, write(missing), link)

    listener.watch.set_extra_files([missing])
    write(dropped)
    missing.unlink()
    await listener.sees(missing)
    assert dropped not in listener.times


async def test_watches_share_the_work_and_the_last_releases_it(watcher, root, tmp_path):
    inner, other = write(root / "inner/file").parent, write(tmp_path / "other/file").parent
    first, second, nested, last = (Listener(watcher, path) for path in (root, root, inner, other))
    await watching_just(root, inner, other)

    first.watch.close()
    await second.sees(write(inner / "new"))
    await nested.sees(inner / "new")
    assert first.times == {}

    second.watch.close()
    nested.watch.close()
    await watching_just(other)
    last.watch.close()
    await until(lambda: not watcher_threads() and not kernel_watches())
    await Listener(watcher, root).sees(write(inner / "again"))


async def test_many_roots_share_a_few_threads_and_instances(watcher, tmp_path):
    roots = [write(tmp_path / f"{number}/file").parent for number in range(200)]
    seen = set()
    for path in roots:
        watcher.watch(path, NAMES, lambda changes: seen.update(change.path for change in changes), seen.add)
    await watching_just(*roots)

    written = {write(path / "new") for path in roots}

    await until(lambda: written <= seen)
    await until(lambda: len(watcher_threads()) < 10 and len(kernel_watches()) < 10)


async def test_a_burst_of_changes_arrives_whole_in_bounded_batches(watcher, root):
    listener = Listener(watcher, root)
    await listener.rest()

    written = await asyncio.to_thread(lambda: [write(root / f"{n % 30}/{n}") for n in range(3000)])

    await listener.sees(*written)
    assert max(listener.batches) <= 256


async def test_no_callback_follows_close(watcher, root):
    calls = []

    def close_at_once(changes):
        calls.append(changes)
        watch.close()

    watch = watcher.watch(root, [], close_at_once, calls.append)
    for number in range(600):
        write(root / str(number))

    await until(lambda: calls and not watcher_threads())
    assert len(calls) == 1


async def test_a_change_whose_event_was_lost_is_found(new_watcher, root):
    class Lossy:
        def __init__(self, paths):
            self._real = open_notifier(paths)
            self.close = self._real.close

        def watch(self, *arguments):
            events = self._real.watch(*arguments)
            return events if isinstance(events, str) else {each for each in events if "quiet" not in each[1]}

    file = write(root / "quiet/file")
    listener = Listener(new_watcher(notifier=Lossy), root)
    await listener.rest()

    await listener.sees(write(file), write(root / "loud"))


@pytest.mark.parametrize(
    "options",
    [{}, {"notifier": open_notifier}, {"inotify": Refusing(errno.ENOSPC)}],
    ids=["natively", "as on macOS", "polling"],
)
async def test_sync_waits_for_all_that_was_written_before_it(new_watcher, root, options):
    old = write(root / "src/old")
    listener = Listener(new_watcher(**options), root)
    for number in range(1, 9):
        written = {write(old, "x" * number), write(root / f"new{number}/deep/file")}
        written.add(write(root / f"new{number - 1}/deep/later"))
        await listener.watch.sync()
        assert written <= listener.times.keys()
        listener.times.clear()
    await listener.watch.sync()
    assert options or listener.times == {}


@needs_inotify
@pytest.mark.parametrize(
    ("error", "way_out"),
    [
        (errno.ENOSPC, "fs.inotify.max_user_watches"),
        (errno.EMFILE, "fs.inotify.max_user_instances"),
    ],
)
async def test_without_kernel_watches_the_watcher_warns_once_and_polls(new_watcher, root, error, way_out):
    write(root / ".gitignore", "*.log\n")
    old = write(root / "src/old")
    watcher = new_watcher(inotify=Refusing(error))
    listeners = [Listener(watcher, root), Listener(watcher, root)]
    await until(lambda: all(listener.warnings for listener in listeners))

    write(root / "src/a.log")
    old.unlink()
    new = write(root / "src/deep/new")

    for listener in listeners:
        await listener.sees(old, new)
        assert root / "src/a.log" not in listener.times
        [message] = listener.warnings
        assert way_out in message
        assert str(root) in message


async def test_a_root_that_grows_too_many_directories_is_polled(new_watcher, root):
    listener = Listener(new_watcher(limits=Limits(directories=3)), root)
    await watching_just(root)

    file = write(root / "a/b/c/file")
    await until(lambda: listener.warnings)
    await watching_just()

    assert "more than 3 directories" in listener.warnings[0]
    await listener.sees(write(file.with_name("later")))


async def test_a_root_too_large_to_poll_reports_single_files_until_it_is_pruned(new_watcher, root):
    files = [write(root / f"data/{number}") for number in range(20)]
    listener = Listener(new_watcher(limits=Limits(entries=10)), root)
    listener.watch.set_extra_files(files[:1])
    await until(lambda: listener.warnings)

    write(files[1])
    await listener.sees(write(files[0]))
    assert files[1] not in listener.times

    write(root / ".gitignore", "data/\n")
    await watching_just(root)
    await listener.sees(write(root / "small"))
    [message] = listener.warnings
    assert "more than 10 files" in message
    assert ".gitignore" in message


@needs_inotify
async def test_an_idle_watch_gets_events_and_polls_again_once_it_works(watcher, root, tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "_IDLE_INTERVAL", 10**9)
    listener = Listener(watcher, root)
    await listener.rest()
    listener.watch.set_idle(True)
    await listener.rest()

    listener.watch.set_extra_files([outside := tmp_path / "outside"])
    write(outside)
    assert await listener.rest() == set()

    listener.watch.set_idle(False)
    await listener.sees(outside)
