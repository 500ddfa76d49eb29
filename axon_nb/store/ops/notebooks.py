"""Which notebook made which call, and the recordings that notebooks arrived with."""

import json
from collections.abc import Sequence
from typing import Any

from axon_nb.core.hashing import MARK
from axon_nb.core.turns import Json, new_id
from axon_nb.store.db import Db, operation
from axon_nb.store.ops import threads

_CALL = "kind, cell, pos, branch, source, anchor_id, parent_id, turn_id, pinned, headless, created_at, erased"
_OF_PROJECT = "notebook_id IN (SELECT id FROM axon_notebooks WHERE project_id = ? AND author = ?)"


def _add(db: Db, project: str, author: str, path: str | None, cells: Sequence[str] = ()) -> str:
    db.insert("axon_notebooks", [(notebook := new_id(), project, author, path, json.dumps(cells))])
    return notebook


@operation("write")
def open_notebook(db: Db, project: Json, author: str, path: str, cells: list[str], sources: list[str]) -> str:
    """The id of the notebook at `path`.

    Paths are reused, `Untitled.ipynb` above all. A file that shares no cell and no text with the
    notebook that was there is another notebook.
    """
    found = threads.project_id(db, project)
    known = "SELECT id, cells FROM axon_notebooks WHERE project_id = ? AND author = ? AND path = ?"
    for notebook, stored in db.all(known, found, author, path):
        before = set(json.loads(stored))
        same = "SELECT 1 FROM axon_calls WHERE notebook_id = ? AND (source = ANY(?) OR cell = ANY(?)) LIMIT 1"
        if (
            before
            and cells
            and before.isdisjoint(cells)
            and not db.all(same, notebook, sources or [""], cells)
        ):
            db.run("UPDATE axon_notebooks SET path = NULL WHERE id = ?", notebook)
            continue
        if cells and before != set(cells):
            db.run("UPDATE axon_notebooks SET cells = ? WHERE id = ?", json.dumps(cells), notebook)
        return str(notebook)
    return _add(db, found, author, path, cells)


@operation("write")
def keep_recordings(db: Db, notebook: str, recordings: dict[str, Json]) -> None:
    """Keep the recordings whose turns this project lacks, since Run All clears them from the file."""
    ids = list(recordings)
    project, author = db.all("SELECT project_id, author FROM axon_notebooks WHERE id = ?", notebook)[0]
    known = db.all(
        "SELECT coalesce(recorded_id, id) FROM axon_turns WHERE coalesce(recorded_id, id) = ANY(?)"
        " AND status <> 'placeholder' AND thread_id IN (SELECT id FROM axon_threads WHERE project_id = ?)"
        " UNION SELECT turn_id FROM axon_recordings WHERE notebook_id = ?",
        *(ids, project, notebook),
    )
    skip = {row[0] for row in known}.union(_erased(db, author, ids))
    if new := {at: r for at, r in recordings.items() if at not in skip}:
        seq = threads.next_seq(db)
        db.insert(
            "axon_recordings", [(seq, notebook, r["thread"], at, json.dumps(r)) for at, r in new.items()]
        )


def _erased(db: Db, author: str, ids: list[str]) -> list[str]:
    query = "SELECT turn_id FROM axon_erased WHERE author = ? AND turn_id = ANY(?)"
    return [row[0] for row in db.all(query, author, ids)] if ids else []


