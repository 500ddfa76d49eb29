"""Projects, threads and branches."""

import json
from collections.abc import Collection
from itertools import count
from typing import Any, NamedTuple

from axon_nb.core.errors import ErasedError, UsageError, suggest
from axon_nb.core.items import LIBRARY
from axon_nb.core.tree import MAIN, Node, Tree
from axon_nb.core.turns import Json, new_id, now, stamp
from axon_nb.store.db import Db, operation
from axon_nb.store.rows import Totals

NODE = "id, parent_id, status, request_hash, recorded_id, batch, pos, notebook_id, committed_at"


class State(NamedTuple):
    """A thread's row in the store.

    `version` rises with every change to a thread, and `erasures` when stored turns change. `meta` may name
    its `agent`, say that it is a `session`, or link it to the `parent` thread and the entry that it was
    `asked_by`. It also has the tree's `former` lines. `turns` and `updated` tell two histories of one thread
    apart, as after a backup was restored.
    """

    first_seq: int
    version: int
    erasures: int
    meta: Json
    turns: int
    updated: str


def next_seq(db: Db) -> int:
    seq: int = db.all("SELECT nextval('axon_seq')")[0][0]
    return seq


def next_seqs(db: Db, count: int) -> list[int]:
    rows = db.all("SELECT nextval('axon_seq') FROM generate_series(1, CAST(? AS BIGINT))", count)
    return sorted(seq for (seq,) in rows)


def state(db: Db, thread_id: str) -> State:
    rows = db.all(
        "SELECT name, deleted, first_seq, version, erasures, meta, turns, updated_at"
        " FROM axon_threads WHERE id = ?",
        thread_id,
    )
    if not rows or rows[0][1]:
        name = f"Thread {rows[0][0]!r}" if rows else "This thread"
        raise ErasedError(f"{name} was deleted. Open it again with axon.thread(name) to start a new one.")
    _, _, first_seq, version, erasures, meta, turns, updated = rows[0]
    return State(first_seq, version, erasures, json.loads(meta), turns, updated)


def check_writer(meta: Json, branch: str, by_session: bool) -> None:
    if meta.get("session") and branch == MAIN and not by_session:
        raise UsageError(
            "Only its session writes this thread's main branch. Use axon.session(...), or a fork."
        )


def touch(db: Db, thread_id: str) -> None:
    db.run("UPDATE axon_threads SET version = nextval('axon_seq') WHERE id = ?", thread_id)


def grow(db: Db, thread_id: str, version: int, time: str, added: Totals) -> None:
    db.run(
        "UPDATE axon_threads SET version = ?, updated_at = greatest(updated_at, ?), turns = turns + ?,"
        " cost = cost + ?, unpriced = unpriced + ? WHERE id = ?",
        version,
        time,
        *added,
        thread_id,
    )


def branches_of(db: Db, thread_id: str) -> dict[str, str | None]:
    return dict(db.all("SELECT name, tip FROM axon_branches WHERE thread_id = ?", thread_id))


def nodes_of(db: Db, thread_id: str, since: int) -> list[tuple[Any, ...]]:
    return db.all(
        f"SELECT {NODE} FROM axon_turns WHERE seq > ? AND thread_id = ? ORDER BY seq", since, thread_id
    )


def tree_of(db: Db, thread_id: str) -> Tree:
    found = state(db, thread_id)
    tree = Tree(map(Node._make, nodes_of(db, thread_id, found.first_seq)), branches_of(db, thread_id))
    tree.remember(found.meta.get("former"))
    return tree


def save_meta(db: Db, thread_id: str, old: Json, new: Json) -> Json:
    """Store a thread's meta, without its empty values, if it has changed. Returns it."""
    if (new := {key: value for key, value in new.items() if value}) != old:
        db.run("UPDATE axon_threads SET meta = ? WHERE id = ?", json.dumps(new), thread_id)
    return new


def save_branches(db: Db, thread_id: str, old: dict[str, str | None], new: dict[str, str | None]) -> None:
    for name in old.keys() - new.keys():
        db.run("DELETE FROM axon_branches WHERE thread_id = ? AND name = ?", thread_id, name)
    for name, tip in new.items():
        if name not in old:
            db.insert("axon_branches", [(thread_id, name, tip)])
        elif tip != old[name]:
            db.run("UPDATE axon_branches SET tip = ? WHERE thread_id = ? AND name = ?", tip, thread_id, name)


def find_project(db: Db, locator: str) -> str | None:
    rows = db.all("SELECT id FROM axon_projects WHERE locator = ?", locator)
    return rows[0][0] if rows else None


def project_id(db: Db, project: Json) -> str:
    """The id of a project given as {locator, name, folder}, which is added if it is new."""
    if not (found := find_project(db, project["locator"])):
        db.insert(
            "axon_projects", [(found := new_id(), project["locator"], project["name"], project["folder"])]
        )
    return found


def find_thread(db: Db, project: str | None, name: str) -> str | None:
    rows = db.all(
        "SELECT id FROM axon_threads WHERE project_id = ? AND name = ? AND NOT deleted", project, name
    )
    return rows[0][0] if rows else None


def free_name(db: Db, project: str, name: str, taken: Collection[str] = ()) -> str:
    """Return `name`, with a number if a thread has it or it is in `taken`."""
    names = (name if n == 1 else f"{name}-{n}" for n in count(1))
    return next(name for name in names if name not in taken and not find_thread(db, project, name))


