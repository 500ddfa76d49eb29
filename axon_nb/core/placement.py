"""Which turn a call follows: the one where the cells above end, or turns from elsewhere, announced."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import takewhile

from axon_nb.core.calls import Call, Continues
from axon_nb.core.context import START, Context, End
from axon_nb.core.errors import UsageError
from axon_nb.core.hashing import source_hash
from axon_nb.core.page import Page
from axon_nb.core.snapshot import Snapshot
from axon_nb.core.tree import MAIN, Tree
from axon_nb.core.turns import Turn

OUTSIDE = "outside any notebook"


@dataclass(frozen=True)
class Target:
    """Where a call asks to go.

    `after` names its parent, and `to_tip` goes on from there to the tip of that line. A fork starts from
    the branch `base`. `position` counts the cell's calls on this thread.
    """

    branch: str = MAIN
    after: str | None = None
    base: str | None = None
    to_tip: bool = False
    position: int = 0

    @property
    def start(self) -> str:
        return self.base or self.branch


@dataclass(frozen=True)
class Placement:
    """Where a call goes, in public ids. The first fields are as in a Call.

    `above` is the end of the cells that it follows. `earlier` is what it has given before, best first.
    `passed_over` are the turns of a thread that a variant of its notebook made, which are not sent.
    """

    anchor: str | None
    parent: str | None
    pinned: bool = False
    ref: str = ""
    after: str = ""
    continues: Continues | None = None
    above: End = START
    left_out: tuple[int, ...] = ()
    earlier: tuple[Call, ...] = ()
    passed_over: tuple[str, ...] = ()


def at_head(tree: Tree, target: Target) -> Placement:
    """Place a call that is made outside any cell."""
    parent = tree.head(target.start) if target.after is None else tree.parent_named(target.after)
    if target.to_tip and parent:
        parent = tree.remembered_tip(target.branch, parent)
    return Placement(tree.public_id(parent), tree.public_id(parent))


def on_page(page: Page, context: Context, thread: Snapshot, target: Target, request: str = "") -> Placement:
    """Place a cell's call. `request` is its hash, by which an answer that took in turns is found again."""
    earlier = earlier_calls(page, thread, target.position)
    left_out = tuple(at for at, branch in context.left_out if branch in (MAIN, target.after or target.start))
    usual = context.end_of(target.start)

    if (after := target.after) is not None and not target.to_tip and _is_of_cells(after, context, earlier):
        end = context.ends.get(after, START)
        found = Placement(end.turn, end.turn, True, after, after, above=end, left_out=left_out)
    elif after is not None or _was_forked_elsewhere(page, context, thread, target, earlier):
        parent = _named_parent(page, thread, target, earlier)
        end = (context.ending_at(parent) if parent else None) or START
        found = Placement(parent, parent, True, after or target.start, above=end)
    else:
        found = Placement(usual.turn, usual.turn, above=usual, left_out=left_out)
        found = _taking_in(found, page, thread, target, earlier, request)

    is_announced = found.parent is not None and found.parent != usual.turn
    continues = announcement(thread, found, earlier) if is_announced else None
    return replace(found, earlier=earlier, continues=continues)


def earlier_calls(page: Page, thread: Snapshot, position: int) -> tuple[Call, ...]:
    """Return what this call of this cell has given before: on the page, in files, and in the history."""
    cell = page.cell
    recorded = [r for r in thread.recordings.of_text(cell.source) if r.call.position == position]
    side = [r.call for r in recorded if r.origin == "side"]
    records = thread.history.of_cell(thread.notebook, cell.id, cell.source)
    saved = [r.call for r in recorded if r.origin == "notebook" and r.call not in cell.calls]
    if saved or any(record.cell != cell.id for record in records):  # another cell may have the same text
        twins = [other for other in (*page.above, *page.below) if other.source == cell.source and other.id]
        records = [record for record in records if all(record.cell != twin.id for twin in twins)]
        saved = [call for call in saved if all(call not in twin.calls for twin in twins)]
    if not page.is_whole:  # only the text can tell which calls were this cell's
        records += (r for r in reversed(thread.history.by_source.get(cell.source, ())) if r.call.pinned)
    calls = (
        *((*side, *cell.calls) if page.new_parameters else (*cell.calls, *side)),
        *(record.call for record in records),
        *saved,
    )
    return tuple(call for call in calls if call.position == position and call.thread in thread.labels)


