import pytest
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st

from axon_nb.views import markdown


def soup(text):
    return BeautifulSoup(markdown.render(text), "html.parser")


@pytest.mark.parametrize(
    ("text", "formulas"),
    [
        ("$5 or $9, with $x^2$", [("inline", "x2")]),
        (r"so \(a_1 * b_1 * c\).", [("inline", "a1*b1*c")]),
        (r"so \[x\] and $$y$$", [("block", "x"), ("block", "y")]),
        ("Then\n$$\na\n+ b\n=\nc\n$$\nafter", [("block", "a+b=c")]),
        ("1. Step\n   \\[\n   a\n   + b\n   \\]", [("block", "a+b")]),
        ("```math\na<b\n```", [("block", "a<b")]),
        ("the $n$th costs $2x$", [("inline", "n"), ("inline", "2x")]),
    ],
)
def test_formulas_are_typeset(text, formulas):
    found = [(math["display"], math.text.replace("∗", "*")) for math in soup(text).select("math")]
    assert found == formulas


@pytest.mark.parametrize(
    "text",
    [
        "$5 or $9",
        "$5-$9",
        "US$5 and US$ 7",
        "5$ or 9$",
        "$HOME/$USER",
        "cost ($) and price ($)",
        "rated $$ or $$$",
    ],
)
def test_prices_are_literal(text):
    assert soup(text).text.strip() == text


@pytest.mark.parametrize("name", ["aligned", "align*", "gathered", "eqnarray*"])
def test_equations_keep_their_rows(name):
    rows = soup(rf"$$\begin{{{name}}}a &= b \\ c &= d\end{{{name}}}$$").select("mtr")
    assert [row.text for row in rows] == ["a=b", "c=d"]


def test_code_is_highlighted_and_keeps_its_dollars():
    page = soup("`$x$`\n```python\nif a < 1: print('$x$')\n```\n```nothing\n<b>\n```")
    assert not page.select("math, b")
    assert [code.text.strip() for code in page.select("code")] == ["$x$", "if a < 1: print('$x$')", "<b>"]
    assert page.select_one(".ax-k").text == "if"


def test_tables_links_and_images():
    page = soup("|a|b|\n|-|-|\n|[x](https://example.org)|![y](https://example.org/y.png)|")
    assert [(a.text, a["href"]) for a in page.select("td a")] == [
        ("x", "https://example.org"),
        ("[image: y]", "https://example.org/y.png"),
    ]


@pytest.mark.parametrize("tex", [r"\left[", "x^", r"\def\a{\a\a}\a", "{" * 1500 + "x" + "}" * 1500])
def test_a_formula_that_cannot_be_read_is_shown_as_written(tex):
    assert soup(f"${tex}$").code.text == f"${tex}$"


def test_only_harmless_formulas_are_offered_to_mathjax():
    page = soup(r"$\frac{\alpha}{2}$ $\href{a}{b}$ $\style{a}{b}$ $\require{html}$ $\unicode{65}$")
    assert [span.text for span in page.select(".mathjax_process")] == [r"\(\frac{\alpha}{2}\)"]


@pytest.mark.parametrize(
    "text",
    [
        "[" * 100_000,
        "> " * 500,
        "- " * 12,
        "a" * (markdown.MAX_LENGTH + 1),
        "\\(" * 20_000,
        "[a]: http://example.org/" + "a" * 5_000 + "\n\n" + "[a] " * 2_000,
    ],
    ids=["brackets", "quotes", "lists", "long", "openers", "references"],
)
def test_extreme_text_is_neither_dropped_nor_multiplied(text):
    page = markdown.render(text + "END")
    assert "END" in page
    assert len(page) < 5 * len(text) + 500


LINES = ["", "", "", "text", "1. a", "2. b", "- c", "  d", "```", "$$", "# h", "===", "|a|b|", "|-|-|", "> q"]


@given(st.lists(st.sampled_from(LINES), max_size=25), st.sampled_from(["\n", "\r\n"]), st.integers(1, 9))
def test_a_stream_ends_as_the_whole_text_would(lines, newline, step):
    text, stream = newline.join(lines), markdown.Stream()
    for end in range(0, len(text), step):
        stream.render(text[:end])
    assert stream.render(text) == markdown.render(text)


@pytest.mark.parametrize("unit", ["Some words.\n\n", "one paragraph ", "- item\n"])
def test_a_stream_parses_in_proportion_to_its_length(unit, monkeypatch):
    parsed = []
    monkeypatch.setattr(
        markdown, "_parse", lambda text, f=markdown._parse: parsed.append(len(text)) or f(text)
    )
    text, stream = unit * (10_000 // len(unit)) + "END", markdown.Stream()
    for end in range(0, len(text), 100):
        stream.render(text[:end])
    assert "END" in stream.render(text)
    assert sum(parsed) < 25 * len(text)