@operation("write")
def join(
    db: Db, project: Json, author: str, notebook: str | None, label: str, name: str, clues: Json
) -> Json:
    """Introduce a notebook to a thread, and return {notebook, thread_id, name, erased, recordings}.

    A notebook with no calls here inherits those of the one it came from, found by `clues`: the id it
    had before a rename (`was`), the `turns` of its recordings, and the `sources` of its first cells.
    A run with no path goes on as that notebook. `name` is for an execution thread that is new.
    """
    found = threads.project_id(db, project)
    latest = "SELECT thread_id FROM axon_calls WHERE notebook_id = ? AND label = ? ORDER BY seq DESC LIMIT 1"
    if not (notebook and db.all(latest, notebook, label)):
        donor = _donor(db, found, author, label, clues)
        if notebook and donor:
            inherited = _CALL.replace("created_at", "''")  # the notebook's own recordings rank above these
            db.run(
                f"INSERT INTO axon_calls SELECT seq, ?, thread_id, label, {inherited} FROM axon_calls"
                " WHERE notebook_id = ? AND label = ?",
                *(notebook, donor, label),
            )
        notebook = notebook or donor or _add(db, found, author, None)
    if label:
        thread = [(threads.open_thread(db, project, label), label)]
    else:
        thread = db.all(
            f"SELECT id, name FROM axon_threads WHERE NOT deleted AND id = ({latest})", notebook, ""
        )
    thread_id, name = thread[0] if thread else _execution_thread(db, found, name)
    kept = "SELECT body FROM axon_recordings WHERE notebook_id = ? AND label = ? ORDER BY seq"
    return {
        "notebook": notebook,
        "thread_id": thread_id,
        "name": name,
        "erased": _erased(db, author, clues["turns"]),
        "recordings": [json.loads(row[0]) for row in db.all(kept, notebook, label)],
    }


def _execution_thread(db: Db, project: str, name: str) -> tuple[str, str]:
    """A thread that an earlier run opened and left without a complete turn is used again."""
    unused = db.all(
        "SELECT id FROM axon_threads WHERE project_id = ? AND name = ? AND NOT deleted AND turns = 0",
        *(project, name),
    )
    if unused:
        return unused[0][0], name
    name = threads.free_name(db, project, name)
    return threads.add_thread(db, project, name), name


def _donor(db: Db, project: str, author: str, label: str, clues: Json) -> str | None:
    calls = f"SELECT notebook_id FROM axon_calls WHERE label = ? AND {_OF_PROJECT} AND "
    recorded = (
        "kind <> 'mark' AND turn_id IN (SELECT id FROM axon_turns WHERE coalesce(recorded_id, id) = ANY(?))"
    )
    first = "anchor_id IS NULL AND pos = 0 AND source = ANY(?)"
    for test, values in (
        ("notebook_id = ANY(?)", clues["was"]),
        (recorded, clues["turns"]),
        (first, [*clues["sources"], clues["sources"][0][:MARK]]),
    ):
        if values and (
            rows := db.all(f"{calls}{test} ORDER BY seq DESC LIMIT 1", label, project, author, values)
        ):
            return str(rows[0][0])
    return None


@operation("poll")
def changes(
    db: Db, thread_id: str, version: int, erasures: int, notebook: str, label: str, since: int
) -> Json:
    """A thread's changes, and the notebook's calls after `since`, from one snapshot."""
    thread = threads.changes(db, thread_id, version, erasures)
    if thread and thread["erasures"] != erasures:
        since = 0
    query = (
        f"SELECT seq, {_CALL} FROM axon_calls WHERE seq > ? AND notebook_id = ? AND label = ? ORDER BY seq"
    )
    return {"thread": thread, "since": since, "calls": db.all(query, since, notebook, label)}


@operation("write")
def record(db: Db, thread_id: str, notebook: str, label: str, calls: list[Any]) -> None:
    db.insert("axon_calls", [(threads.next_seq(db), notebook, thread_id, label, *call) for call in calls])


def committed(db: Db, seq: int, thread_id: str, origin: Json, recorded_id: str | None) -> None:
    """The notebook's side of a commit, in the same transaction."""
    if origin["call"]:
        db.insert("axon_calls", [(seq, origin["notebook"], thread_id, origin["label"], *origin["call"])])
    if recorded_id:
        db.run(
            "DELETE FROM axon_recordings WHERE notebook_id = ? AND turn_id = ?",
            origin["notebook"],
            recorded_id,
        )
