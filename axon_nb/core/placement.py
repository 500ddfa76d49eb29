"""Which turn a call follows: the one where the cells above end, or turns from elsewhere, announced."""

from dataclasses import dataclass, replace

from axon_nb.core import outside
from axon_nb.core.calls import Call, Continues
from axon_nb.core.context import START, Context, End
from axon_nb.core.errors import UsageError
from axon_nb.core.page import Page
from axon_nb.core.snapshot import Snapshot
from axon_nb.core.tree import MAIN, Tree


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
        parent, passed = outside.taken_in(page, thread, usual, target.start, earlier, request)
        found = Placement(usual.turn, parent, above=usual, left_out=left_out, passed_over=passed)

    continues = None
    if found.parent not in (None, usual.turn):
        said = (c.continues for c in earlier if (c.anchor, c.parent) == (found.anchor, found.parent))
        start = None if found.pinned else found.anchor
        continues = next(filter(None, said), None) or outside.announcement(thread, start, found.parent)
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
    return not outside.is_variant(page, thread, added, "")


def _named_parent(page: Page, thread: Snapshot, target: Target, earlier: tuple[Call, ...]) -> str | None:
    """Return the turn that a call names. Branches move, so a cell keeps the turn that it first meant."""
    tree, ref = thread.tree, target.after or target.start

    def named_the_same(call: Call) -> bool:
        if call.ref:
            return call.ref == ref
        return target.after is None or call.made_by(page.cell.source)  # the history does not keep `ref`

    meant = [call.anchor for call in earlier if call.pinned and not call.after and named_the_same(call)]
    if meant and (ref == MAIN or ref in tree.branches or ref in tree.former):
        return meant[0]
    try:
        turn = tree.parent_named(ref)
    except UsageError:  # a turn or branch of the author's store, which a reader's lacks
        meant += (call.anchor for call in earlier if call.pinned and call.made_by(page.cell.source))
        if not meant:
            raise
        return meant[0]
    if turn and target.to_tip:
        tip = tree.local_id(meant[0]) if meant else None
        if tip in tree.nodes and tree.holds(tip, turn):
            return meant[0]
        turn = tree.remembered_tip(target.branch, turn)
    return tree.public_id(turn)
