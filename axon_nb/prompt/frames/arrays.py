"""pandas and numpy, read a chunk at a time."""

from collections.abc import Iterator, Sequence
from typing import Any

from axon_nb.core.errors import UsageError
from axon_nb.prompt.frames.base import CHUNK, NUMBERS, ColumnStats, Table, combined, starts, type_name

MAX_COLUMNS = 100_000


class Pandas(Table):
    """A pandas frame, series or index. An index that says more than the row's number counts as columns."""

    def __init__(self, value: Any) -> None:
        import pandas as pd

        if isinstance(value, pd.MultiIndex):
            value = pd.DataFrame(index=value)
        if not isinstance(value, pd.DataFrame | pd.Series):
            value = pd.Series(value, copy=False)
        named: list[tuple[Any, Any]]
        if isinstance(value, pd.Series):
            named = [("value" if value.name is None else value.name, value.array)]
        else:
            named = [(name, column.array) for name, column in value.items()]
        self.index, self.rows = value.index, len(value)
        numbers = pd.RangeIndex(self.rows)
        same = (self.index[at : at + CHUNK].equals(numbers[at : at + CHUNK]) for at in starts(self.rows))
        if self.index.names != [None] or not all(same):
            named[:0] = [("index" if name is None else name, None) for name in self.index.names]
        self.names = [" ".join(map(str, n)).strip() if isinstance(n, tuple) else str(n) for n, _ in named]
        self.columns = [column for _, column in named]
        self.types = [self._type(self._part(at, 0)) for at in range(len(named))]

    def _part(self, at: int, start: int) -> Any:
        if self.columns[at] is None:
            return self.index[start : start + CHUNK].get_level_values(at).array
        return self.columns[at][start : start + CHUNK]

    def _parts(self, at: int) -> Iterator[Any]:
        return (self._part(at, start) for start in starts(self.rows))

    @staticmethod
    def _type(part: Any) -> str:
        from pandas.api.types import infer_dtype

        if part.dtype.name != "object":
            return type_name(part.dtype.name)
        # pandas 2 keeps text as objects.
        return "text" if infer_dtype(part.dropna().to_numpy()) in ("string", "empty") else "object"

    def take(self, columns: Sequence[int], rows: Sequence[int]) -> list[list[Any]]:
        import numpy as np

        # Taking at once from text that Arrow holds in several pieces would first join them all.
        places = np.asarray(rows, dtype=int)
        groups = np.split(places % CHUNK, places.searchsorted(starts(self.rows)[1:]))
        wanted = [
            (start, group) for start, group in zip(starts(self.rows), groups, strict=False) if len(group)
        ]

        def values(at: int) -> Iterator[Any]:
            for start, group in wanted:
                part = self._part(at, start)[group]
                yield from (np.asarray(part) if _on_numpy(part) and _is_numeric(part) else part).tolist()

        return [list(values(at)) for at in columns]

    def stats(self, columns: Sequence[int]) -> list[ColumnStats]:
        return [combined(map(self._present, self._parts(at)), self.types[at] in NUMBERS) for at in columns]

    @staticmethod
    def _present(part: Any) -> Any:
        if part.dtype.kind not in "iuf":
            return part.dropna()
        return _present(part.__array__() if _on_numpy(part) else part.dropna().to_numpy())

    def chunks(self) -> Iterator[Any]:
        import numpy as np

        for at in range(len(self.columns)):
            dtype = self._part(at, 0).dtype
            zone = getattr(dtype, "tz", None)
            yield [str(zone), *getattr(dtype, "categories", ())]
            for part in self._parts(at):
                if zone:
                    yield np.asarray(part.tz_convert(None))
                elif _on_numpy(part) and dtype.kind != "O":
                    yield np.asarray(part)
                else:
                    values = np.array(part.astype(object), dtype=object)
                    values[np.asarray(part.isna())] = None
                    yield values.tolist()


def _is_numeric(array: Any) -> bool:
    """Return whether `tolist` gives Python's own numbers, which are far quicker to write than numpy's."""
    return array.ndim == 1 and array.dtype.kind in "iufb"


def _on_numpy(part: Any) -> bool:
    return type(part).__name__ in ("NumpyExtensionArray", "DatetimeArray", "TimedeltaArray")


class Numpy(Table):
    """An array of records, a matrix or a vector."""

    def __init__(self, array: Any) -> None:
        if array.ndim > 2 or (array.ndim == 2 and array.shape[1] > MAX_COLUMNS):
            raise UsageError(f"An array of shape {array.shape} makes no table. Reshape it, or send a part.")
        self.rows = len(array)
        if array.ndim == 2:
            self.columns = {str(at): column for at, column in enumerate(plain_array(array).T)}
        else:
            self.columns = {name: array[name] for name in array.dtype.names or ()} or {"value": array}
        self.names = list(self.columns)
        self.types = [array_type(column) for column in self.columns.values()]

    def take(self, columns: Sequence[int], rows: Sequence[int]) -> list[list[Any]]:
        arrays = (self.columns[self.names[at]] for at in columns)
        return [a[list(rows)].tolist() if _is_numeric(a) else [a[row] for row in rows] for a in arrays]

    def stats(self, columns: Sequence[int]) -> list[ColumnStats]:
        return [array_stats(self.columns[self.names[at]]) for at in columns]

    def chunks(self) -> Iterator[Any]:
        for column in self.columns.values():
            yield from flat(column)


def array_stats(array: Any) -> ColumnStats:
    """Return the statistics of all of an array's values."""
    return combined(map(_present, flat(array)), array_type(array) in NUMBERS)


def _present(part: Any) -> Any:
    part = part.compressed() if hasattr(part, "compressed") else part
    if part.dtype.kind in "fM" and not (known := part == part).all():
        return part[known]
    return part


def array_type(array: Any) -> str:
    """Return the library-neutral name of an array's type."""
    return "text" if array.dtype.kind in "UT" else type_name(array.dtype.name)


def plain_array(array: Any) -> Any:
    """Return a `numpy.matrix`, whose rows are again matrices, as an ordinary array."""
    return array.A if hasattr(type(array), "A") else array


def flat(array: Any) -> Iterator[Any]:
    """Return an array's values in row order, a chunk at a time, whatever its layout in memory."""
    array = plain_array(array)
    values = array.reshape(-1) if array.ndim == 1 or array.flags.c_contiguous else array.flat
    return (values[start : start + CHUNK] for start in starts(array.size))
