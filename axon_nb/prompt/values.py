"""A value as the text that replaces `{{name}}`."""

import dataclasses
import inspect
import re
import textwrap
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, MappingView, Set
from datetime import date, time, timedelta
from enum import Enum
from numbers import Number
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any
from uuid import UUID

from axon_nb.core.errors import UsageError
from axon_nb.core.results import Result
from axon_nb.prompt import pictures, tables
from axon_nb.prompt.content import File, Shown, check_length, explained, is_a, joined
from axon_nb.prompt.scalars import is_missing, plain

BUDGET = 6_000
MAX_STRUCTURE = 2_000_000
MAX_DEPTH = 100

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_LIBRARY = re.compile(r"(site|dist)-packages|/lib/python3|\\Lib\\|^<(frozen|string)")
_BARE = (Number, date, time, timedelta, UUID)
_CONTAINERS = {list, tuple, dict, set, frozenset}
_BUILT_IN = {str, int, float, bool, *_CONTAINERS}


def describe(expression: str, value: Any, budget: int = BUDGET) -> Shown:
    """`budget` is the characters for each table or array. Anything else is whole, or refused."""
    if type(value) is str:
        return Shown(value)
    if type(value) in (int, bool) and value.bit_length() < 64:
        return Shown(str(value))
    with explained(f"{{{{{expression}}}}} could not be shown", "Convert it to text first"):
        value = plain(value)
        if is_missing(value):
            return Shown("None")
        if isinstance(value, str | Result) and not isinstance(value, Enum):
            return Shown(str(value))
        writer = _Writer(expression, budget)
        return Shown(joined(f"{{{{{expression}}}}}", writer.write(value), MAX_STRUCTURE), writer.files)


def _fields(value: Any) -> dict[str, Any] | None:
    """The fields of a record, without those that it keeps out of its repr. A repr of its own decides."""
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


def source(value: Any) -> str:
    """A library's code changes with its version, so only the user's own is shown as source."""
    name = getattr(value, "__qualname__", type(value).__name__)
    try:
        if _is_written(value):
            return textwrap.dedent(inspect.getsource(value)).rstrip()
    except (OSError, TypeError):
        pass
    try:
        signature = _ADDRESS.sub("", str(inspect.signature(value)))
    except (ValueError, TypeError):
        signature = "(...)"
    if not inspect.isclass(value):
        return f"def {name}{signature}"
    # Python keeps no source for a class that a cell defines, but does for its methods.
    members = vars(value).values() if value.__module__ == "__main__" else ()
    methods = (m for m in members if inspect.isfunction(m) and _is_written(m))
    return "\n".join([f"class {name}{signature}", *(textwrap.indent(source(m), "    ") for m in methods)])


def _is_written(value: Any) -> bool:
    """By the user, and not by a library or its code generator."""
    return not _LIBRARY.search(inspect.getfile(inspect.unwrap(value)))


class _Writer:
    def __init__(self, expression: str, budget: int) -> None:
        self.expression, self.budget = expression, budget
        self.files: list[File] = []
        self.open: list[int] = []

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
        elif id(value) in self.open:
            yield "..."
        elif len(self.open) >= MAX_DEPTH:
            raise UsageError(f"{self.expression} is nested over {MAX_DEPTH} deep. Send a part of it.")
        else:
            self.open.append(id(value))
            yield from self._compound(value)
            self.open.pop()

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
        elif text := tables.summary(value, self.budget):
            yield f"\n{text}\n" if len(self.open) > 1 else text
        elif (named := _fields(value)) is not None:
            yield from self._record(kind, named)
        elif isinstance(value, Mapping | Set | list | tuple | deque | MappingView):
            yield from self._container(value)
        elif isinstance(value, Iterator):
            raise UsageError(
                f"{self.expression} is or holds a {kind}, which reading uses up. Make it a list."
            )
        elif isinstance(value, BaseException):
            yield f"{kind}: {_ADDRESS.sub('', str(value))}"
        else:
            # A default repr gives the class alone: attributes that nobody chose to show may hold keys.
            text = str(value)
            yield f"<{kind} object>" if text == object.__repr__(value) else _ADDRESS.sub("", text)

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
        return f"{self.expression} {len(self.files) + 1}" if len(self.open) > 1 else self.expression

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
