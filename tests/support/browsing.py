"""Threads to browse."""

from axon_nb import axon
from axon_nb.core import notes
from axon_nb.core.turns import Entry, Turn, new_id
from tests.support.views import turn


def grow(thread, *turns, parent=None, branch="main"):
    """Commit a line of turns, given as the arguments of `turn`, and return their ids."""
    ids = [parent]
    for each in turns:
        made = turn(*each, parent_id=ids[-1], author="ada")
        ids.append(thread.cache.add(made, branch)[0].turn_id)
    return ids[1:]


def beside(thread, made):
    return thread.cache.add(made, "", landing="aside")[0].turn_id


def research():
    """A thread with two branches and one of each sort of turn. Returns it, and turn ids by name."""
    thread, helper = axon.thread("research"), axon.thread("research/critic")
    helper.cache.add(turn("Check the sample", "It is small.", settings={"agent": "Critic"}), "main")
    memory = axon.library.remember("Ada reports churn by quarter.")
    tools = (
        Entry("thinking", "Look at the plans first."),
        Entry("tool_call", '{"task": "Check the sample"}', data={"name": "ask_Critic"}),
        Entry(
            "tool_result",
            "It is small.",
            data={"name": "ask_Critic", "thread": helper.name, "thread_id": helper.id},
        ),
    )
    ids = {}
    ids["first"], ids["secret"] = grow(
        thread, ("What drives churn?", "Price, then **support** delays.", *tools), ("My key is 123", "Noted.")
    )
    thread.fork("cheaper", ids["secret"])
    old = ("Which plan loses most?", "The monthly plan loses 9% a quarter."), ("Why?", "It is dear.")
    grow(thread, *old, parent=ids["secret"], branch="cheaper")
    new = ("Which plan loses most?", "The yearly plan loses 4% a quarter."), ("Why?", "It is slow.")
    ids["plan"], why = grow(thread, *new, parent=ids["secret"])
    thread.redact(ids["secret"], confirm=False)
    beside(thread, Turn((Entry("user", "And then?"), Entry("error", "Overloaded")), why, "failed"))
    batch = new_id()
    rows = (turn(f"Code answer {n}", f"code {n}", parent_id=why, batch=batch, position=n) for n in range(3))
    ids["row"], *_ = (beside(thread, row) for row in rows)
    summary = notes.note("document", "- 4% a quarter", ""), notes.note("summary", "Plans were compared.", "")
    ids["summary"] = beside(thread, Turn(summary, ids["plan"], request_hash=notes.SUMMARY, batch=new_id()))
    scores, meta = '{"clarity": {"reason": "Short.", "score": 3}}', {"purpose": "eval", "rubric": "style"}
    beside(thread, turn("Score it", scores, parent_id=ids["plan"], meta=meta, batch=new_id(), position=0))
    used = {"memories": [f"{memory.name}:{memory.version}", "memory-gone:1"]}
    last = turn("Sum up", "Yearly plans keep people.", parent_id=why, meta=used, author="ada")
    ids["last"] = thread.cache.add(last, "main")[0].turn_id
    return thread, ids
