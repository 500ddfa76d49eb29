"""Committing and reading turns."""

import base64
import json
from collections import defaultdict
from typing import Any, Literal

from axon_nb.core.errors import StoreError
from axon_nb.core.tree import MAIN, Node
from axon_nb.core.turns import Json, now, stamp
from axon_nb.store.db import Db, operation
from axon_nb.store.ops import items, notebooks, threads

Landing = Literal["head", "beside", "aside"]
_USAGE = ("input_tokens", "output_tokens", "cached_tokens", "cost")
_PLAIN = ("id", "parent_id", "status", "request_hash", "recorded_id", "batch", "author", "model", "seconds")
_KEYS = (*_PLAIN, "position", "time")
_COLUMNS = ", ".join(("seq", "settings", "meta", *_USAGE, *_PLAIN, "pos", "created_at"))


def _dumps(data: Json) -> str:
    """Most are empty, and an import writes very many."""
    return json.dumps(data) if data else "{}"


def turn_row(
    seq: int, thread_id: str, turn: Json, *receipt: Any, origin: Json | None = None
) -> tuple[Any, ...]:
    """A row of axon_turns. `receipt` is committed_at, landed and head."""
    return (
        *(seq, turn["id"], thread_id, turn["parent_id"], turn["status"], turn["request_hash"]),
        *(turn["recorded_id"], turn["batch"], turn["position"]),
        *((origin["notebook"], origin["cell"]) if origin else (None, None)),
        *(turn["author"], turn["model"], _dumps(turn["settings"]), _dumps(turn["meta"])),
        *(turn["usage"][key] for key in _USAGE),
        *(turn["seconds"], turn["time"], *receipt),
    )


def entry_rows(seq: int, turn: Json) -> list[tuple[Any, ...]]:
    return [
        (seq, at, e["id"], e["kind"], e["text"], e["author"], _dumps(e["data"]), e["time"])
        for at, e in enumerate(turn["entries"])
    ]


def select(db: Db, where: str, *params: Any) -> list[Json]:
    """Whole turns, in their JSON form, for a clause on axon_turns."""
    rows = db.all(f"SELECT {_COLUMNS} FROM axon_turns WHERE {where}", *params)
    if not rows:
        return []
    seqs = [row[0] for row in rows]
    entries = defaultdict(list)
    for seq, entry_id, kind, text, author, data, time in db.all(
        "SELECT seq, id, kind, text, author, data, created_at FROM axon_entries"
        " WHERE seq BETWEEN ? AND ? AND seq = ANY(?) ORDER BY seq, pos",
        *(min(seqs), max(seqs), seqs),
    ):
        entry = {"id": entry_id, "kind": kind, "text": text, "author": author, "time": time}
        entries[seq].append(entry | {"data": json.loads(data)})
    return [
        {
            **dict(zip(_KEYS, row[7:], strict=True)),
            "settings": json.loads(row[1]),
            "meta": json.loads(row[2]),
            "usage": dict(zip(_USAGE, row[3:7], strict=True)),
            "entries": entries[row[0]],
        }
        for row in rows
    ]


@operation("read")
def read(db: Db, thread_id: str, ids: list[str]) -> list[Json]:
    first = threads.state(db, thread_id).first_seq
    return select(db, "seq > ? AND thread_id = ? AND id = ANY(?)", first, thread_id, ids)


@operation("read")
def blob(db: Db, digest: str) -> str | None:
    """Stored bytes, in base64."""
    rows = db.all("SELECT bytes FROM axon_blobs WHERE hash = ?", digest)
    return base64.b64encode(rows[0][0]).decode() if rows else None


def save_blobs(db: Db, turn: Json, blobs: dict[str, str]) -> None:
    for digest, encoded in blobs.items():
        db.run(
            "INSERT INTO axon_blobs VALUES (?, ?) ON CONFLICT DO NOTHING", digest, base64.b64decode(encoded)
        )
    if used := {digest for entry in turn["entries"] for digest in entry["data"].get("blobs", ())}:
        db.insert("axon_blob_uses", [(digest, turn["id"]) for digest in used])


