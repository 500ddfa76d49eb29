"""Notebooks in the store: which file is which, the history of their calls, and the recordings they came with.

A record travels as [notebook, cell, headless, *RECORD_FIELDS of its call], with this store's turn ids.
"""

import json
from collections.abc import Sequence
from typing import Any

from axon_nb.core.turns import Json, new_id, now, stamp
from axon_nb.store.db import Db, operation
from axon_nb.store.ops import threads

RECORD_FIELDS = (
    "thread",
    "kind",
    "position",
    "branch",
    "source",
    "anchor",
    "parent",
    "turn",
    "pinned",
    "erased",
)
RECORD = (
    "notebook_id, cell, headless,"
    " label, kind, pos, branch, source, anchor_id, parent_id, turn_id, pinned, erased"
)


@operation("read")
def made_before(
    db: Db, locator: str, author: str, path: str, shown: list[str], old_path: str | None
) -> list[tuple[Any, ...]]:
    """Return the id and path of each notebook that a file new to the store may be, renamed.

    It made some of the turns that the file shows, or had the path that the file's kernel knew before.
    """
    mine = "SELECT id, path FROM axon_notebooks WHERE project_id = ? AND author = ?"
    project = threads.find_project(db, locator)
    if project is None or db.all(f"{mine} AND path = ?", project, author, path):
        return []
    makers = "SELECT notebook_id FROM axon_turns WHERE coalesce(recorded_id, id) = ANY(?)"
    query = f"{mine} AND path IS NOT NULL AND (path = ? OR id IN ({makers}))"
    return db.all(query, project, author, old_path, shown or [""])


@operation("read")
def earlier_folders(db: Db, locator: str, author: str, path: str, sources: list[str]) -> list[str]:
    """For a project with no turns yet, return the folders in which this path and text have had answers."""
    used = "SELECT 1 FROM axon_threads WHERE project_id = ? AND turns > 0 LIMIT 1"
    if not (sources and locator.startswith("folder:")) or db.all(used, threads.find_project(db, locator)):
        return []
    rows = db.all(
        "SELECT p.folder FROM axon_calls c JOIN axon_notebooks n ON n.id = c.notebook_id"
        " JOIN axon_projects p ON p.id = n.project_id WHERE n.author = ? AND n.path = ? AND c.source = ANY(?)"
        " AND p.folder IS NOT NULL AND p.locator <> ? GROUP BY 1 ORDER BY max(c.seq) DESC",
        *(author, path, sources, locator),
    )
    return [folder for (folder,) in rows]


@operation("write")
def open_notebook(
    db: Db,
    project: Json,
    author: str,
    path: str | None,
    cells: list[str],
    sources: list[str],
    was: str | None,
) -> str:
    """Return the id of the notebook at `path`, which is that of `was` if it is a renamed one.

    Paths are reused, `Untitled.ipynb` above all. A file that shares no cell and no text with the
    notebook that was there is another notebook. So is each run that has no path.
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
    if was:
        db.run("UPDATE axon_notebooks SET path = ?, cells = ? WHERE id = ?", path, json.dumps(cells), was)
        return was
    db.insert("axon_notebooks", [(notebook := new_id(), found, author, path, json.dumps(cells))])
    return str(notebook)


@operation("read")
def lacking(db: Db, notebook: str, turn_ids: list[str]) -> list[str]:
    """Return the turns that the notebook's project has neither stored, kept as recordings, nor erased."""
    for project, author in db.all("SELECT project_id, author FROM axon_notebooks WHERE id = ?", notebook):
        known = db.all(
            "SELECT coalesce(recorded_id, id) FROM axon_turns WHERE coalesce(recorded_id, id) = ANY(?)"
            " AND status <> 'placeholder' AND thread_id IN (SELECT id FROM axon_threads WHERE project_id = ?)"
            " UNION SELECT turn_id FROM axon_recordings WHERE notebook_id = ?"
            " UNION SELECT turn_id FROM axon_erased WHERE author = ? AND turn_id = ANY(?)",
            *(turn_ids, project, notebook, author, turn_ids),
        )
        skip = {row[0] for row in known}
        return [turn for turn in turn_ids if turn not in skip]
    return []