def _is_of_cells(ref: str, context: Context, earlier: tuple[Call, ...]) -> bool:
    """Whether `after=` names a branch of the cells above, or did so until those were deleted."""
    return ref in context.ends or (ref == MAIN and any(call.after == MAIN for call in earlier[:1]))


def _was_forked_elsewhere(
    page: Page, context: Context, thread: Snapshot, target: Target, earlier: tuple[Call, ...]
) -> bool:
    """Whether the call continues a branch that was started outside this notebook and its variants."""
    tree, start = thread.tree, target.start
    if start == MAIN or start in context.ends:
        return False
    if on_branch := [call for call in earlier if call.branch == target.branch]:
        return on_branch[0].pinned and on_branch[0].ref in ("", start)
    if start not in tree.branches:
        return False
    shown = [call for cell in page.below for call in cell.calls if call.thread in thread.labels]
    made = [record.call for record in thread.history.by_notebook.get(thread.notebook, ())]
    if any(call.branch == start for call in (*shown, *made)):
        return False
    usual = tree.local_id(context.end_of(start).turn)
    added = tree.leaving(tree.branches[start], usual if usual in tree.nodes else None)
    if not page.is_whole:
        return not any(tree.nodes[turn].notebook_id for turn in added)
    return not _is_variant(page, thread, added, "")


def _named_parent(page: Page, thread: Snapshot, target: Target, earlier: tuple[Call, ...]) -> str | None:
    """Branch names move, not least under this very call, so a cell keeps the turn that it first meant."""
    tree, ref = thread.tree, target.after or target.start
    is_same_text = (call.made_by(page.cell.source) or target.after is None for call in earlier)
    pinned = ((call, same) for call, same in zip(earlier, is_same_text, strict=True) if call.pinned)
    meant = [call for call, same in pinned if not call.after and (call.ref == ref or same)]
    if ref == MAIN or ref in tree.branches or ref in tree.former:
        meant = [call for call in meant if call.ref in ("", ref)]
        if meant:
            return meant[0].anchor
    try:
        turn = tree.parent_named(ref)
    except UsageError:
        if not meant:
            raise
        return meant[0].anchor  # a turn of the author's store, which a reader's lacks
    if turn and target.to_tip:
        tip = tree.local_id(meant[0].anchor) if meant else None
        turn = (
            tip if tip in tree.nodes and tree.holds(tip, turn) else tree.remembered_tip(target.branch, turn)
        )
    return tree.public_id(turn)


def _taking_in(
    placement: Placement,
    page: Page,
    thread: Snapshot,
    target: Target,
    earlier: tuple[Call, ...],
    request: str,
) -> Placement:
    """Add the turns from elsewhere that come between the cells above and this call."""
    tree, anchor = thread.tree, placement.anchor
    is_first = placement.above is START
    for call in _remembered(page, thread, earlier, request, is_first):
        if call.anchor == anchor and not call.pinned:
            return replace(placement, parent=call.parent)

    if is_first and "" not in thread.labels:
        line = tree.path(tree.head(target.start))
        if not line:
            return placement
        if page.is_whole and not _is_variant(page, thread, line, request):
            return replace(placement, parent=tree.public_id(line[-1]))
        for count, turn in enumerate(thread.turns(line)):  # a sequel whose thread was imported
            if turn.request_hash == request and turn.meta.get("continues") == count > 0:
                return replace(placement, parent=tree.public_id(turn.parent_id))
        return replace(placement, passed_over=tuple(line))

    stored = tree.local_id(anchor)
    if earlier or (stored is not None and stored not in tree.nodes):
        return placement
    following = tree.below(stored, tree.head(target.start)) or ()
    added = list(takewhile(lambda turn: _is_from_script(thread, turn), following))
    return (
        replace(placement, parent=tree.public_id(added[-1])) if added and is_last(page, thread) else placement
    )


