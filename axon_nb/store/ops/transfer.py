"""Moving whole threads in and out of a store.

A thread travels as a parcel: {id, name, meta, created, updated, deleted, branches, turns, entries, blobs,
uses}. Its first turn may follow a stored one, its `base`.
`turns` are rows of axon_turns, parents first, and `entries` has the rows of each. `blobs` is base64 by
hash, and `uses` lists the hashes by turn.
"""

import json
from collections import Counter, defaultdict
from typing import Any

from axon_nb.core.hashing import MARK, digest
from axon_nb.core.items import LIBRARY
from axon_nb.core.tree import MAX_NAME, Node, Tree, kept_from
from axon_nb.core.turns import Json
from axon_nb.store.db import Db, operation
from axon_nb.store.ops import items, threads, transfer_items, turns
from axon_nb.store.rows import ENTRY, TURN, Totals, node_of, public_id, totals

PROMPT_MARK = 8
"""Turns from other tools that answer one prompt have ids that end in the same digits, this many."""

DELETED = "threads that were deleted here (--restore brings them back)"
REDACTED = "turns that were redacted here"
LINGERING = "erasures that the source has and this store lacks (redact or delete here too)"
UNTRUSTED = "libraries, whose memories, skills and instructions would enter your requests (--trust adds them)"
SUFFIXED = "Names that were taken, and so have a suffix"
CONFINED = "Items made private to their thread, being global or of a name that you use"
OVERTAKEN = "Library items that were here too, and now have the source's version as their latest"


def derived(scope: str, source: str) -> str:
    return digest([scope, source])[:24]


def among(db: Db, select: str, values: list[str], *params: Any) -> list[tuple[Any, ...]]:
    return db.all(f"{select} = ANY(?)", *params, values) if values else []


def _homes(db: Db, project: str, ids: list[str]) -> dict[str, tuple[str, bool, bool]]:
    """For each thread: its id in this project, whether it is here, and whether it was deleted here.

    An id that is taken leads to one derived from it, so a repeat arrives at the same thread.
    """
    homes, trying = {}, {source: (source, False) for source in ids}
    while trying:
        select = "SELECT id, project_id, deleted FROM axon_threads WHERE id"
        taken = {row[0]: row[1:] for row in among(db, select, [at for at, _ in trying.values()])}
        further = {}
        for source, (at, deleted) in trying.items():
            if at not in taken or taken[at] == (project, False):
                homes[source] = at, at in taken, deleted
            else:
                further[source] = derived(project, at), deleted or taken[at][0] == project
        trying = further
    return homes