@operation("write")
def keep_recordings(db: Db, notebook: str, recordings: dict[str, Json]) -> None:
    """Keep the recordings whose turns this project lacks, since Run All clears them from the file."""
    if new := lacking(db, notebook, list(recordings)):
        seq = threads.next_seq(db)
        rows = [(seq, notebook, recordings[at]["thread"], at, json.dumps(recordings[at])) for at in new]
        db.insert("axon_recordings", rows)


@operation("read")
def kept_recordings(db: Db, notebook: str) -> list[Json]:
    rows = db.all("SELECT body FROM axon_recordings WHERE notebook_id = ? ORDER BY seq", notebook)
    return [json.loads(body) for (body,) in rows]


@operation("read")
def own_thread(db: Db, notebook: str) -> list[str] | None:
    """Return the id and name of a notebook's own thread. One that another notebook began is not its own."""
    rows = db.all(
        "SELECT id, name FROM axon_threads WHERE NOT deleted AND id ="
        " (SELECT thread_id FROM axon_calls WHERE notebook_id = ? AND label = '' ORDER BY seq DESC LIMIT 1)",
        notebook,
    )
    first = (
        "SELECT notebook_id FROM axon_turns WHERE thread_id = ? AND notebook_id IS NOT NULL"
        " ORDER BY seq LIMIT 1"
    )
    return list(rows[0]) if rows and db.all(first, rows[0][0]) in ([], [(notebook,)]) else None


@operation("write")
def open_own_thread(db: Db, project: Json, notebook: str, name: str, taken: list[str]) -> list[str]:
    """Return the id and name of a notebook's own thread. A new one gets a free form of `name`."""
    if found := own_thread(db, notebook):
        return found
    within = threads.project_id(db, project)
    name = threads.free_name(db, within, name, taken)
    thread_id = threads.add_thread(db, within, name)
    record(db, thread_id, [[notebook, "", True, "", "gone", 0, "", "", None, None, None, False, False]])
    return [thread_id, name]


@operation("read")
def labels(db: Db, notebook: str) -> list[str]:
    """Return the labels of the threads on which a notebook has made calls."""
    live = "thread_id IN (SELECT id FROM axon_threads WHERE NOT deleted)"
    return [
        row[0]
        for row in db.all(f"SELECT DISTINCT label FROM axon_calls WHERE notebook_id = ? AND {live}", notebook)
    ]


@operation("read")
def history(db: Db, thread_id: str, since: int) -> list[tuple[Any, ...]]:
    """Return the records on a thread after `since`, each with its number in front."""
    return db.all(
        f"SELECT seq, {RECORD} FROM axon_calls WHERE seq > ? AND thread_id = ? ORDER BY seq", since, thread_id
    )


@operation("write")
def record(db: Db, thread_id: str, records: list[Any]) -> None:
    db.insert("axon_calls", [_row(threads.next_seq(db), thread_id, each) for each in records])
    threads.touch(db, thread_id)


def committed(db: Db, thread_id: str, writes: list[tuple[int, Json]]) -> list[list[Any]]:
    """Do the notebook's side of a commit, and return the new records as `history` would."""
    origins = [(seq, write["origin"], write["turn"]) for seq, write in writes if write.get("origin")]
    records = [[seq, *origin["record"]] for seq, origin, _ in origins if origin["record"]]
    db.insert("axon_calls", [_row(seq, thread_id, each) for seq, *each in records])
    if restored := [turn["recorded_id"] for _, _, turn in origins if turn["recorded_id"]]:
        query = "DELETE FROM axon_recordings WHERE notebook_id = ? AND turn_id = ANY(?)"
        db.run(query, origins[0][1]["notebook"], restored)
    return records


def _row(seq: int, thread_id: str, record: Sequence[Any]) -> tuple[Any, ...]:
    notebook, cell, headless, label, kind, *call, erased = record
    return seq, notebook, thread_id, label, kind, cell, *call, headless, stamp(now()), erased


@operation("read")
def paths(db: Db, notebooks: list[str]) -> list[str]:
    rows = db.all(
        "SELECT DISTINCT path FROM axon_notebooks WHERE path IS NOT NULL AND id = ANY(?)", notebooks
    )
    return [path for (path,) in rows]
