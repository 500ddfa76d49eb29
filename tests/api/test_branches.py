import pytest

from axon_nb import axon
from axon_nb.core.errors import UsageError


@pytest.fixture
def thread(store):
    thread = axon.thread("t")
    for text in "ABC":
        thread.append(text)
    return thread


def lines(thread):
    return {name: "".join(turn.prompt for turn in thread.on(name).turns) for name in thread.branches}


def test_fork_copies_nothing(thread):
    fork = thread.fork("alt", at=thread.turns[0])
    assert len(thread.cache.refresh().nodes) == 3
    fork.append("X")
    thread.fork("alt", at=thread.turns[0])
    fork.fork("deeper").append("Y")
    assert lines(thread) == {"main": "ABC", "alt": "AX", "deeper": "AXY"}


def test_edit_select_rewind_and_rename(thread):
    old = thread.turns
    thread.edit_sync(old[1], "b")
    assert lines(thread) == {"main": "Ab", "main.1": "ABC"}
    thread.select(old[1].id[:8])
    assert lines(thread) == {"main": "ABC", "main.2": "Ab"}
    thread.rename("main.2", "lower")
    thread.rewind(2)
    assert lines(thread) == {"main": "A", "lower": "Ab", "main.1": "ABC"}
    thread.select("lower").rewind("root")
    assert sorted(lines(thread).values()) == ["", "ABC", "Ab", "Ab"]
    with pytest.raises(UsageError, match="already"):
        thread.rename("main.1", "lower")


def test_edit_keeps_the_settings(model):
    thread = axon.thread("t")
    thread.edit_sync(thread.request_sync("old", system="Be brief.", model="big", seed=3), "new")
    assert model.said() == [("system", "Be brief."), ("user", "new")]
    assert (model.requests[-1].model, model.requests[-1]["seed"]) == ("big", 3)


def test_read_in_pages(thread):
    page = thread.read(limit=2)
    before = thread.read(page.earlier, limit=2)
    assert [[entry.text for entry in p.entries] for p in (before, page)] == [["A"], ["B", "C"]]
    assert before.earlier is None


def test_several_models_and_samples_are_siblings(model):
    thread = axon.thread("t")
    result = thread.request_sync("Q", model="a, b", n=2)
    assert [sample.model for sample in result.samples] == ["a", "a", "b", "b"]
    assert len({sample.text for sample in result.samples}) == 4
    assert thread.branches["main"] == result.turn.id
    assert set(thread.branches.values()) == {sample.turn.id for sample in result.samples}


def test_diff_defaults_to_the_line_last_left(thread):
    with pytest.raises(UsageError, match="has left no line"):
        thread.diff()
    first = thread.turns[0]
    thread.edit_sync(thread.turns[1], "b")
    found = thread.diff()
    assert (found.left.label, found.right.label, found.ancestor) == ("main.1", "main", first)
    assert thread.diff(axon.thread("other")).left.thread == "other"
