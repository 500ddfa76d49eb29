"""The views that users query, the same on every engine. They leave out deleted threads and provider data."""

from axon_nb.store import schema
from axon_nb.store.db import Db

_LIVE = "JOIN axon_projects p ON p.id = t.project_id WHERE NOT t.deleted"
_NAMES = "p.name AS project, t.name AS thread"

VIEWS = {
    "projects": "SELECT id, name, folder FROM axon_projects",
    "threads": f"""
        SELECT p.name AS project, t.name, t.turns, t.cost, t.unpriced,
            CAST(t.created_at AS TIMESTAMP) AS created_at, CAST(t.updated_at AS TIMESTAMP) AS updated_at,
            t.id, t.project_id
        FROM axon_threads t {_LIVE}""",
    "branches": f"""
        SELECT {_NAMES}, b.name, b.tip, b.thread_id
        FROM axon_branches b JOIN axon_threads t ON t.id = b.thread_id {_LIVE}""",
    "turns": f"""
        SELECT {_NAMES}, u.seq, u.id, u.parent_id, u.status, u.landed, u.author, u.model, u.settings,
            u.input_tokens, u.output_tokens, u.cached_tokens, u.cost, u.seconds,
            CAST(u.created_at AS TIMESTAMP) AS created_at, CAST(u.committed_at AS TIMESTAMP) AS committed_at,
            u.batch, u.recorded_id, u.thread_id
        FROM axon_turns u JOIN axon_threads t ON t.id = u.thread_id {_LIVE}""",
    "entries": f"""
        SELECT {_NAMES}, e.seq, e.pos, e.kind, e.author, e.text,
            CAST(e.created_at AS TIMESTAMP) AS created_at, e.id, u.id AS turn_id, u.thread_id
        FROM axon_entries e JOIN axon_turns u ON u.seq = e.seq
        JOIN axon_threads t ON t.id = u.thread_id {_LIVE}""",
}


def upgrade(db: Db) -> None:
    """Migrate the tables and recreate the views.

    This runs only when the schema's version changes, so a change to a view needs a migration, even an empty
    one.
    """
    if schema.version(db):
        for name in VIEWS:
            db.run(f"DROP VIEW IF EXISTS {name}")
    schema.migrate(db)
    for name, select in VIEWS.items():
        db.run(f"CREATE VIEW {name} AS {select}")
