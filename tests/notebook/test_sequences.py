"""Sequences that mix features, where a wrong context or a lost recording would go unnoticed."""

import json
import subprocess
import sys
from pathlib import Path

import nbformat

from axon_nb import axon
from tests.support.kernels import ask, cli, recordings_of, text_of, write_notebook
from tests.support.servers import Reply


def users(model, index=-1):
    return [text for role, text in model.said(index) if role == "user"]


def with_parameters(*sources):
    notebook = nbformat.read(path := write_notebook("report.ipynb", "who = 'ann'", *sources), 4)
    notebook.cells[1].metadata.tags = ["parameters"]
    nbformat.write(notebook, path)
    return path


def test_parameter_sets_stay_apart_with_a_handle_and_with_after(model):
    path = with_parameters(
        "t = axon.thread('t')", "t.request_sync(who)", ask("Sum up", "thread=t branch=s after=main")
    )
    for who in ("ann", "bob", "ann"):
        subprocess.run(
            [sys.executable, "-m", "papermill", path, "out.ipynb", "-p", "who", who],
            check=True,
            capture_output=True,
        )
    assert [users(model, at) for at in range(len(model.requests))] == [
        ["ann"],
        ["ann", "Sum up"],
        ["bob"],
        ["bob", "Sum up"],
    ]


def test_frozen_uses_the_recordings_of_its_own_parameters_and_rows(model):
    path = with_parameters("data = open('data').read().split()", ask("{{who}} {{data}}"))
    rows = write_notebook(
        "rows.ipynb", "print(list(axon.map_sync('{{row}}', open('data').read().split()).error))"
    )
    Path("data").write_text("cat dog")
    for who in ("ann", "bob"):
        cli("record", path, "-p", "who", who)
    cli("run", rows)
    Path("data").write_text("fish cat dog")
    cli("run", path, "--mode=frozen", "-p", "who", "ann", "-o", "out.ipynb")
    assert "answer 1 to ann" in text_of(nbformat.read("out.ipynb", 4).cells[-1])
    assert "no recorded answer" in cli("run", rows, "--mode=frozen", check=False).stderr  # fish is not cat


def test_the_context_survives_new_cell_ids(model, notebook):
    book = notebook(ask("A"), ask("B"), ask("B"))
    book.run_all()
    subprocess.run([sys.executable, "-m", "nbstripout", book.save()], check=True)
    book = notebook(path=book.path)
    book.add(ask("D"))
    assert users(model) == ["A", "B", "B", "D"]

    document = json.loads(book.save().read_text()) | {"nbformat_minor": 4}
    for cell in document["cells"]:
        del cell["id"]
    book.path.write_text(json.dumps(document))
    for cell in book.cells:
        cell.id += "-new"
    book.restart()
    assert "replayed" in book.run(4) and len(model.requests) == 4


def test_a_checked_out_file_outranks_the_store(model, notebook):
    book = notebook(ask("A"), ask("B"))
    book.run_all()
    old = book.save().read_bytes()
    book.cells[1].source = ask("A", "thread=t --fresh")
    book.run_all()
    book.save().write_bytes(old)
    book = notebook(path=book.path)
    book.add(ask("C"))
    assert ("assistant", "answer 2 to B") in model.said() and "answer 1 to A" in book.run(1)


def test_failures_and_tasks_leave_the_context_that_the_cells_show(model, notebook):
    loop = "for word in words:\n    try: axon.request_sync(word, thread='t')\n    except Exception: pass"
    book = notebook("words = ['B1', 'C1']", loop, "x = 1", ask("D"))
    book.run_all()
    book.cells[1].source = "words = ['B2', 'C2']"
    model.script("ok", Reply(status=400))
    assert "Stale" not in book.run_all()[-1] and users(model) == ["B2", "D"]
    book.cells[3].source = "axon.request_sync('X', thread='t').txt"
    book.run(3, check=False)
    book.run(4)
    assert "replayed" in book.run(4) and users(model) == ["B2", "X", "D"]


def test_recordings_outlast_capture_clearing_and_their_cell(model, notebook):
    model.default = Reply(delay=0.4)
    book = notebook(
        "%%capture\nimport asyncio\nfrom IPython.display import clear_output\naxon.request_sync('A')",
        "async for entry in axon.stream('B'):\n    clear_output(wait=True)\n    print(entry.text)",
        "task = asyncio.get_running_loop().create_task(axon.request('C'))",
        "print(await task)",
    )
    book.run_all()
    assert [len(recordings_of(cell)) for cell in book.cells[1:3]] == [1, 1]
    assert "3 recorded" in cli("record", book.save()).stdout


def test_erasure_holds_for_moved_rows_siblings_and_headless_runs(model, notebook):
    book = notebook(ask("A"), ask("B", "thread=t n=2"), ask("C"), "rows = ['ann', 'SECRET', 'cy']")
    book.insert("out = axon.map_sync('{{row}}', rows, thread='m', concurrency=1)")
    book.run_all()
    book.save()
    assert len(axon.thread("t").redact(axon.thread("t").turns[1]).repeats) == 1
    rows = axon.thread("m")
    rows.redact(list(rows.cache.refresh().nodes)[1])
    book.cells[4].source = "rows = ['SECRET', 'cy']"
    book.run_all()
    assert "redacted" in book.value("out.error[0]")
    cli("run", book.save())
    assert len(model.requests) == 7


def test_above_sends_no_key(model, notebook):
    book = notebook(
        "x = 1\n%axon config api_key=sk-very-secret-key", "y = 'sk-very-secret-key'", ask("Q", "--above")
    )
    book.run_all()
    assert "x = 1" in model.said()[0][1] and "very-secret" not in model.said()[0][1]
