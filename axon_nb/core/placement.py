"""Where a notebook cell's turn goes, and whether it is there already."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile

from axon_nb.core.calls import Call, Calls
from axon_nb.core.errors import UsageError
from axon_nb.core.tree import MAIN, Tree


@dataclass(frozen=True)
class Position:
    """Where a call stands in its notebook.

    `order` is the ids of the code cells. `earlier` is where the previous call left each branch: the
    previous call of this cell or, in a headless run, of the kernel. `after` names the parent outright,
    and `to_tip` goes on from there to the tip of its line. A fork starts from the branch `base`. On a
    `private` thread, the notebook's execution thread, the turns of other notebooks are never taken in.
    """

    cell: str
    index: int
    source: str
    branch: str = MAIN
    order: Sequence[str] = ()
    headless: bool = False
    earlier: Mapping[str, str | None] = field(default_factory=dict)
    after: str | None = None
    to_tip: bool = False
    base: str | None = None
    private: bool = False


@dataclass(frozen=True)
class Place:
    """The decision. An id that the tree lacks is one that only a recording knows.

    `answer` is the turn to replay. `previous` is what this call gave last time, whatever it asked.
    `blocked` means that a cell above has yet to run here; `stale` that one has changed since the cells
    below it ran. `erased` is the turn that this call gave before it was redacted or deleted.
    """

    anchor: str | None
    parent: str | None
    answer: str | None = None
    previous: Call | None = None
    pinned: bool = False
    blocked: bool = False
    stale: bool = False
    erased: str | None = None

    def as_before(self) -> "Place":
        """Where the call stood when it last ran."""
        before = self.previous
        return replace(self, anchor=before.anchor_id, parent=before.parent_id) if before else self


def place(
    tree: Tree,
    calls: Calls,
    at: Position,
    request: str | None = None,
    recorded: Mapping[str, str | None] = {},
) -> Place:
    """Place a call, given its notebook's `calls` on this thread.

    `request` is the request hash, or None to find no answer. `recorded` has the request hash of each
    turn that only a recording holds.
    """
    cells = {} if at.headless else calls.cells
    ends, stale = _above(tree, cells, at)
    line = start if (start := at.base or at.branch) in ends else MAIN
    anchor = ends.get(line)
    mine = [call for call in calls if _is_mine(tree, call, at, anchor)]
    pinned = at.after is not None or (line != start and _began_elsewhere(tree, calls, mine, at))
    follows_cells = not pinned or (at.after in ends and not at.to_tip)
    if pinned:
        anchor = ends[at.after] if at.after and follows_cells else _named_parent(tree, mine, at)
    previous = mine[-1] if mine else None
    erased = previous.turn_id if previous and previous.erased and previous.made_by(at.source) else None
    if follows_cells and anchor is not None and anchor not in tree.nodes:
        return Place(anchor, anchor, previous=previous, blocked=True, erased=erased)

    under = [c for c in calls if c.kind != "gone" and (c.anchor_id, c.branch) == (anchor, at.branch)]
    under = [c for c in under if not c.erased or c.turn_id in tree.nodes]
    if pinned:
        parent = anchor
    elif under and not _is_new_and_last(cells, at):
        parent = next((call for call in reversed(mine) if call in under), under[-1]).parent_id
    else:
        parent = _after_outside_turns(tree, own(calls), at, anchor)

    answer = None
    if request is not None:
        parent, answer = _answer(tree, at, anchor, parent, request, recorded, mine, under)
        erased = erased or (None if answer else redacted_answer(tree, parent, request))
    return Place(anchor, parent, answer, previous, pinned, stale=not pinned and line in stale, erased=erased)


def own(calls: Sequence[Call]) -> set[str | None]:
    return {call.turn_id for call in calls if call.owns}


def redacted_answer(tree: Tree, parent: str | None, request: str) -> str | None:
    """The redacted turn that answered this request, as far as what is left of its hash can tell."""
    marks = (tree.nodes[turn] for turn in tree.redacted.get(parent, ()))
    return next((n.id for n in marks if not n.batch and request.startswith(n.request_hash or "-")), None)


def _above(tree: Tree, cells: dict[str, list[Call]], at: Position) -> tuple[dict[str, str | None], set[str]]:
    """Where the calls before this one leave each branch, and the branches whose chain of cells is broken."""
    ends: dict[str, str | None] = {}
    stale: set[str] = set()
    for cell in takewhile(lambda cell: cell != at.cell, at.order if cells else ()):
        for call in cells.get(cell, ()):
            if not call.leads or (call.erased and call.turn_id not in tree.nodes):
                continue
            line = call.branch if call.branch in ends else MAIN
            expected = [ends.get(line), *(ends.values() if call.kind == "mark" else ())]
            broken = not call.pinned and (line in stale or call.anchor_id not in expected)
            (stale.add if broken else stale.discard)(call.branch)
            ends[call.branch] = call.turn_id
    return ends | dict(at.earlier), stale


def _is_mine(tree: Tree, call: Call, at: Position, anchor: str | None) -> bool:
    """Cell ids do not survive every tool, so the same text in the same place is the same call too."""
    if call.position != at.index or call.kind == "gone":
        return False
    if at.cell and call.cell == at.cell:
        return True
    if not call.made_by(at.source):
        return False
    if at.cell and call.cell and (call.cell in at.order or call.source != at.source):
        return call.anchor_id == anchor and not call.pinned and not call.erased  # another cell's
    return call.anchor_id == anchor or call.pinned or (call.erased and call.turn_id not in tree.nodes)


def _began_elsewhere(tree: Tree, calls: Sequence[Call], mine: list[Call], at: Position) -> bool:
    """A branch that was forked outside the notebook is continued, not started again from `main`."""
    start = at.base or at.branch
    if any(call.pinned and call.branch == at.branch for call in mine[-1:]):
        return True
    return start in tree.branches and all(call.branch != start for call in calls)


def _named_parent(tree: Tree, mine: list[Call], at: Position) -> str | None:
    """Branch names move, not least under this very call, so a cell keeps the turn that it first meant."""
    ref = at.after or at.base or at.branch
    before = [call for call in mine if call.pinned and (at.after is None or call.made_by(at.source))]
    meant = before[-1].anchor_id if before else None
    if before and (ref == MAIN or ref in tree.branches):
        return meant
    try:
        turn = tree.parent_named(ref)
    except UsageError:
        if before:
            return meant
        raise
    if turn is None or not at.to_tip:
        return turn
    return meant if meant in tree.nodes and tree.holds(meant, turn) else tree.remembered_tip(at.branch, turn)


def _is_new_and_last(cells: dict[str, list[Call]], at: Position) -> bool:
    if at.headless or cells.get(at.cell):
        return False
    below = takewhile(lambda cell: cell != at.cell, reversed(at.order))
    return not any(cells.get(cell) for cell in below)


def _after_outside_turns(tree: Tree, mine: set[str | None], at: Position, anchor: str | None) -> str | None:
    parent = anchor
    for turn in tree.below(anchor, tree.head(at.base or at.branch)) or ():
        if turn in mine or (at.private and tree.nodes[turn].notebook_id):
            break
        parent = turn
    return parent


def _answer(
    tree: Tree,
    at: Position,
    anchor: str | None,
    parent: str | None,
    request: str,
    recorded: Mapping[str, str | None],
    mine: list[Call],
    under: list[Call],
) -> tuple[str | None, str | None]:
    """The parent and turn to replay: the cell's own or recorded one, the one on the branch, the newest."""

    def matching(calls: list[Call]) -> list[tuple[str | None, str | None]]:
        found = []
        for call in reversed(calls):
            if call.anchor_id != anchor or call.erased or not call.owns or call.turn_id is None:
                continue
            if node := tree.nodes.get(call.turn_id):
                if node.status == "complete" and node.request_hash == request:
                    found.append((node.parent_id, call.turn_id))
            elif recorded.get(call.turn_id) == request:
                found.append((call.parent_id, call.turn_id))
        return [(above, turn) for above, turn in found if above not in tree.nodes or follows(above)]

    def follows(above: str | None) -> bool:
        return above == anchor or tree.holds(above, anchor)

    stored = tree.answers(parent, request)[::-1]
    head = tree.head(at.branch)
    choices = [
        *matching(mine),
        *((parent, turn) for turn in stored if tree.holds(head, turn)),
        *matching(under),
        *((parent, turn) for turn in stored),
    ]
    if anchor is not None and not choices:  # a copy of this notebook has asked it already
        choices = [(anchor, turn) for turn in tree.answers(anchor, request) if tree.nodes[turn].notebook_id]
    return choices[0] if choices else (parent, None)


def outside_turns(tree: Tree, calls: Sequence[Call], branch: str, tip: str | None) -> list[str]:
    """The turns of others that `branch` would leave by moving to `tip`. A replay may leave none."""
    leaving = tree.leaving(tree.branches.get(branch), tip)
    mine = own(calls) if leaving else set()
    return [turn for turn in leaving if turn not in mine and tree.nodes[turn].status != "placeholder"]


def without_deleted_cells(
    tree: Tree, calls: Calls, order: Sequence[str], cell: str, branch: str
) -> str | None:
    """The tip that `branch` should go back to after `cell` has run, if only deleted cells' turns follow."""
    cells = calls.cells
    ends = [(at, c.turn_id) for at in order for c in cells.get(at, ()) if c.leads and c.branch == branch]
    if not ends or order.index(ends[-1][0]) > order.index(cell) or ends[-1][1] not in tree.nodes:
        return None
    tip = ends[-1][1]
    after = tree.below(tip, tree.branches.get(branch))
    return tip if after and own([call for call in calls if call.cell]).issuperset(after) else None
