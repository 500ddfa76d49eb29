"""Random work in two notebooks, with a script writing too. The store and the model's server are real."""

import itertools
import os
from collections import Counter
from contextlib import suppress
from pathlib import Path

import nbformat
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from nbformat.v4 import new_code_cell, new_notebook, new_output

from axon_nb import axon
from axon_nb.core import recordings
from axon_nb.core.errors import StaleContext
from axon_nb.core.hashing import source_hash
from axon_nb.engine import cell_end
from axon_nb.engine.activity import Activity
from axon_nb.engine.host import host
from axon_nb.notebook.frontends.base import OpenNotebooks
from axon_nb.notebook.frontends.headless import Headless
from axon_nb.notebook.frontends.lab import Lab
from axon_nb.notebook.saved_file import cell_of
from tests.support.pages import Page

fresh = itertools.count()
place = st.integers(0, 5)
ACTIONS = ["insert", "insert", "edit", "undo", "move", "delete", "clear", "run", "all", "restart", "script"]
step = st.tuples(st.sampled_from(ACTIONS), st.integers(0, 1), place, place)


class Notebook:
    """A cell's text is its thread and prompt. Its metadata has the text before its last edit."""

    def __init__(self, name, prefix):
        self.name, self.prefix, self.cells = name, prefix, []
        self.path = Path(f"{prefix}{name}.ipynb").resolve()
        self.restart()

    def restart(self):
        self.lab = Lab(OpenNotebooks(Path.cwd(), {}))

    def text(self, thread):
        return f"{thread} {self.name}{next(fresh)}"

    def call(self, run, cell):
        thread, prompt = cell.source.split()
        run.watch = lambda: activity
        activity, host().cell_run = Activity(), lambda: run
        try:
            result = axon.request_sync(prompt, thread=self.prefix + thread)
            cell_end.finish(run)
        finally:
            host().cell_run = lambda: None
        return result, activity.recordings

    def run(self, cell, page=None):
        sent = (page or Page(self.path, self.cells)).sent_with(cell)
        result, made = self.call(self.lab.start(sent, cell.id, source_hash(cell.source)), cell)
        cell.outputs = [new_output("display_data", {recordings.MIME: recordings.pack(made)})]
        return result

    def run_all(self, runner=None):
        page = Page(self.path, self.cells)
        for at, cell in enumerate(self.cells):
            result = (
                self.call(runner.start(cell_of(cell.source)), cell)[0] if runner else self.run(cell, page)
            )
            thread = cell.source[0]
            context = axon.thread(self.prefix + thread).read(result).turns
            own = [turn.prompt for turn in context if turn.prompt.startswith(self.name)]
            assert own == [each.source[2:] for each in self.cells[: at + 1] if each.source[0] == thread]


@settings(max_examples=25 * int(os.environ.get("FAULT_SCALE", 1)), suppress_health_check=list(HealthCheck))
@given(st.lists(step, min_size=12, max_size=24))
def test_the_context_is_the_cells_above(model, steps):
    prefix = f"e{next(fresh)}"
    books, before, scripted = [Notebook("P", prefix), Notebook("Q", prefix)], len(model.requests), 0
    for action, which, at, to in steps:
        book = books[which]
        cells, at = book.cells, at % (len(book.cells) or 1)
        if action == "insert":
            cells.insert(to, new_code_cell(text := book.text("tu"[to == 5]), metadata={"before": text}))
        elif action == "script":
            axon.append("S", thread=prefix + "t")
            scripted += 1
        elif action == "restart":
            book.restart()
        elif action == "all" or not cells:
            book.run_all()
        elif action == "undo":
            cells[at].source, cells[at].metadata.before = cells[at].metadata.before, cells[at].source
        elif action == "move":
            cells.insert(to, cells.pop(at))
        elif action == "delete":
            del cells[at]
        elif action == "clear":
            cells[at].outputs = []
        else:
            if action == "edit":
                cells[at].source, cells[at].metadata.before = book.text(cells[at].source[0]), cells[at].source
            with suppress(StaleContext):
                book.run(cells[at])

    for book in books:
        book.run_all()
    asked = len(model.requests)
    for book in books:
        book.run_all()
        nbformat.write(new_notebook(cells=book.cells), book.path)
        for names in ({"PAPERMILL_INPUT_PATH": str(book.path)}, {}):
            book.run_all(Headless(OpenNotebooks(Path.cwd(), names)))
    assert len(model.requests) == asked

    reachable = Counter()
    for name in "tu":
        thread = axon.thread(prefix + name)
        reachable.update({turn.id for branch in thread.branches for turn in thread.on(branch).turns})
    assert len(reachable) == asked - before + scripted
