"""Writes a value as the text that replaces `{{name}}`."""

import dataclasses
import functools
import inspect
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, MappingView, Set
from datetime import date, datetime, time, timedelta
from enum import Enum
from numbers import Number
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any
from uuid import UUID

from axon_nb.core.errors import UsageError
from axon_nb.core.results import Result
from axon_nb.prompt import pictures, tables
from axon_nb.prompt.code import ADDRESS, source
from axon_nb.prompt.content import MAX_DEPTH, MAX_WHOLE, File, Shown, check_length, explained, is_a, joined
from axon_nb.prompt.scalars import datetime_text, is_missing, plain, shortest_float32

BUDGET = 6_000
MAX_STRUCTURE = 2_000_000

_BARE = (Number, date, time, timedelta, UUID)
_CONTAINERS = {list, tuple, dict, set, frozenset}
_BUILT_IN = {str, int, float, bool, *_CONTAINERS}


def describe(expression: str, value: Any, budget: int = BUDGET) -> Shown:
    """Return a value as a model reads it. `expression` names it in errors and beside images.

    A table or array of over `budget` characters is summarised. Anything else is whole, or refused.
    """
    shown, summaries = _written(expression, value, budget)
    if not summaries:
        return shown
    cuts = tuple(summary.rows for summary in summaries)
    return dataclasses.replace(shown, whole=_whole(shown.text, summaries), cuts=cuts)


def _written(expression: str, value: Any, budget: int) -> tuple[Shown, list[tables.Summary]]:
    if type(value) is str:
        return Shown(value), []
    if type(value) in (int, bool) and value.bit_length() < 64:
        return Shown(str(value)), []
    with explained(f"{{{{{expression}}}}} could not be shown", "Convert it to text first"):
        value = plain(value)
        if is_missing(value):
            return Shown("None"), []
        if isinstance(value, str | Result) and not isinstance(value, Enum):
            return Shown(str(value)), []
        writer = _ValueWriter(expression, budget)
        text = joined(f"{{{{{expression}}}}}", writer.write(value), MAX_STRUCTURE)
        return Shown(text, writer.files), writer.summaries


def _whole(text: str, summaries: list[tables.Summary]) -> str | None:
    """Return `text` with each summary replaced by all its values, or None if that is too long."""
    room = MAX_WHOLE - len(text) + sum(len(summary.text) for summary in summaries)
    pieces = []
    for summary in summaries:
        try:
            full = summary.whole(room, functools.partial(cell_text, budget=MAX_WHOLE))
        except Exception:  # a value that the summary left out cannot be shown
            return None
        if full is None:
            return None
        before, _, text = text.partition(summary.text)
        pieces += [before, full]
        room -= len(full)
    return "".join([*pieces, text])


def cell_text(value: Any, kind: str = "", budget: int = BUDGET) -> str:
    """Return one value of a table or array as text. `kind` is the type of its column."""
    if type(value) in (str, int, bool):
        return str(value)
    value = value if type(value) is float else plain(value)
    if is_missing(value):
        return ""
    if isinstance(value, float):
        return str(shortest_float32(value) if kind == "float32" else value)
    if isinstance(value, datetime):
        return datetime_text(value)
    if isinstance(value, timedelta):
        return timedelta.__str__(value)
    return _written("a cell", value.tolist() if is_a(value, "numpy", "ndarray") else value, budget)[0].text


def _fields(value: Any) -> dict[str, Any] | None:
    """Return the fields that a record's repr shows, or None if it is no record or has a repr of its own."""
    shown_by = type(value).__repr__
    if dataclasses.is_dataclass(value) and hasattr(shown_by, "__wrapped__"):
        return {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.repr}
    if is_a(value, "pydantic.main", "BaseModel") and shown_by.__module__.startswith("pydantic"):
        return dict(value.__repr_args__())
    if isinstance(value, SimpleNamespace):
        return vars(value)
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=True))
    return None


