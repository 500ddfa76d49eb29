"""The index of items. Their content is in turns; this finds it without reading them."""

import json
from typing import Any

from axon_nb.core import items
from axon_nb.core.errors import UsageError
from axon_nb.core.turns import Json
from axon_nb.store.db import Db, operation
from axon_nb.store.ops import threads

_OWN = (
    "seq, pos, turn_id, thread_id, name, kind, version, scope, state, agent, description, author, created_at"
)
_KEYS = (*_OWN.split(", "), "thread", "project_id")
_SELECT = (
    f"SELECT i.*, t.name, t.project_id FROM (SELECT {_OWN} FROM axon_items WHERE {{}}) i"
    " JOIN axon_threads t ON t.id = i.thread_id ORDER BY i.seq DESC, i.pos DESC"
)
# A global item is its author's own, since a shared store has many.
_VISIBLE = (
    "(project_id = (SELECT id FROM axon_projects WHERE locator = ?) OR scope = 'global' AND author = ?)"
)


def _rows(db: Db, where: str, *params: Any) -> list[Json]:
    return [dict(zip(_KEYS, row, strict=True)) for row in db.all(_SELECT.format(where), *params)]


def index(db: Db, thread_id: str, since: int) -> None:
    """Bring the index up to date with a thread's turns from `since` on."""
    project, thread = db.all("SELECT project_id, name FROM axon_threads WHERE id = ?", thread_id)[0]
    found = db.all(
        "SELECT e.seq, e.pos, t.id, t.author, t.meta, e.data, e.created_at"
        " FROM axon_entries e JOIN axon_turns t USING (seq) WHERE e.seq >= ? AND t.seq >= ?"
        " AND e.kind = 'artifact' AND t.thread_id = ?"
        " AND t.status = 'complete' ORDER BY e.seq, e.pos",
        *(since, since, thread_id),
    )
    earlier = (
        "SELECT name, author FROM axon_items WHERE thread_id = ? AND seq < ? AND latest AND scope = 'global'"
    )
    owners, rows, names = dict(db.all(earlier, thread_id, since)), [], set()
    kinds = items.KINDS if thread == items.LIBRARY else items.ARTIFACTS
    for seq, pos, turn_id, author, meta, stored, time in found:
        data = json.loads(stored)
        if not items.describes_version(data) or data["type"] not in kinds:
            continue
        name, scope = data["name"], str(data.get("scope", "project"))
        if scope == "global":  # it stays with whoever made it so, though others edit it
            author = owners.setdefault(name, author)
        else:
            owners.pop(name, None)
        origin = data.get("origin") or json.loads(meta).get("origin")
        place = seq, pos, turn_id, thread_id, project
        about = name, data["type"], int(data["version"]), scope
        facts = (str(data.get(key) or "") for key in ("state", "agent", "description"))
        rows.append((*place, *about, *facts, author, origin and str(origin), time, False))
        names.add(name)
    db.run("DELETE FROM axon_items WHERE seq >= ? AND thread_id = ?", since, thread_id)
    if rows:
        db.insert("axon_items", rows)
        mark_latest(db, thread_id, list(names))


def mark_latest(db: Db, thread_id: str, names: list[str]) -> None:
    place = "seq * 100000 + pos"
    db.run(
        f"UPDATE axon_items SET latest = {place} IN"
        f" (SELECT max({place}) FROM axon_items WHERE thread_id = ? AND name = ANY(?) GROUP BY name)"
        " WHERE thread_id = ? AND name = ANY(?)",
        *(thread_id, names, thread_id, names),
    )


@operation("read")
def page(
    db: Db, locator: str, author: str, kinds: list[str], query: str = "", limit: int = 50, offset: int = 0
) -> list[Json]:
    """The latest version of each item, newest first. `query` is sought in its name, description and text."""
    where, params = (
        f"latest AND {_VISIBLE} AND kind IN ({', '.join('?' * len(kinds))})",
        [locator, author, *kinds],
    )
    if query:
        where += (
            " AND (strpos(lower(name || ' ' || description), lower(?)) > 0 OR seq * 100000 + pos IN"
            " (SELECT seq * 100000 + pos FROM axon_entries"
            " WHERE kind = 'artifact' AND strpos(lower(text), lower(?)) > 0))"
        )
        params += [query, query]
    return _rows(db, f"{where} ORDER BY seq DESC, pos DESC LIMIT ? OFFSET ?", *params, limit, offset)


