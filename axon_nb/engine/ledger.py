"""One notebook's calls on one thread: those that the store holds, and those that it has recordings of."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile

from axon_nb import settings
from axon_nb.core import placement
from axon_nb.core.calls import Call, Calls, rehomed
from axon_nb.core.errors import ErasedError
from axon_nb.core.recordings import MAX_ARTIFACT, Recording
from axon_nb.core.turns import Json, Turn, now, stamp
from axon_nb.engine.books import Cell
from axon_nb.store import connect, mirror
from axon_nb.store.ops import notebooks, threads
from axon_nb.store.projects import Project


class Ledger:
    """Use it under `mirror.lock`."""

    def __init__(self, cell: Cell, location: str, project: Project, label: str) -> None:
        self.book, self.label = cell.book, label
        self._stored: list[Call] = []
        self._own: list[Call] = []
        self._since = 0
        self._read = len(self.book.recordings)
        mine = [r for r in list(self.book.recordings.values()) if r.thread == label]
        above = takewhile(lambda saved: saved[0] != cell.id, self.book.cells if cell.id else ())
        was = self.book.was and self.book.was.ids.get((location, project.locator))
        clues = {
            "was": [was] if was else [],
            "turns": [r.call.turn_id for r in mine if r.call.turn_id and r.call.kind != "mark"],
            "sources": [cell.source, *(source for _, source in above)],
        }
        name = self.book.path.stem[:150] if self.book.path else "notebook"
        notebook = self.book.open(location, project, cell.source)
        joined = connect(location).run(
            notebooks.join, project._asdict(), settings.author(), notebook, label, name, clues
        )
        self.notebook: str = joined["notebook"]
        self.mirror = mirror.of(location, joined["thread_id"], joined["name"])
        self._erased = set(joined["erased"])
        self._kept = [Recording.from_json(data, data["cell"], True) for data in joined["recordings"]]
        self._recordings: list[Recording] = []
        self._erasures = -1
        self._merged: object = None
        self.tried = {cell.source}
        self.unread: set[str] = set()
        """The cells that have committed since the last refresh."""
        self.calls = Calls()
        self.recorded: dict[str, Turn] = {}
        """The replies that only a recording holds, by id."""

    @property
    def outdated(self) -> bool:
        """Whether the file has gained recordings that did not come from this store."""
        new = list(self.book.recordings.values())[self._read :]
        tree = self.mirror.tree
        if any(r.thread == self.label and r.turn and tree.local_id(r.turn.id) not in tree.nodes for r in new):
            return True
        self._read += len(new)
        return False

    def refresh(self) -> None:
        thread = self.mirror
        since = self._since if thread.erasures == self._erasures else 0
        changes = thread.store.run(
            notebooks.changes, thread.id, thread.version, thread.erasures, self.notebook, self.label, since
        )
        thread.apply(changes["thread"])
        if changes["since"] == 0:
            self._stored = []
        self._stored += [Call(*row[1:]) for row in changes["calls"]]
        self._since = changes["calls"][-1][0] if changes["calls"] else changes["since"]
        self._erasures, self.unread = thread.erasures, set()
        if (state := (thread.version, self._since, self.book.revision, self.book.cells)) != self._merged:
            self._merged = state
            self._merge()

    def _merge(self) -> None:
        read = list(self.book.recordings.values())
        self._recordings = [*self._kept, *(r for r in read if r.thread == self.label)]
        local, nodes = self.mirror.tree.local_id, self.mirror.tree.nodes
        unknown = (r.turn for r in self._recordings if r.turn and not self._is_stored(r.turn.id))
        self.recorded = {turn.id: turn for turn in unknown if turn.id not in self._erased}
        recorded = []
        for call in (r.call for r in self._recordings if not r.is_row):
            turn = call.turn_id if call.turn_id in self.recorded else local(call.turn_id)
            node = nodes.get(turn or "")
            erased = node.status == "redacted" and call.owns if node else call.turn_id in self._erased
            anchor, parent = local(call.anchor_id), local(call.parent_id)
            recorded.append(call._replace(anchor_id=anchor, parent_id=parent, turn_id=turn, erased=erased))
        self._own = rehomed(self._stored, self.book.cells)
        merged = [*self._own, *rehomed(recorded, self.book.cells)]
        self.calls = Calls(sorted(merged, key=lambda call: call.time))

    def _is_stored(self, public_id: str) -> bool:
        node = self.mirror.tree.nodes.get(self.mirror.tree.local_id(public_id) or "")
        return node is not None and node.status != "placeholder"

    def rows(self, parent: str | None, like: Call | None = None) -> list[Turn]:
        """The recorded rows of `map` under a parent: all of them, or those of one call."""
        local = self.mirror.tree.local_id
        rows = (r for r in self._recordings if r.is_row and local(r.call.parent_id) == parent)
        alike = (
            r for r in rows if not like or (r.call.position, r.call.source) == (like.position, like.source)
        )
        return [r.turn for r in alike if r.turn]

    def has_calls(self, cell: str) -> bool:
        return cell in self.unread or any(call.cell == cell for call in self.calls)

    def is_erased(self, turn: Turn) -> bool:
        node = self.mirror.tree.nodes.get(self.mirror.tree.local_id(turn.id) or "")
        return turn.id in self._erased or (node is not None and node.status == "redacted")

    def origin(self, cell: Cell, call: Call | None = None) -> Json:
        """What a commit needs to record its call in the same transaction."""
        self.unread.add(cell.id)
        stamped = call and call._replace(time=stamp(now()))
        return {"notebook": self.notebook, "label": self.label, "cell": cell.id, "call": stamped}

    def record(self, call: Call) -> None:
        """Store a call, unless it is the latest word on its place already."""

        def latest(calls: Sequence[Call]) -> Call | None:
            if call.headless:
                place = call.position, call.source, call.anchor_id
                calls = [c for c in calls if (c.position, c.source, c.anchor_id) == place]
            else:
                of_cell = Calls(c for c in calls if c.cell == call.cell).cells.get(call.cell, ())
                calls = [c for c in of_cell if c.position == call.position]
            return calls[-1]._replace(time="", headless=call.headless) if calls else None

        if not latest(self._own) == latest(self.calls) == call:
            self._write([call])

    def _write(self, calls: list[Call]) -> None:
        stamped = [call._replace(time=stamp(now())) for call in calls]
        self.mirror.store.run(notebooks.record, self.mirror.id, self.notebook, self.label, stamped)
        self.refresh()

    def bring(self, branch: str, turn_id: str) -> None:
        """Move a branch to the line through a replayed turn, unless it would leave outside turns."""
        tree = self.mirror.tree
        if tree.holds(head := tree.branches.get(branch), turn_id):
            return
        tip = tree.remembered_tip(branch, turn_id)
        if not placement.outside_turns(tree, self.calls, branch, tip):
            self.mirror.store.run(threads.move, self.mirror.id, branch, tip, [head])
            self.refresh()

    def drop_vanished_calls(self) -> bool:
        """Note the calls that cells made once, and did not make when they last ran."""
        cells = self.calls.cells
        counts = ((cell, calls[self.label]) for cell, calls in list(self.book.finished.items()))
        gone = [Call("gone", at, n) for at, n in counts if cells.get(at) and cells[at][-1].position >= n]
        if gone:
            self._write(gone)
        return bool(gone)

    def drop_deleted_cells(self, cell: Cell) -> None:
        tree = self.mirror.tree
        for branch in {call.branch for call in self.calls if call.leads}:
            if tip := placement.without_deleted_cells(tree, self.calls, cell.order or (), cell.id, branch):
                self.mirror.store.run(threads.move, self.mirror.id, branch, tip, [tree.branches[branch]])

    def recording(self, call: Call, turn: Turn | None) -> Recording:
        """What a cell's output may hold of a call: its ids and the reply, never the prompt."""
        public = self.mirror.tree.public_id
        turn_id = turn.public_id if turn else public(call.turn_id)
        call = call._replace(
            anchor_id=public(call.anchor_id), parent_id=public(call.parent_id), turn_id=turn_id
        )
        if turn is None:
            return Recording(self.label, call)
        said = []
        blobs: dict[str, bytes] = {}
        for entry in turn.entries:
            if entry.kind == "artifact" and "participant" not in entry.data:
                content = self.blob(key) if (key := entry.data.get("blob")) else entry.text.encode()
                if len(content) > MAX_ARTIFACT:
                    continue
                blobs |= {key: content} if key else {}
            if entry.kind != "user" and "participant" not in entry.data:
                said.append(entry)
        return Recording(self.label, call, replace(turn, entries=tuple(said)), blobs)

    def blob(self, key: str) -> bytes:
        recorded = (r.blobs[key] for r in self._recordings if key in r.blobs)
        return self.mirror.blob(key) if (found := next(recorded, None)) is None else found


