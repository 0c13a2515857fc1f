"""The database's schema migrations. Version N is the first N scripts, and a released one never changes."""

import sqlite3

MIGRATIONS = [
    """
    CREATE TABLE sessions (
        id TEXT PRIMARY KEY,
        folder TEXT,
        -- Whether the next daemon has a turn, a compaction or a wait for children to see to.
        at_work INTEGER NOT NULL,
        updated TEXT NOT NULL,
        info BLOB NOT NULL,
        key TEXT UNIQUE,
        parent_id TEXT
    );
    CREATE INDEX sessions_by_parent ON sessions (parent_id, updated, id) WHERE parent_id IS NOT NULL;
    CREATE INDEX sessions_by_time ON sessions (updated, id);
    CREATE INDEX sessions_by_folder ON sessions (folder, updated, id);

    CREATE TABLE events (
        session_id TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
        seq INTEGER NOT NULL,
        type TEXT NOT NULL,
        -- Names what may happen only once in a session: the start of a call, a send with a key.
        once TEXT,
        private BLOB,
        body BLOB NOT NULL,
        PRIMARY KEY (session_id, seq)
    );
    CREATE UNIQUE INDEX events_once ON events (session_id, once) WHERE once IS NOT NULL;

    CREATE TABLE approvals (
        id TEXT PRIMARY KEY,
        session_id TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
        requested_seq INTEGER NOT NULL,
        resolved_seq INTEGER,
        expires TEXT
    );
    CREATE INDEX approvals_by_session ON approvals (session_id);
    CREATE INDEX approvals_pending ON approvals (resolved_seq) WHERE resolved_seq IS NULL;

    -- A project's grant has no session, and outlasts the one that gave it.
    CREATE TABLE grants (
        id TEXT PRIMARY KEY,
        session_id TEXT REFERENCES sessions ON DELETE CASCADE,
        body BLOB NOT NULL
    );
    CREATE TABLE devices (id TEXT PRIMARY KEY, token_hash TEXT NOT NULL UNIQUE, body BLOB NOT NULL);
    -- `root` is a project's for its settings, and the file's own path for its .mcp.json.
    CREATE TABLE trust (root TEXT PRIMARY KEY, text TEXT NOT NULL);

    -- What sessions need of the checkpoints: versions of files, and each one's latest snapshot.
    CREATE TABLE saved (
        session_id TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
        key TEXT NOT NULL,
        root TEXT NOT NULL,
        id TEXT NOT NULL,
        PRIMARY KEY (session_id, key)
    ) WITHOUT ROWID;

    CREATE TABLE blobs (
        session_id TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
        id TEXT NOT NULL,
        data BLOB NOT NULL,
        PRIMARY KEY (session_id, id)
    );

    -- The fold as of a session's last compaction. Only a cache: one in another `shape` is passed over.
    CREATE TABLE snapshots (
        session_id TEXT PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
        seq INTEGER NOT NULL,
        shape TEXT NOT NULL,
        data BLOB NOT NULL
    );

    -- Tokens and cost for each quarter of an hour since 1970. `cost` leaves out what is `unpriced`.
    CREATE TABLE spending (
        quarter INTEGER NOT NULL,
        session_id TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
        model TEXT NOT NULL,
        project TEXT,
        steps INTEGER NOT NULL,
        input INTEGER NOT NULL,
        output INTEGER NOT NULL,
        cache_read INTEGER NOT NULL,
        cache_write INTEGER NOT NULL,
        estimated INTEGER NOT NULL,
        cost REAL NOT NULL,
        unpriced INTEGER NOT NULL,
        PRIMARY KEY (quarter, session_id, model)
    ) WITHOUT ROWID;
    CREATE INDEX spending_by_session ON spending (session_id);

    CREATE TABLE notes (
        id INTEGER PRIMARY KEY,
        root TEXT NOT NULL,
        name TEXT NOT NULL,
        text TEXT NOT NULL,
        updated TEXT NOT NULL,
        UNIQUE (root, name)
    );

    -- The sessions that a project's search covers, and how far each has been indexed.
    CREATE TABLE searchable (
        session_id TEXT PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
        root TEXT NOT NULL,
        through INTEGER NOT NULL
    );
    -- A note or a message. Its text is the row of `passage_text` with the same id.
    CREATE TABLE passages (
        id INTEGER PRIMARY KEY,
        root TEXT NOT NULL,
        note_id INTEGER UNIQUE REFERENCES notes ON DELETE CASCADE,
        session_id TEXT REFERENCES sessions ON DELETE CASCADE,
        seq INTEGER,
        time TEXT,
        author TEXT,
        item_id TEXT,
        UNIQUE (session_id, seq)
    );
    CREATE VIRTUAL TABLE passage_text USING fts5 (text, tokenize = 'porter unicode61 remove_diacritics 2');
    CREATE TRIGGER passage_deleted AFTER DELETE ON passages BEGIN
        DELETE FROM passage_text WHERE rowid = old.id;
    END;

    -- System prompts with their tool schemas, by hash, shared between sessions.
    CREATE TABLE prompts (id TEXT PRIMARY KEY, data BLOB NOT NULL);
    """,
    """
    -- The seq of the `rewound` event that took the message out of its conversation, and so out of searches.
    ALTER TABLE passages ADD COLUMN rewound_by INTEGER;
    """,
    """
    -- When a session last needed a version, so that the oldest turns' copies can be let go first.
    ALTER TABLE saved ADD COLUMN turn_id TEXT;
    ALTER TABLE saved ADD COLUMN time TEXT NOT NULL DEFAULT '';
    UPDATE saved SET time = (SELECT updated FROM sessions WHERE sessions.id = saved.session_id);
    """,
    """
    -- What `session/search` has indexed. An event's text is the row of `event_text` with the same id.
    CREATE TABLE indexed_sessions (
        session_id TEXT PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
        through INTEGER NOT NULL
    );
    CREATE TABLE indexed_events (
        id INTEGER PRIMARY KEY,
        session_id TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
        seq INTEGER NOT NULL,
        source TEXT NOT NULL,
        UNIQUE (session_id, seq)
    );
    CREATE VIRTUAL TABLE event_text USING fts5 (text, columnsize = 0);
    CREATE TRIGGER indexed_event_deleted AFTER DELETE ON indexed_events BEGIN
        DELETE FROM event_text WHERE rowid = old.id;
    END;
    """,
]


def format_version(connection: sqlite3.Connection) -> int:
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    return version


def migrate(connection: sqlite3.Connection) -> None:
    current = format_version(connection)
    for version, script in enumerate(MIGRATIONS[current:], start=current + 1):
        connection.executescript(f"BEGIN; {script}; PRAGMA user_version = {version}; COMMIT;")
