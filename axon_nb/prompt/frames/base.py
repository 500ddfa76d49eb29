"""What every kind of table offers."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

CHUNK = 65_536
NUMBERS = ("integer", "float", "float32", "decimal")
ORDERED = (*NUMBERS, "datetime", "date")

# Libraries and their versions spell types differently. The first match names the type.
_TYPES = {
    "list": r"(large_|fixed_size_)?list|array|.*\[\d*\]$",
    "record": "struct|map",
    "duration": "timedelta|duration|interval$",
    "integer": r"u?(tiny|small|big|huge)?int(eger|\d|$)",
    "float32": r"float32|float(\[|$)",
    "float": "float|double|halffloat",
    "decimal": "decimal",
    "complex": "complex",
    "boolean": "bool",
    "datetime": "datetime|timestamp",
    "date": "date",
    "time": "time",
    "category": "categor|enum|dictionary",
    "text": "(large_)?str|varchar",
}


class ColumnStats(NamedTuple):
    """Statistics of a column's values that are not missing. Only numbers have a mean and a deviation."""

    present: int
    low: Any
    high: Any
    mean: Any = None
    deviation: Any = None


class Table(ABC):
    """A frame of any library. `note` is a sentence for the model about how it was read."""

    note = ""
    rows: int
    names: list[str]
    types: list[str]

    @abstractmethod
    def take(self, columns: Sequence[int], rows: Sequence[int]) -> list[list[Any]]:
        """Return, for each column, its values at these ascending positions."""

    @abstractmethod
    def stats(self, columns: Sequence[int]) -> list[ColumnStats]:
        """Return the statistics of these columns, which hold numbers or dates."""

    @abstractmethod
    def chunks(self) -> Iterator[Any]:
        """Yield lists or numpy arrays that together depend on every value, and on nothing else.

        Request hashes are made from these, so their form must never change.
        """

    def quick_chunks(self) -> Iterator[Any]:
        """Like `chunks`, with numbers as arrays where that is quicker. No request hash uses these."""
        return self.chunks()


def type_name(dtype: Any) -> str:
    """Return the name of a column's type that is the same in every library."""
    spelled = str(dtype).lower()
    return next((name for name, pattern in _TYPES.items() if re.match(pattern, spelled)), "object")


def starts(rows: int) -> range:
    """Return the first row of each chunk."""
    return range(0, rows, CHUNK)


def combined(parts: Iterator[Any], numeric: bool) -> ColumnStats:
    """Return the statistics of arrays without missing values, reading one at a time."""
    import numpy as np

    count, mean, squares, ends = 0, 0.0, 0.0, []
    with np.errstate(all="ignore"):
        for part in parts:
            if size := len(part):
                ends.append((part.min(), part.max()))
                if numeric:
                    numbers = np.asarray(part, dtype=float)
                    centre = numbers.mean()
                    shift = centre - mean
                    squares += np.square(numbers - centre).sum() + shift**2 * count * size / (count + size)
                    mean += shift * size / (count + size)
                count += size
    if not count:
        return ColumnStats(0, None, None)
    low, high = min(low for low, _ in ends), max(high for _, high in ends)
    if numeric and count > 1:
        return ColumnStats(count, low, high, mean, (squares / (count - 1)) ** 0.5)
    return ColumnStats(count, low, high)