def add_thread(db: Db, project: str, name: str, meta: Json | None = None) -> str:
    """The id of a new thread, whose name must be free."""
    thread_id, seq, time = new_id(), next_seq(db), stamp(now())
    db.insert(
        "axon_threads",
        [(thread_id, project, name, json.dumps(meta or {}), time, time, False, seq, seq, 0, 0, 0.0, 0)],
    )
    db.insert("axon_branches", [(thread_id, MAIN, None)])
    return thread_id


@operation("write")
def open_thread(db: Db, project: Json, name: str, meta: Json | None = None) -> str:
    found = project_id(db, project)
    return find_thread(db, found, name) or add_thread(db, found, name, meta)


@operation("read")
def find(db: Db, locator: str, name: str | None) -> list[str]:
    """The id and name of the thread with this name or id, or else of the project's latest thread."""
    project = find_project(db, locator)
    live = "SELECT id, name FROM axon_threads WHERE NOT deleted AND "
    if name is None:
        latest = "project_id = ? AND turns > 0 AND name <> ? ORDER BY updated_at DESC LIMIT 1"
        rows = db.all(live + latest, project, LIBRARY)
        if not rows:
            raise UsageError("This project has no threads yet. Ask something with %%axon or `axon ask`.")
    elif not (rows := db.all(live + "(project_id = ? AND name = ? OR id = ?)", project, name, name)):
        hint = suggest(name, (row[1] for row in db.all(live + "project_id = ?", project)))
        raise UsageError(f"This project has no thread {name!r}.{hint or ' `axon threads` lists them.'}")
    return list(rows[0])


@operation("read")
def listing(db: Db, locator: str | None) -> list[Json]:
    """The threads of a project, or of all, latest first. `cost` leaves out `unpriced` turns."""
    rows = db.all(
        "SELECT t.name, t.id, p.name, p.id, t.turns, t.cost, t.unpriced, t.created_at, t.updated_at,"
        " (SELECT count(*) FROM axon_branches b WHERE b.thread_id = t.id), t.meta"
        " FROM axon_threads t JOIN axon_projects p ON p.id = t.project_id"
        " WHERE NOT t.deleted AND t.turns > 0 AND p.locator = coalesce(?, p.locator)"
        " AND t.name <> ? ORDER BY t.updated_at DESC",
        *(locator, LIBRARY),
    )
    keys = "name id project project_id turns cost unpriced created updated branches"
    found = [json.loads(meta) | dict(zip(keys.split(), row, strict=True)) for *row, meta in rows]
    return [{key: value for key, value in thread.items() if key != "former"} for thread in found]


@operation("poll")
def changes(db: Db, thread_id: str, known: list[Any] | None, last_turn: str | None = None) -> Json | None:
    """Return what a client lacks, or None. It has seen the State `known`, and turns up to `last_turn`.

    After an erasure, or if the store is not the one that it read, it gets the `whole` thread again.
    """
    found = state(db, thread_id)
    seen = State(*known) if known else None
    if seen == found:
        return None
    nodes = None
    if seen and seen.erasures == found.erasures and seen.version < found.version:
        nodes = nodes_of(db, thread_id, seen.version)
        has_last = not last_turn or db.all("SELECT 1 FROM axon_turns WHERE id = ?", last_turn)
        if not has_last or seen.turns + len(nodes) != found.turns:
            nodes = None
    return {
        "whole": nodes is None,
        "nodes": (nodes_of(db, thread_id, found.first_seq) if found.turns else [])
        if nodes is None
        else nodes,
        "branches": branches_of(db, thread_id),
        "state": found,
    }


@operation("write")
def move(
    db: Db, thread_id: str, branch: str, tip: str | None, expected: list[str | None] | None
) -> str | None:
    """Point a branch at `tip`, unless its head is not among `expected`. Returns the name of the line left."""
    meta = state(db, thread_id).meta
    check_writer(meta, branch, by_session=False)
    tree = tree_of(db, thread_id)
    if expected is not None and tree.branches.get(branch) not in expected:
        return None
    before = dict(tree.branches)
    left = tree.move(branch, tip)
    save_branches(db, thread_id, before, tree.branches)
    save_meta(db, thread_id, meta, meta | {"former": tree.former})
    touch(db, thread_id)
    return left


@operation("write")
def fork(db: Db, thread_id: str, name: str, tip: str | None) -> None:
    """Name a turn, unless the name is in use."""
    state(db, thread_id)
    if not db.all("SELECT 1 FROM axon_branches WHERE thread_id = ? AND name = ?", thread_id, name):
        db.insert("axon_branches", [(thread_id, name, tip)])
        touch(db, thread_id)


@operation("write")
def rename_branch(db: Db, thread_id: str, old: str, new: str) -> None:
    state(db, thread_id)
    branches = branches_of(db, thread_id)
    if old == MAIN:
        raise UsageError("`main` is the selected line and keeps its name. Fork it to give it another.")
    if old not in branches and new not in branches:
        raise UsageError(f"This thread has no branch {old!r}.{suggest(old, branches)}")
    if old in branches and old != new:
        if branches.get(new, branches[old]) != branches[old]:  # a cell that runs again finds both names
            raise UsageError(f"This thread has a branch {new!r} already. Choose another name.")
        save_branches(
            db,
            thread_id,
            {name: branches[name] for name in (old, new) if name in branches},
            {new: branches[old]},
        )
        touch(db, thread_id)
