"""The tables, as ordered migrations. A released migration never changes; add another after it.

There are no foreign keys, which break ordinary updates in DuckDB. Times are ISO 8601 text in UTC.
`seq` comes from one sequence, so it orders everything, and DuckDB skips old blocks by it.
A `label` is a thread's name as a notebook spells it, and is empty for its own thread.
"""

from axon_nb.core.errors import StoreError
from axon_nb.store.db import Db

_FIRST = """
CREATE TABLE axon_schema (version INTEGER NOT NULL);
INSERT INTO axon_schema VALUES (0);
CREATE SEQUENCE axon_seq;

CREATE TABLE axon_projects (id TEXT PRIMARY KEY, locator TEXT NOT NULL, name TEXT NOT NULL, folder TEXT);

CREATE TABLE axon_threads (
    id TEXT PRIMARY KEY, project_id TEXT NOT NULL, name TEXT NOT NULL, meta TEXT NOT NULL,
    created_at TEXT NOT NULL, updated_at TEXT NOT NULL, deleted BOOLEAN NOT NULL,
    first_seq BIGINT NOT NULL, version BIGINT NOT NULL, erasures INTEGER NOT NULL,
    turns INTEGER NOT NULL, cost FLOAT8 NOT NULL, unpriced INTEGER NOT NULL
);

CREATE TABLE axon_branches (
    thread_id TEXT NOT NULL, name TEXT NOT NULL, tip TEXT, PRIMARY KEY (thread_id, name)
);

CREATE TABLE axon_turns (
    seq BIGINT NOT NULL, id TEXT PRIMARY KEY, thread_id TEXT NOT NULL, parent_id TEXT,
    status TEXT NOT NULL, request_hash TEXT, recorded_id TEXT, batch TEXT, pos INTEGER,
    notebook_id TEXT, cell TEXT, author TEXT NOT NULL, model TEXT, settings TEXT NOT NULL, meta TEXT NOT NULL,
    input_tokens BIGINT, output_tokens BIGINT, cached_tokens BIGINT, cost FLOAT8, seconds FLOAT8 NOT NULL,
    created_at TEXT NOT NULL, committed_at TEXT NOT NULL, landed TEXT, head TEXT
);

CREATE TABLE axon_entries (
    seq BIGINT NOT NULL, pos INTEGER NOT NULL, id TEXT NOT NULL, kind TEXT NOT NULL, text TEXT NOT NULL,
    author TEXT NOT NULL, data TEXT NOT NULL, created_at TEXT NOT NULL
);

CREATE TABLE axon_blobs (hash TEXT PRIMARY KEY, bytes BYTEA NOT NULL);
CREATE TABLE axon_blob_uses (hash TEXT NOT NULL, turn_id TEXT NOT NULL);

CREATE TABLE axon_notebooks (
    id TEXT PRIMARY KEY, project_id TEXT NOT NULL, author TEXT NOT NULL, path TEXT, cells TEXT NOT NULL
);

CREATE TABLE axon_calls (
    seq BIGINT NOT NULL, notebook_id TEXT NOT NULL, thread_id TEXT NOT NULL, label TEXT NOT NULL,
    kind TEXT NOT NULL, cell TEXT NOT NULL, pos INTEGER NOT NULL, branch TEXT NOT NULL, source TEXT NOT NULL,
    anchor_id TEXT, parent_id TEXT, turn_id TEXT, pinned BOOLEAN NOT NULL, headless BOOLEAN NOT NULL,
    created_at TEXT NOT NULL, erased BOOLEAN NOT NULL
);

CREATE TABLE axon_recordings (
    seq BIGINT NOT NULL, notebook_id TEXT NOT NULL, label TEXT NOT NULL, turn_id TEXT NOT NULL,
    body TEXT NOT NULL
);

CREATE TABLE axon_items (
    seq BIGINT NOT NULL, pos INTEGER NOT NULL, turn_id TEXT NOT NULL, thread_id TEXT NOT NULL,
    project_id TEXT NOT NULL, name TEXT NOT NULL, kind TEXT NOT NULL, version INTEGER NOT NULL,
    scope TEXT NOT NULL, state TEXT NOT NULL, agent TEXT NOT NULL, description TEXT NOT NULL,
    author TEXT NOT NULL, origin_id TEXT, created_at TEXT NOT NULL, latest BOOLEAN NOT NULL
);

CREATE TABLE axon_erased (turn_id TEXT NOT NULL, author TEXT NOT NULL);
"""

MIGRATIONS = [_FIRST]
VERSION = len(MIGRATIONS)


def version(db: Db) -> int:
    """Return the store's schema version, or 0 if it is empty. Raises if this release cannot read it."""
    found = db.all(
        "SELECT 1 FROM information_schema.tables WHERE table_name = 'axon_schema'"
        " AND table_catalog = current_database() AND table_schema = current_schema()"
    )
    stored: int = db.all("SELECT version FROM axon_schema")[0][0] if found else 0
    if stored > VERSION:
        raise StoreError(
            f"This store is from a newer axon_nb (format {stored}; this release reads up to {VERSION}) and"
            " was left untouched. Upgrade axon_nb, or set AXON_STORE to another store."
        )
    return stored


def migrate(db: Db) -> None:
    """Bring the store up to date, inside the caller's transaction."""
    for script in MIGRATIONS[version(db) :]:
        for statement in filter(str.strip, script.split(";")):
            db.run(statement)
        db.run("UPDATE axon_schema SET version = version + 1")
