"""Turns from elsewhere: which a call takes in without naming them, and how they are announced."""

from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from axon_nb.core.calls import Call, Continues
from axon_nb.core.context import START, End
from axon_nb.core.hashing import source_hash
from axon_nb.core.page import Page
from axon_nb.core.snapshot import Snapshot
from axon_nb.core.turns import Turn


class TakenIn(NamedTuple):
    """The turn that a call then follows, and the turns of a variant of its notebook that it `passed_over`."""

    parent: str | None
    passed_over: tuple[str, ...] = ()


def taken_in(
    page: Page, thread: Snapshot, above: End, branch: str, earlier: tuple[Call, ...], request: str
) -> TakenIn:
    """Decide what comes between the cells above and a call. `earlier` is what the call has given before."""
    tree, is_first = thread.tree, above is START
    for call in _remembered(page, thread, earlier, request, is_first):
        if call.anchor == above.turn and not call.pinned:
            return TakenIn(call.parent)
    if is_first and "" not in thread.labels:
        return _for_first_call(page, thread, tree.path(tree.head(branch)), request)

    # A new last cell takes in what a script added right after the cell above.
    anchor = tree.local_id(above.turn)
    if not earlier and (anchor is None or anchor in tree.nodes):
        following = tree.below(anchor, tree.head(branch)) or ()
        added = list(takewhile(lambda turn: _is_from_script(thread, turn), following))
        if added and is_last(page, thread):
            return TakenIn(tree.public_id(added[-1]))
    return TakenIn(above.turn)


def _for_first_call(page: Page, thread: Snapshot, line: list[str], request: str) -> TakenIn:
    """A notebook continues a named thread, unless it is or may be a variant of the one that made it."""
    if line and page.is_whole and not is_variant(page, thread, line, request):
        return TakenIn(thread.tree.public_id(line[-1]))
    for count, turn in enumerate(thread.turns(line)):  # a sequel whose thread was imported
        if turn.request_hash == request and turn.meta.get("continues") == count > 0:
            return TakenIn(thread.tree.public_id(turn.parent_id))
    return TakenIn(None, tuple(line))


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


def is_variant(page: Page, thread: Snapshot, turn_ids: list[str], request: str) -> bool:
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


def announcement(thread: Snapshot, after: str | None, parent: str | None) -> Continues:
    """Count the turns that follow `after` up to `parent`, and say where they came from."""
    tree = thread.tree
    start, end = tree.local_id(after), tree.local_id(parent)
    is_known = end in tree.nodes and (start is None or start in tree.nodes)
    nodes = [tree.nodes[turn] for turn in tree.leaving(end, start)] if is_known else []
    if not nodes or any(node.status == "placeholder" for node in nodes):
        return Continues(0, "elsewhere")
    notebooks = {node.notebook_id or "" for node in nodes}
    others = notebooks - {"", thread.notebook}
    sources = [
        *(["this notebook"] if thread.notebook in notebooks else []),
        *((sorted(thread.paths(others))[:5] or ["another notebook"]) if others else []),
        *(["outside any notebook"] if "" in notebooks else []),
    ]
    return Continues(len(nodes), " and ".join(sources))


def announcement_of(thread: Snapshot, call: Call) -> Continues | None:
    """Return what a call took in, if anything. One from the history has no announcement of its own."""
    after = None if call.pinned else call.anchor
    return call.continues or (None if call.parent == after else announcement(thread, after, call.parent))
