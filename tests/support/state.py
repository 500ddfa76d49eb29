"""A pytest plugin, and the one place where shared fixtures reach into the package's process state."""

import pytest

from axon_nb.engine.agents import DefinedAgents
from axon_nb.runtime import runtime
from axon_nb.settings import Stated
from axon_nb.store import Stores
from tests.support.stores import end_owners


@pytest.fixture(autouse=True)
def _process_state(tmp_path):
    """A test starts with nothing configured or defined, and leaves no store open and no owner running."""
    runtime.parts |= {Stated: Stated(), DefinedAgents: DefinedAgents()}
    stores = runtime[Stores].open
    before = set(stores)
    yield
    end_owners(tmp_path)
    for location in set(stores) - before:
        stores.pop(location).close()
