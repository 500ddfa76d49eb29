import pytest
from bs4 import BeautifulSoup

from axon_nb.core.turns import Entry
from axon_nb.views import words
from axon_nb.views.table import table
from axon_nb.views.timeline import entries
from tests.support.views import turn


@pytest.mark.parametrize(
    ("dollars", "text"),
    [(None, "unknown"), (0, "$0"), (3e-7, "$0.00000030"), (0.0042, "$0.0042"), (1234.5, "$1,234.50")],
)
def test_cost(dollars, text):
    assert words.cost(dollars) == text


def test_a_table_aligns_wide_characters_and_numbers():
    rows = [("東京", 5), ("e\u0301\nb", 1200), ("none", None)]
    assert table(["thread", "turns"], rows)["text/plain"].split("\n") == [
        "thread  turns",
        "------  -----",
        "東京        5",
        "e\u0301\\nb     1200",
        "none",
    ]


def test_an_empty_table_has_its_header():
    assert table(["name"], [])["text/plain"] == "name\n----"


def test_a_transcript_has_prompts_speakers_and_marks():
    aside = Entry("user", "I agree.", author="reviewer")
    turns = [turn("Why *so*?", "Because.", aside, author="analyst"), turn("SECRET", status="redacted")]
    bundle = entries(turns, "research")
    first, second = BeautifulSoup(bundle["text/html"], "html.parser").select("[data-turn]")
    for text in (first.text, bundle["text/plain"]):
        for expected in ("Why *so*?", "Because.", "analyst", "reviewer", "test:small", "$0.00042"):
            assert expected in text
    assert "redacted" in second.text and "SECRET" not in str(bundle)
