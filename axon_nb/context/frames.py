"""pandas, numpy, polars, Arrow and DuckDB behind one interface. None of them copies a whole table."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from axon_nb.context.files import is_a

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
    "boolean": "bool",
    "datetime": "datetime|timestamp",
    "date": "date",
    "time": "time",
    "category": "categor|enum|dictionary",
    "text": "(large_)?str|varchar",
}


class Spread(NamedTuple):
    """Of the values that are not missing. Only numbers have a mean and a standard deviation."""

    present: int
    low: Any
    high: Any
    mean: Any = None
    deviation: Any = None


class Table(ABC):
    note = ""
    rows: int
    names: list[str]
    types: list[str]

    @abstractmethod
    def take(self, columns: Sequence[int], rows: Sequence[int]) -> list[list[Any]]:
        """For each column, its values at these ascending positions."""

    @abstractmethod
    def spreads(self, columns: Sequence[int]) -> list[Spread]: ...

    @abstractmethod
    def chunks(self) -> Iterator[Any]:
        """Every value once, as lists or numpy arrays, in an order that the content decides."""


def table(value: Any) -> Table | None:
    if is_a(value, "pandas", "DataFrame", "Series", "Index", "Categorical") or is_a(
        value, "pandas.api.extensions", "ExtensionArray"
    ):
        return _Pandas(value)
    if is_a(value, "numpy", "ndarray") and value.ndim:
        return _Numpy(value)
    if is_a(value, "polars", "DataFrame", "LazyFrame", "Series"):
        return _Polars(value)
    if is_a(value, "pyarrow", "Table", "RecordBatch", "Array", "ChunkedArray"):
        return _Arrow(value)
    if is_a(value, "duckdb", "DuckDBPyRelation"):
        return _Duck(value)
    return None


def type_name(dtype: Any) -> str:
    spelled = str(dtype).lower()
    return next((name for name, pattern in _TYPES.items() if re.match(pattern, spelled)), "object")


def _shuffles(plan: str) -> bool:
    """Whether a query's rows come in an order that changes from run to run. A plan lists its last step first."""
    step = re.search(
        r"\b(?:(SORT|ORDER.BY|TOP.N)\b|\w*(?:AGGREGATE|GROUP.BY|JOIN|UNIQUE|WINDOW)\b)", plan, re.I
    )
    return bool(step and not step[1])


_SORTED = "The query gives its rows in no set order, so they are sorted here."


def _starts(rows: int) -> range:
    return range(0, rows, CHUNK)


def _spread(parts: Iterator[Any], numeric: bool) -> Spread:
    """Combines arrays without missing values, one at a time."""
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
        return Spread(0, None, None)
    moments = (mean, (squares / (count - 1)) ** 0.5) if numeric and count > 1 else ()
    return Spread(count, min(low for low, _ in ends), max(high for _, high in ends), *moments)


class _Pandas(Table):
    def __init__(self, value: Any) -> None:
        import pandas as pd

        if not isinstance(value, pd.DataFrame | pd.Series):
            value = pd.Series(value, copy=False)
        if isinstance(value, pd.Series):
            named = [("value" if value.name is None else value.name, value)]
        else:
            named = list(value.items())
        index = value.index
        self.rows = len(index)
        if index.names != [None] or not index.equals(pd.RangeIndex(self.rows)):
            levels = [(name, index.get_level_values(at)) for at, name in enumerate(index.names)]
            named = [("index" if name is None else name, level) for name, level in levels] + named
        self.names = [" ".join(map(str, n)).strip() if isinstance(n, tuple) else str(n) for n, _ in named]
        self.columns = [pd.Series(column, copy=False) for _, column in named]
        self.types = [self._type(column) for column in self.columns]

    @staticmethod
    def _type(column: Any) -> str:
        from pandas.api.types import infer_dtype

        if column.dtype != object:
            return type_name(column.dtype)
        # pandas 2 keeps text as objects.
        return "text" if infer_dtype(column.iloc[:CHUNK].dropna()) in ("string", "empty") else "object"

    def take(self, columns: Sequence[int], rows: Sequence[int]) -> list[list[Any]]:
        import numpy as np

        places = np.asarray(rows, dtype=int)
        return [self.columns[at].array.take(places).tolist() for at in columns]

    def _parts(self, at: int) -> Iterator[Any]:
        return (self.columns[at].iloc[start : start + CHUNK] for start in _starts(self.rows))

    def spreads(self, columns: Sequence[int]) -> list[Spread]:
        import numpy as np

        def present(at: int) -> Iterator[Any]:
            column = self.columns[at]
            if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
                return _present(column.to_numpy())
            return (
                part.array.dropna() if column.dtype.kind == "M" else part.dropna() for part in self._parts(at)
            )

        return [_spread(present(at), self.types[at] in NUMBERS) for at in columns]

    def chunks(self) -> Iterator[Any]:
        import numpy as np

        for at, column in enumerate(self.columns):
            zone = getattr(column.dtype, "tz", None)
            yield [str(zone)]
            for part in self._parts(at):
                if zone:
                    yield part.dt.tz_convert(None).to_numpy()
                elif isinstance(part.dtype, np.dtype) and part.dtype.kind != "O":
                    yield part.to_numpy()
                else:
                    yield np.where(part.isna(), None, part.astype(object)).tolist()  # type: ignore[call-overload]


