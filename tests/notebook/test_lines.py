import pytest
from hypothesis import given
from hypothesis import strategies as st

from axon_nb.core.errors import UsageError
from axon_nb.notebook import lines


def parsed(line):
    return lines.typed(lines.options(line, lines.FLAGS))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("thread = research", {"thread": "research"}),
        ('thread="my notes" --fresh', {"thread": "my notes", "fresh": True}),
        ("--thread research --max-tokens=5", {"thread": "research", "max_tokens": 5}),
        ("thread=研究 # why", {"thread": "研究"}),
        ("thread=2024 model=a, b n=2", {"thread": "2024", "model": "a, b", "n": 2}),
        (r"model=local:C:\new\x.gguf", {"model": r"local:C:\new\x.gguf"}),
        (r'system="say \"it\'s\" = so"'.replace("\\'", "'"), {"system": 'say "it\'s" = so'}),
        ("system=“curly quotes” thinking=false", {"system": "curly quotes", "thinking": False}),
        ("""stop_sequences='["a", "b"]'""", {"stop_sequences": ["a", "b"]}),
    ],
)
def test_options(line, expected):
    assert parsed(line) == expected


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ('system="open', "does not close"),
        ("thread= n=2", "has no value"),
        ("thread=a thread=b", "twice"),
        ("--frsh", "Did you mean 'fresh'"),
        ("fresh", "--fresh"),
        ("x" * 200_000, "over 100,000"),
    ],
    ids=range(6),
)
def test_mistakes(line, said):
    with pytest.raises(UsageError, match=said):
        parsed(line)


def test_words():
    assert lines.words("""search what's "my notes" a\\b k='x y'""") == [
        "search",
        "what's",
        "my notes",
        "a\\b",
        "k=x y",
    ]


def test_each_unclosed_quote_is_a_word_and_its_search_ends_at_the_next():
    assert lines.words("“a “b c”") == ["“a", "b c"]
    assert lines.words("“a " * 300_000) == ["“a"] * 300_000


@given(
    st.lists(st.sampled_from([*"ab =-,#\\'\"“”[(1", "--", "thread", "fresh"]) | st.text(max_size=2)).map(
        "".join
    )
)
def test_any_line_parses_or_is_refused(line):
    assert all(isinstance(word, str) for word in lines.words(line))
    try:
        assert all(name for name in parsed(line))
    except UsageError as error:
        assert str(error)
