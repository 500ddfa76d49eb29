import asyncio

import pytest

from axon_nb.llm import budget, failures
from axon_nb.runtime import runtime
from tests.support.asking import Chat
from tests.support.servers import Reply


@pytest.fixture
def chat(providers, monkeypatch):
    """A chat with the compatible server. Nothing is spent yet, and retries do not back off."""
    monkeypatch.setitem(runtime.parts, budget.Spending, budget.Spending())
    monkeypatch.setattr(failures, "FIRST_WAIT", 0.001)
    with asyncio.Runner() as runner:
        yield Chat("test-model", runner)


@pytest.fixture
def use(chat, model):
    """Run a turn in which the model makes one call, and return the result's entry."""

    def use(tool, arguments, name=None, **options):
        model.script(Reply(tools=[(name or getattr(tool, "__name__", tool), arguments)]), "done")
        assert chat.ask(tools=[tool], **options) == "done"
        [result] = chat.results
        return result

    return use