class _Load:
    """One batch. What it must know is read at the start, and what it adds is written at the end."""

    def __init__(
        self, db: Db, project: str, author: str, parcels: list[Json], restore: bool, trust: bool
    ) -> None:
        self.db, self.project, self.restore, self.trust = db, project, restore, trust
        self.notices: Counter[str] = Counter()
        self.library = threads.find_thread(db, project, LIBRARY)
        for parcel in parcels:
            if self.library and trust and parcel["name"] == LIBRARY and not parcel["deleted"]:
                self.notices[OVERTAKEN] += transfer_items.join(db, parcel, self.library)
        self.homes = _homes(db, project, [parcel["id"] for parcel in parcels])
        self.trees = {at: Tree() for at, here, _ in self.homes.values() if here}
        select = f"SELECT thread_id, {threads.NODE}, seq FROM axon_turns WHERE thread_id"
        for at, *node, _ in sorted(among(db, select, list(self.trees)), key=lambda row: row[-1]):
            self.trees[at].add(Node(*node))
        select = "SELECT thread_id, name, tip FROM axon_branches WHERE thread_id"
        for at, name, tip in among(db, select, list(self.trees)):
            self.trees[at].branches[name] = tip
        rows = [row for parcel in parcels for row in parcel["turns"]]
        ids = [row[TURN.ID] for row in rows]
        self.taken = {row[0] for row in among(db, "SELECT id FROM axon_turns WHERE id", ids)}
        self.erased = self._erased(author, [public_id(row) for row in rows])
        names = [name for parcel in parcels for name in _names(parcel, self.homes[parcel["id"]][0])]
        select = "SELECT name FROM axon_threads WHERE project_id = ? AND NOT deleted AND name"
        self.names = {row[0] for row in among(db, select, names, project)}
        self.first, *self.seqs = threads.next_seqs(db, len(rows) + 2)
        self.version = self.seqs.pop()
        self.seqs.reverse()
        self.rows: dict[str, list[Any]] = defaultdict(list)
        self.skipped: Counter[str] = Counter()
        self.renamed: dict[str, str | None] = {}
        self.done: list[tuple[str, bool, int]] = []

    def _erased(self, author: str, ids: list[str]) -> set[str]:
        if not self.db.all("SELECT 1 FROM axon_erased LIMIT 1"):
            return set()
        select = "SELECT turn_id FROM axon_erased WHERE author = ? AND turn_id"
        erased = [row[0] for row in among(self.db, select, ids, author)]
        if self.restore:
            public = "coalesce(recorded_id, id)"
            select = f"SELECT {public} FROM axon_turns WHERE status = 'redacted' AND {public}"
            return {row[0] for row in among(self.db, select, erased)}
        return set(erased)

    def add(self, parcel: Json) -> None:
        at, here, deleted = self.homes[parcel["id"]]
        said = [public_id(row) for row in parcel["turns"] if row[TURN.STATUS] == "complete"]
        gone = deleted or (bool(said) and self.erased.issuperset(said))
        if not self.trust if parcel["name"] == LIBRARY else at == self.library:
            self.skipped[UNTRUSTED] += 1
        elif here if parcel["deleted"] else gone and not here and not self.restore:
            self.skipped[LINGERING if here else DELETED] += 1
            self.renamed[parcel["id"]] = None
        elif parcel["deleted"] and deleted:
            self.renamed[parcel["id"]] = None
        else:
            local, added = self._turns(parcel, at, self.trees.get(at))
            branches = {name: local[tip] for name, tip in parcel["branches"].items()}
            if not here:
                self._create(at, parcel, branches, totals(added))
            else:
                self._merge(at, branches, set(local.values()), {row[TURN.ID] for row in added})
                if added:
                    threads.grow(self.db, at, threads.next_seq(self.db), parcel["updated"], totals(added))
            self.renamed |= {old: new for old, new in (*local.items(), (parcel["id"], at)) if old != new}
            if not parcel["deleted"]:
                self.done.append((at, not here, len(added)))

    def _turns(self, parcel: Json, at: str, tree: Tree | None) -> tuple[dict[Any, Any], list[Any]]:
        """Each turn's id in this store, and the rows that are new."""
        nodes = tree.nodes if tree else {}
        known = {(n.parent_id, n.recorded_id or n.id, n.status == "placeholder"): n for n in nodes.values()}
        silenced = {(p, i[-PROMPT_MARK:]) for (p, i, _), n in known.items() if n.status == "redacted"}
        local: dict[Any, Any] = {None: None, parcel.get("base"): parcel.get("base")}
        added = []
        for row, entries in zip(parcel["turns"], parcel["entries"], strict=True):
            source, public, parent = row[TURN.ID], public_id(row), local[row[TURN.PARENT]]
            if node := nodes.get(source) or known.get((parent, public, row[TURN.STATUS] == "placeholder")):
                local[source] = node.id
                if (node.status == "redacted") != (row[TURN.STATUS] == "redacted"):
                    self.skipped[REDACTED if node.status == "redacted" else LINGERING] += 1
                continue
            if source in self.taken:
                row[TURN.ID], row[TURN.RECORDED] = derived(at, source), public
            if entries and (public in self.erased or (parent, public[-PROMPT_MARK:]) in silenced):
                row[TURN.STATUS], row[TURN.SETTINGS], row[TURN.META], entries = "redacted", "{}", "{}", []
                row[TURN.REQUEST] = row[TURN.REQUEST] and row[TURN.REQUEST][:MARK]
                self.skipped[REDACTED] += 1
            local[source] = row[TURN.ID]
            self.taken.add(row[TURN.ID])
            row[TURN.SEQ], row[TURN.THREAD] = self.seqs.pop(), at
            row[TURN.PARENT], row[TURN.HEAD] = parent, local.get(row[TURN.HEAD])
            for entry in entries:
                entry[ENTRY.SEQ] = row[TURN.SEQ]
            self.rows["axon_entries"] += entries
            added.append(row)
            if tree:
                tree.add(node_of(row))
            if parcel["blobs"] and entries:
                self._blobs(row[TURN.ID], parcel["blobs"], parcel["uses"].get(source, ()))
        self.rows["axon_turns"] += added
        return local, added

    def _blobs(self, turn_id: str, blobs: dict[str, str | None], used: list[str]) -> None:
        unsaved = {name: encoded for name in used if (encoded := blobs.get(name)) is not None}
        turns.save_blobs(self.db, unsaved, {turn_id: used})
        blobs |= dict.fromkeys(unsaved)

    def _create(self, at: str, parcel: Json, branches: Json, added: Totals) -> None:
        name = parcel["name"]
        if not parcel["deleted"]:
            self.names.add(name := next((n for n in _names(parcel, at) if n not in self.names), at))
            self.notices[SUFFIXED] += name != parcel["name"]
        facts = (parcel[key] for key in ("meta", "created", "updated", "deleted"))
        self.rows["axon_threads"].append(
            (at, self.project, name, *facts, self.first, self.version, 0, *added)
        )
        self.rows["axon_branches"] += [(at, *branch) for branch in branches.items()]

    def _merge(self, at: str, branches: Json, theirs: set[str | None], new: set[str]) -> None:
        """A branch follows the source to a new turn, unless it has gone its own way here."""
        tree = self.trees[at]
        before = dict(tree.branches)
        for name, tip in branches.items():
            if kept_from(name):
                continue
            if name not in before:
                tree.branches[name] = tip
            elif tip in new and (before[name] in theirs or self._is_answered(tree, before[name], tip)):
                tree.move(name, tip)
        for name, tip in branches.items():
            if tip in new and tip not in tree.branches.values():
                base = (kept_from(name) or (name,))[0]
                line = set(tree.upwards(tip))
                if grown := [kept for kept in tree.kept(base) if tree.branches[kept] in line]:
                    tree.branches[grown[0]] = tip
                elif name not in tree.branches:
                    tree.branches[name] = tip
                else:
                    tree.keep(base, tip)
        if tree.branches != before:
            threads.save_branches(self.db, at, before, tree.branches)
            threads.touch(self.db, at)

    def _is_answered(self, tree: Tree, old: str | None, tip: str) -> bool:
        """Whether `old` is a bare prompt that has its answer on the line of `tip`."""
        marks = {(tree.public_id(turn) or "")[-PROMPT_MARK:] for turn in tree.upwards(tip)}
        if (tree.public_id(old) or "")[-PROMPT_MARK:] not in marks:
            return False
        return all(entry["kind"] == "user" for entry in turns.select(self.db, "id = ?", old)[0]["entries"])


