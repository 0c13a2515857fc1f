"""Databases and folders as text, so that a stored home can be reviewed and holds no nested repository."""

import base64
import sqlite3
import zlib
from contextlib import closing

_PRAGMAS = ("auto_vacuum", "user_version")
_MAX_PLAIN_BYTES = 100_000


def dump_database(path):
    """SQL that recreates the database. `iterdump` would give JSON as hex, and break FTS tables."""
    with closing(sqlite3.connect(path)) as db:
        lines = [f"PRAGMA {name} = {db.execute(f'PRAGMA {name}').fetchone()[0]};" for name in _PRAGMAS]
        lines.append("BEGIN;")
        # An FTS table makes and fills its own shadow tables.
        schema = db.execute(
            "SELECT type, name, sql FROM sqlite_master WHERE sql IS NOT NULL "
            "AND name NOT IN (SELECT name FROM pragma_table_list WHERE type = 'shadow')"
        ).fetchall()
        for kind, name, sql in schema:
            lines.append(f"{sql};")
            if kind == "table":
                lines += _inserts(db, name, with_rowid=sql.startswith("CREATE VIRTUAL"))
    return "\n".join([*lines, "COMMIT;", ""])


def _inserts(db, table, *, with_rowid):
    rows = db.execute(f"SELECT {'rowid, *' if with_rowid else '*'} FROM {table}")
    target = f"{table} ({', '.join(column[0] for column in rows.description)})" if with_rowid else table
    return [f"INSERT INTO {target} VALUES ({', '.join(_literal(db, each) for each in row)});" for row in rows]


def _literal(db, value):
    if isinstance(value, bytes) and (text := _as_text(value)) is not None:
        return f"CAST({_literal(db, text)} AS BLOB)"
    return db.execute("SELECT quote(?)", [value]).fetchone()[0]


def load_database(script, path):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def dump_entry(path):
    """A folder or a file as JSON, with its mode."""
    entry = {"mode": f"{path.stat().st_mode & 0o777:o}"}
    if path.is_dir():
        return entry
    data = path.read_bytes()
    if len(data) > _MAX_PLAIN_BYTES:
        return entry | {"zlib": base64.b64encode(zlib.compress(data)).decode()}
    text = _as_text(data)
    return entry | ({"base64": base64.b64encode(data).decode()} if text is None else {"text": text})


def load_entry(entry, path):
    if "text" in entry:
        path.write_bytes(entry["text"].encode())
    elif "base64" in entry:
        path.write_bytes(base64.b64decode(entry["base64"]))
    elif "zlib" in entry:
        path.write_bytes(zlib.decompress(base64.b64decode(entry["zlib"])))
    else:
        path.mkdir(exist_ok=True)
    path.chmod(int(entry["mode"], 8))


def _as_text(data):
    try:
        text = data.decode()
    except UnicodeDecodeError:
        return None
    return None if "\0" in text or "\r" in text else text
