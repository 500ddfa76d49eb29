"""Searching the whole store for literal text, ignoring case."""

import json
import re

from axon_nb.core.items import LIBRARY
from axon_nb.core.turns import Json
from axon_nb.store.db import Db, operation

SNIPPET = 240
_CONTEXT_BEFORE = 40
_THREADS = "axon_threads h JOIN axon_projects p ON p.id = h.project_id AND NOT h.deleted"


def matching(column: str, query: str) -> tuple[str, str]:
    """Return an SQL test for whether `column` contains `query`, ignoring case, and its one parameter.

    PostgreSQL's `lower` may know only ASCII, as its locale decides, so other queries use a pattern.
    """
    if query.isascii():
        return f"strpos(lower({column}), ?) > 0", query.lower()

    def cases(char: str) -> list[str]:
        return sorted({c for c in (char, char.lower(), char.upper(), char.upper().lower()) if len(c) == 1})

    pattern = "".join(f"[{''.join(cases(c))}]" if cases(c)[1:] else re.escape(c) for c in query)
    # The pattern is slow, so one character rules out most texts first. No case of it can be a quote.
    rare = cases(next(char for char in query if not char.isascii()))
    quick = " OR ".join(f"strpos({column}, '{char}') > 0" for char in rare)
    return f"CASE WHEN {quick} THEN {column} ~ ? ELSE false END", f"(?s).*{pattern}.*"


def snippet(text: str, query: str = "") -> str:
    """Return an excerpt of the text on one line, starting a little before the query."""
    found = re.search(re.escape(query), text, re.IGNORECASE)
    start = max(0, found.start() - _CONTEXT_BEFORE) if found else 0
    end = start + SNIPPET + len(query)
    return "…" * (start > 0) + " ".join(text[start:end].split()) + "…" * (end < len(text))


def hit(kind: str, project: str, locator: str, time: str | None, **facts: object) -> Json:
    """Build one search result.

    `kind` is `thread`, `agent`, `item` or a kind of entry. Only an entry has a `turn`.
    """
    blank = {"thread": None, "thread_id": None, "turn": None, "name": None, "version": None, "snippet": ""}
    return {"kind": kind, "project": project, "locator": locator, "time": time, **blank, **facts}


@operation("read")
def search(db: Db, query: str, limit: int, defined: list[Json]) -> list[Json]:
    """Return up to `limit` hits: threads, agents, items and then entries, each group latest first.

    The first three groups leave about half of the places to entries. `defined` are the caller's own hits
    among agents, which may have no thread yet.
    """
    named = [_threads(db, query, limit), _agents(db, query, defined)[:limit], _items(db, query, limit)]
    entries = _entries(db, query, limit)
    room = max(limit - len(entries), (limit + 1) // 2)
    while sum(map(len, named)) > room:
        max(reversed(named), key=len).pop()
    return [found for hits in (*named, entries) for found in hits][:limit]


def _threads(db: Db, query: str, limit: int) -> list[Json]:
    test, value = matching("h.name", query)
    rows = db.all(
        f"SELECT p.name, p.locator, h.updated_at, h.name, h.id FROM {_THREADS}"
        f" WHERE h.turns > 0 AND h.name <> ? AND {test} ORDER BY h.updated_at DESC LIMIT ?",
        *(LIBRARY, value, limit),
    )
    return [hit("thread", *row[:3], thread=row[3], thread_id=row[4], name=row[3]) for row in rows]


def _agents(db: Db, query: str, defined: list[Json]) -> list[Json]:
    in_json = json.dumps(query.lower())[1:-1] if query.isascii() else "\\u"  # as it would be in `meta`
    found: dict[tuple[str, str], Json] = {}
    for project, locator, time, meta in db.all(
        f"SELECT p.name, p.locator, h.updated_at, h.meta FROM {_THREADS} WHERE h.turns > 0"
        " AND strpos(h.meta, '\"agent\"') > 0 AND strpos(lower(h.meta), ?) > 0 ORDER BY h.updated_at DESC",
        in_json,
    ):
        if query.lower() in (name := str(json.loads(meta).get("agent", ""))).lower():
            found.setdefault((locator, name), hit("agent", project, locator, time, name=name))
    return [*found.values(), *(each for each in defined if (each["locator"], each["name"]) not in found)]


def _items(db: Db, query: str, limit: int) -> list[Json]:
    """Find the items whose latest version has the query in its name, description or text."""
    if not db.all("SELECT 1 FROM axon_items LIMIT 1"):
        return []
    (named, value), (said, _) = (matching(x, query) for x in ("(i.name || ' ' || i.description)", "e.text"))
    rows = db.all(
        "SELECT p.name, p.locator, i.created_at, h.name, h.id, i.name, i.version, i.kind, i.description,"
        f" e.text FROM {_THREADS} JOIN axon_items i ON i.thread_id = h.id AND i.latest"
        " JOIN axon_entries e ON e.seq = i.seq AND e.pos = i.pos AND e.kind = 'artifact'"
        f" WHERE {named} OR {said} ORDER BY i.seq DESC LIMIT ?",
        *(value, value, limit),
    )
    hits = []
    for *place, thread, thread_id, name, version, kind, description, text in rows:
        shown = snippet(text if query.lower() in text.lower() else description or text, query)
        facts = {"thread": thread, "thread_id": thread_id, "name": name, "version": version, "type": kind}
        hits.append(hit("item", place[0], place[1], place[2], snippet=shown, **facts))
    return hits


def _entries(db: Db, query: str, limit: int) -> list[Json]:
    test, value = matching("text", query)
    in_library = "SELECT seq FROM axon_items WHERE thread_id IN (SELECT id FROM axon_threads WHERE name = ?)"
    entries = db.all(
        f"SELECT seq, kind, text FROM axon_entries WHERE {test}"
        f" AND (kind <> 'artifact' OR seq NOT IN ({in_library})) ORDER BY seq DESC, pos LIMIT ?",
        *(value, LIBRARY, limit),
    )
    if not entries:
        return []
    rows = db.all(
        "SELECT t.seq, p.name, p.locator, t.created_at, h.name, h.id, coalesce(t.recorded_id, t.id)"
        f" FROM {_THREADS} JOIN axon_turns t ON t.thread_id = h.id"
        " WHERE t.seq BETWEEN ? AND ? AND t.seq = ANY(?)",
        *(entries[-1][0], entries[0][0], [entry[0] for entry in entries]),
    )
    turns = {row[0]: hit("", *row[1:4], thread=row[4], thread_id=row[5], turn=row[6]) for row in rows}
    return [turns[seq] | {"kind": kind, "snippet": snippet(text, query)} for seq, kind, text in entries]