def of(cell: Cell, location: str, project: Project, label: str, by_handle: bool = False) -> Ledger:
    """The notebook's ledger for a thread, up to date. After a deletion, it is on the name's new thread."""
    book, key = cell.book, (location, project.locator, label)
    with book.lock:
        if ledger := book.ledgers.get(key):
            with suppress(ErasedError), ledger.mirror.lock:
                ledger.refresh()
                # Until a notebook has made a call, this cell may be the one that tells where it came from.
                is_known = ledger.calls or cell.source in ledger.tried or (by_handle and not label)
                if is_known and not ledger.outdated:
                    return ledger
        ledger = book.ledgers[key] = Ledger(cell, location, project, label)
        with ledger.mirror.lock:
            ledger.refresh()
            ledger.drop_vanished_calls()
        return ledger


def finish(cell: Cell) -> None:
    """A cell has run to its end, so the calls that it did not make are no longer part of the notebook."""
    if not cell.headless:
        cell.book.finished[cell.id] = cell.calls
    for ledger in list(cell.book.ledgers.values()):
        with suppress(ErasedError), ledger.mirror.lock:
            if cell.id in ledger.unread and not cell.calls[ledger.label]:  # its last run made a call
                ledger.refresh()
            for call in cell.failed.get(ledger.label, ()):
                ledger.record(call)
            if (ledger.drop_vanished_calls() or cell.calls[ledger.label]) and cell.exact:
                ledger.drop_deleted_cells(cell)
