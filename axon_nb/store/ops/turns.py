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
from axon_nb.store.rows import blobs_of, entry_rows, node_of, totals, turn_row

Landing = Literal["head", "beside", "aside"]
_RECEIPT = ("committed_at", "landed", "head", "left")
_USAGE = ("input_tokens", "output_tokens", "cached_tokens", "cost")
_PLAIN = ("id", "parent_id", "status", "request_hash", "recorded_id", "batch", "author", "model", "seconds")
_KEYS = (*_PLAIN, "position", "time")
_COLUMNS = ", ".join(("seq", "settings", "meta", *_USAGE, *_PLAIN, "pos", "created_at"))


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


def save_blobs(db: Db, blobs: dict[str, str], uses: dict[str, list[str]]) -> None:
    """`blobs` is base64 by hash, and `uses` lists hashes by turn."""
    for digest, encoded in blobs.items():
        db.run(
            "INSERT INTO axon_blobs VALUES (?, ?) ON CONFLICT DO NOTHING", digest, base64.b64decode(encoded)
        )
    db.insert("axon_blob_uses", [(digest, turn) for turn, used in uses.items() for digest in set(used)])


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
    Unless it is a repeat, the result also has the thread's `changes` `since` the version before.
    """
    before = threads.state(db, thread_id)
    if first := db.all("SELECT committed_at, landed, head, NULL FROM axon_turns WHERE id = ?", turn["id"]):
        _check_repeat(db, thread_id, turn)
        return dict(zip(_RECEIPT, first[0], strict=True))
    meta, kinds = before.meta, {entry["kind"] for entry in turn["entries"]}
    if landing == "head" and kinds - {"artifact"}:
        threads.check_writer(meta, branch, bool(turn["meta"].get("session")))
    if "agent" not in meta and (agent := turn["settings"].get("agent")) and turn["status"] == "complete":
        meta = meta | {"agent": agent}
        db.run("UPDATE axon_threads SET meta = ? WHERE id = ?", json.dumps(meta), thread_id)
    seq, time = threads.next_seq(db), stamp(now())
    branches, landed, left = _land(db, thread_id, turn, branch, seen, landing)
    head = branches.get(branch)
    row = turn_row(seq, thread_id, turn, time, landed, head, origin)
    db.insert("axon_turns", [row])
    db.insert("axon_entries", entry_rows(seq, turn))
    save_blobs(db, blobs or {}, {turn["id"]: blobs_of(turn)})
    if "artifact" in kinds:
        items.index(db, thread_id, seq)
    threads.grow(db, thread_id, seq, time, totals([row]))
    if origin:
        notebooks.committed(db, seq, thread_id, origin, turn["recorded_id"])
    after = before._replace(version=seq, meta=meta)
    changes = {"nodes": [node_of(row)], "branches": branches, **after._asdict()}
    return dict(zip(_RECEIPT, (time, landed, head, left), strict=True), since=before.version, changes=changes)


@operation("write")
def restore_rows(db: Db, thread_id: str, turns: list[Json], origin: Json, blobs: dict[str, str]) -> None:
    """Store many recorded rows of `map` at once. They are on no branch."""
    threads.state(db, thread_id)
    stored = db.all("SELECT id FROM axon_turns WHERE id = ANY(?)", [turn["id"] for turn in turns])
    known = {turn_id for (turn_id,) in stored}
    if not (turns := [turn for turn in turns if turn["id"] not in known]):
        return
    seqs, time = threads.next_seqs(db, len(turns)), stamp(now())
    numbered = list(zip(seqs, turns, strict=True))
    rows = [turn_row(seq, thread_id, turn, time, origin=origin) for seq, turn in numbered]
    db.insert("axon_turns", rows)
    db.insert("axon_entries", [entry for seq, turn in numbered for entry in entry_rows(seq, turn)])
    save_blobs(db, blobs, {turn["id"]: blobs_of(turn) for turn in turns})
    items.index(db, thread_id, seqs[0])
    threads.grow(db, thread_id, seqs[-1], time, totals(rows))
    db.run(
        "DELETE FROM axon_recordings WHERE notebook_id = ? AND turn_id = ANY(?)",
        origin["notebook"],
        [turn["recorded_id"] for turn in turns],
    )


def _check_repeat(db: Db, thread_id: str, turn: Json) -> None:
    stored = select(db, "id = ? AND thread_id = ?", turn["id"], thread_id)
    # Two kernels that restore one recording give it one id, but each makes its own prompt entry.
    if not any(
        same == turn or same["status"] == "redacted" or turn["recorded_id"] == (same["recorded_id"] or "")
        for same in stored
    ):
        raise StoreError(
            f"Turn {turn['id']} is stored already, with other content. Give the new turn a new id."
        )


def _land(
    db: Db, thread_id: str, turn: Json, branch: str, seen: str | None, landing: Landing
) -> tuple[dict[str, str | None], str | None, str | None]:
    """The branches afterwards, the one that takes the turn, and the name of a line that it left."""
    before = threads.branches_of(db, thread_id)
    if landing == "aside":
        return before, None, None
    landed, left = branch, None
    if landing == "head" and before.get(branch, turn["parent_id"]) == turn["parent_id"]:
        after = before | {branch: turn["id"]}
    else:
        tree = threads.tree_of(db, thread_id)
        tree.add(Node(turn["id"], turn["parent_id"]))
        if landing == "head" and before[branch] == seen:
            left = tree.move(branch, turn["id"])
        else:
            landed = tree.keep(branch, turn["id"])
        after = tree.branches
    threads.save_branches(db, thread_id, before, after)
    return after, landed, left