def _names(parcel: Json, thread_id: str) -> tuple[str, str]:
    return parcel["name"], f"{parcel['name'][: MAX_NAME - 7]}-{thread_id[:6]}"


@operation("write")
def load(db: Db, project: Json, author: str, parcels: list[Json], restore: bool, trust: bool) -> Json:
    """Add what the project lacks of these threads, which must be distinct.

    Without `trust`, nothing in them can enter a request on another thread unless it is asked for by name.
    Returns {threads, skipped, notices, renamed}: each thread's id, whether it is new and the turns that it
    gained; two sets of counts by reason; and the ids that differ here, with None for a thread left out.
    """
    batch = _Load(db, threads.project_id(db, project), author, parcels, restore, trust)
    for parcel in parcels:
        batch.add(parcel)
    if not trust:
        batch.notices[CONFINED] += len(
            transfer_items.confine(db, batch.rows["axon_entries"], project["locator"], author)
        )
    for table, rows in batch.rows.items():
        db.insert(table, rows)
    made = {entry[ENTRY.SEQ] for entry in batch.rows["axon_entries"] if entry[ENTRY.KIND] == "artifact"}
    for thread_id in {row[TURN.THREAD] for row in batch.rows["axon_turns"] if row[TURN.SEQ] in made}:
        items.index(db, thread_id, batch.first)
    return {
        "threads": batch.done,
        "skipped": batch.skipped,
        "notices": batch.notices,
        "renamed": batch.renamed,
    }


@operation("read")
def dump(db: Db, ids: list[str]) -> list[Json]:
    """These threads as parcels."""
    keys = ("id", "name", "meta", "created", "updated", "deleted")
    select = "SELECT id, name, meta, created_at, updated_at, deleted FROM axon_threads WHERE id"
    parcels: dict[str, Json] = {
        row[0]: dict(zip(keys, row, strict=True), branches={}, turns=[], entries=[], blobs={}, uses={})
        for row in among(db, select, ids)
    }
    for at, name, tip in among(db, "SELECT thread_id, name, tip FROM axon_branches WHERE thread_id", ids):
        parcels[at]["branches"][name] = tip
    mine = "FROM axon_turns WHERE thread_id = ANY(?)"
    entries = defaultdict(list)
    for row in db.all(f"SELECT * FROM axon_entries WHERE seq IN (SELECT seq {mine}) ORDER BY seq, pos", ids):
        entries[row[ENTRY.SEQ]].append(row)
    for row in db.all(f"SELECT * {mine} ORDER BY seq", ids):
        parcels[row[TURN.THREAD]]["turns"].append(row)
        parcels[row[TURN.THREAD]]["entries"].append(entries[row[TURN.SEQ]])
    select = "SELECT thread_id, id, hash FROM axon_blob_uses JOIN axon_turns ON id = turn_id WHERE thread_id"
    for at, turn_id, name in among(db, select, ids):
        parcels[at]["uses"].setdefault(turn_id, []).append(name)
        if name not in parcels[at]["blobs"]:
            parcels[at]["blobs"][name] = turns.blob(db, name)
    return [parcels[at] for at in ids]


@operation("read")
def facts(db: Db, thread_id: str) -> Json:
    threads.state(db, thread_id)
    select = "SELECT name, meta, created_at, updated_at FROM axon_threads WHERE id = ?"
    [(name, meta, created, updated)] = db.all(select, thread_id)
    return {"id": thread_id, "name": name, "meta": json.loads(meta), "created": created, "updated": updated}
