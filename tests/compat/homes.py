"""The homes that releases wrote, kept in `stored/`. They name their project by a stand-in for its path."""

import hashlib
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

STORED = Path(__file__).with_name("stored")
# Where each database lies in `state/`.
DATABASES = ("harness.db", "checkpoints/checkpoints.db")
PROJECT = "/stored/project"
DEVICE_TOKEN = "a made-up token"


def configure(box, settings):
    (box.home / "config.toml").write_text(settings.replace("MODEL_URL", box.model.url))


def unpack(version, box):
    """Puts a copy of the home and its project into the box, and returns what was noted about them."""
    notes = (STORED / version / "home.json").read_text()
    for name in DATABASES:
        (box.state / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(STORED / version / Path(name).name, box.state / name)
        move(box.state / name, PROJECT, str(box.project), json.loads(notes)["binding"])
    home = json.loads(notes.replace(PROJECT, str(box.project)))
    for name, text in home["files"].items():
        box.write(name, text)
    configure(box, home["settings"])
    return home


def move(database, old, new, binding):
    """Makes it as if the project had always been at `new`.

    An approval is bound by a hash that covers a path. `binding` is the text under that hash.
    """
    hashes = (hashlib.sha256(binding.replace(PROJECT, path).encode()).hexdigest() for path in (old, new))
    swap(database, *hashes)
    swap(database, old, new)


def swap(database, old, new):
    def swapped(value):
        return (
            value.replace(old, new) if isinstance(value, str) else value.replace(old.encode(), new.encode())
        )

    with closing(sqlite3.connect(database)) as db, db:
        db.create_function("swapped", 1, swapped)
        for (table,) in db.execute(
            "SELECT name FROM sqlite_master WHERE sql LIKE 'CREATE TABLE%'"
        ).fetchall():
            for (column,) in db.execute("SELECT name FROM pragma_table_info(?)", [table]).fetchall():
                holds = f'instr(CAST("{column}" AS BLOB), ?)'
                db.execute(
                    f'UPDATE "{table}" SET "{column}" = swapped("{column}") WHERE {holds}', [old.encode()]
                )
