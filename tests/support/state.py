"""A pytest plugin, and the one place where shared fixtures reach into the package's process state."""

import pytest

from axon_nb import settings
from axon_nb import store as stores
from tests.support.stores import end_owners


@pytest.fixture(autouse=True)
def _process_state(tmp_path, monkeypatch):
    """A test starts with nothing configured, and leaves no store open and no owner running."""
    monkeypatch.setattr(settings, "stated", {})
    before = set(stores._stores)
    yield
    end_owners(tmp_path)
    for location in set(stores._stores) - before:
        stores._stores.pop(location).close()
