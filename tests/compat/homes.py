"""The homes that releases wrote, kept in `stored/`. Placeholders stand for their paths and model servers."""

import hashlib
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from compat.dumps import load_database, load_entry

STORED = Path(__file__).with_name("stored")
# Where each database lies in `state/`.
DATABASES = ("harness.db", "checkpoints/checkpoints.db")
PROJECT = "/stored/project"
HOME = "/stored/home"
DEVICE_TOKEN = "a made-up token"


def placeholders(box, side_model):
    """Maps each placeholder to its real value. `side_model` serves a turn that resumes at start-up."""
    return {
        PROJECT: str(box.project),
        HOME: str(box.home),
        "MODEL_URL": box.model.url,
        "SIDE_URL": side_model.url,
        # A session pauses if its folder has been replaced.
        '"inode":0,': f'"inode":{box.project.stat().st_ino},',
    }


def replaced(text, replacements):
    for old, new in replacements.items():
        text = text.replace(old, new)
    return text


def unpack(name, box, side_model):
    """Puts a copy of the home and its project into the box, and returns its `home.json`."""
    folder, real = STORED / name, placeholders(box, side_model)
    notes = (folder / "home.json").read_text(encoding="utf-8")
    home = json.loads(replaced(notes, real))
    if is_full(name):
        files = json.loads(replaced((folder / "files.json").read_text(encoding="utf-8"), real))
        for path, entry in files.items():
            load_entry(entry, Path(path))
        for database in DATABASES:
            script = folder / f"{Path(database).stem}.sql"
            load_database(script.read_text(encoding="utf-8"), box.state / database)
        bindings = json.loads(notes)["bindings"]
    else:
        for path, text in home["files"].items():
            box.write(path, text)
        (box.home / "config.toml").write_text(home["settings"])
        for database in DATABASES:
            (box.state / database).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(folder / Path(database).name, box.state / database)
        bindings = [json.loads(notes)["binding"]]
    for database in DATABASES:
        for old, new in (real | fingerprints(bindings, box.project)).items():
            swap(box.state / database, old, new)
    return home


def is_full(name):
    """Whether a stored home has everything. The first one has only the databases and three sessions."""
    return (STORED / name / "files.json").exists()


def fingerprints(bindings, project):
    """Maps each waiting approval's hash under the placeholder to its hash in `project`.

    The hash covers a path. A binding is the text that was hashed, where a quoted path is escaped to ASCII.
    """
    moved = {f"'{PROJECT}": ascii(str(project))[:-1], f" {PROJECT}": f" {project}"}
    return {_sha256(binding): _sha256(replaced(binding, moved)) for binding in bindings}


def _sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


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
