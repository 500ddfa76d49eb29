"""Moving whole threads in and out of a store, for import and copy.

A thread travels as a packed thread, a JSON object: {id, name, meta, created, updated, deleted, branches,
turns, entries, blobs, uses}. `turns` are rows of axon_turns, parents first, and `entries` has the entry rows
of each turn. `blobs` is base64 by hash, and `uses` lists the hashes by turn. If it has a `base`, its first
turn follows that stored turn.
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

PROMPT_DIGITS = 8
"""Turns from other tools that answer one prompt have ids that end in the same digits, this many."""

# The reasons for leaving something out, and then the notices, as the user's report words them.
DELETED = "threads that were deleted here (--restore brings them back)"
REDACTED = "turns that were redacted here"
NOT_ERASED_HERE = "erasures that the source has and this store lacks (redact or delete here too)"
UNTRUSTED = "libraries, whose memories, skills and instructions would enter your requests (--trust adds them)"
SUFFIXED = "Names that were taken, and so have a suffix"
MADE_PRIVATE = "Items made private to their thread, being global or of a name that you use"
SUPERSEDED = "Library items that were here too, and now have the source's version as their latest"


def derived(scope: str, source: str) -> str:
    """Return a new id that depends only on `scope` and the id `source`."""
    return digest([scope, source])[:24]


def among(db: Db, select: str, values: list[str], *params: Any) -> list[tuple[Any, ...]]:
    """Run a query that ends in a column's name, for the rows where that column is one of `values`."""
    return db.all(f"{select} = ANY(?)", *params, values) if values else []


def _local_threads(db: Db, project: str, ids: list[str]) -> dict[str, tuple[str, bool, bool]]:
    """Map each incoming thread id to (its id in this project, whether it exists, whether it was deleted).

    An id that is taken leads to one derived from it, so loading a thread again finds the same copy.
    """
    local_threads, trying = {}, {source: (source, False) for source in ids}
    while trying:
        select = "SELECT id, project_id, deleted FROM axon_threads WHERE id"
        taken = {
            row[0]: row[1:] for row in among(db, select, [thread_id for thread_id, _ in trying.values()])
        }
        further = {}
        for source, (thread_id, deleted) in trying.items():
            if thread_id not in taken or taken[thread_id] == (project, False):
                local_threads[source] = thread_id, thread_id in taken, deleted
            else:
                further[source] = derived(project, thread_id), deleted or taken[thread_id][0] == project
        trying = further
    return local_threads


