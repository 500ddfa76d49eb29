"""Asking a model directly, with no thread or store."""

import asyncio

import pytest

from axon_nb.agent.ask import ask
from axon_nb.agent.request import Request
from axon_nb.core.draft import Draft
from axon_nb.core.errors import ModelError
from axon_nb.core.turns import Entry, Turn, text_of


class Chat:
    """Keeps a history, as it would come back from a store, and the last draft with what it showed."""

    def __init__(self, model, runner):
        self.model, self.run = model, runner.run
        self.history = []

    async def send(self, prompt="hi", model=None, system=None, named=False, **settings):
        self.statuses, self.deltas, self.began = [], [], asyncio.Event()
        draft = self.draft = Draft(lambda delta: self._changed(delta, draft))
        entry = Entry("user", prompt)
        request = Request(entry, tuple(self.history), model or self.model, system, settings, named=named)
        await ask(request, draft)
        self.history.append(Turn.from_json(Turn((entry, *draft.entries)).to_json()))
        return text_of(draft.entries, "assistant")

    def _changed(self, delta, draft):
        if delta is None:
            self.statuses.append(draft.status)
        else:
            self.deltas.append(delta)
            self.began.set()

    def ask(self, *args, **options):
        return self.run(self.send(*args, **options))

    def fail(self, *args, kind=ModelError, **options):
        """The message of the error that the call must raise."""
        with pytest.raises(kind) as caught:
            self.ask(*args, **options)
        assert len(str(caught.value).splitlines()) <= 2
        assert caught.value.__cause__ is None
        return str(caught.value)

    @property
    def entries(self):
        return [(entry.kind, entry.text) for entry in self.draft.entries]
