"""What JupyterLab asks about a notebook's cells with no kernel: their earlier answers, and their marks."""

from collections.abc import Sequence
from dataclasses import replace

from axon_nb.core.calls import Call, Record
from axon_nb.core.context import stale_cells
from axon_nb.core.errors import UsageError
from axon_nb.core.hashing import source_hash
from axon_nb.core.items import LIBRARY
from axon_nb.core.outside import announcement_of
from axon_nb.core.page import Cell, Page
from axon_nb.core.results import Result
from axon_nb.core.turns import Turn
from axon_nb.engine.activity import Activity
from axon_nb.engine.commit import bring_branch
from axon_nb.engine.destinations import Destination
from axon_nb.engine.notebooks import Notebook
from axon_nb.engine.open_threads import open_in_notebook
from axon_nb.engine.planned import recording_of
from axon_nb.store import connect
from axon_nb.store.ops import browse, notebooks


class Alternatives:
    """The answers that one cell has had.

    `answers` has, by public turn id and oldest first, a cell's call and those of its extra samples.
    """

    def __init__(self, location: str, notebook: Notebook, cell: str) -> None:
        self.answers: dict[str, list[Call]] = {}
        self.thread_id: str | None = None
        self._cell, to = cell, Destination(location, notebook.project)
        if (label := connect(location).run(browse.label_of, *notebook.address(to.project), cell)) is None:
            return
        self._thread = thread = open_in_notebook(to, notebook, label)
        self.thread_id = thread.cache.id
        with thread.cache.lock:
            tree = thread.tree
            calls = (record.call for record in thread.history.by_cell.get((thread.notebook, cell), ()))
            nodes = (
                (call, tree.nodes.get(tree.local_id(call.turn) or "")) for call in calls if call.has_answer
            )
            kept = [(call, node.id) for call, node in nodes if node and node.status == "complete"]
            self._turns = {turn.public_id: turn for turn in thread.turns([turn for _, turn in kept])}
        mine = [call for call, _ in kept]
        for at, call in enumerate(mine):
            if call.kind == "turn" and (source := self._turn(call).meta.get("source")):
                both = (call, *_samples(mine, at))
                self.answers[self._turn(call).public_id] = [
                    c._replace(source=source_hash(source)) for c in both
                ]

    def _turn(self, call: Call) -> Turn:
        return self._turns[call.turn or ""]

    def activity(self, turn_id: str) -> Activity:
        """Return what a replay of this answer would have reported."""
        activity, thread, calls = Activity(), self._thread.cache, self.answers[turn_id]
        first, *others = (
            Result(self._turn(c), thread.name, thread.id, c.branch, replayed=True, load=thread.blob)
            for c in calls
        )
        with thread.lock:
            continues = announcement_of(self._thread, calls[0])
        if continues:
            first = first.noting(continues.sentence())
            calls = [call._replace(continues=continues) for call in calls]
        activity.results.append(replace(first, others=tuple(others)))
        activity.recordings += [recording_of(call, self._turn(call), thread) for call in calls]
        return activity

    def choose(self, turn_id: str) -> bool:
        """Move the cell's branch to an answer. False if it stays, since it would leave others' turns."""
        if turn_id not in self.answers:
            raise UsageError("This cell has no such answer. List its alternatives again.")
        calls, thread = self.answers[turn_id], self._thread
        with thread.cache.lock:
            for call in calls:
                thread.cache.record(Record(thread.notebook, self._cell, call))
            page = Page((), Cell(self._cell, calls[0].source))
            return bring_branch(page, thread, calls[0].branch, self._turn(calls[0]).id)


def _samples(calls: list[Call], at: int) -> list[Call]:
    """Return the extra samples asked with `calls[at]`: for each position, the record nearest to its own."""
    lead, found = calls[at], {}
    for _, call in sorted(enumerate(calls), key=lambda each: -abs(each[0] - at)):
        if (call.kind, call.source, call.parent) == ("sibling", lead.source, lead.parent):
            found[call.position] = call
    return [found[position] for position in sorted(found)]


def marks(location: str, notebook: Notebook, cells: Sequence[Cell]) -> dict[str, str]:
    """Return why each stale cell is so, by its id, as a run would find it."""
    notebook.cells, to = cells, Destination(location, notebook.project)
    stored = notebook.in_store(location, to.project)
    calls = [*(call for cell in cells for call in cell.calls), *(each.call for each in notebook.recordings)]
    labels = {*connect(location).run(notebooks.labels, stored.id), *(call.thread for call in calls)}
    found: dict[str, str] = {}
    for label in labels - {LIBRARY}:
        thread = open_in_notebook(to, notebook, "" if label == stored.own_name else label)
        with thread.cache.lock:
            found |= {cells[at].id: reason for at, reason in stale_cells(cells, thread).items()}
    return found
