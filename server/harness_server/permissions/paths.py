"""Recognises secret files and protected folders by their real paths."""

import fnmatch
from pathlib import Path

from harness_server.common.regex import lazy_regex

# A new name needs a hint in `project_secrets/finding.py`.
_SECRET_NAMES = (
    ".env", ".env.*", "*.env", ".envrc", ".netrc", ".npmrc", ".pypirc", ".pgpass", ".git-credentials",
    "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "id_*_sk", "*.pem", "*.key", "*.p12", "*.pfx", "*.jks",
    "credentials", "credentials.json", "secrets.json", "secrets.toml", "secrets.yaml", "secrets.yml",
)  # fmt: skip
_SECRET_NAME = lazy_regex("|".join(map(fnmatch.translate, _SECRET_NAMES)))
_SAMPLE_SUFFIXES = (".example", ".sample", ".template", ".dist")
SECRET_FOLDERS = {".ssh", ".aws", ".gnupg", ".kube"}
# A write in these folders can later run code or change permissions.
_PROTECTED_FOLDERS = {".git", ".harness"}


def is_secret(path: Path | str) -> bool:
    # Text is enough, and a `Path` for each of a project's files would be most of the search for secrets.
    parts = str(path).lower().split("/")
    if not SECRET_FOLDERS.isdisjoint(parts):
        return True
    name = parts[-1]
    return not name.endswith(_SAMPLE_SUFFIXES) and bool(_SECRET_NAME.match(name))


def protected_folder(path: Path, root: Path) -> str | None:
    # Case is ignored, because `.GIT` is `.git` on macOS.
    return next((part for part in path.relative_to(root).parts if part.lower() in _PROTECTED_FOLDERS), None)


def within(path: Path, folder: Path) -> bool:
    """Whether `path` is in `folder`. `Path.is_relative_to` is too slow to call on every file of a search."""
    return path.parts[: len(folder.parts)] == folder.parts
