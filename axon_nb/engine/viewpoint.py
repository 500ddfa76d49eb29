"""The library as one call sees it: each thread only as far as the cells above have taken it."""

from dataclasses import dataclass, replace
from itertools import chain

from axon_nb.core.calls import Call
from axon_nb.core.context import START
from axon_nb.core.items import LIBRARY
from axon_nb.core.outside import is_last
from axon_nb.core.page import Cell, Page
from axon_nb.core.placement import Target
from axon_nb.core.tree import MAIN
from axon_nb.engine.destinations import Destination
from axon_nb.engine.notebooks import Slot
from axon_nb.engine.open_threads import OpenThread, labelled, open_thread
from axon_nb.engine.planned import plan_call
from axon_nb.library.finding import SeenLine
from axon_nb.store.projects import Project


@dataclass(frozen=True)
class CallViewpoint:
    """A `library.finding.Viewpoint` from the place of the destination's next call."""

    to: Destination

    @property
    def location(self) -> str:
        return self.to.location

    @property
    def project(self) -> Project:
        return self.to.project

    def own(self) -> SeenLine:
        return _line(self.to, is_own=True)

    def line_of(self, thread_id: str, name: str) -> SeenLine:
        return _line(on_thread(self.to, thread_id, name), is_own=False)


def on_thread(to: Destination, thread_id: str, name: str, branch: str = MAIN) -> Destination:
    """Return the same cell's destination on another thread."""
    return labelled(replace(to, name=name, thread_id=thread_id, target=Target(branch)))


def _line(to: Destination, is_own: bool) -> SeenLine:
    thread, run = open_thread(to), to.run
    slot = run.next_slot(thread.label) if run else Slot()
    with thread.cache.lock:
        tree, head = thread.tree, thread.tree.head(to.target.start)
        if run and thread.name == LIBRARY:
            return _library_line(thread, run.page(slot), slot.position)
        planned = plan_call(to, thread, slot)
        page, is_used = planned.page, planned.placement.above is not START
        if page and not (is_own or is_used or _is_used_below(page, thread)):
            return SeenLine(thread.cache, head, to.branch)
        stored = (tree.local_id(turn) for turn in (planned.placement.parent, planned.placement.anchor))
        tip = next((turn for turn in stored if turn in tree.nodes), None)
        return SeenLine(thread.cache, tip, to.branch, is_used, str(planned.plan.stopped or ""))


def _is_used_below(page: Page, thread: OpenThread) -> bool:
    return not is_last(replace(page, below=[page.cell, *page.below]), thread)


def _library_line(thread: OpenThread, page: Page, position: int) -> SeenLine:
    """The library's thread is one line that everyone adds to, so versions are placed by their cells."""
    history, local = thread.history, thread.tree.local_id

    def commands(cell: Cell) -> list[Call]:
        calls = (
            [record.call for record in history.by_source.get(cell.source, ())] if cell.cleared else cell.calls
        )
        return list({call.position: call for call in calls if call.thread == LIBRARY}.values())

    above = {local(call.turn) for cell in page.above if cell.calls or cell.cleared for call in commands(cell)}
    later = [r.call for r in history.by_source.get(page.cell.source, ())]
    later += (call for call in page.cell.calls if call.made_by(page.cell.source))
    later = [call for call in later if call.position >= position]
    for cell in page.below:
        if (cell.calls or cell.cleared) and (shown := commands(cell)):
            records = chain(
                history.by_cell.get((thread.notebook, cell.id), ()), history.by_source.get(cell.source, ())
            )
            later += (*shown, *(record.call for record in records))
    if not page.is_whole:  # the cells that have yet to run are those of earlier runs of the same notebook
        ran = page.sources
        notebooks = {r.notebook for source in ran for r in history.by_source.get(source, ())}
        later += (r.call for at in notebooks for r in history.by_notebook[at] if r.call.source not in ran)
    records = chain.from_iterable(history.by_notebook.values())
    others = {local(record.call.turn) for record in records if not record.call.pinned} - above
    hidden = {local(call.turn) for call in later if call.thread == LIBRARY and not call.pinned}
    return SeenLine(thread.cache, thread.tree.head(MAIN), above=above, below=hidden - above, others=others)