class _ValueWriter:
    """Writes a value piece by piece, and collects the images and summaries that it holds."""

    def __init__(self, expression: str, budget: int) -> None:
        self.expression, self.budget = expression, budget
        self.files: list[File] = []
        self.summaries: list[tables.Summary] = []
        self.parents: list[int] = []

    def write(self, value: Any) -> Iterator[str]:
        value = value if type(value) in _BUILT_IN else plain(value)
        if is_missing(value):
            yield "None"
        elif isinstance(value, Enum):
            yield f"{type(value).__name__}.{value.name}"
        elif isinstance(value, str | Result):
            yield repr(str(value))
        elif isinstance(value, _BARE):
            yield str(value)
        elif isinstance(value, PurePath):
            yield value.as_posix()
        elif id(value) in self.parents:
            yield "..."
        elif len(self.parents) >= MAX_DEPTH:
            raise UsageError(f"{self.expression} is nested over {MAX_DEPTH} deep. Send a part of it.")
        else:
            self.parents.append(id(value))
            yield from self._compound(value)
            self.parents.pop()

    def _compound(self, value: Any) -> Iterator[str]:
        kind = type(value).__name__
        if isinstance(value, bytes | bytearray | Set | list | tuple | dict) and len(value) > MAX_STRUCTURE:
            raise UsageError(f"{self.expression} has over {MAX_STRUCTURE:,} items. Send a part of it.")
        if type(value) in _CONTAINERS:  # spares each of many small ones the tests below
            yield from self._container(value)
        elif inspect.isclass(value) or inspect.isroutine(value):
            yield source(value)
        elif inspect.ismodule(value):
            yield f"<module {value.__name__}>"
        elif image := pictures.picture(self._image_name(), value):
            self.files += image.files
            yield image.text
        elif table := tables.describe(value, self.budget, cell_text):
            text = table if isinstance(table, str) else table.text
            self.summaries += [] if isinstance(table, str) else [table]
            yield f"\n{text}\n" if len(self.parents) > 1 else text
        elif (named := _fields(value)) is not None:
            yield from self._record(kind, named)
        elif isinstance(value, Mapping | Set | list | tuple | deque | MappingView):
            yield from self._container(value)
        elif isinstance(value, Iterator):
            raise UsageError(
                f"{self.expression} is or holds a {kind}, which reading uses up. Make it a list."
            )
        elif isinstance(value, BaseException):
            yield f"{kind}: {ADDRESS.sub('', str(value))}"
        else:
            # A default repr gives the class alone: attributes that nobody chose to show may hold keys.
            text = str(value)
            yield f"<{kind} object>" if text == object.__repr__(value) else ADDRESS.sub("", text)

    def _container(self, value: Any) -> Iterator[str]:
        check_length(f"{{{{{self.expression}}}}}", 2 * len(value), MAX_STRUCTURE)  # its commas alone
        if isinstance(value, Mapping):
            return _listed("{", (self._pair(key, item) for key, item in value.items()), "}")
        if isinstance(value, Set) and not isinstance(value, MappingView):
            members = sorted(
                (item if isinstance(item, int | float) and item == item else 0, "".join(self.write(item)))
                for item in value
            )
            return _listed("{", ([text] for _, text in members), "}")
        start, end = "()" if isinstance(value, tuple) else "[]"
        return _listed(start, map(self.write, value), end)

    def _image_name(self) -> str:
        return f"{self.expression} {len(self.files) + 1}" if len(self.parents) > 1 else self.expression

    def _pair(self, key: Any, item: Any) -> Iterator[str]:
        yield from self.write(key)
        yield ": "
        yield from self.write(item)

    def _record(self, kind: str, named: dict[str, Any]) -> Iterator[str]:
        yield f"{kind}("
        for at, (name, item) in enumerate(named.items()):
            yield f"{', ' if at else ''}{name}="
            yield from self.write(item)
        yield ")"


def _listed(start: str, items: Iterable[Iterable[str]], end: str) -> Iterator[str]:
    yield start
    for at, item in enumerate(items):
        if at:
            yield ", "
        yield from item
    yield end
