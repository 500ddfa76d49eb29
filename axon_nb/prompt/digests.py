"""A hash of everything in a value, the same in every process and on every machine."""

import dataclasses
import hashlib
import inspect
import marshal
from collections import deque
from collections.abc import Iterator, Mapping, Set
from datetime import date, time, timedelta
from enum import Enum
from numbers import Number
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any
from uuid import UUID

from axon_nb.core.errors import UsageError
from axon_nb.core.results import Result
from axon_nb.prompt import frames
from axon_nb.prompt.code import source
from axon_nb.prompt.content import MAX_DEPTH, explained, fingerprint, is_a
from axon_nb.prompt.figures import figure_of, plotted
from axon_nb.prompt.frames.arrays import flat
from axon_nb.prompt.frames.engines import relations_of
from axon_nb.prompt.scalars import is_missing, plain

_SIMPLE = {str, int, float, bool, bytes, type(None)}
_SCALARS = (Number, date, time, timedelta, UUID, range, slice)
_REMEDY = "Pass a frame, an array, or plain Python data"


def digest(value: Any) -> str:
    """Return a hash of everything in `value`, or raise a UsageError if some of it cannot be read."""
    with explained("A value could not be read to see whether it changed", _REMEDY):
        return _digest(value, 0)


def image_identity(value: Any) -> str | None:
    """Return the digest of what a matplotlib figure or a PIL image shows, and None for any other value."""
    if figure := figure_of(value):
        return digest(list(plotted(figure)))
    if is_a(value, "PIL.Image", "Image"):
        return fingerprint(f"{value.mode} {value.size} {value.getpalette()}".encode() + value.tobytes())
    return None


def _digest(value: Any, depth: int) -> str:
    hasher = hashlib.sha256()
    for piece in _pieces(value, depth):
        hasher.update(piece)
    return hasher.hexdigest()[:32]


def _packed(*values: Any) -> bytes:
    """Return plain values as bytes. Version 2 of marshal is frozen, and ignores which objects are shared."""
    return marshal.dumps(values, 2)


def _pieces(value: Any, depth: int) -> Iterator[bytes]:
    if depth > MAX_DEPTH:
        raise UsageError(f"A value holds itself, or is nested over {MAX_DEPTH} deep. {_REMEDY}.")
    depth += 1
    value = value if type(value) in _SIMPLE else plain(value)
    if is_missing(value):
        yield _packed(None)
    elif type(value) in _SIMPLE:
        yield _packed(value)
    elif isinstance(value, list | tuple | deque):
        yield from _items(value, depth)
    elif isinstance(value, Enum):
        yield _packed("enum", type(value).__name__, value.name)
    elif isinstance(value, str | Result):
        yield _packed(str(value))
    elif isinstance(value, _SCALARS) or is_a(value, "pandas", "Period", "Interval"):
        yield _packed("scalar", type(value).__name__, str(value))
    elif isinstance(value, bytearray | memoryview):
        yield _packed(bytes(value))
    elif isinstance(value, PurePath):
        yield _packed("path", value.as_posix())
    elif isinstance(value, Mapping):
        yield _packed("mapping")
        yield from _items(list(value), depth)
        yield from _items(list(value.values()), depth)
    elif isinstance(value, Set):
        yield _packed("set", sorted(_digest(item, depth) for item in value))
    elif inspect.isclass(value) or inspect.isroutine(value):
        yield _packed("code", source(value))
    elif is_a(value, "numpy", "ndarray"):
        yield _packed("array", value.shape)
        for part in flat(value):
            yield from _array(part, depth)
    elif table := frames.table(value):
        yield _packed("table", table.rows, list(table.names), table.types)
        for chunk in table.chunks():
            yield from _items(chunk, depth) if isinstance(chunk, list) else _array(chunk, depth)
    elif is_a(value, "duckdb", "DuckDBPyConnection"):
        # The database's name is left out, since it comes from the file's.
        for (_, schema, name), relation in relations_of(value).items():
            yield _packed("database table", schema, name)
            yield from _pieces(relation, depth)
    elif identity := image_identity(value):
        yield _packed("image", identity)
    else:
        yield _packed("object", type(value).__name__)
        yield from _pieces(_state(value), depth)


def _items(values: Any, depth: int) -> Iterator[bytes]:
    yield _packed("items", len(values))
    kinds = set(map(type, values))
    if kinds <= _SIMPLE:
        # The bits of a NaN differ between processors.
        yield _packed([v if v == v else None for v in values] if float in kinds else list(values))
    else:
        for item in values:
            yield from _pieces(item, depth)


def _array(part: Any, depth: int) -> Iterator[bytes]:
    """Yield an array's bytes, at the widest width and time unit, since defaults differ between machines."""
    import numpy as np

    kind = part.dtype.kind
    if np.ma.isMaskedArray(part):
        yield _packed("mask", np.ma.getmaskarray(part).tobytes())
        yield from _array(part.compressed(), depth)
    elif part.dtype.names:
        for name in part.dtype.names:
            yield _packed(name)
            yield from _pieces(part[name], depth)
    elif kind in "iub":
        yield _packed(kind, len(part)) + part.astype("<i8").tobytes()
    elif kind == "f":
        yield _packed(kind, len(part)) + np.where(np.isnan(part), np.nan, part).astype("<f8").tobytes()
    elif kind in "mM":
        seconds = part.astype(f"{kind}8[s]")
        yield _packed(kind, len(part)) + seconds.astype("<i8").tobytes()
        yield (part - seconds).astype("m8[ns]").astype("<i8").tobytes()
    else:
        yield from _items(part.tolist(), depth)


def _state(value: Any) -> dict[str, Any]:
    """Return an object's attributes if they are all of its state. A library's object may keep more."""
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if is_a(value, "pydantic.main", "BaseModel"):
        return dict(value)
    own = all(
        kind.__module__ == "__main__" and "__slots__" not in vars(kind) for kind in type(value).__mro__[:-1]
    )
    if hasattr(value, "__dict__") and (own or isinstance(value, SimpleNamespace)):
        return dict(vars(value))
    raise UsageError(f"There is no way to tell whether a {type(value).__name__} has changed. {_REMEDY}.")
