"""What follows when a cell has run to its end: calls that it no longer makes, and turns of deleted cells."""

from contextlib import suppress
from dataclasses import replace

from axon_nb import settings
from axon_nb.core.calls import Call, Record
from axon_nb.core.context import ContextReader
from axon_nb.core.errors import ErasedError
from axon_nb.core.items import LIBRARY
from axon_nb.core.outside import is_last
from axon_nb.engine.destinations import Destination
from axon_nb.engine.notebooks import CellRun, Slot
from axon_nb.engine.open_threads import OpenThread, open_in_notebook


def finish(run: CellRun) -> None:
    """Bring the history and the branches in line with what a cell has just done."""
    if run.unfinished:
        return
    threads = dict(run.threads)
    for label in {call.thread for call in run.shown.calls if call.is_context} - threads.keys():
        to = Destination(settings.store(), run.notebook.project)
        if label in run.notebook.in_store(to.location, to.project).threads:
            threads[label] = open_in_notebook(to, run.notebook, label)
    for label, thread in threads.items():
        assert isinstance(thread, OpenThread)
        with suppress(ErasedError), thread.cache.lock:
            _forget_vanished_calls(run, thread)
            if run.is_whole and label != LIBRARY:
                _drop_deleted_cells(run, thread)


def _forget_vanished_calls(run: CellRun, thread: OpenThread) -> None:
    """Or, if the cell were cleared, it would stand for calls that a longer loop once made."""
    cell, count = run.shown, run.counts[thread.label]
    last = thread.history.latest(thread.notebook, cell.id, count)
    if last and last.call.source == cell.source and not run.parameters.are_new:
        gone = Call("gone", thread.label, count, source=cell.source)
        thread.cache.record(Record(thread.notebook, cell.id, gone, run.headless))


def _drop_deleted_cells(run: CellRun, thread: OpenThread) -> None:
    """After the last cell on a thread, move each branch back to where the page leaves it."""
    tree, page = thread.tree, run.page(Slot(run.counts.total() + 1))
    page = replace(page, above=run.cells[: run.index + 1])
    for branch, end in (thread.reader or ContextReader()).read(page.above, thread).ends.items():
        head, tip = tree.branches.get(branch), tree.local_id(end.turn)
        if head is None or head == tip or end.stale or tip not in tree.nodes:
            continue
        if tree.nodes[head].notebook_id == thread.notebook and is_last(page, thread):
            after = tree.below(tip, head) or ()
            if after and all(tree.nodes[turn].notebook_id == thread.notebook for turn in after):
                thread.cache.move(branch, tip)
