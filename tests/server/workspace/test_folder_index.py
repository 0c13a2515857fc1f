import errno
import os
import random
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from harness_server.workspace import folder_events, folder_index
from harness_server.workspace.folder_events import FolderEvents
from harness_server.workspace.folder_index import FolderIndex
from harness_server.workspace.watcher import inotify as inotify_module
from harness_server.workspace.watcher.inotify import Inotify

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has inotify")


def select(entries):
    entries = list(entries)
    return [each.path for each in entries if each.is_file()], [each.path for each in entries if each.is_dir()]


class Project:
    def __init__(self, top):
        self.top, self.inotify = top, Inotify()
        for number in range(12):
            (top / f"{number % 3}/{number}/deep").mkdir(parents=True)
        self.events = FolderEvents(self.inotify)
        self.index = FolderIndex(select, 1000, self.events)

    def check(self):
        found = self.index.find([str(self.top)])
        assert sorted(found) == sorted(str(path) for path in self.top.rglob("*") if path.is_file())


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(folder_index, "_MAX_UNWATCHED", 3)
    made = Project(tmp_path / "above/top")
    yield made
    made.events.close()


def change_something(top, chance):
    first, second = chance.choices(sorted(Path(folder) for folder, _, _ in os.walk(top)), k=2)
    name, spare = str(chance.randrange(4)), top.parent / "spare"
    with suppress(OSError):
        match chance.randrange(8):
            case 0 | 1:
                (first / f"{name}.key").touch()
            case 2:
                (first / f"{name}.key").unlink()
            case 3 | 4:
                (first / name / "new").mkdir(parents=True)
                (first / name / "new/a.key").touch()
            case 5:
                first.rename(second / name)
            case 6 if not (first.is_relative_to(second) or second.is_relative_to(first)):
                first.rename(spare)
                second.rename(first)
                spare.rename(second)
            case 7 if first != top:
                shutil.rmtree(first)
                (first / "deep").mkdir(parents=True)


@pytest.mark.parametrize("watches", [1000, 10, 0])
def test_a_search_finds_what_is_there_after_any_changes(project, monkeypatch, watches):
    monkeypatch.setattr(folder_events, "max_watches", lambda: watches)
    chance = random.Random(watches)
    for _ in range(25):
        project.check()
        assert project.inotify.watch_count <= watches
        for _ in range(chance.randrange(1, 4)):
            change_something(project.top, chance)


def test_a_search_looks_only_at_the_folders_that_changed(project, monkeypatch):
    project.check()
    (new := project.top / "2/11/deep/a.key").touch()
    looked, stamp_of = [], folder_index.stamp_of
    monkeypatch.setattr(folder_index, "stamp_of", lambda path: looked.append(path) or stamp_of(path))
    assert project.index.find([str(project.top)]) == [str(new)]
    assert looked == [str(new.parent)]


@pytest.mark.parametrize(
    ("max_unwatched", "watches"), [(3, 1000), (3, 0), (1000, 0)], ids=["watched", "unwatched", "small"]
)
def test_a_search_finds_a_deep_new_file(project, monkeypatch, max_unwatched, watches):
    monkeypatch.setattr(folder_events, "max_watches", lambda: watches)
    monkeypatch.setattr(folder_index, "_MAX_UNWATCHED", max_unwatched)
    project.check()
    (project.top / "2/11/deep/new").mkdir()
    (project.top / "2/11/deep/new/a.key").touch()
    project.check()


def test_an_event_counts_for_more_than_a_folders_timestamp(project, monkeypatch):
    monkeypatch.setattr(folder_index, "stamp_of", lambda path: (1, 1, 1))
    project.check()
    (project.top / "2/11/deep/a.key").touch()
    project.check()


@pytest.mark.parametrize("watches", [1000, 0])
def test_a_folder_that_could_not_be_listed_keeps_its_files_and_is_tried_again(project, monkeypatch, watches):
    def refuse(path):
        raise OSError(errno.EMFILE, "Too many open files")

    monkeypatch.setattr(folder_events, "max_watches", lambda: watches)
    monkeypatch.setattr(folder_index, "stamp_of", lambda path: (1, 1, len(os.listdir(path))))
    (known := project.top / "2/11/deep/a.key").touch()
    project.check()
    (project.top / "2/11/b.key").touch()
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", refuse)
        assert project.index.find([str(project.top)]) == [str(known)]
    project.check()


def test_a_tree_that_is_replaced_from_above_is_searched_afresh(project):
    project.check()
    project.top.parent.rename(project.top.parent.with_name("old"))
    (project.top / "2/11/deep").mkdir(parents=True)
    (project.top / "2/11/deep/a.key").touch()
    project.check()


def test_lost_events_hide_nothing(project, monkeypatch):
    project.check()
    monkeypatch.setattr(inotify_module, "_MAX_PENDING", 0)
    (project.top / "2/11/deep/a.key").touch()
    project.check()


def test_all_watches_are_given_back_when_the_system_has_none_left(project, monkeypatch):
    def refuse(subscriber, folder):
        raise OSError(errno.ENOSPC, "No space left on device")

    project.check()
    monkeypatch.setattr(project.inotify, "add", refuse)
    (project.top / "new").mkdir()
    project.check()
    assert project.inotify.watch_count == 0
    (project.top / "2/11/deep/a.key").touch()
    project.check()


@pytest.mark.parametrize(
    ("point", "kind", "watched"),
    [("above", "nfs4", False), ("above/top/1", "gpfs", False), ("other", "9p", True), ("above", "xfs", True)],
)
def test_a_tree_that_another_machine_can_write_to_is_not_watched(
    project, monkeypatch, tmp_path, point, kind, watched
):
    mounts = f"40 1 0:50 / {tmp_path.resolve() / point} rw shared:1 - {kind} host:/ rw\n".encode()
    monkeypatch.setattr(folder_events, "read_or_empty", lambda path: mounts)
    project.check()
    assert bool(project.inotify.watch_count) == watched
