"""Random work in two notebooks, with a script writing too. The store and the model's server are real."""

import itertools
import os
from collections import Counter
from pathlib import Path

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from axon_nb import axon
from axon_nb.core.hashing import source_hash
from axon_nb.engine import ledger
from axon_nb.engine.host import Book, Cell, host

fresh = itertools.count()
place = st.integers(0, 5)
step = st.tuples(
    st.sampled_from(
        ["insert", "insert", "edit", "undo", "move", "delete", "run", "all", "restart", "script"]
    ),
    st.integers(0, 1),
    place,
    place,
)


class Notebook:
    """Each cell is [id, thread, text, the text before its last edit]."""

    def __init__(self, name, prefix):
        self.name, self.prefix, self.cells = name, prefix, []
        self.restart()

    def restart(self):
        self.book = Book(Path(f"{self.prefix}{self.name}.ipynb").resolve(), Path.cwd())

    def text(self):
        return f"{self.name}{next(fresh)}"

    def run(self, at, book=None):
        cell_id, thread, text, _ = self.cells[at]
        order = [cell[0] for cell in self.cells]
        headless = book is not None
        known = not headless or book.path is not None
        cell = Cell(book or self.book, cell_id * known, source_hash(thread + text), order, headless, known)
        host.cell = lambda: cell
        try:
            result = axon.request_sync(text, thread=self.prefix + thread)
            ledger.finish(cell)
        finally:
            host.cell = lambda: None
        return result

    def run_all(self, book=None):
        for at, (_, thread, _, _) in enumerate(self.cells):
            result = self.run(at, book)
            context = axon.thread(self.prefix + thread).read(result).turns
            own = [turn.prompt for turn in context if turn.prompt.startswith(self.name)]
            assert own == [cell[2] for cell in self.cells[: at + 1] if cell[1] == thread]


@settings(max_examples=25 * int(os.environ.get("FAULT_SCALE", 1)), suppress_health_check=list(HealthCheck))
@given(st.lists(step, min_size=12, max_size=24))
def test_the_context_is_the_cells_above(model, steps):
    prefix = f"e{next(fresh)}"
    books, before, scripted = [Notebook("P", prefix), Notebook("Q", prefix)], len(model.requests), 0
    for action, which, at, to in steps:
        book = books[which]
        cells, at = book.cells, at % (len(book.cells) or 1)
        if action == "insert":
            cells.insert(to, [f"c{next(fresh)}", "tu"[to == 5], text := book.text(), text])
        elif action == "script":
            axon.append("S", thread=prefix + "t")
            scripted += 1
        elif action == "restart":
            book.restart()
        elif action == "all" or not cells:
            book.run_all()
        elif action == "edit":
            cells[at][2:] = book.text(), cells[at][2]
            book.run(at)
        elif action == "undo":
            cells[at][2:] = cells[at][:1:-1]
        elif action == "move":
            cells.insert(to, cells.pop(at))
        elif action == "delete":
            del cells[at]
        else:
            book.run(at)

    for book in books:
        book.run_all()
    asked = len(model.requests)
    for book in books:
        book.run_all()
        book.run_all(Book(book.book.path, Path.cwd()))
        book.run_all(Book(None, Path.cwd()))
    assert len(model.requests) == asked

    reachable = Counter()
    for name in "tu":
        thread = axon.thread(prefix + name)
        reachable.update({turn.id for branch in thread.branches for turn in thread.on(branch).turns})
    assert len(reachable) == asked - before + scripted
