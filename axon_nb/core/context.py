"""What the cells above a call amount to on its thread: where each branch ends, and whether that is stale.

labextension/src/marks.ts applies the same rule in the browser. Change the two together.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter
from typing import Literal, NamedTuple

from axon_nb.core.calls import Call
from axon_nb.core.page import Cell
from axon_nb.core.snapshot import Snapshot
from axon_nb.core.tree import MAIN

Reason = Literal["edited", "lost", "data", "context"]
_position = attrgetter("position")


class Cause(NamedTuple):
    """The first stale cell of a line, by its place on the page."""

    cell: int
    reason: Reason


@dataclass(frozen=True, eq=False, repr=False)
class End:
    """Where some cells leave a branch: at the turn of `call`, which the cell at place `cell` made."""

    call: Call | None = None
    cell: int = -1
    before: "End | None" = None
    stale: Cause | None = None
    cleared: tuple[tuple[int, Call], ...] = ()  # the cells of this line that stand for stored answers

    @property
    def turn(self) -> str | None:
        return self.call.turn if self.call else None


START = End()


@dataclass(frozen=True)
class Context:
    """`left_out` has the place and branch of each `%%axon` cell that has no answer."""

    ends: Mapping[str, End] = field(default_factory=dict)
    left_out: tuple[tuple[int, str], ...] = ()

    def end_of(self, branch: str) -> End:
        """A branch that has not begun starts where `main` ends."""
        return self.ends.get(branch) or self.ends.get(MAIN, START)

    def followed_by(self, call: Call) -> End | None:
        """Return the end that a call should follow, or None if it names a turn at which no branch ends."""
        if call.after:
            return self.ends.get(call.after, START)
        if call.pinned:
            return self.ending_at(call.anchor) if call.anchor else None
        return (self.ending_at(call.anchor) if call.kind == "mark" else None) or self.end_of(call.branch)

    def ending_at(self, turn: str | None) -> End | None:
        return next((end for end in self.ends.values() if end.turn == turn), None)


class ContextReader:
    """Reads cells from the top. It remembers the last page, so that Run All costs the same for each cell."""

    def __init__(self) -> None:
        self._cells: list[Cell] = []
        self._contexts = [Context()]  # before each cell, and after the last

    def read(self, cells: Sequence[Cell], thread: Snapshot) -> Context:
        cells = list(cells)
        same = min(len(cells), len(self._cells))
        if cells[:same] != self._cells[:same]:
            same = next(at for at in range(same) if cells[at] != self._cells[at])
        context = self._contexts[same]
        if same < len(cells):
            del self._cells[same:], self._contexts[same + 1 :]
        for at in range(same, len(cells)):
            context = follow(context, at, cells[at], thread)
            # What a cleared cell stands for depends on the store, so nothing from there on is remembered.
            if at == len(self._cells) and not cells[at].cleared:
                self._cells.append(cells[at])
                self._contexts.append(context)
        return context


def follow(context: Context, at: int, cell: Cell, thread: Snapshot) -> Context:
    """Return the context below one more cell. Blank cells and cells on other threads do not count."""
    if not cell.source:
        return context
    before = context
    if cell.cleared:
        for candidates in _stored_calls(cell, thread):
            if (call := _stands_for(context, candidates)) and call.is_context:
                context = _extended(context, at, cell, call._replace(source=cell.source))
    else:
        for call in sorted(cell.calls, key=_position):
            if call.is_context and call.thread in thread.labels:
                context = _extended(context, at, cell, call)
    if context is before and cell.asks and cell.asks[0] in thread.labels:
        return Context(context.ends, (*context.left_out, (at, cell.asks[1])))
    return context


def _extended(context: Context, at: int, cell: Cell, call: Call) -> Context:
    above = context.followed_by(call)
    stale = above.stale if above else None
    if not stale and (reason := _own_fault(cell, call, above)):
        stale = Cause(at, reason)
    cleared = above.cleared if above else ()
    end = End(call, at, above, stale, (*cleared, (at, call)) if cell.cleared else cleared)
    return Context({**context.ends, call.branch: end}, context.left_out)


def _own_fault(cell: Cell, call: Call, above: End | None) -> Reason | None:
    if call.source != cell.source:
        return "edited"
    if call.lost:
        return "lost"
    if call.stale:
        return "data"
    return "context" if above and above.turn not in (call.anchor, call.parent) else None


def _stored_calls(cell: Cell, thread: Snapshot) -> Iterator[list[tuple[Call, bool]]]:
    """For each position, the calls that a cell's text has made, best first, and whether it was that cell."""
    recorded = [r for r in thread.recordings.of_text(cell.source) if r.call.thread in thread.labels]
    records = thread.history.of_cell(thread.notebook, cell.id, cell.source)
    found = [
        *((r.call, False) for r in recorded if r.origin == "side"),
        *((r.call, r.cell == cell.id) for r in records if r.cell and r.call.made_by(cell.source)),
        *((r.call, False) for r in recorded if r.origin == "notebook"),
    ]
    found.sort(key=lambda each: each[0].position)
    return (list(group) for _, group in groupby(found, lambda each: each[0].position))


def _stands_for(context: Context, candidates: list[tuple[Call, bool]]) -> Call | None:
    """A cleared cell stands for the answer that it gave in this context, else for its own last one."""
    for call, _ in candidates:
        above = context.followed_by(call)
        if above is None or above.turn == call.anchor:
            return call
    return next((call for call, is_same_cell in candidates if is_same_cell), None)


def stale_cells(cells: Sequence[Cell], thread: Snapshot) -> dict[int, Reason | Literal["above"]]:
    """Return why each stale cell of a page is so, by its place."""
    found: dict[int, Reason | Literal["above"]] = {}
    context = Context()
    for at, cell in enumerate(cells):
        context = follow(context, at, cell, thread)
        for end in context.ends.values():
            if end.cell == at and end.stale:
                found[at] = end.stale.reason if end.stale.cell == at else "above"
    return found
