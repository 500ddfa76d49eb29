"""The planner's rules as tables, with no store, kernel or model.

A turn is named by a letter, and answers the request of that letter in lower case, from a cell of that text.
"""

from dataclasses import dataclass, field

import pytest

from axon_nb.core.answers import Question
from axon_nb.core.calls import Call, History, Record
from axon_nb.core.context import ContextReader, stale_cells
from axon_nb.core.page import Cell, Page
from axon_nb.core.placement import Target
from axon_nb.core.plan import Ask, Job, Refuse, Replay, Restore, Stale, plan
from axon_nb.core.recordings import Recording, Recordings
from axon_nb.core.snapshot import Elsewhere
from axon_nb.core.tree import Node, Tree
from axon_nb.core.turns import Turn


@dataclass
class Thread:
    name: str = "t"
    labels: tuple = ("t",)
    notebook: str = "mine"
    tree: Tree = field(default_factory=Tree)
    history: History = field(default_factory=History)
    recordings: Recordings = field(default_factory=Recordings)
    stored: dict = field(default_factory=dict)
    erased: set = field(default_factory=set)

    def add(self, name, parent=None, notebook="mine", model="m", status="complete", **meta):
        request = name[0].lower()
        self.stored[name] = Turn((), parent, status, model=model, meta=meta, request_hash=request, id=name)
        self.tree.add(Node(name, parent, status, request, notebook_id=notebook))
        self.tree.branches["main"] = name
        if notebook:
            self.history.add(Record(notebook, request, call(name, parent)))
        return self

    def record(self, name, parent=None, origin="notebook", **meta):
        turn = Turn((), model="m", meta=meta, request_hash=name[0].lower(), id=name)
        self.recordings.add([Recording(call(name, parent), turn, origin=origin)])
        return self

    def turns(self, ids):
        return [self.stored[turn] for turn in ids]

    def elsewhere(self, public_ids):
        return Elsewhere({}, {}, self.erased.intersection(public_ids))

    def paths(self, notebook_ids):
        return [f"{notebook}.ipynb" for notebook in notebook_ids]

    def answers_of_copies(self, *asked):
        return []

    erased_calls = erased_rows = answers_of_copies


def call(turn, anchor=None, **more):
    return Call("turn", "t", 0, "main", turn[0].lower(), anchor, anchor, turn)._replace(**more)


def shows(turn, anchor=None, text=None, **more):
    name = turn[0].lower()
    return Cell(name, name if text is None else text, (call(turn, anchor, **more),), asks=("t", "main"))


def new(text, cleared=True):
    return Cell(text, text, cleared=cleared, asks=("t", "main"))


def abc():
    return Thread().add("A").add("B", "A").add("C", "B")


A, B, C = shows("A"), shows("B", "A"), shows("C", "B")


def planned(thread, *cells, below=(), is_whole=True, question=None, **job):
    page = Page(cells[:-1], cells[-1], below, is_whole=is_whole)
    question = Question(cells[-1].source, model="m")._replace(**question or {})
    return plan(page, thread, Job(questions=[question], **job))


def outcome(*args, **how):
    found = planned(*args, **how)
    match found.steps[0]:
        case Replay(turn):
            return f"replay {turn.id}"
        case Restore(answer):
            return f"restore {answer.turn.id}"
        case Stale(answer):
            return f"stale {answer.turn.id}"
        case Ask():
            return f"ask after {found.placement.parent}"
        case Refuse(error):
            return f"{type(error).__name__}: {error}"


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([A, B, C], "replay C"),
        ([A, B, C, new("d")], "ask after C"),
        ([A, shows("B", "A", text="edited")], "ask after A"),
        ([A, C], "ask after A"),
        ([A, shows("B", "A", text=""), C], "ask after A"),
        ([A, shows("B", "A", thread="other"), C], "ask after A"),
        ([A, B._replace(id="pasted"), C], "replay C"),
        ([A, new("b"), C], "replay C"),
        ([A, new("b"), new("c")], "replay C"),
        ([A, new("b")._replace(id="pasted"), C], "replay C"),
        ([A, new("b", cleared=False), C], "ask after A"),
        ([A, new("x"), B], "replay B"),
        ([A, shows("B", "A", text="edited"), C], "stale C"),
        ([A, shows("B", "A", lost=True), C], "stale C"),
        ([B, C], "stale C"),
        ([A, shows("B", "A", text="edited"), C, new("d")], "StaleContext: Code cell 2 was edited"),
        ([A, shows("B", "A", lost=True), new("d")], "StaleContext: Code cell 2 gave no answer"),
        ([A, shows("B", "A", stale=True), new("d")], "StaleContext: Code cell 2 shows an answer that was"),
        ([A, C, new("d")], "StaleContext: Code cell 2 answered under another context"),
        ([A, new("c"), new("d")], "StaleContext: Code cell 2 answered under another context"),
        ([A, shows("Z", "A"), new("d")], "StaleContext: Code cell 2 has an answer on thread 't' that is not"),
    ],
)
def test_what_counts_and_when_to_stop(cells, expected):
    assert outcome(abc(), *cells).startswith(expected)


