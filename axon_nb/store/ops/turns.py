"""Committing and reading turns."""

import base64
import json
from collections import defaultdict
from typing import Any, Literal

from axon_nb.core.errors import StoreError
from axon_nb.core.tree import MAIN, Node, Tree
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
    """Store bytes. `blobs` is base64 by hash, and `uses` lists hashes by turn."""
    for digest, encoded in blobs.items():
        db.run(
            "INSERT INTO axon_blobs VALUES (?, ?) ON CONFLICT DO NOTHING", digest, base64.b64decode(encoded)
        )
    db.insert("axon_blob_uses", [(digest, turn) for turn, used in uses.items() for digest in set(used)])


@operation("write")
def commit(
    db: Db, thread_id: str, writes: list[Json], basis: Json | None = None, blobs: dict[str, str] | None = None
) -> Json:
    """Store turns, and return a receipt for each: {committed_at, landed, head, left}.

    A write has its `turn`, and may have a `branch`, the tip `seen` there, a `landing` and an `origin`.
    With the landing `head` the turn takes the branch, if that still points at its parent or at `seen`.
    Otherwise, and with `beside`, it gets a branch of its own; with `aside`, none. `origin` is
    {notebook, cell, record}. `basis` is as in `_check_basis`, and `blobs` is base64 by hash.
    The result also has the thread's State `before`, and its `changes` since.
    """
    before = threads.state(db, thread_id)
    stored = _check_parents(db, thread_id, [write["turn"] for write in writes])
    new = [write for write in writes if write["turn"]["id"] not in stored]
    receipts = {turn_id: dict(zip(_RECEIPT, (*row, None), strict=True)) for turn_id, row in stored.items()}
    changes = _add(db, thread_id, before, new, basis, blobs or {}, receipts) if new else None
    return {
        "receipts": [receipts[write["turn"]["id"]] for write in writes],
        "before": before,
        "changes": changes,
    }


def _add(
    db: Db,
    thread_id: str,
    before: threads.State,
    writes: list[Json],
    basis: Json | None,
    blobs: dict[str, str],
    receipts: dict[str, Json],
) -> Json:
    turns: list[Json] = [write["turn"] for write in writes]
    if basis:
        _check_basis(db, thread_id, before, basis, turns)
    seqs = threads.next_seqs(db, len(turns)) if turns[1:] else [threads.next_seq(db)]
    time, branches, rows = stamp(now()), _Branches(db, thread_id, before.meta), []
    for seq, write, turn in zip(seqs, writes, turns, strict=True):
        branch = write.get("branch", MAIN)
        landed, left = branches.land(turn, branch, write.get("seen"), write.get("landing", "head"))
        head = branches.tips.get(branch)
        receipts[turn["id"]] = dict(zip(_RECEIPT, (time, landed, head, left), strict=True))
        rows.append(turn_row(seq, thread_id, turn, time, landed, head, write.get("origin")))
    db.insert("axon_turns", rows)
    db.insert(
        "axon_entries", [row for seq, turn in zip(seqs, turns, strict=True) for row in entry_rows(seq, turn)]
    )
    save_blobs(db, blobs, {turn["id"]: blobs_of(turn) for turn in turns})
    if any(entry["kind"] == "artifact" for turn in turns for entry in turn["entries"]):
        items.index(db, thread_id, seqs[0])
    meta = branches.save()
    threads.grow(db, thread_id, seqs[-1], time, totals(rows))
    records = notebooks.committed(db, thread_id, list(zip(seqs, writes, strict=True)))
    after = before._replace(
        version=seqs[-1], meta=meta, turns=before.turns + len(rows), updated=max(before.updated, time)
    )
    nodes = [node_of(row) for row in rows]
    return {"whole": False, "nodes": nodes, "branches": branches.tips, "state": after, "records": records}