class _BatchLoader:
    """Adds one batch of packed threads to a project.

    It reads what it needs at the start, and gathers new rows in `rows` for the caller to insert.
    """

    def __init__(
        self, db: Db, project: str, author: str, packed_threads: list[Json], restore: bool, trust: bool
    ) -> None:
        self.db, self.project, self.restore, self.trust = db, project, restore, trust
        self.notices: Counter[str] = Counter()
        self.library = threads.find_thread(db, project, LIBRARY)
        for packed in packed_threads:
            if self.library and trust and packed["name"] == LIBRARY and not packed["deleted"]:
                self.notices[SUPERSEDED] += transfer_items.append_to_library(db, packed, self.library)
        self.local_threads = _local_threads(db, project, [packed["id"] for packed in packed_threads])
        self.trees = {thread_id: Tree() for thread_id, exists, _ in self.local_threads.values() if exists}
        select = f"SELECT thread_id, {threads.NODE}, seq FROM axon_turns WHERE thread_id"
        for thread_id, *node, _ in sorted(among(db, select, list(self.trees)), key=lambda row: row[-1]):
            self.trees[thread_id].add(Node(*node))
        select = "SELECT thread_id, name, tip FROM axon_branches WHERE thread_id"
        for thread_id, name, tip in among(db, select, list(self.trees)):
            self.trees[thread_id].branches[name] = tip
        rows = [row for packed in packed_threads for row in packed["turns"]]
        ids = [row[TURN.ID] for row in rows]
        self.taken = {row[0] for row in among(db, "SELECT id FROM axon_turns WHERE id", ids)}
        self.erased = self._find_erased(author, [public_id(row) for row in rows])
        names = [
            name
            for packed in packed_threads
            for name in _name_choices(packed, self.local_threads[packed["id"]][0])
        ]
        select = "SELECT name FROM axon_threads WHERE project_id = ? AND NOT deleted AND name"
        self.names = {row[0] for row in among(db, select, names, project)}
        self.first, *self.seqs = threads.next_seqs(db, len(rows) + 2)
        self.version = self.seqs.pop()
        self.seqs.reverse()
        self.rows: dict[str, list[Any]] = defaultdict(list)
        self.skipped: Counter[str] = Counter()
        self.renamed: dict[str, str | None] = {}
        self.done: list[tuple[str, bool, int]] = []

    def _find_erased(self, author: str, ids: list[str]) -> set[str]:
        """Return those of `ids` that the author erased here. With `restore`, only the redacted ones."""
        if not self.db.all("SELECT 1 FROM axon_erased LIMIT 1"):
            return set()
        select = "SELECT turn_id FROM axon_erased WHERE author = ? AND turn_id"
        erased = [row[0] for row in among(self.db, select, ids, author)]
        if self.restore:
            public = "coalesce(recorded_id, id)"
            select = f"SELECT {public} FROM axon_turns WHERE status = 'redacted' AND {public}"
            return {row[0] for row in among(self.db, select, erased)}
        return set(erased)

    def add(self, packed: Json) -> None:
        """Create one thread, merge it into its existing copy, or count it as skipped."""
        thread_id, exists, deleted = self.local_threads[packed["id"]]
        complete = [public_id(row) for row in packed["turns"] if row[TURN.STATUS] == "complete"]
        gone = deleted or (bool(complete) and self.erased.issuperset(complete))
        if not self.trust if packed["name"] == LIBRARY else thread_id == self.library:
            self.skipped[UNTRUSTED] += 1
        elif exists if packed["deleted"] else gone and not exists and not self.restore:
            self.skipped[NOT_ERASED_HERE if exists else DELETED] += 1
            self.renamed[packed["id"]] = None
        elif packed["deleted"] and deleted:
            self.renamed[packed["id"]] = None
        else:
            local, added = self._add_turns(packed, thread_id, self.trees.get(thread_id))
            branches = {name: local[tip] for name, tip in packed["branches"].items()}
            if not exists:
                self._create(thread_id, packed, branches, totals(added))
            else:
                self._merge(thread_id, branches, set(local.values()), {row[TURN.ID] for row in added})
                if added:
                    threads.grow(
                        self.db, thread_id, threads.next_seq(self.db), packed["updated"], totals(added)
                    )
            self.renamed |= {
                old: new for old, new in (*local.items(), (packed["id"], thread_id)) if old != new
            }
            if not packed["deleted"]:
                self.done.append((thread_id, not exists, len(added)))

    def _add_turns(self, packed: Json, thread_id: str, tree: Tree | None) -> tuple[dict[Any, Any], list[Any]]:
        """Add the turns that `tree` lacks. Returns each turn's id in this store, and the new rows.

        A turn that was erased here is added as redacted, without its entries.
        """
        nodes = tree.nodes if tree else {}
        known = {(n.parent_id, n.recorded_id or n.id, n.status == "placeholder"): n for n in nodes.values()}
        redacted_prompts = {
            (p, i[-PROMPT_DIGITS:]) for (p, i, _), n in known.items() if n.status == "redacted"
        }
        local: dict[Any, Any] = {None: None, packed.get("base"): packed.get("base")}
        added = []
        for row, entries in zip(packed["turns"], packed["entries"], strict=True):
            source, public, parent = row[TURN.ID], public_id(row), local[row[TURN.PARENT]]
            if node := nodes.get(source) or known.get((parent, public, row[TURN.STATUS] == "placeholder")):
                local[source] = node.id
                if (node.status == "redacted") != (row[TURN.STATUS] == "redacted"):
                    self.skipped[REDACTED if node.status == "redacted" else NOT_ERASED_HERE] += 1
                continue
            if source in self.taken:
                row[TURN.ID], row[TURN.RECORDED] = derived(thread_id, source), public
            if entries and (public in self.erased or (parent, public[-PROMPT_DIGITS:]) in redacted_prompts):
                row[TURN.STATUS], row[TURN.SETTINGS], row[TURN.META], entries = "redacted", "{}", "{}", []
                row[TURN.REQUEST] = row[TURN.REQUEST] and row[TURN.REQUEST][:MARK]
                self.skipped[REDACTED] += 1
            local[source] = row[TURN.ID]
            self.taken.add(row[TURN.ID])
            row[TURN.SEQ], row[TURN.THREAD] = self.seqs.pop(), thread_id
            row[TURN.PARENT], row[TURN.HEAD] = parent, local.get(row[TURN.HEAD])
            for entry in entries:
                entry[ENTRY.SEQ] = row[TURN.SEQ]
            self.rows["axon_entries"] += entries
            added.append(row)
            if tree:
                tree.add(node_of(row))
            if packed["blobs"] and entries:
                self._add_blobs(row[TURN.ID], packed["blobs"], packed["uses"].get(source, ()))
        self.rows["axon_turns"] += added
        return local, added

    def _add_blobs(self, turn_id: str, blobs: dict[str, str | None], used: list[str]) -> None:
        """Store the blobs that a turn uses. Each becomes None in `blobs`, so that it is stored once."""
        unsaved = {name: encoded for name in used if (encoded := blobs.get(name)) is not None}
        turns.save_blobs(self.db, unsaved, {turn_id: used})
        blobs |= dict.fromkeys(unsaved)

    def _create(self, thread_id: str, packed: Json, branches: Json, added: Totals) -> None:
        """Add the rows of a new thread and its branches, under a name that is free."""
        name = packed["name"]
        if not packed["deleted"]:
            self.names.add(
                name := next((n for n in _name_choices(packed, thread_id) if n not in self.names), thread_id)
            )
            self.notices[SUFFIXED] += name != packed["name"]
        details = (packed[key] for key in ("meta", "created", "updated", "deleted"))
        self.rows["axon_threads"].append(
            (thread_id, self.project, name, *details, self.first, self.version, 0, *added)
        )
        self.rows["axon_branches"] += [(thread_id, *branch) for branch in branches.items()]

    def _merge(self, thread_id: str, branches: Json, theirs: set[str | None], new: set[str]) -> None:
        """Update an existing thread's branches from the incoming ones.

        A branch follows the source to a new turn, unless it has diverged here. Then the incoming line gets
        another name, such as `main.1`. `theirs` are all the incoming turns, and `new` those just added.
        """
        tree = self.trees[thread_id]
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
            threads.save_branches(self.db, thread_id, before, tree.branches)
            threads.touch(self.db, thread_id)

    def _is_answered(self, tree: Tree, old: str | None, tip: str) -> bool:
        """Whether `old` is a bare prompt that has its answer on the line of `tip`."""
        suffixes = {(tree.public_id(turn) or "")[-PROMPT_DIGITS:] for turn in tree.upwards(tip)}
        if (tree.public_id(old) or "")[-PROMPT_DIGITS:] not in suffixes:
            return False
        return all(entry["kind"] == "user" for entry in turns.select(self.db, "id = ?", old)[0]["entries"])


