import asyncio

import pytest

from axon_nb.agent import budget, failures
from tests.support.asking import Chat


@pytest.fixture
def chat(providers, monkeypatch):
    """A chat with the compatible server. Nothing is spent yet, and retries do not back off."""
    monkeypatch.setattr(budget, "_spent", budget.Spent())
    monkeypatch.setattr(failures, "FIRST_WAIT", 0.001)
    with asyncio.Runner() as runner:
        yield Chat("test-model", runner)
