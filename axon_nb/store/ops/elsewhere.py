"""What the rest of the store knows about a notebook's turns: copies of them, and which were erased."""

import json
from typing import Any

from axon_nb.core.hashing import MARK
from axon_nb.core.turns import Json
from axon_nb.store.db import Db, operation
from axon_nb.store.ops import notebooks, threads, turns

_MY_NOTEBOOKS = "(SELECT id FROM axon_notebooks WHERE author = ?)"
_PUBLIC = "coalesce(recorded_id, id)"


@operation("read")
def find(db: Db, locator: str, author: str, notebook: str, ids: list[str]) -> Json:
    """Look up public ids among the project's and the user's own. Returns {turns, recordings, erased}."""
    erased = db.all("SELECT turn_id FROM axon_erased WHERE author = ? AND turn_id = ANY(?)", author, ids)
    whole = turns.select(
        db,
        f"{_PUBLIC} = ANY(?) AND status = 'complete' AND (author = ? OR notebook_id IN {_MY_NOTEBOOKS}"
        " OR thread_id IN (SELECT id FROM axon_threads WHERE project_id = ?)) ORDER BY seq DESC",
        *(ids, author, author, threads.find_project(db, locator)),
    )
    kept = db.all(
        "SELECT body FROM axon_recordings WHERE notebook_id <> ? AND turn_id = ANY(?)"
        f" AND notebook_id IN {_MY_NOTEBOOKS}",
        *(notebook, ids, author),
    )
    return {
        "turns": whole,
        "recordings": [json.loads(row[0]) for row in kept],
        "erased": [row[0] for row in erased],
    }


@operation("read")
def answers(db: Db, thread_id: str, parent: str | None, requests: list[str]) -> list[Json]:
    """Return the answers to these requests, after the same turn, on the project's other threads.

    Each says whether it is `unnamed`: on a notebook's own thread, or on an imported one of this one's name.
    """
    [(project, name)] = db.all("SELECT project_id, name FROM axon_threads WHERE id = ?", thread_id)
    after = f"parent_id IN (SELECT id FROM axon_turns WHERE {_PUBLIC} = ?)" if parent else "parent_id IS NULL"
    rows = db.all(
        "SELECT u.id, t.name, EXISTS (SELECT 1 FROM axon_calls c WHERE c.thread_id = t.id AND c.label = ''),"
        " u.notebook_id FROM axon_turns u JOIN axon_threads t ON t.id = u.thread_id"
        f" WHERE request_hash = ANY(?) AND status = 'complete' AND project_id = ? AND t.id <> ? AND {after}",
        *(requests, project, thread_id, *([parent] if parent else [])),
    )
    if not rows:
        return []
    unnamed = {
        at for at, other, own, made_by in rows if own or (not made_by and other == name.rpartition("-")[0])
    }
    found = turns.select(db, "id = ANY(?) ORDER BY seq", [row[0] for row in rows])
    return [{"turn": turn, "unnamed": turn["id"] in unnamed} for turn in found]


@operation("read")
def erased_calls(db: Db, locator: str, author: str, source: str) -> list[tuple[Any, ...]]:
    """Return the user's erased records that this text may have made, each after `is this project's`."""
    return db.all(
        "SELECT notebook_id IN (SELECT n.id FROM axon_notebooks n JOIN axon_projects p ON p.id = n.project_id"
        f" WHERE p.locator = ?), {notebooks.RECORD} FROM axon_calls WHERE erased AND left(source, {MARK}) = ?"
        f" AND kind IN ('turn', 'sibling', 'map') AND notebook_id IN {_MY_NOTEBOOKS} ORDER BY seq DESC",
        *(locator, source[:MARK], author),
    )


@operation("read")
def erased_rows(db: Db, thread_id: str, author: str) -> list[list[Any]]:
    """Return the redacted rows of this thread and of the user, as the fields of an ErasedRow."""
    rows = db.all(
        "SELECT request_hash, pos, batch, thread_id = ? FROM axon_turns WHERE status = 'redacted'"
        " AND pos IS NOT NULL AND request_hash IS NOT NULL"
        f" AND (thread_id = ? OR author = ? OR notebook_id IN {_MY_NOTEBOOKS})",
        *(thread_id, thread_id, author, author),
    )
    others = "SELECT request_hash FROM axon_turns WHERE batch = ? AND status = 'complete'"
    hashes = {batch: [row[0] for row in db.all(others, batch)] for batch in {row[2] for row in rows}}
    return [[mark, position, hashes[batch], is_here] for mark, position, batch, is_here in rows]
