"""A backup is put in the store's place while a kernel is running."""

import shutil

import pytest

from axon_nb import axon, settings
from axon_nb.store import connect
from tests.support.kernels import ask, cli


@pytest.mark.parametrize("others_write", [False, True])
@pytest.mark.parametrize("taken", [0, 1], ids=["before the thread", "after its first turn"])
def test_the_kernel_reads_the_store_again(model, notebook, taken, others_write):
    book = notebook(ask("A"), ask("B"))
    axon.append("start", thread="other")
    book.run(taken)
    cli("backup", "backup.duckdb")
    book.run_all()
    connect(settings.store()).close()
    shutil.copy("backup.duckdb", settings.store())
    for _ in range(10 * others_write):
        cli("fork", "other", f"f{_}")
        axon.append("S", thread="t", branch="side")

    assert "run the cells above" in book.fails(ask("C"))
    book.run_all()
    book.add(ask("C"))
    assert [text for role, text in model.said() if role == "user"] == ["A", "B", "C"]
    book.add("axon.map_sync('{{row}}', [1, 2], thread='t');")
    orphans = "SELECT 1 FROM turns WHERE parent_id NOT IN (SELECT id FROM turns)"
    assert not connect(settings.store()).query(orphans)[1]
    assert "Deleted" in book.add("%axon delete t --yes")
