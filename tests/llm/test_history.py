import gc

import pytest

from axon_nb.core.turns import Entry, Turn
from axon_nb.llm import history
from axon_nb.runtime import runtime
from tests.support.servers import MODELS


def said(kind, text, name):
    return Turn((Entry(kind, text, name, {"participant": name}),))


@pytest.mark.parametrize("name", ["test-model", *MODELS.values()])
def test_participants_are_named_and_roles_alternate(chat, model, name):
    chat.history += [
        said("assistant", "Welcome.", "host"),
        said("assistant", "Hello.", "guide"),
        said("user", "Tea.", "first"),
        Turn(tuple(Entry(kind, "private") for kind in ("note", "error", "artifact", "thinking"))),
        said("user", "Coffee.", "second"),
    ]
    chat.ask("Who wants tea?", model=name)
    roles, texts = zip(*model.said(), strict=True)
    assert [role for i, role in enumerate(roles) if roles[i - 1 : i] != (role,)] == [
        "user",
        "assistant",
        "user",
    ]
    assert "".join(texts[1:-1]).split() == ["host:", "Welcome.", "guide:", "Hello."]
    assert texts[-1] == "first: Tea.\n\nsecond: Coffee.\n\nWho wants tea?"
    assert "private" not in str(model.requests[-1])


def test_a_turn_is_converted_once_and_forgotten_with_it(chat, model, monkeypatch):
    gc.collect()
    before = len(runtime[history.ConvertedTurns])
    chat.history += [Turn((Entry("user", f"q{i}"), Entry("assistant", f"a{i}"))) for i in range(1000)]
    chat.ask()
    converted, convert = [], history._convert
    monkeypatch.setattr(history, "_convert", lambda *args: converted.append(1) or convert(*args))
    chat.ask()
    assert len(model.said()) == 2003
    assert len(converted) == 2  # the last turn and the prompt
    chat.history.clear()
    gc.collect()
    assert len(runtime[history.ConvertedTurns]) <= before
