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
_LITERALS = (ast.Constant, ast.Slice, ast.Tuple, ast.List, ast.UnaryOp, ast.USub)
_ALLOWED = (ast.Name, ast.Attribute, ast.Subscript, ast.Load, *_LITERALS)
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
        self._pieces: list[str | _Expression] = [before]
        for piece, is_code in [(text, True)] if raw else spans(text):
            for at, part in enumerate([piece] if is_code else _PLACEHOLDER.split(piece)):
                self._pieces.append(_Expression(part.strip()) if at % 2 else part)
        self._pieces.append(after)

    @property
    def expressions(self) -> list[str]:
        return [piece.text for piece in self._pieces if isinstance(piece, _Expression)]

    def fill(self, names: Mapping[str, Any], show: Callable[[str, Any], str]) -> str:
        """`show` turns an expression and its value into text."""
        return "".join(p if isinstance(p, str) else show(p.text, p.value(names)) for p in self._pieces)


class _Expression:
    def __init__(self, text: str) -> None:
        self.text, self._shown = text, "{{" + text + "}}"
        try:
            tree = ast.parse(text, mode="eval")
        except (SyntaxError, ValueError, MemoryError, RecursionError):
            raise UsageError(f"{self._shown} is not a variable's name. {_LITERALLY}") from None
        nodes = list(ast.walk(tree.body))
        if not all(isinstance(node, _ALLOWED) for node in nodes):
            raise UsageError(
                f"{self._shown} is not run: only names, attributes and subscripts are filled in."
                f"\nAssign it to a variable first. {_LITERALLY}"
            )
        self._names = [node.id for node in nodes if isinstance(node, ast.Name)]
        self._code = compile(tree, "<prompt>", "eval")

    def value(self, names: Mapping[str, Any]) -> Any:
        for name in self._names:
            if name not in names:
                hint = suggest(name, (known for known in names if isinstance(known, str)))
                raise UsageError(f"{self._shown}: {name!r} is not defined.{hint} {_LITERALLY}")
        try:
            return eval(self._code, {"__builtins__": {}}, names)
        except Exception as error:
            raise UsageError(f"{self._shown} failed with {type(error).__name__}: {error!s:.200}") from None