def _name_choices(packed: Json, thread_id: str) -> tuple[str, str]:
    """Return the thread's own name, and the one to use if that is taken."""
    return packed["name"], f"{packed['name'][: MAX_NAME - 7]}-{thread_id[:6]}"


@operation("write")
def load(db: Db, project: Json, author: str, packed_threads: list[Json], restore: bool, trust: bool) -> Json:
    """Add what the project lacks of these threads, which must be distinct.

    Without `trust`, nothing in them can enter a request on another thread unless it is asked for by name.
    Returns {threads, skipped, notices, renamed}: each thread's id, whether it is new and the turns that it
    gained; two sets of counts by reason; and the ids that differ here, with None for a thread left out.
    """
    batch = _BatchLoader(db, threads.project_id(db, project), author, packed_threads, restore, trust)
    for packed in packed_threads:
        batch.add(packed)
    if not trust:
        batch.notices[MADE_PRIVATE] += len(
            transfer_items.make_private(db, batch.rows["axon_entries"], project["locator"], author)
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
    """Return these threads as packed threads, in the order of `ids`."""
    keys = ("id", "name", "meta", "created", "updated", "deleted")
    select = "SELECT id, name, meta, created_at, updated_at, deleted FROM axon_threads WHERE id"
    packed_threads: dict[str, Json] = {
        row[0]: dict(zip(keys, row, strict=True), branches={}, turns=[], entries=[], blobs={}, uses={})
        for row in among(db, select, ids)
    }
    for thread_id, name, tip in among(
        db, "SELECT thread_id, name, tip FROM axon_branches WHERE thread_id", ids
    ):
        packed_threads[thread_id]["branches"][name] = tip
    mine = "FROM axon_turns WHERE thread_id = ANY(?)"
    entries = defaultdict(list)
    for row in db.all(f"SELECT * FROM axon_entries WHERE seq IN (SELECT seq {mine}) ORDER BY seq, pos", ids):
        entries[row[ENTRY.SEQ]].append(row)
    for row in db.all(f"SELECT * {mine} ORDER BY seq", ids):
        packed_threads[row[TURN.THREAD]]["turns"].append(row)
        packed_threads[row[TURN.THREAD]]["entries"].append(entries[row[TURN.SEQ]])
    select = "SELECT thread_id, id, hash FROM axon_blob_uses JOIN axon_turns ON id = turn_id WHERE thread_id"
    for thread_id, turn_id, name in among(db, select, ids):
        packed_threads[thread_id]["uses"].setdefault(turn_id, []).append(name)
        if name not in packed_threads[thread_id]["blobs"]:
            packed_threads[thread_id]["blobs"][name] = turns.blob(db, name)
    return [packed_threads[thread_id] for thread_id in ids]


@operation("read")
def facts(db: Db, thread_id: str) -> Json:
    """Return a thread's {id, name, meta, created, updated}."""
    threads.state(db, thread_id)
    select = "SELECT name, meta, created_at, updated_at FROM axon_threads WHERE id = ?"
    [(name, meta, created, updated)] = db.all(select, thread_id)
    return {"id": thread_id, "name": name, "meta": json.loads(meta), "created": created, "updated": updated}