@operation("write")
def commit(
    db: Db,
    thread_id: str,
    turn: Json,
    branch: str = MAIN,
    seen: str | None = None,
    landing: Landing = "head",
    origin: Json | None = None,
    blobs: dict[str, str] | None = None,
) -> Json:
    """Store a turn, decide where it lands, and return {committed_at, landed, head, left}.

    With `landing="head"` the turn takes `branch` if that still points at its parent, or at the tip that
    the caller has `seen`. Otherwise, and with `beside`, it gets a branch of its own; with `aside`, none.
    `origin` is {notebook, label, cell, call}, and `blobs` is base64 by hash.
    """
    meta = threads.state(db, thread_id).meta
    if first := db.all(
        "SELECT thread_id, committed_at, landed, head FROM axon_turns WHERE id = ?", turn["id"]
    ):
        return _repeat(db, thread_id, turn, first[0])
    if landing == "head" and any(entry["kind"] != "artifact" for entry in turn["entries"]):
        threads.check_writer(meta, branch, bool(turn["meta"].get("session")))
    if "agent" not in meta and (agent := turn["settings"].get("agent")) and turn["status"] == "complete":
        db.run(
            "UPDATE axon_threads SET meta = ? WHERE id = ?", json.dumps(meta | {"agent": agent}), thread_id
        )
    seq, time = threads.next_seq(db), stamp(now())
    landed, head, left = _land(db, thread_id, turn, branch, seen, landing)
    db.insert("axon_turns", [turn_row(seq, thread_id, turn, time, landed, head, origin=origin)])
    if turn["entries"]:
        db.insert("axon_entries", entry_rows(seq, turn))
    save_blobs(db, turn, blobs or {})
    if any(entry["kind"] == "artifact" for entry in turn["entries"]):
        items.index(db, thread_id, seq)
    cost = 0.0 if turn["recorded_id"] else turn["usage"]["cost"]
    db.run(
        "UPDATE axon_threads SET version = ?, updated_at = ?, turns = turns + 1, cost = cost + ?,"
        " unpriced = unpriced + ? WHERE id = ?",
        *(seq, time, cost or 0.0, int(cost is None), thread_id),
    )
    if origin:
        notebooks.committed(db, seq, thread_id, origin, turn["recorded_id"])
    return {"committed_at": time, "landed": landed, "head": head, "left": left}


@operation("write")
def restore_rows(db: Db, thread_id: str, rows: list[Json], origin: Json, blobs: dict[str, str]) -> None:
    """Store many recorded rows of `map` at once. They are on no branch, and cost nothing here."""
    threads.state(db, thread_id)
    known = {row[0] for row in db.all("SELECT id FROM axon_turns WHERE id = ANY(?)", [r["id"] for r in rows])}
    if not (rows := [row for row in rows if row["id"] not in known]):
        return
    seqs = sorted(
        row[0] for row in db.all("SELECT nextval('axon_seq') FROM generate_series(1, ?)", len(rows))
    )
    numbered, time = list(zip(seqs, rows, strict=True)), stamp(now())
    db.insert(
        "axon_turns",
        [turn_row(seq, thread_id, row, time, None, None, origin=origin) for seq, row in numbered],
    )
    db.insert("axon_entries", [entry for seq, row in numbered for entry in entry_rows(seq, row)])
    for at, row in enumerate(rows):
        save_blobs(db, row, {} if at else blobs)
    items.index(db, thread_id, seqs[0])
    counts = "UPDATE axon_threads SET version = ?, updated_at = ?, turns = turns + ? WHERE id = ?"
    db.run(counts, seqs[-1], time, len(rows), thread_id)
    restored = [row["recorded_id"] for row in rows]
    db.run(
        "DELETE FROM axon_recordings WHERE notebook_id = ? AND turn_id = ANY(?)", origin["notebook"], restored
    )


def _repeat(db: Db, thread_id: str, turn: Json, first: tuple[Any, ...]) -> Json:
    stored = select(db, "id = ?", turn["id"])[0]
    # Two kernels that restore one recording give it one id, but each makes its own prompt entry.
    same = (
        stored == turn
        or stored["status"] == "redacted"
        or turn["recorded_id"] == (stored["recorded_id"] or "")
    )
    if first[0] != thread_id or not same:
        raise StoreError(
            f"Turn {turn['id']} is stored already, with other content. Give the new turn a new id."
        )
    return {"committed_at": first[1], "landed": first[2], "head": first[3], "left": None}


def _land(
    db: Db, thread_id: str, turn: Json, branch: str, seen: str | None, landing: Landing
) -> tuple[str | None, str | None, str | None]:
    """The branch that takes the turn, the head of `branch` afterwards, and the name of a line it left."""
    before: dict[str, str | None] = dict(
        db.all("SELECT name, tip FROM axon_branches WHERE thread_id = ? AND name = ?", thread_id, branch)
    )
    head = before.get(branch)
    if landing == "aside":
        return None, head, None
    if landing == "head" and (head == turn["parent_id"] or not before):
        threads.save_branches(db, thread_id, before, {branch: turn["id"]})
        return branch, turn["id"], None
    tree = threads.tree_of(db, thread_id)
    before = dict(tree.branches)
    tree.add(Node(turn["id"], turn["parent_id"]))
    if landing == "head" and head == seen:
        landed, left = branch, tree.move(branch, turn["id"])
    else:
        landed, left = tree.keep(branch, turn["id"]), None
    threads.save_branches(db, thread_id, before, tree.branches)
    return landed, tree.branches.get(branch), left
