import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from axon_nb.core import diff as core
from axon_nb.core.turns import UNKNOWN_USAGE, Entry, Usage
from tests.support.views import diff, turn

PIECES = ["a", "the", "churn", "price", " ", " ", "  ", "\n", ",", "東", "京", "e\u0301", "👍🏽"]
TEXT = st.lists(st.sampled_from(PIECES), max_size=25).map("".join) | st.text(max_size=20)
TURNS = st.lists(st.builds(turn, TEXT, TEXT, model=st.sampled_from(["a", "b"])), max_size=5)


def apply(spans, source):
    """Patch `source`, checking each span against what it claims to keep or delete."""
    out = ""
    for op, text in spans:
        assert text
        if op != "insert":
            assert source.startswith(text)
            source = source[len(text) :]
        if op != "delete":
            out += text
    assert source == ""
    return out


def changed(old, new):
    return [(op, text) for op, text in core.words(old, new) if op != "same"]


def shape(found):
    return [(pair.left and pair.left.prompt, pair.right and pair.right.prompt) for pair in found.pairs]


@given(TURNS, TURNS, TURNS)
def test_applying_the_json_to_the_left_line_gives_the_right(shared, old, new):
    data = json.loads(json.dumps(diff(shared + old, shared + new).to_json()))
    assert data["shared"] == [each.id for each in shared]
    assert [pair["left"] for pair in data["pairs"] if pair["left"]] == [each.id for each in old]
    by_id, built = {each.id: each for each in old}, []
    for pair in data["pairs"]:
        source = by_id.get(pair["left"])
        texts = [
            apply(pair["texts"].get(kind, []), getattr(source, name, ""))
            for kind, name in (("user", "prompt"), ("assistant", "text"))
        ]
        if pair["right"]:
            built.append((pair["right"], *texts))
            if source:
                model = pair["fields"].get("model", [None, source.model])[1]
                assert model == new[len(built) - 1].model
    assert built == [(each.id, each.prompt, each.text) for each in new]


@pytest.mark.parametrize("area", [core._MAX_AREA, 20])
@given(old=TEXT, new=TEXT)
def test_word_changes_apply_whether_or_not_the_texts_are_split(area, old, new):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(core, "_MAX_AREA", area)
        assert apply(core.words(old, new), old) == new


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("Price drives churn.", "Support drives churn.", [("delete", "Price"), ("insert", "Support")]),
        ("one two", "one two three", [("insert", " three")]),
        ("one two", "one\ntwo", [("delete", " "), ("insert", "\n")]),
        ("我住在东京。", "我住在北京。", [("delete", "东"), ("insert", "北")]),
        ("यह किताब है", "यह किताबें है", [("delete", "किताब"), ("insert", "किताबें")]),
        (
            "red fox of hills",
            "old dog of town",
            [("delete", "red fox of hills"), ("insert", "old dog of town")],
        ),
    ],
)
def test_changes_are_whole_words(old, new, expected):
    assert changed(old, new) == expected


def test_a_very_long_turn_stays_aligned_across_a_long_insertion():
    old = " ".join(f"w{n}" for n in range(100_000))
    added = " ".join(f"x{n}" for n in range(20_000))
    new = old.replace(" w700 ", f" w700 {added} ").replace(" w90000 ", " other ")
    found = changed(old, new)
    assert "".join(text for op, text in found if op == "delete") == "w90000"
    assert "".join(text for op, text in found if op == "insert").split() == [*added.split(), "other"]


def test_edited_prompts_pair_up_around_insertions_and_deletions():
    root = turn("Load the data")
    old = ["What drives churn in the data?", "Plot it", "Write a short summary for the board"]
    new = ["Define retention", "What drives churn in this data?", "Write a long summary for the board"]
    found = diff(*([root, *(turn(prompt, prompt.upper()) for prompt in side)] for side in (old, new)))
    assert found.ancestor is root
    assert shape(found) == [(None, new[0]), (old[0], new[1]), (old[1], None), (old[2], new[2])]
    assert [pair.status for pair in found.pairs] == ["added", "changed", "removed", "changed"]


def test_a_rewrite_in_place_is_a_pair():
    assert shape(diff([turn("Hi", "Yes")], [turn("Hello", "No")])) == [("Hi", "Hello")]


def test_repeated_prompts_are_told_apart_by_their_replies():
    found = diff([turn("More", reply) for reply in "abc"], [turn("More", reply) for reply in "bc"])
    assert found.ancestor is None
    assert [pair.status for pair in found.pairs] == ["removed", "same", "same"]


def test_two_thousand_edited_turns_pair_up():
    old = [turn(f"Code answer {n} of batch b{n}", f"r{n}") for n in range(2_000)]
    new = [turn(f"Label answer {n} of batch b{n}", f"s{n}") for n in range(3, 2_000)]
    pairs = diff(old, new).pairs
    assert [pair.right for pair in pairs] == [None] * 3 + new
    assert [pair.left for pair in pairs] == old


def test_facts_that_differ_and_totals():
    old = turn(model="a", settings={"temperature": 0, "system": "x"}, usage=Usage(1, 2, 0, 0.5))
    new = turn(model="b", settings={"system": "x"}, usage=Usage(1, 3, 0, None))
    found = diff([old], [new, turn("Next", "One", usage=UNKNOWN_USAGE)])
    assert found.pairs[0].fields == {
        "model": ("a", "b"),
        "settings.temperature": (0, None),
        "output_tokens": (2, 3),
        "cost": (0.5, None),
    }
    data = found.to_json()
    assert (data["left"]["cost"], data["right"]["cost"], data["right"]["turns"]) == (0.5, None, 2)


def test_tools_are_compared_but_provider_data_and_redacted_text_stay_out():
    call = Entry("tool_call", "{}", data={"name": "search", "provider": {"signature": "SECRET"}})
    found = diff([turn("Why?", "Because.", call)], [turn("SECRET", "SECRET", status="redacted")])
    assert found.pairs[0].texts["tool_call"] == [("delete", "search {}")]
    assert "SECRET" not in json.dumps(found.to_json())
