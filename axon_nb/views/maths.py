"""Formulas: where they are in Markdown, and their MathML, which needs no script to be shown."""

import html
import re
from functools import lru_cache
from typing import TYPE_CHECKING

from axon_nb.views.page import escape

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

    from markdown_it.rules_block import StateBlock
    from markdown_it.rules_inline import StateInline

MAX_LENGTH = 4_000

# No formula holds its own opener, so each search ends at the next one and the whole stays linear.
_DISPLAY = r"\$\$(?P<dollars>(?:[^$\\`]|\\.)++)\$\$(?!\$)|\\\[(?P<brackets>(?:[^\\`]|\\[^\[\]])++)\\\]"
# Single dollars must hug the formula, which tells it from `$5 or $9`, `$5-$9`, `US$5` and `$HOME/$USER`.
_INLINE = (
    r"\\\((?P<parens>(?:[^\\`]|\\[^()])++)\\\)"
    r"|(?<![0-9A-Za-z$])\$(?![\s,.;:)])(?P<dollar>(?:[^$\\`]|\\[^$]|\\\$)++)(?<![\s(])\$(?![0-9A-Z{])"
)
_FORMULA = re.compile(f"{_DISPLAY}|{_INLINE}", re.DOTALL)
_CLOSERS = {"$$": "$$", "\\[": "\\]"}

# Links, styles, colours and offsets are left out: a formula cannot load anything or cover the page.
_ATTRIBUTES = re.compile(
    "display|displaystyle|scriptlevel|mathvariant|stretchy|fence|form|accent|movablelimits|largeop"
    "|linethickness|columnalign|notation"
)
_SIZES = {"width", "minsize", "maxsize", "lspace", "rspace"}
_SMALL = re.compile(r"[0-9](\.[0-9]+)?em")
_LAYOUT = re.compile(
    "frac|dfrac|tfrac|binom|sqrt|left|right|big|Big|begin|end|text|mathrm|mathbf|mathit|mathbb|mathcal"
    "|boldsymbol|operatorname|boxed|quad|qquad|hat|bar|vec|tilde|dot|overline|underline|lim|max|min|arg"
    "|log|ln|exp|sin|cos|tan|det|Pr|dots|ldots|cdots|to|mid"
)
# The converter would run the rows of these environments together.
_ROWS = re.compile(r"(\\begin|\\end)\{(?:aligned|gathered|(?:gather|eqnarray|multline)\*?)\}")
_DEFINITION = re.compile("def$|newcommand|newenv|Declare|^let$")


def inline_rule(state: "StateInline", silent: bool) -> bool:
    """The markdown-it rule for a formula within a paragraph."""
    found = _FORMULA.match(state.src, state.pos, min(state.posMax, state.pos + MAX_LENGTH))
    if not found:
        return False
    if not silent:
        token = state.push("math", "", 0)
        token.content, token.markup = found[found.lastgroup or 0], found[0]
        token.block = found.lastgroup in ("dollars", "brackets")
    state.pos = found.end()
    return True


def block_rule(state: "StateBlock", start: int, end: int, silent: bool) -> bool:
    """The markdown-it rule for a formula on lines of its own, which might pass for lists or headings."""

    def line(number: int) -> str:
        return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]].rstrip()

    opener = line(start)[:2]
    if opener not in _CLOSERS or state.is_code_block(start):
        return False
    lines = []
    for number in range(start, end):
        text = line(number)[2 if number == start else 0 :]
        body, closer, rest = text.partition(_CLOSERS[opener])
        if rest or state.isEmpty(number) or body.startswith(tuple(_CLOSERS)):
            return False
        lines.append(body)
        if closer:
            if not silent:
                token = state.push("math", "", 0)
                token.content, token.map = "\n".join(lines), [start, number + 1]
                token.markup = opener + token.content + closer
                state.line = number + 1
            return True
    return False


@lru_cache(maxsize=256)
def formula(tex: str, display: bool) -> str | None:
    """HTML for a formula, or None if it cannot be read.

    Lab flattens MathML in an untrusted notebook, x² to x2. So the MathML is hidden unless it survives, and
    the TeX stands in for it. Lab's MathJax may typeset that only if every command is a harmless one.
    """
    from latex2mathml.symbols_parser import convert_symbol

    if not (typeset := mathml(tex, display)):
        return None
    source = f"<code>{escape(tex)}</code>"
    is_harmless = all(_LAYOUT.fullmatch(name) or convert_symbol(f"\\{name}") for name in _commands(tex))
    if is_harmless and not re.search(r"\\[\])]", tex):
        delimited = f"\\[{tex}\\]" if display else f"\\({tex}\\)"
        source = f'<span class="mathjax_process">{escape(delimited)}</span>'
    return f'<span class="ax-math"><span style="display:none">{typeset}</span>{source}</span>'


def mathml(tex: str, display: bool) -> str | None:
    """Convert TeX to a `math` element, or None if it cannot be read."""
    from latex2mathml.converter import convert_to_element

    # A few nested macros can expand to gigabytes.
    if len(tex) > MAX_LENGTH or any(map(_DEFINITION.search, _commands(tex))):
        return None
    tex = _ROWS.sub(r"\1{align*}", tex)
    try:
        return _markup(convert_to_element(tex, display="block" if display else "inline"))
    except Exception:  # The converter's errors have no common base.
        return None


def _commands(tex: str) -> set[str]:
    return set(re.findall(r"\\(?:([A-Za-z]+)|.)", tex)) - {""}


def _markup(element: "Element") -> str:
    """Serialise MathML, with only the safe attributes.

    The converter's own serialiser unescapes text, so that `\\text{<script>}` would become a tag.
    """
    attributes = "".join(
        f' {name}="{escape(value)}"'
        for name, value in element.attrib.items()
        if _ATTRIBUTES.fullmatch(name) or (name in _SIZES and _SMALL.fullmatch(value))
    )
    inside = escape(html.unescape(element.text or "")) + "".join(map(_markup, element))
    return f"<{element.tag}{attributes}>{inside}</{element.tag}>"
