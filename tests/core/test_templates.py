import pytest
from hypothesis import given
from hypothesis import strategies as st

from axon_nb.core.errors import UsageError
from axon_nb.core.templates import Template, spans

NAMES = {"x": 7, "xs": [1, 2, 3], "i": 1, "tricky": "{{x}}"}


def fill(text):
    return Template(text).fill(NAMES, lambda expression, value: str(value))


@pytest.mark.parametrize(
    ("text", "filled"),
    [
        ("{{xs[i]}} {{ xs[-2:] }} {{x.real}}", "2 [2, 3] 7"),
        ("{{tricky}}", "{{x}}"),
        ("a ` b {{x}}\n\n`c", "a ` b 7\n\n`c"),
        ("``a ` {{x}}`` {{x}}", "``a ` {{x}}`` 7"),
        ("````\n```\n{{x}}\n````\n{{x}}", "````\n```\n{{x}}\n````\n7"),
        ("- ~~~py\r\n  f({{x}})\r\n  ~~~\r\n{{x}}", "- ~~~py\r\n  f({{x}})\r\n  ~~~\r\n7"),
        ("```{{x}}``` {{x}}", "```{{x}}``` 7"),
        ('{{1, 2}, {3}} {{"a": 1}} {{}} {{{x}}}', '{{1, 2}, {3}} {{"a": 1}} {{}} {7}'),
    ],
)
def test_filling(text, filled):
    assert fill(text) == filled


@pytest.mark.parametrize("text", ["{{xs.clear()}}", "{{x + 1}}", "{{xs[9]}}", "{{x y}}", "{{xs[len(xs)]}}"])
def test_refusals_name_the_placeholder(text):
    with pytest.raises(UsageError) as caught:
        fill(text)
    assert text in str(caught.value) and NAMES["xs"] == [1, 2, 3]


@given(
    st.lists(st.sampled_from(["{{", "}}", "x", "`", "```", "\n", " ", "[", "]", "~~~", ".", "\0"])).map(
        "".join
    )
)
def test_any_text_is_filled_or_refused(text):
    assert "".join(piece for piece, _ in spans(text)) == text
    try:
        assert fill(text) == text or "{{" in text
    except UsageError as error:
        assert "{{" in str(error)


@pytest.mark.parametrize(
    ("text", "filled", "left"),
    [
        ("Fix:\n```py\n{{x}}\n```\nThanks", "Fix:\n```py\n7\n```\nThanks", []),
        ("> ~~~\r\n> {{ xs[0] }}\r\n> ~~~", "> ~~~\r\n> 1\r\n> ~~~", []),
        ("```\n\n{{x}}", "```\n\n7", []),
        ("```\n{{ unknown }}\n```", None, []),
        ("```\n{{ x | upper }}\n```", None, []),
        ("```\nprint({{x}}, {{ x }}, {{other}})\n```", None, ["{{x}}"]),
        ("```\n{{x}}\n{{i}}\n``` \n`{{xs[0]}}`", None, ["{{x}}", "{{i}}", "{{xs[0]}}"]),
    ],
)
def test_a_fence_is_filled_in_only_if_it_holds_one_defined_name(text, filled, left):
    assert fill(text) == (filled or text)
    assert Template(text).left_literal(NAMES) == left


def test_columns_are_filled_in_everywhere():
    template = Template("`{{a}}` `{{x}}`\n```\nf({{a[0]}}, {{row['a']}})\n```", columns=["a"])
    names = NAMES | {"a": "hi", "row": {"a": "hi"}}
    assert template.fill(names, lambda expression, value: value) == "`hi` `{{x}}`\n```\nf(h, hi)\n```"
    assert template.expressions == ["a", "a[0]", "row['a']"] and template.left_literal(names) == ["{{x}}"]


def test_a_lone_name_in_a_fence_is_an_expression_except_for_raw_and_map():
    text = "```\n{{x}}\n```"
    assert Template(text).expressions == ["x"]
    assert Template(text, raw=True).expressions == Template(text, columns=["a"]).expressions == []
