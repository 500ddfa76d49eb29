"""Finding literal text, in any case."""

import re

from axon_nb.core.turns import Json
from axon_nb.store.db import Db, operation

SNIPPET = 240
_LEAD = 40


def matching(column: str, query: str) -> tuple[str, str]:
    """A test for SQL, and its parameter. PostgreSQL's `lower` may know only ASCII, as its locale decides."""
    if query.isascii():
        return f"strpos(lower({column}), ?) > 0", query.lower()

    def either(char: str) -> str:
        cases = {case for case in (char, char.lower(), char.upper(), char.upper().lower()) if len(case) == 1}
        return f"[{''.join(sorted(cases))}]" if len(cases) > 1 else re.escape(char)

    return f"{column} ~ ?", f"(?s).*{''.join(map(either, query))}.*"


def snippet(text: str, query: str = "") -> str:
    """One line of the text, from a little before the query."""
    found = re.search(re.escape(query), text, re.IGNORECASE)
    start = max(0, found.start() - _LEAD) if found else 0
    end = start + SNIPPET + len(query)
    return "…" * (start > 0) + " ".join(text[start:end].split()) + "…" * (end < len(text))


@operation("read")
def search(db: Db, query: str, limit: int) -> list[Json]:
    """Threads whose name has the query, then entries that have it, each latest first."""
    place = "p.name, h.name, h.id"
    keys = ("project", "thread", "thread_id", "turn", "kind", "time", "snippet")
    test, value = matching("h.name", query)
    hits = db.all(
        f"SELECT {place}, NULL, 'thread', h.updated_at, h.name"
        " FROM axon_threads h JOIN axon_projects p ON p.id = h.project_id"
        f" WHERE NOT h.deleted AND h.turns > 0 AND {test} ORDER BY h.updated_at DESC LIMIT ?",
        *(value, (limit + 1) // 2),
    )
    test, value = matching("text", query)
    entries = db.all(
        f"SELECT seq, kind, text FROM axon_entries WHERE {test} ORDER BY seq DESC, pos LIMIT ?",
        *(value, limit - len(hits)),
    )
    if entries:
        rows = db.all(
            f"SELECT t.seq, {place}, coalesce(t.recorded_id, t.id), t.created_at FROM axon_turns t"
            " JOIN axon_threads h ON h.id = t.thread_id JOIN axon_projects p ON p.id = h.project_id"
            " WHERE t.seq BETWEEN ? AND ? AND t.seq = ANY(?)",
            *(entries[-1][0], entries[0][0], [entry[0] for entry in entries]),
        )
        turns = {row[0]: row for row in rows}
        hits += [(*turns[seq][1:5], kind, turns[seq][5], snippet(text, query)) for seq, kind, text in entries]
    return [dict(zip(keys, hit, strict=True)) for hit in hits]
