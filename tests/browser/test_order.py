"""What the Lab extension tells the kernel about a cell's place in its notebook."""

import json
from pathlib import Path

from nbformat.v4 import new_markdown_cell, new_raw_cell

REPORT = "import json; print(json.dumps(get_ipython().get_parent()['metadata']))"


def assert_position(notebook, index, path, code_cells):
    """Check what the kernel heard when the cell at `index` last ran."""
    metadata, ids = json.loads(notebook.text(index)), notebook.ids()
    assert metadata["cellId"] == ids[index]
    assert metadata["axon"]["cells"] == [ids[i] for i in code_cells]
    assert metadata["axon"]["path"] == path
    assert Path(metadata["axon"]["root"]).expanduser().samefile(notebook.lab.root)


def test_position_follows_edits_kernels_and_renames(lab):
    path = "données/first try.ipynb"
    notebook = lab.open([REPORT, new_markdown_cell("Prose"), REPORT, new_raw_cell("raw")], path)
    notebook.run_all()
    assert_position(notebook, 0, path, [0, 2])
    assert_position(notebook, 2, path, [0, 2])

    notebook.insert(0, REPORT)
    notebook.insert(0, "pass")
    notebook.delete(2)
    notebook.move(3, 0)
    notebook.run(0)
    assert_position(notebook, 0, path, [0, 1, 2])

    for number, change in enumerate([notebook.restart, notebook.change_kernel, lambda: None]):
        change()
        path = f"renamed {number}.ipynb"
        notebook.rename(path)
        notebook.run(2)
        assert_position(notebook, 2, path, [0, 1, 2])

    saved = notebook.save()
    assert set(saved.metadata) == {"kernelspec", "language_info"}
    assert [cell.metadata for cell in saved.cells] == [{}] * 5


def test_notebooks_that_share_a_kernel_each_report_themselves(lab):
    first = lab.open([REPORT], "first.ipynb")
    second = lab.open(["pass", REPORT], "second.ipynb")
    kernel = first.js("return panel.sessionContext.session.kernel.id")
    second.js("await panel.sessionContext.changeKernel({id: arg})", kernel)
    second.wait_for_kernel()
    second.run(1)
    first.run(0)
    assert_position(first, 0, "first.ipynb", [0])
    assert_position(second, 1, "second.ipynb", [0, 1])

    # The notebook's own view closes, and a second view of it goes on with a new kernel.
    second.command("docmanager:clone")
    second.save()
    second.js("panel.dispose()")
    view = lab.open(path="second.ipynb")
    view.change_kernel()
    view.insert(0, REPORT)
    view.run(0)
    assert_position(view, 0, "second.ipynb", [0, 1, 2])


def test_notebook_7_under_a_base_url(lab, monkeypatch):
    Path("100% é").mkdir()
    monkeypatch.chdir("100% é")
    lab.start(app="notebook", base_url="/user/a/")
    notebook = lab.open(["pass", REPORT], "work/a.ipynb")
    notebook.restart()
    notebook.run_all()
    assert_position(notebook, 1, "work/a.ipynb", [0, 1])
