"""A model's Markdown as HTML in which nothing runs or loads."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from axon_nb.views import code, maths
from axon_nb.views.page import NO_MATHJAX, escape, wrapped

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_core import StateCore
    from markdown_it.token import Token

# Text that is longer or more deeply nested is shown whole, but unformatted.
MAX_LENGTH = 200_000
MAX_DEPTH = 20
MAX_BRACKETS = 5_000  # Outside code, where each one starts a search for a link.

_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)
_CLOSING = re.compile(r"(?:</(?:p|li|[uo]l|code|pre|blockquote|h\d)>\n?)*\Z")


@lru_cache(maxsize=2048)
def render(text: str) -> str:
    """Render Markdown as safe HTML.

    Raw HTML stays text, an image becomes a link, and a link leads only to the web or to mail. Colours and
    formulas need the style that `page.page` adds.
    """
    tokens = _parse(text)
    return _section(wrapped(escape(text)) if tokens is None else _html(tokens))


class Stream:
    """Renders a text that keeps growing, in time linear in its length.

    Finished blocks are rendered once. The open ones are rendered again only as often as new text pays for,
    and until then what is new follows them unformatted.
    """

    def __init__(self) -> None:
        self._finished = self._open = ""
        self._start = self._end = self._seen = self._budget = 0

    def render(self, text: str) -> str:
        """Return the HTML of `text`, which must begin with the text of the last call."""
        self._budget += 200 + 20 * (len(text) - self._seen)
        self._seen = len(text)
        if self._end < len(text) <= MAX_LENGTH and self._budget >= len(text) - self._start:
            self._budget -= len(text) - self._start
            self._advance(text)
        closing = _CLOSING.search(self._open, max(0, len(self._open) - 200))
        cut = closing.start() if closing else len(self._open)
        fresh = escape(text[self._end :])
        return _section(self._finished + self._open[:cut] + fresh + self._open[cut:])

    def _advance(self, text: str) -> None:
        """Parse the text after the finished blocks, and add any newly finished ones to them."""
        tail = text[self._start :]
        tokens = _parse(tail)
        if tokens is None:
            return
        line_starts = [0, *(found.end() for found in re.finditer(r"\r\n?|\n", tail))]
        blocks = [(i, t.map[0]) for i, t in enumerate(tokens) if t.level == 0 and t.map]
        # The last block may yet join the one before it, as `2` does on becoming `2.`. And only a blank
        # line shows that no formula is still open.
        index, offset = 0, 0
        for at, number in blocks[1:-1]:
            if not tail[line_starts[number - 1] : line_starts[number]].strip():
                index, offset = at, line_starts[number]
        self._finished += _html(tokens[:index])
        self._open = _html(tokens[index:])
        self._start, self._end = self._start + offset, len(text)


class _TooComplex(Exception):
    pass


def _parse(text: str) -> "list[Token] | None":
    """Return the text's tokens, or None if it is too long or complex to format."""
    try:
        return parser().parse(text) if len(text) <= MAX_LENGTH else None
    except _TooComplex:
        return None


def _check_complexity(state: "StateCore") -> None:
    """Stop a parse that has too many brackets or too much nesting, which it would silently drop."""
    brackets = sum(token.content.count("[") for token in state.tokens if token.type == "inline")
    if brackets > MAX_BRACKETS or any(token.level >= MAX_DEPTH - 1 for token in state.tokens):
        raise _TooComplex


def _html(tokens: Sequence["Token"]) -> str:
    return str(parser().renderer.render(tokens, parser().options, {}))


def _section(markup: str) -> str:
    return f'<div class="{NO_MATHJAX}" dir="auto">{markup}</div>'


@cache
def parser() -> "MarkdownIt":
    """Return the parser, which is imported and set up at the first call."""
    from markdown_it import MarkdownIt

    made = MarkdownIt("js-default", {"breaks": True, "maxNesting": MAX_DEPTH})
    # Link definitions hide their own text, and a long one used often multiplies the output.
    made.disable("reference")
    made.core.ruler.after("block", "check", _check_complexity)
    made.validateLink = lambda url: bool(_LINK.match(url))  # type: ignore[method-assign]
    made.inline.ruler.before("escape", "math", maths.inline_rule)
    made.block.ruler.before("table", "math", maths.block_rule, {"alt": ["paragraph"]})
    for kind in ("fence", "code_block", "image", "math"):
        made.add_render_rule(kind, _render_token)
    return made


def _render_token(renderer: Any, tokens: Sequence["Token"], index: int, *_: Any) -> str:
    """Render a code block, an image or a formula, in place of the parser's own way."""
    token = tokens[index]
    if token.type == "image":
        return f'<a href="{escape(str(token.attrs["src"]))}">[image: {escape(token.content)}]</a>'
    if token.type == "math":
        return maths.formula(token.content, token.block) or f"<code>{escape(token.markup)}</code>"
    language = next(iter(token.info.split()), "")
    formula = language == "math" and maths.formula(token.content, True)
    return formula or code.block(token.content, language)
