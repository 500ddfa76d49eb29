import re

import pytest
from bs4 import BeautifulSoup

from axon_nb.core.turns import Entry, Usage
from axon_nb.views import diff as view
from tests.support.views import diff, turn

ROOT = turn("Load the data", "Loaded.")
DIFF = diff(
    [ROOT, turn("Why churn?", "Price drives it."), turn("Thanks", "Welcome.")],
    [
        ROOT,
        turn("Why churn?", "Support drives it.", settings={"temperature": 0}),
        turn("Thanks", "Welcome."),
        turn("Plot", "Done."),
    ],
)


def test_text_is_the_same_with_and_without_colour():
    plain, coloured = view.text(DIFF, color=False), view.text(DIFF, color=True)
    assert "[-Price-]{+Support+} drives it." in plain
    assert "temperature unset → 0" in plain and "1 identical turn" in plain
    assert "\x1b[31m[-Price-]\x1b[0m" in coloured
    assert re.sub(r"\x1b\[\d+m", "", coloured) == plain


@pytest.mark.parametrize("inline", [False, True])
def test_html_marks_words_numbers_changes_and_folds_the_rest(inline):
    page = BeautifulSoup(view.html(DIFF, inline), "html.parser")
    changed, added = page.select("[data-change]")
    assert (changed["data-change"], added["data-change"]) == ("0", "1")
    assert (changed.select_one("del").text, changed.ins.text) == ("Price", "Support")
    assert changed.text.count("drives it.") == (1 if inline else 2)
    assert [fold.select_one(".ax-prompt").text for fold in page.select("details")] == [
        "Load the data",
        "Thanks",
    ]
    assert "3 turns · 36 in, 102 out" in page.text and "4 turns · 48 in, 136 out" in page.text


def test_cached_tokens_are_named_only_where_nothing_else_differs():
    old, again, new = (turn("Q", reply, usage=Usage(9, 1, n, 0)) for n, reply in enumerate("AAB", 1))
    text = view.text(diff([old], [new]), color=False)
    assert "1 turn changed" in text and "cached" not in text
    assert "cached tokens 1 → 2" in view.text(diff([old], [again]), color=False)


def test_long_shared_history_is_bounded():
    turns = [turn() for _ in range(2_000)]
    html = view.html(diff(turns, turns))
    assert "No differences" in html and "1,980 earlier turns" in html
    assert html.count("data-turn") == view.MAX_UNCHANGED


def test_a_change_at_the_end_of_a_long_tool_result_shows():
    old, new = ([turn("a", "b", Entry("tool_result", "row " * 5_000 + end))] for end in ("old", "new"))
    text = view.text(diff(old, new), color=False)
    assert "[-old-]{+new+}" in text and len(text) < 1_000
