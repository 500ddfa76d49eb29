import re

import pytest

from axon_nb import axon
from axon_nb.engine import compaction
from tests.support.kernels import cli
from tests.support.servers import Reply

FILLER = "Some talk of nothing much. " * 20


def note_taker(request):
    """A model that lists the sentences that hold a `$`, and whose summaries lose them."""
    text = request.said[-1][1]
    if request.said[0] != ("system", compaction.SYSTEM):
        return "ok"
    return (
        "\n".join(f"- {fact}" for fact in re.findall(r"user: (.*\$.*)", text)) or "NONE"
        if "List every" in text
        else "Talk."
    )


@pytest.fixture
def thread(model, monkeypatch):
    monkeypatch.setenv("AXON_CONTEXT_WINDOW", "2000")
    model.default = note_taker
    return axon.thread("t")


def sent(model):
    return "\n".join(text for _, text in model.said())


def compact(thread, times):
    for _ in range(100):
        times -= any("now go as a summary" in notice for notice in thread.request_sync(FILLER).notices)
        if not times:
            return
    pytest.fail("It never compacted.")


def test_a_correction_survives_three_compactions_on_its_branch_alone(store, thread, model):
    first = thread.request_sync("The valuation is $8B.")
    early = thread.fork("early")
    correction = thread.request_sync("Correction: the valuation is $5.5B.")
    compact(thread, 3)
    thread.request_sync("What is it?")
    assert re.search(
        r"Context Document.*\$8B.*valuation is \$5\.5B\..*Summary.*Talk\.", model.said()[0][1], re.DOTALL
    )
    assert max(len(str(request.said)) for request in model.requests) < 3 * 2000
    assert thread.turns[0] == first.turn and list(thread.branches) == ["main", "early"]
    compact(early, 1)
    assert "$8B" in sent(model) and "$5.5B" not in sent(model) + early.notes

    thread.redact(correction)
    assert not store.query("SELECT 1 FROM entries WHERE text LIKE '%5.5B%'")[1]
    thread.request_sync("And now?")
    assert "$8B" in sent(model) and "$5.5B" not in sent(model)


def test_the_prefix_is_stable_between_compactions(thread, model):
    compact(thread, 1)
    before = model.said()
    model.script(Reply(tools=[("add_note", {"text": "The limit is 12."})]))
    thread.request_sync("Note it.", tools="notes")
    thread.request_sync("Next.")
    assert model.said()[: len(before)] == before and "The limit is 12." in thread.notes
    compact(thread, 1)
    assert "- The limit is 12." in model.said()[0][1]


def test_an_overflow_compacts_when_the_window_is_unknown(model):
    model.default = note_taker
    thread = axon.thread("t")
    for text in ("It costs $3.", *[FILLER] * 8):
        thread.request_sync(text)
    model.script(Reply(status=400, error="This model's maximum context length is 900 tokens"))
    assert "summary" in thread.request_sync("Well?").notices[0]
    assert "- It costs $3." in sent(model) and sent(model).count(FILLER) < 4


def test_users_read_and_edit_notes(thread, model):
    thread.request_sync("A")
    before = thread.fork("before")
    cli("notes", "t", "--set", "- one")
    thread.add_note("- two")
    assert (cli("notes", "t").stdout, before.notes) == ("- one\n- two\n", "")
    assert [version.text for version in thread.note_versions] == ["- one", "- one\n- two"]
    preview = thread.context("B", system="S")
    thread.request_sync("B", system="S")
    assert [(role, text) for role, text, _ in preview.messages] == model.said()
    assert "- one\n- two" in sent(model) and "of 2,000" in cli("context", "t").stdout


def test_compaction_keeps_a_users_edits_in_order_and_loses_nothing_to_them(thread, model):
    thread.request_sync("The valuation is $8B.")
    thread.add_note("- The valuation is $5.5B.")
    compact(thread, 1)
    assert thread.notes == "- The valuation is $8B.\n- The valuation is $5.5B."
    thread.request_sync("The fee is $3.")
    for _ in range(4):
        thread.append(FILLER)
    thread.set_notes("- Plan")  # it replaces the valuations, and its author has not seen the fee there
    compact(thread, 2)
    assert thread.notes == "- The fee is $3.\n- Plan" and thread.notes in sent(model)


def test_a_list_of_facts_that_was_cut_off_is_asked_for_in_halves(thread, model):
    def brief(request):
        reply = note_taker(request)
        return Reply(reply[:-4], cut=True) if reply.count("$") > 1 else reply

    model.default = brief
    for text in ("A is $5.5B.", FILLER, FILLER, "B is $7.25B."):
        thread.request_sync(text)
    compact(thread, 2)
    assert thread.notes == "- A is $5.5B.\n- B is $7.25B."
