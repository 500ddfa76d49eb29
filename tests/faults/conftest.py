import sys

import psutil
import pytest

from axon_nb.store import connect
from axon_nb.store.duckdb import wire
from tests.support.stores import wait_until


@pytest.fixture
def path(tmp_path, monkeypatch):
    """The DuckDB store of the test's kernels. Once it is closed, no process of the test may be left."""
    if sys.platform != "linux":
        pytest.skip("uses Linux's signals and limits")
    path = tmp_path / "store" / "axon.duckdb"
    monkeypatch.setenv("AXON_STORE", str(path))
    monkeypatch.setenv(wire.UNCOMPRESSED, "1")

    def left():
        found = psutil.process_iter(["cmdline", "cwd"], ad_value="")
        ours = (p for p in found if any(f"{tmp_path}/" in str(value) for value in p.info.values()))
        return [p for p in ours if p != psutil.Process() and p.status() != psutil.STATUS_ZOMBIE]

    yield path
    connect(str(path)).close()
    wait_until(lambda: not left())


@pytest.fixture
def book(path, model, notebook):
    """A notebook in a real kernel, which is stopped before `path` looks for processes."""
    return notebook()