def test_the_cells_that_were_left_out_or_cleared_are_known():
    placement = planned(abc(), A, new("x"), new("b"), new("d")).placement
    assert (placement.left_out, [at for at, _ in placement.above.cleared]) == ((1,), [2])


def others():
    return Thread().add("A", notebook="survey").add("B", "A", notebook="survey")


@pytest.mark.parametrize(
    ("thread", "cells", "how", "parent", "announced"),
    [
        (others(), [new("n")], {}, "B", "Continues 2 turns from survey.ipynb."),
        (others(), [new("n")], {"below": [new("b")]}, None, None),
        (others(), [new("n")], {"is_whole": False}, None, None),
        (abc(), [new("n")], {}, None, None),
        (others(), [A, new("n")], {}, "A", None),
        (
            abc().add("S", "C", None),
            [A, B, C, new("d")],
            {},
            "S",
            "Continues 1 turn from outside any notebook.",
        ),
        (abc().add("S", "C", None), [A, B, C, new("d")], {"below": [shows("E", "C")]}, "C", None),
        (abc().add("N", "C", "other").add("S", "N", None), [A, B, C, new("d")], {}, "C", None),
        (abc(), [new("d")], {"target": Target(after="B")}, "B", "Continues 2 turns from this notebook."),
        (abc(), [A, new("d")], {"target": Target(after="main")}, "A", None),
        (abc(), [A, new("d")], {"target": Target(after="root")}, None, None),
        (abc(), [A, new("d")], {"target": Target(branch="x")}, "A", None),
    ],
)
def test_turns_from_elsewhere(thread, cells, how, parent, announced):
    placement = planned(thread, *cells, **how).placement
    assert (placement.parent, placement.continues and placement.continues.sentence()) == (parent, announced)


def two_answers(**meta):
    return Thread().add("A1", **meta).add("A2", **meta)


@pytest.mark.parametrize(
    ("thread", "cell", "how", "expected"),
    [
        (two_answers(), shows("A1"), {}, "replay A1"),
        (two_answers(), new("a"), {}, "replay A2"),
        (two_answers().record("A3"), shows("A3"), {}, "restore A3"),
        (two_answers().record("A3", origin="side"), new("a"), {}, "restore A3"),
        (two_answers().record("A3", origin="side"), shows("A1"), {}, "replay A1"),
        (two_answers(), shows("A1"), {"question": {"model": "another"}}, "replay A1"),
        (two_answers(), new("a"), {"question": {"model": "another"}}, "ask"),
        (two_answers(), new("a"), {"question": {"model": None}}, "replay A2"),
        (two_answers(server="here"), new("a"), {"question": {"server": "there"}}, "ask"),
        (two_answers(inputs="acme"), shows("A1"), {"question": {"inputs": "acme"}}, "replay A1"),
        (two_answers(inputs="acme"), shows("A1"), {"question": {"inputs": "globex"}}, "ask"),
        (two_answers(), shows("A1"), {"question": {"inputs": "acme"}}, "replay A1"),
        (two_answers(), shows("A1", inputs="acme"), {"question": {"inputs": "globex"}}, "ask"),
        (two_answers(), shows("A1"), {"question": {"fresh": True}}, "ask"),
        (two_answers(), new("a"), {"repeats": {(None, "a"): 1}}, "ask"),
        (two_answers().add("A3", repeat=1), new("a"), {"repeats": {(None, "a"): 1}}, "replay A3"),
        (two_answers(), shows("A1"), {"mode": "fresh"}, "ask"),
        (two_answers(), shows("A1"), {"mode": "replay", "question": {"hash": "z"}}, "NoRecordedAnswer"),
        (two_answers(), shows("A1"), {"mode": "frozen", "question": {"hash": "z"}}, "stale A1"),
        (two_answers(), shows("A1", text="edited"), {"mode": "frozen"}, "NoRecordedAnswer"),
        (two_answers(), shows("A1", text="edited"), {"question": {"model": None}}, "NoRecordedAnswer"),
        (two_answers().add("A3", status="redacted"), shows("A3"), {}, "ErasedError"),
        (two_answers().add("A3", status="redacted"), shows("A3"), {"question": {"fresh": True}}, "ask"),
        (Thread(erased={"A"}).record("A"), shows("A"), {}, "ErasedError"),
    ],
)
def test_which_answer_is_given(thread, cell, how, expected):
    assert outcome(thread, cell, **how).startswith(expected)


def test_a_script_asks_at_the_head():
    found = plan(None, abc(), Job(questions=[Question("a")]))
    assert (found.placement.parent, found.steps) == ("C", [Ask()])


def test_marks_follow_the_same_rule():
    assert stale_cells([A, shows("B", "A", text="edited"), C], abc()) == {1: "edited", 2: "above"}
    assert stale_cells([A, new("b"), C], abc()) == {}
    assert stale_cells([A, new("x"), C], abc()) == {2: "context"}


def test_a_reader_that_remembers_gives_what_a_new_one_does():
    reader, thread = ContextReader(), abc()
    for cells in ([A, B, C], [A], [A, C], [A, new("b"), C], [A, B, C], [B], []):
        ends = [each.read(cells, thread).end_of("main") for each in (reader, ContextReader())]
        assert len({(end.turn, end.stale) for end in ends}) == 1