def _check_parents(db: Db, thread_id: str, turns: list[Json]) -> dict[str, tuple[Any, ...]]:
    """Refuse turns whose parent is missing. Returns the receipts of those that are stored already."""
    ids = {turn["id"] for turn in turns}
    parents = {turn["parent_id"] for turn in turns} - {None, *ids}
    query = "SELECT id, committed_at, landed, head FROM axon_turns WHERE id = ?"
    if ids.union(parents) - {turns[0]["id"], turns[0]["parent_id"]}:
        rows = db.all(query.replace("= ?", "= ANY(?)"), [*ids, *parents])
    else:  # DuckDB uses its index only for this form
        rows = [row for turn_id in (*ids, *parents) for row in db.all(query, turn_id)]
    found = {row[0]: row[1:] for row in rows}
    if parents - found.keys():
        raise StoreError(
            "The store was replaced during this call, and lacks the turn that it follows. Run it again."
        )
    for turn in turns:
        if turn["id"] in found:
            _check_repeat(db, thread_id, turn)
    return {turn_id: found[turn_id] for turn_id in ids if turn_id in found}


def _check_basis(db: Db, thread_id: str, state: threads.State, basis: Json, turns: list[Json]) -> None:
    """Refuse turns that rest on something that was erased after it was read.

    `basis` has the thread's count of `erasures` and the turns that were `redacted` then, and the turns of the
    `items` that the request used.
    """
    erased = False
    if state.erasures != basis["erasures"]:
        tree, known = threads.tree_of(db, thread_id), set(basis["redacted"])
        parents = {turn["parent_id"] for turn in turns} & tree.nodes.keys()
        line = (tree.nodes[above] for parent in parents for above in tree.upwards(parent))
        erased = any(node.status == "redacted" and node.id not in known for node in line)
    if used := set(basis["items"]):
        query = "SELECT count(*) FROM axon_turns WHERE id = ANY(?) AND status <> 'redacted'"
        erased = erased or db.all(query, list(used))[0][0] < len(used)
    if erased:
        raise StoreError("Something that this call was sent has been erased meanwhile. Run it again.")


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


class _Branches:
    """A thread's branches and meta while turns land on them. The whole tree is read only if one must fork."""

    def __init__(self, db: Db, thread_id: str, meta: Json) -> None:
        self._db, self._thread_id, self._old_meta, self._meta = db, thread_id, meta, meta
        self._old = threads.branches_of(db, thread_id)
        self.tips = dict(self._old)
        self._tree: Tree | None = None
        self._new: list[Node] = []

    def land(
        self, turn: Json, branch: str, seen: str | None, landing: Landing
    ) -> tuple[str | None, str | None]:
        """Return the branch that takes the turn, and the name of a line that it left."""
        self._new.append(Node(turn["id"], turn["parent_id"]))
        if (agent := turn["settings"].get("agent")) and turn["status"] == "complete":
            self._meta = {"agent": agent} | self._meta  # its first, which says that it has one at all
        if landing == "aside":
            return None, None
        if landing == "head" and any(entry["kind"] != "artifact" for entry in turn["entries"]):
            threads.check_writer(self._meta, branch, bool(turn["meta"].get("session")))
        if landing == "head" and self.tips.get(branch, turn["parent_id"]) == turn["parent_id"]:
            self.tips[branch] = turn["id"]
            return branch, None
        tree = self._tree = self._tree or threads.tree_of(self._db, self._thread_id)
        tree.branches = self.tips
        for node in self._new:
            tree.add(node)
        if landing == "head" and self.tips[branch] == seen:
            return branch, tree.move(branch, turn["id"])
        return tree.keep(branch, turn["id"]), None

    def save(self) -> Json:
        """Write what has changed, and return the meta."""
        threads.save_branches(self._db, self._thread_id, self._old, self.tips)
        meta = self._meta | {"former": self._tree.former} if self._tree else self._meta
        return threads.save_meta(self._db, self._thread_id, self._old_meta, meta)