class _Numpy(Table):
    """A matrix has a column for each of its own, and more dimensions are read as rows of the last."""

    def __init__(self, array: Any) -> None:
        import numpy as np

        self.array = np.asarray(array) if isinstance(array, np.matrix) else array
        self.rows = array.size if array.ndim == 1 else int(np.prod(array.shape[:-1]))
        if array.dtype.names and array.ndim == 1:
            self.columns = {name: array[name] for name in array.dtype.names}
        elif array.ndim == 1:
            self.columns = {"value": array}
        else:
            self.columns = {str(at): self.array[..., at] for at in range(array.shape[-1])}
        self.names = list(self.columns)
        self.types = [array_type(column) for column in self.columns.values()]

    def take(self, columns: Sequence[int], rows: Sequence[int]) -> list[list[Any]]:
        return [[self.columns[self.names[at]].flat[row] for row in rows] for at in columns]

    def spreads(self, columns: Sequence[int]) -> list[Spread]:
        return [array_spread(self.columns[self.names[at]]) for at in columns]

    def chunks(self) -> Iterator[Any]:
        for column in self.columns.values():
            yield from flat(column)


def array_spread(array: Any) -> Spread:
    return _spread(_present(array), array_type(array) in NUMBERS)


def _present(array: Any) -> Iterator[Any]:
    for part in flat(array):
        part = part.compressed() if hasattr(part, "compressed") else part
        yield part[part == part] if part.dtype.kind in "fM" else part


def array_type(array: Any) -> str:
    return "text" if array.dtype.kind in "UT" else type_name(array.dtype.name)


def flat(array: Any) -> Iterator[Any]:
    """An array's values in row order, a chunk at a time, whatever its layout in memory."""
    values = array.reshape(-1) if array.ndim == 1 or array.flags.c_contiguous else array.flat
    return (values[start : start + CHUNK] for start in _starts(array.size))


class _Polars(Table):
    def __init__(self, value: Any) -> None:
        import polars as pl

        self.frame = value.to_frame(value.name or "value") if isinstance(value, pl.Series) else value
        schema = self.frame.collect_schema()
        self.names, self.types = schema.names(), [type_name(dtype) for dtype in schema.dtypes()]
        if isinstance(value, pl.LazyFrame) and _shuffles(value.explain(optimized=False)):
            self.frame, self.note = value.sort(pl.all()), _SORTED
        self.rows = self._select(self.frame, pl.len()).item()

    @staticmethod
    def _select(frame: Any, columns: Any) -> Any:
        return frame.lazy().select(columns).collect(engine="streaming")

    def take(self, columns: Sequence[int], rows: Sequence[int]) -> list[list[Any]]:
        import polars as pl

        frame = self.frame.select(pl.nth(at).alias(str(at)) for at in columns)
        if isinstance(frame, pl.LazyFrame):
            frame = frame.with_row_index("row").filter(pl.col("row").is_in(list(rows)))
            return [column.to_list() for column in self._select(frame, pl.exclude("row"))]
        return [column.gather(list(rows)).to_list() for column in frame]

    def spreads(self, columns: Sequence[int]) -> list[Spread]:
        import polars as pl

        def measures(at: int) -> Any:
            column = pl.nth(at).fill_nan(None) if self.types[at].startswith("float") else pl.nth(at)
            found = [column.count(), column.min(), column.max()]
            if self.types[at] in NUMBERS:
                found += [column.cast(pl.Float64).mean(), column.cast(pl.Float64).std()]
            return pl.struct(**dict(zip(Spread._fields, found, strict=False))).alias(str(at))

        return [Spread(**found) for found in self._select(self.frame, map(measures, columns)).row(0)]

    def chunks(self) -> Iterator[Any]:
        import polars as pl

        frame = self.frame.lazy().collect()
        for column in frame:
            if isinstance(column.dtype, pl.Datetime | pl.Duration):
                yield [column.dtype.time_unit, getattr(column.dtype, "time_zone", None)]
            for start in _starts(self.rows):
                part = column.slice(start, CHUNK)
                yield (part.to_physical() if part.dtype.is_temporal() else part).to_list()


