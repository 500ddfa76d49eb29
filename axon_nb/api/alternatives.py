"""The answers that one `%%axon` cell has had, for a front end to switch between without a kernel."""

from dataclasses import replace
from pathlib import Path

from axon_nb import settings
from axon_nb.core.calls import Call
from axon_nb.core.errors import UsageError
from axon_nb.core.results import Result
from axon_nb.core.turns import Turn
from axon_nb.engine import ledger
from axon_nb.engine.activity import Activity
from axon_nb.engine.books import Book, Cell
from axon_nb.store import connect
from axon_nb.store.ops import browse


class Alternatives:
    """`answers` has, by public turn id and oldest first, the cell's call and those of its extra samples."""

    def __init__(self, location: str, path: Path, cell: str) -> None:
        book = Book(path, path.parent)
        project = book.project
        self.answers: dict[str, list[Call]] = {}
        self.thread_id: str | None = None
        where = project.locator, settings.author(), project.relative(path), cell
        if (label := connect(location).run(browse.label_of, *where)) is None:
            return
        self._ledger = ledger.of(Cell(book, cell, "", None, headless=False), location, project, label)
        thread = self._ledger.mirror
        self.thread_id = thread.id
        with thread.lock:
            nodes = thread.tree.nodes
            mine = [c for c in self._ledger.calls if c.cell == cell and c.owns and c.turn_id in nodes]
            mine = [c for c in mine if not c.erased and nodes[c.turn_id or ""].status == "complete"]
            self._turns = {turn.id: turn for turn in thread.turns([c.turn_id or "" for c in mine])}
        for at, call in enumerate(mine):
            if call.kind == "turn" and (turn := self.turn(call)).meta.get("source"):
                self.answers[turn.public_id] = [call, *_samples(mine, at)]

    def turn(self, call: Call) -> Turn:
        return self._turns[call.turn_id or ""]

    def activity(self, turn_id: str) -> Activity:
        """What a replay of this answer would have reported."""
        activity, thread, calls = Activity(), self._ledger.mirror, self.answers[turn_id]
        first, *others = (
            Result(self.turn(c), thread.name, thread.id, c.branch, replayed=True, load=self._ledger.blob)
            for c in calls
        )
        activity.results.append(replace(first, others=tuple(others)))
        with thread.lock:
            activity.recordings += [self._ledger.recording(call, self.turn(call)) for call in calls]
        return activity

    def choose(self, turn_id: str) -> bool:
        """Make an answer the cell's own. False if the branch stays, since it would leave outside turns."""
        if turn_id not in self.answers:
            raise UsageError("This cell has no such answer. List its alternatives again.")
        calls, thread = self.answers[turn_id], self._ledger.mirror
        branch, turn = calls[0].branch, self.turn(calls[0]).id
        with thread.lock:
            for call in calls:
                self._ledger.record(call._replace(time="", headless=False))
            self._ledger.refresh()
            self._ledger.bring(branch, turn)
            return thread.tree.holds(thread.tree.branches.get(branch), turn)


def _samples(calls: list[Call], at: int) -> list[Call]:
    """The extra samples asked with `calls[at]`: for each position, the record nearest to its own."""
    lead, found = calls[at], {}
    for _, call in sorted(enumerate(calls), key=lambda each: -abs(each[0] - at)):
        if (call.kind, call.source, call.parent_id) == ("sibling", lead.source, lead.parent_id):
            found[call.position] = call
    return [found[position] for position in sorted(found)]
