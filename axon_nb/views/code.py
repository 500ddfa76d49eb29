"""Highlighted code, in the colours of Lab's editor."""

import re
from functools import cache
from itertools import groupby
from typing import TYPE_CHECKING

from axon_nb.views.page import escape

if TYPE_CHECKING:
    from pygments.lexer import Lexer

# Lexers are regular expressions, and some take quadratic time or worse. Only these see a model's text.
LANGUAGES = re.compile(
    r"python|py|python3|pycon|r|julia|sql|matlab|bash|sh|shell|zsh|console|powershell|json|yaml|yml|toml|ini"
    r"|xml|html|css|diff|tex|latex|javascript|js|typescript|ts|c|cpp|c\+\+|csharp|java|kotlin|scala|go|rust"
    r"|ruby|php|swift|haskell|lua|dockerfile|makefile"
)
MAX_LENGTH = 20_000
MAX_LINE = 400

_CLASSES = {
    "Token.Keyword": "k",
    "Token.Operator.Word": "k",
    "Token.Name.Tag": "k",
    "Token.Literal.String": "s",
    "Token.Generic.Deleted": "s",
    "Token.Literal.Number": "n",
    "Token.Generic.Inserted": "n",
    "Token.Comment": "c",
    "Token.Name.Function": "d",
    "Token.Name.Class": "d",
    "Token.Name.Builtin": "b",
    "Token.Operator": "o",
}


def block(source: str, language: str = "") -> str:
    """Render a block of code.

    It is left uncoloured if it is very long or its language is not in LANGUAGES.
    """
    source, language = source.removesuffix("\n"), language.lower()
    is_long = len(source) > MAX_LENGTH or max(map(len, source.split("\n"))) > MAX_LINE
    if is_long or not LANGUAGES.fullmatch(language):
        return f"<pre><code>{escape(source)}</code></pre>"
    parts = []
    for name, run in groupby(_lexer(language).get_tokens(source + "\n"), lambda token: _class(token[0])):
        text = escape("".join(text for _, text in run))
        parts.append(f'<span class="ax-{name}">{text}</span>' if name else text)
    return f"<pre><code>{''.join(parts)}</code></pre>"


@cache
def _lexer(language: str) -> "Lexer":
    from pygments.lexers import get_lexer_by_name

    return get_lexer_by_name(language, stripnl=False, startinline=True)


@cache
def _class(token: object) -> str:
    return next((name for prefix, name in _CLASSES.items() if str(token).startswith(prefix)), "")