def _remembered(
    page: Page, thread: Snapshot, earlier: tuple[Call, ...], request: str, is_first: bool
) -> Iterator[Call]:
    """Yield the calls whose turns from elsewhere this one keeps, if they had the same cells above."""
    yield from earlier
    if is_first:  # where a notebook starts does not depend on which of its cells is first
        yield from (call for cell in page.below for call in cell.calls if call.thread in thread.labels)
        yield from (r.call for r in reversed(thread.history.by_notebook.get(thread.notebook, ())))
    for record in reversed(thread.history.by_source.get(page.cell.source, ())):  # a copy has asked this
        node = thread.tree.nodes.get(thread.tree.local_id(record.call.turn) or "")
        if node and node.request_hash == request:
            yield record.call


def _is_variant(page: Page, thread: Snapshot, turn_ids: list[str], request: str) -> bool:
    """Whether this notebook, or the text of one of its cells, made one of these turns."""
    sources, tree = page.sources, thread.tree
    records = (record for source in sources for record in thread.history.by_source.get(source, ()))
    made = {tree.local_id(record.call.turn) for record in records if record.call.has_answer}
    nodes = [tree.nodes[turn] for turn in turn_ids]
    if any(node.id in made or node.notebook_id == thread.notebook for node in nodes):
        return True
    if nodes and nodes[0].request_hash == request:
        return True
    return any(cell_text_of(turn) in sources for turn in thread.turns(turn_ids))


def cell_text_of(turn: Turn) -> str | None:
    """Return the hash of the cell that made a turn, if the turn says."""
    source = turn.meta.get("source")
    return str(turn.meta["cell"]) if "cell" in turn.meta else source_hash(source) if source else None


def _is_from_script(thread: Snapshot, turn_id: str) -> bool:
    node = thread.tree.nodes[turn_id]
    if node.notebook_id or node.status == "placeholder":
        return False
    return "cell" not in thread.turns([turn_id])[0].meta


def is_last(page: Page, thread: Snapshot) -> bool:
    """Whether no cell below has an answer on this thread."""
    for cell in page.below:
        calls = cell.calls
        if cell.cleared:
            calls = tuple(r.call for r in thread.history.of_cell(thread.notebook, "", cell.source))
        if cell.source and any(call.is_context and call.thread in thread.labels for call in calls):
            return False
    return True


def announcement(thread: Snapshot, call: Placement | Call, earlier: tuple[Call, ...] = ()) -> Continues:
    """Count the turns from elsewhere that a call follows, and say where they came from."""
    for before in earlier:
        if before.continues and (before.anchor, before.parent) == (call.anchor, call.parent):
            return before.continues
    tree = thread.tree
    parent, anchor = tree.local_id(call.parent), None if call.pinned else tree.local_id(call.anchor)
    is_known = parent in tree.nodes and (anchor is None or anchor in tree.nodes)
    nodes = [tree.nodes[turn] for turn in tree.leaving(parent, anchor)] if is_known else []
    if not nodes or any(node.status == "placeholder" for node in nodes):
        return Continues(0, "elsewhere")
    notebooks = {node.notebook_id or "" for node in nodes}
    others = notebooks - {"", thread.notebook}
    sources = [
        *(["this notebook"] if thread.notebook in notebooks else []),
        *((sorted(thread.paths(others))[:5] or ["another notebook"]) if others else []),
        *([OUTSIDE] if "" in notebooks else []),
    ]
    return Continues(len(nodes), " and ".join(sources))