@operation("read")
def previews(db: Db, length: int, *asked: Any) -> list[Json]:
    """The rows of `page`, each with its entry's `data` and the first `length` characters of its `text`."""
    rows = page(db, *asked)
    if not rows:
        return []
    places = [row["seq"] * 100000 + row["pos"] for row in rows]
    found = db.all(
        "SELECT seq, pos, left(text, ?), data FROM axon_entries"
        " WHERE seq BETWEEN ? AND ? AND kind = 'artifact' AND seq * 100000 + pos = ANY(?)",
        *(length, rows[-1]["seq"], rows[0]["seq"], places),
    )
    entries = {(seq, pos): {"text": text, "data": json.loads(data)} for seq, pos, text, data in found}
    return [row | entries[row["seq"], row["pos"]] for row in rows]


@operation("read")
def named(db: Db, locator: str, author: str, names: list[str]) -> Json:
    """What these names could mean: {items, threads}."""
    project = threads.find_project(db, locator)
    live = "SELECT name, id FROM axon_threads WHERE project_id = ? AND turns > 0 AND name = ANY(?)"
    found = _rows(db, f"latest AND {_VISIBLE} AND name = ANY(?)", locator, author, names)
    return {
        "items": [row | {"near": row["project_id"] == project} for row in found],
        "threads": dict(db.all(live, project, names)),
    }


@operation("read")
def versions(db: Db, thread_id: str, name: str | None) -> list[Json]:
    """Of one item or of all, on every branch, oldest first."""
    return _rows(db, "thread_id = ? AND name = coalesce(?, name)", thread_id, name)[::-1]


@operation("poll")
def standing(db: Db, locator: str, author: str) -> list[Json]:
    """What may go into any request: the project's brief, and the approved memories and skills."""
    wanted = "(kind = 'project' OR kind IN ('memory', 'skill') AND state IN ('approved', 'important'))"
    if not db.all(f"SELECT 1 FROM axon_items WHERE latest AND {wanted} LIMIT 1"):
        return []
    rows, project = (
        _rows(db, f"latest AND {wanted} AND {_VISIBLE}", locator, author),
        threads.find_project(db, locator),
    )
    return [row | {"near": row["project_id"] == project} for row in rows]


@operation("write")
def relink(db: Db, old: str, project: Json) -> list[str]:
    """Give a project its new folder. Returns the threads begun there meanwhile that had to be renamed."""
    moved, here = threads.find_project(db, old), threads.find_project(db, project["locator"])
    if moved is None:
        raise UsageError(
            "No project was in that folder. `axon sql 'SELECT * FROM projects'` lists the folders."
        )
    renamed = []
    if here not in (None, moved):
        db.run("UPDATE axon_threads SET deleted = true WHERE project_id = ? AND turns = 0", here)
        for thread_id, name in db.all(
            "SELECT id, name FROM axon_threads WHERE project_id = ? AND NOT deleted", here
        ):
            free = threads.free_name(db, moved, name)
            db.run("UPDATE axon_threads SET project_id = ?, name = ? WHERE id = ?", moved, free, thread_id)
            if free != name:
                renamed.append(free)
        db.run(
            "UPDATE axon_notebooks SET path = NULL WHERE project_id = ?"
            " AND path IN (SELECT path FROM axon_notebooks WHERE project_id = ?)",
            here,
            moved,
        )
        for table in ("axon_threads", "axon_notebooks", "axon_items"):
            db.run(f"UPDATE {table} SET project_id = ? WHERE project_id = ?", moved, here)
        db.run("DELETE FROM axon_projects WHERE id = ?", here)
    db.run(
        "UPDATE axon_projects SET locator = ?, name = ?, folder = ? WHERE id = ?",
        project["locator"],
        project["name"],
        project["folder"],
        moved,
    )
    return renamed
