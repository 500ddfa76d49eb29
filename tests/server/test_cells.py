"""The routes that serve a notebook's cells."""

from pathlib import Path

import nbformat

from axon_nb import axon
from tests.support.kernels import ask, recordings_of, write_notebook
from tests.support.pages import Page


def prompts():
    return "".join(turn.prompt for turn in axon.thread("t").turns)


def test_switching_between_a_cells_answers(model, notebook, api):
    book = notebook(ask("A"), ask("B"), ask("C"), ask("N", "thread=u n=2"))
    book.run_all()
    cell, where = book.cells[2], {"path": "notebook.ipynb", "cell": book.cells[2].id}
    [first] = recordings_of(cell)
    for source in (ask("b"), ask("b", "thread=t --fresh")):
        cell.source = source
        book.run(2)

    found = api.get("alternatives", **where, turn=recordings_of(cell)[0]["turn"])
    old, edited, _ = answers = found["alternatives"]
    assert [each["source"] for each in answers] == [ask("B"), ask("b"), ask("b")]
    assert (found["current"], found["thread"]) == (2, axon.thread("t").id)
    nbformat.validate(nbformat.from_dict(old["output"]), "display_data", 4)
    assert recordings_of(nbformat.from_dict({"outputs": [old["output"]]})) == [first]
    assert api.get("cells", thread=found["thread"], turn=old["turn"]) == [where]

    asked = len(model.requests)
    assert api.post("choose", **where, turn=old["turn"]) == {"on_branch": True} and prompts() == "ABC"
    assert api.post("choose", **where, turn=edited["turn"]) == {"on_branch": True}
    cell.source, cell.outputs = edited["source"], [nbformat.from_dict(edited["output"])]
    assert "answer 6" in book.run(2) and len(model.requests) == asked

    axon.thread("t").append("S")
    assert api.post("choose", **where, turn=old["turn"]) == {"on_branch": False} and prompts() == "AbS"
    assert api.send("POST", "choose", where | {"turn": "nope"}).status_code == 400

    axon.thread("t").redact(edited["turn"], confirm=False)
    assert edited["turn"] not in str(api.get("alternatives", **where))
    [sampled] = api.get("alternatives", path="notebook.ipynb", cell=book.cells[4].id)["alternatives"]
    assert recordings_of(nbformat.from_dict({"outputs": [sampled["output"]]})) == recordings_of(book.cells[4])
    assert api.get("alternatives", path="notebook.ipynb", cell="new")["alternatives"] == []
    assert api.get("alternatives", path="renamed.ipynb", cell="new")["alternatives"] == []


def test_opening_keeps_the_recordings_that_run_all_clears(model, notebook, api, monkeypatch, tmp_path):
    book = notebook(ask("A"))
    book.run_all()
    book.save()
    book.stop()
    monkeypatch.setenv("AXON_STORE", str(store := tmp_path / "reader" / "axon.duckdb"))
    write_notebook("plain.ipynb", "1")
    assert api.post("opened", path="plain.ipynb") == {"recordings": 0, "problems": []} and not store.exists()
    Path("newer.ipynb").write_text(book.path.read_text().replace('"version": 2', '"version": 99'))
    assert "newer axon_nb" in api.post("opened", path="newer.ipynb")["problems"][0]

    assert api.post("opened", path="notebook.ipynb") == {"recordings": 1, "problems": []}
    book.cells[1].outputs = []
    book.save()
    assert "answer 1 to A" in book.run_all()[1] and len(model.requests) == 1
    [restored] = api.get("alternatives", path="notebook.ipynb", cell=book.cells[1].id)["alternatives"]
    assert (restored["source"], restored["turn"]) == (ask("A"), recordings_of(book.cells[1])[0]["turn"])


def test_marks_know_what_cleared_cells_stand_for(model, notebook, api):
    book = notebook(
        ask("A"), ask("B"), "axon.request_sync('P', thread='u'); axon.request_sync('Q', thread='t');"
    )
    book.run_all()

    def stale():
        return api.post("marks", path="notebook.ipynb", cells=Page(book.path, book.cells).cells)["stale"]

    for cell in book.cells:
        cell.outputs, cell.execution_count = [], None
    assert stale() == {}
    del book.cells[1]
    assert stale() == {book.cells[1].id: "context", book.cells[2].id: "above"}
    assert api.send("POST", "marks", {"path": "notebook.ipynb", "cells": ["{}"]}).status_code == 400
