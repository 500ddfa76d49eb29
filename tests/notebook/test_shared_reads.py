"""What another program does during a Run All reaches the cells that have yet to run."""

import time

from axon_nb import axon
from axon_nb.engine.shared_reads import SECONDS
from tests.support.kernels import ask
from tests.support.pages import Page


def run_all_with_new_instructions(book, after, pause=0):
    page = Page(book.path, book.cells)
    for index in range(len(book.cells)):
        book.run(index, page=page)
        if index == after:
            axon.library.project(instructions="Use metres.")
            time.sleep(pause)


def test_after_a_moment(model, notebook):
    (book := notebook(ask("A"), ask("B"))).run_all()
    run_all_with_new_instructions(book, after=1, pause=SECONDS)
    assert len(model.requests) == 3 and ("system", "Use metres.") in model.said(-1)


def test_at_once_after_a_cell_that_asked(model, notebook):
    (book := notebook(ask("Warm up", "thread=other"))).run_all()
    for text in "AB":
        book.insert(ask(text))
    run_all_with_new_instructions(book, after=2)
    assert ("system", "Use metres.") in model.said(-1)


def test_at_once_after_a_python_cell(model, notebook):
    (book := notebook(ask("A"), "pass", ask("B"))).run_all()
    run_all_with_new_instructions(book, after=2)
    assert len(model.requests) == 3 and ("system", "Use metres.") in model.said(-1)
