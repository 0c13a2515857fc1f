"""Has the installed daemon write a home, and keeps it in `stored/`. `make stored-home` runs it.

The folder is named for the version, unless an argument names it.
"""

import asyncio
import json
import socket
import sys
import tempfile
from fnmatch import fnmatch
from pathlib import Path

from compat.dumps import dump_database, dump_entry
from compat.fill_home import fill
from compat.homes import DATABASES, DEVICE_TOKEN, STORED, fingerprints, placeholders, replaced, swap
from harness_protocol import VERSION
from harness_server.store.records import digest
from support.box import Box
from support.model_server import ModelServer

# Not in `files.json`: the databases, one run's own files, and the sandbox's /tmp and caches.
SKIPPED = ("*.db", "*.db-*", "*/state/daemon.*", "*/state/token", "*/state/web-address", "*/state/tmp/*",
           "*/.harness/cache/*")  # fmt: skip


async def write(scratch):
    """Has the daemon write a home, and returns the text of each file to keep, by name."""
    with ModelServer() as model, ModelServer() as side_model:
        box = Box(scratch / "user", scratch / "project", model)
        try:
            token, home = await fill(box, side_model)
        finally:
            await box.sockets.aclose()
            box.stop()
    hashes = fingerprints(home["bindings"], box.project)
    portable = {real: placeholder for placeholder, real in (placeholders(box, side_model) | hashes).items()}
    portable[digest(token.encode())] = digest(DEVICE_TOKEN.encode())

    paths = [path for top in (box.home, box.project) for path in sorted(top.rglob("*"))]
    entries = {
        str(path): dump_entry(path) for path in paths if not any(fnmatch(path, each) for each in SKIPPED)
    }
    files = {
        "home.json": replaced(as_json(home, depth=4), portable) + "\n",
        "files.json": replaced(as_json(entries, depth=1), portable) + "\n",
        "case.json": (scratch / "case.json").read_text(encoding="utf-8"),
    }
    for name in DATABASES:
        for old, new in portable.items():
            swap(box.state / name, old, new)
        files[f"{Path(name).stem}.sql"] = dump_database(box.state / name)

    if not all(fingerprint in files["harness.sql"] for fingerprint in hashes):
        sys.exit("The gate binds approvals in a new way. Make `bindings` in fill_home.py match it.")
    machine = (scratch.name, f"{Path.home()}/", f"{Path.cwd()}/", sys.prefix, f"@{socket.gethostname()}>")
    for private in (*machine, token, box.token):
        forms = private, private.encode().hex().upper()
        if leaky := [name for name, text in files.items() if any(form in text for form in forms)]:
            sys.exit(f"{leaky[0]} would hold {private}, so nothing was written.")
    return files


def as_json(value, depth, indent=""):
    """Formats JSON indented only to `depth`, so that an event or a file takes one line."""
    if not (depth and value and isinstance(value, dict | list)):
        return json.dumps(value, ensure_ascii=False)
    inner = f"{indent} "
    if isinstance(value, list):
        ends, rows = "[]", [as_json(each, depth - 1, inner) for each in value]
    else:
        ends, rows = "{}", [f"{json.dumps(key)}: {as_json(value[key], depth - 1, inner)}" for key in value]
    return f"{ends[0]}\n{inner}" + f",\n{inner}".join(rows) + f"\n{indent}{ends[1]}"


def main(name=VERSION):
    folder = STORED / name
    if folder.exists():
        sys.exit(f"{folder} exists, and a released home never changes. Set a new VERSION first.")
    with tempfile.TemporaryDirectory() as scratch:
        files = asyncio.run(write(Path(scratch).resolve()))
    folder.mkdir()
    for file, text in files.items():
        (folder / file).write_text(text, encoding="utf-8")
    print(f"Wrote {folder}")


if __name__ == "__main__":
    main(*sys.argv[1:])
