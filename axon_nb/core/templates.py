"""`{{name}}` in a prompt: names, attributes and subscripts, and no calls."""

import ast
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from axon_nb.core.errors import UsageError, suggest

MAX_EXPRESSION = 300

_FENCE = re.compile(r"^[ \t>]*(?:[-*+] |\d+\. )?(`{3,}(?=[^`\n]*$)|~{3,})(.*)$", re.MULTILINE)
_PARAGRAPH = re.compile(r"(\n[ \t\r]*\n)")
_TICKS = re.compile("`+")
_PLACEHOLDER = re.compile(rf"\{{\{{[ \t]*([^\W\d][^{{}}\n]{{0,{MAX_EXPRESSION}}})\}}\}}")
_ALLOWED = (ast.Name, ast.Attribute, ast.Subscript, ast.Constant, ast.Slice, ast.Tuple, ast.List, ast.Load)
_LITERALLY = "To send it as it is, put it in backticks or use --raw."


def spans(text: str) -> Iterator[tuple[str, bool]]:
    """The text in order, as (piece, is_code), where code is Markdown's fences and backticks."""
    start, fence = 0, ""
    for line in _FENCE.finditer(text):
        if not fence:
            yield from _inline(text[start : line.start()])
            start, fence = line.start(), line[1]
        elif line[1].startswith(fence) and not line[2].strip():
            yield text[start : line.end()], True
            start, fence = line.end(), ""
    yield from [(text[start:], True)] if fence else _inline(text[start:])


def _inline(text: str) -> Iterator[tuple[str, bool]]:
    for paragraph in _PARAGRAPH.split(text):
        runs = list(_TICKS.finditer(paragraph))
        last = {run[0]: run.start() for run in runs}
        start, ticks = 0, ""
        for run in runs:
            if not ticks and last[run[0]] > run.start():
                yield paragraph[start : run.start()], False
                start, ticks = run.start(), run[0]
            elif run[0] == ticks:
                yield paragraph[start : run.end()], True
                start, ticks = run.end(), ""
        yield paragraph[start:], False


class Template:
    """A prompt that is checked once and filled many times. What is filled in is never read again."""

    def __init__(self, text: str, raw: bool = False, before: str = "", after: str = "") -> None:
        """`before` and `after` are put around it as they are, and so is the text itself if it is `raw`."""
        self.text = text
        self._pieces: list[str | tuple[str, ast.expr]] = [before]
        for piece, is_code in [(text, True)] if raw else spans(text):
            for at, part in enumerate([piece] if is_code else _PLACEHOLDER.split(piece)):
                self._pieces.append((part.strip(), _parse(part.strip())) if at % 2 else part)
        self._pieces.append(after)

    @property
    def expressions(self) -> list[str]:
        return [piece[0] for piece in self._pieces if isinstance(piece, tuple)]

    def fill(self, names: Mapping[str, Any], show: Callable[[str, Any], str]) -> str:
        """`show` turns an expression and its value into text."""
        return "".join(p if isinstance(p, str) else show(p[0], _value(*p, names)) for p in self._pieces)


def _parse(expression: str) -> ast.expr:
    try:
        tree = ast.parse(expression, mode="eval").body
    except (SyntaxError, ValueError, MemoryError, RecursionError):
        raise UsageError(f"{{{{{expression}}}}} is not a variable's name. {_LITERALLY}") from None
    if not all(isinstance(node, (*_ALLOWED, ast.UnaryOp, ast.USub)) for node in ast.walk(tree)):
        raise UsageError(
            f"{{{{{expression}}}}} is not run: only names, attributes and subscripts are filled in."
            f"\nAssign it to a variable first. {_LITERALLY}"
        )
    return tree


def _value(expression: str, tree: ast.expr, names: Mapping[str, Any]) -> Any:
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and node.id not in names:
            hint = suggest(node.id, (name for name in names if isinstance(name, str)))
            raise UsageError(f"{{{{{expression}}}}}: {node.id!r} is not defined.{hint} {_LITERALLY}")
    try:
        return eval(compile(ast.Expression(tree), "<prompt>", "eval"), {"__builtins__": {}}, names)
    except Exception as error:
        raise UsageError(f"{{{{{expression}}}}} failed with {type(error).__name__}: {error!s:.200}") from None
