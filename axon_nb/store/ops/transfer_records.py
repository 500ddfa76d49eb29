"""Moving what a project has beside its threads: its notebooks' records, and what was erased."""

from typing import Any

from axon_nb.core.hashing import MARK
from axon_nb.core.turns import Json
from axon_nb.store.db import Db, operation
from axon_nb.store.ops import threads
from axon_nb.store.ops.transfer import among, derived
from axon_nb.store.rows import CALL, RECORDING


@operation("read")
def records(db: Db, locator: str, author: str) -> Json:
    """What a project has beside its turns. `threads` has the id and turn count of each, deleted or not."""
    project = threads.find_project(db, locator)
    books = "FROM axon_notebooks WHERE project_id = ?"
    of_books = f"WHERE notebook_id IN (SELECT id {books}) ORDER BY seq"
    return {
        "threads": db.all(
            "SELECT id, turns FROM axon_threads WHERE project_id = ? ORDER BY first_seq, id", project
        ),
        "notebooks": db.all(f"SELECT id, author, path, cells {books}", project),
        "calls": db.all(f"SELECT * FROM axon_calls {of_books}", project),
        "recordings": db.all(f"SELECT * FROM axon_recordings {of_books}", project),
        "erased": db.all(
            f"SELECT * FROM axon_erased WHERE author = ? OR author IN (SELECT author {books})",
            author,
            project,
        ),
    }


@operation("write")
def load_notebooks(db: Db, project: Json, notebooks: list[Any]) -> dict[str, str]:
    """Add the notebooks that the project lacks, and return the id that each has here."""
    found = threads.project_id(db, project)
    stored = db.all("SELECT id, project_id, author, path FROM axon_notebooks")
    projects = {row[0]: row[1] for row in stored}
    by_path = {(author, path): at for at, within, author, path in stored if within == found and path}
    ids, rows = {}, []
    for source, author, path, cells in notebooks:
        at = source if projects.get(source, found) == found else derived(found, source)
        if at not in projects and (author, path) not in by_path:
            rows.append((at, found, author, path, cells))
        ids[source] = at if at in projects else by_path.get((author, path), at)
    db.insert("axon_notebooks", rows)
    return ids


@operation("write")
def load_records(db: Db, calls: list[Any], recordings: list[Any], erased: list[Any]) -> None:
    """Add the rows that the store lacks. They have this store's ids already."""
    if erased:
        db.insert("axon_erased", list({(*row,) for row in erased} - set(db.all("SELECT * FROM axon_erased"))))
    books = list({row[CALL.NOTEBOOK] for row in calls} | {row[RECORDING.NOTEBOOK] for row in recordings})
    gone = {row[0] for row in db.all("SELECT id FROM axon_turns WHERE status = 'redacted'")}
    seen = {_call_key(row) for row in among(db, "SELECT * FROM axon_calls WHERE notebook_id", books)}
    names = dict(
        among(db, "SELECT id, name FROM axon_threads WHERE id", list({row[CALL.THREAD] for row in calls}))
    )
    # A thread whose name was taken here is no longer the one that its cells name.
    new = [
        row
        for row in calls
        if _call_key(row) not in seen and row[CALL.LABEL] in ("", names[row[CALL.THREAD]])
    ]
    for row in new:
        if row[CALL.TURN] in gone and row[CALL.KIND] in ("turn", "sibling"):
            row[CALL.SOURCE], row[CALL.ERASED] = row[CALL.SOURCE][:MARK], True
    kept = set(among(db, "SELECT notebook_id, turn_id FROM axon_recordings WHERE notebook_id", books))
    select = (
        "SELECT n.id, turn_id FROM axon_erased e JOIN axon_notebooks n ON n.author = e.author WHERE turn_id"
    )
    kept.update(among(db, select, [row[RECORDING.TURN] for row in recordings]))
    waiting = [row for row in recordings if (row[RECORDING.NOTEBOOK], row[RECORDING.TURN]) not in kept]
    for table, rows in (("axon_calls", new), ("axon_recordings", waiting)):
        seqs = threads.next_seqs(db, len(rows))
        db.insert(table, [(seq, *row[1:]) for seq, row in zip(seqs, rows, strict=True)])


def _call_key(row: Any) -> tuple[Any, ...]:
    """A call without what an erasure changes: its source and its last column."""
    return (*row[CALL.NOTEBOOK : CALL.SOURCE], *row[CALL.ANCHOR : CALL.ERASED])