class _Arrow(Table):
    def __init__(self, value: Any) -> None:
        self.names = list(getattr(value, "column_names", ["value"]))
        self.columns = getattr(value, "columns", [value])
        self.rows, self.types = len(value), [type_name(column.type) for column in self.columns]

    def take(self, columns: Sequence[int], rows: Sequence[int]) -> list[list[Any]]:
        # Arrow's own `take` joins a column's chunks first.
        return [[self.columns[at][row].as_py() for row in rows] for at in columns]

    def spreads(self, columns: Sequence[int]) -> list[Spread]:
        def present(at: int) -> Iterator[Any]:
            for start in _starts(self.rows):
                part = self.columns[at].slice(start, CHUNK)
                yield part.filter(pc.invert(part.is_null(nan_is_null=True)))

        def spread(at: int) -> Spread:
            if self.types[at] in NUMBERS:
                return _spread((part.to_numpy(zero_copy_only=False) for part in present(at)), True)
            column = self.columns[at]
            return Spread(self.rows - column.null_count, pc.min(column).as_py(), pc.max(column).as_py())

        pc: Any = __import__("pyarrow.compute").compute
        return [spread(at) for at in columns]

    def chunks(self) -> Iterator[Any]:
        for column in self.columns:
            if hasattr(column.type, "unit") and column.type.bit_width == 64:
                yield [str(column.type)]
                column = column.cast("int64")
            yield from (column.slice(start, CHUNK).to_pylist() for start in _starts(self.rows))


class _Duck(Table):
    def __init__(self, relation: Any) -> None:
        self.names, self.types = relation.columns, [type_name(dtype) for dtype in relation.types]
        # A time with a zone would be shown in the machine's own, so it is read as UTC.
        zoned = [str(dtype) == "TIMESTAMP WITH TIME ZONE" for dtype in relation.types]
        self.names = [f"{name} (UTC)" if z else name for name, z in zip(self.names, zoned, strict=True)]
        fields = [f"make_timestamp(epoch_us(#{at}))" if z else f"#{at}" for at, z in enumerate(zoned, 1)]
        self.relation = relation.project(", ".join(f"{field} AS c{at}" for at, field in enumerate(fields)))
        if _shuffles(relation.explain()):
            self.relation, self.note = self.relation.order(self._listed(range(len(fields)))), _SORTED
        self.rows = relation.aggregate("count(*)").fetchall()[0][0]

    @staticmethod
    def _listed(columns: Sequence[int]) -> str:
        return ", ".join(f"c{at}" for at in columns)

    def take(self, columns: Sequence[int], rows: Sequence[int]) -> list[list[Any]]:
        chosen = self.relation.project(f"row_number() OVER () - 1 AS n, {self._listed(columns)}")
        if len(rows) < self.rows:
            chosen = chosen.filter(f"n IN (SELECT unnest('{list(rows)}'::BIGINT[]))").order("n")
        found = chosen.fetchall()
        return [[row[at] for row in found] for at in range(1, len(columns) + 1)]

    def spreads(self, columns: Sequence[int]) -> list[Spread]:
        def measures(at: int) -> str:
            c = f"nullif(c{at}, 'nan')" if self.types[at].startswith("float") else f"c{at}"
            # stddev raises on an infinity.
            finite = f"CASE WHEN isfinite({c}::DOUBLE) THEN {c}::DOUBLE END"
            moments = f", avg({finite}), stddev_samp({finite})" if self.types[at] in NUMBERS else ""
            return f"row(count({c}), min({c}), max({c}){moments})"

        return [
            Spread(*found)
            for found in self.relation.aggregate(", ".join(map(measures, columns))).fetchall()[0]
        ]

    def chunks(self) -> Iterator[Any]:
        result = self.relation.project("*")
        while rows := result.fetchmany(CHUNK):
            yield from map(list, zip(*rows, strict=True))
