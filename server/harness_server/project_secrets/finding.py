"""Finds a project's secret files, including git-ignored ones. Everything here does blocking I/O."""

import os
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from harness_server.common.regex import lazy_regex
from harness_server.common.safe_files import open_real
from harness_server.common.text import decode
from harness_server.permissions.paths import SECRET_FOLDERS, is_secret
from harness_server.workspace.folder_events import FolderEvents
from harness_server.workspace.folder_index import FolderIndex, Stamp, stamp_of
from harness_server.workspace.watcher.inotify import Inotify

MAX_FOLDERS = 50_000
MAX_BYTES = 1_000_000
# A link may lead to a tree of any size. These are the limits behind one link, two and three.
_MAX_LINKED_FOLDERS = (2_000, 200, 200)
_MAX_SOURCE_FOLDERS = 500
_MAX_SOURCE_FILES = 2_000
# The keys in installed packages are their authors' test data.
_SKIPPED_FOLDERS = {".git", "node_modules", "site-packages", "__pycache__"}
_SOURCE = (
    ".py", ".js", ".jsx", ".mjs", ".ts", ".tsx", ".go", ".rs", ".java", ".kt", ".rb", ".php", ".c", ".h",
    ".cc", ".cpp", ".cs", ".swift", ".ex", ".vue", ".html", ".css",
)  # fmt: skip
# Files that are stored beside private keys, but are public.
_PUBLIC = (".pub", "known_hosts", "known_hosts.old", "authorized_keys")
# More file names that hold secrets, although reading one needs no approval.
_MORE_NAMES = lazy_regex(
    r"\.env[-_~].*|#?\.env#|env\.(?:local|dev\w*|staging|prod\w*)|\.flaskenv|\.dev\.vars(?:\..+)?|\.secrets?"
    r"|.*\.tfvars(?:\.json)?|local\.settings\.json|(?:client_secret|.*service[-_]?account).*\.json"
    r"|(?:secrets?|credentials)(?:[._-].+)?\.(?:json|ya?ml|toml|ini|properties)"
)
# Every name that is secret by itself has one of these in it.
_NAME_HINTS = (
    "env", "secret", "credentials", "id_", ".key", ".pem", ".p12", ".pfx", ".jks", "vars", ".netrc", ".npmrc",
    ".pypirc", ".pgpass", "settings", "account", *SECRET_FOLDERS,
)  # fmt: skip
_SAMPLE = lazy_regex(r"example|sample|template|schema|\.dist\b")


class _Link(NamedTuple):
    stamp: Stamp | None
    # The real path of the folder that it leads to, if it does.
    folder: str | None
    is_secret: bool


class SecretFileIndex:
    """Finds one project's secret files repeatedly. Use it from one thread at a time."""

    def __init__(self, root: Path, inotify: Inotify | None) -> None:
        self._root = str(root)
        self._indexes = [
            FolderIndex(_select_secrets, limit, FolderEvents(inotify) if inotify else None)
            for limit in (MAX_FOLDERS, *_MAX_LINKED_FOLDERS)
        ]
        self._links: dict[str, _Link] = {}

    def find(self) -> list[str]:
        """Lists the project's secret files, including those in symlinked folders, which `grep -R` reaches."""
        files, links, tops, searched = list[str](), dict[str, _Link](), [self._root], tuple[str, ...]()
        for index in self._indexes:
            targets = set()
            for path in index.find(tops):
                if not path.endswith("/"):
                    files.append(path)
                    continue
                # A link's target can appear or change with no sign of it in the link's own folder.
                path = path[:-1]
                links[path] = link = _follow(path, self._links.get(path))
                if link.folder:
                    targets.add(link.folder)
                elif link.is_secret:
                    files.append(path)
            searched += tuple(os.path.join(top, "") for top in tops)
            if not (tops := sorted(each for each in targets if not f"{each}/".startswith(searched))):
                break
        self._links = links
        return files


def _follow(path: str, old: _Link | None) -> _Link:
    stamp = stamp_of(path)
    if stamp and old and old.stamp == stamp and (not old.folder or stamp_of(old.folder) == stamp):
        return old
    real = os.path.realpath(path)
    if os.path.isdir(real):
        return _Link(stamp, real, False)
    return _Link(stamp, None, holds_secrets(path) or holds_secrets(real))


def holds_secrets(path: str) -> bool:
    # Most files are source code, which this rules out many times faster than `is_secret` does.
    name = path.rpartition("/")[2].lower()
    if (name.endswith(_SOURCE) and not name.startswith(".")) or name.endswith(_PUBLIC):
        return False
    return is_secret(path) or bool(_MORE_NAMES.fullmatch(name) and not _SAMPLE.search(name))


def read(path: str) -> str:
    """Returns a file's text, or "" unless it is a regular file within the size limit."""
    with suppress(OSError):
        if os.path.isfile(path) and os.path.getsize(path) <= MAX_BYTES:
            with open(os.path.realpath(path), "rb", opener=open_real) as file:
                return decode(file.read(MAX_BYTES) or b"")
    return ""


def used_in_source(root: Path, words: Collection[str]) -> set[str]:
    """Returns those of `words` that appear as whole words in the source files nearest the root."""
    unseen = set(words)
    for path in FolderIndex(_select_source, _MAX_SOURCE_FOLDERS).find([str(root)])[:_MAX_SOURCE_FILES]:
        text = read(path)
        unseen -= {word for word in unseen if word in text and re.search(rf"\b{re.escape(word)}\b", text)}
        if not unseen:
            break
    return set(words) - unseen


def _select_secrets(entries: Iterable[os.DirEntry[str]]) -> tuple[list[str], list[str]]:
    """Picks a folder's secret files and subfolders. Every symlink is a match, with a slash added."""
    matches, folders, files = [], [], []
    for entry in entries:
        if entry.is_file(follow_symlinks=False):
            files.append(entry)
        elif entry.name in _SKIPPED_FOLDERS:
            continue
        elif entry.is_symlink():
            matches.append(f"{entry.path}/")
        elif entry.is_dir():
            folders.append(entry.path)
    # This runs for every file of the project, and one look at all of a folder's names rules out most.
    names = "/".join([entry.name for entry in files]).lower()
    if files and is_secret(files[0].path.removesuffix(files[0].name)):
        matches += (entry.path for entry in files if holds_secrets(entry.path))
    elif hints := [hint for hint in _NAME_HINTS if hint in names]:
        likely = {
            entry.path: None
            for hint in hints
            for entry, name in zip(files, names.split("/"), strict=True)
            if hint in name
        }
        matches += filter(holds_secrets, likely)
    return matches, folders


def _select_source(entries: Iterable[os.DirEntry[str]]) -> tuple[list[str], list[str]]:
    shown = [entry for entry in entries if entry.name[0] != "." and entry.name not in _SKIPPED_FOLDERS]
    folders = [entry.path for entry in shown if entry.is_dir(follow_symlinks=False)]
    return [entry.path for entry in shown if entry.name.endswith(_SOURCE)], folders
