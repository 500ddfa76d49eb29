"""polars, Arrow and DuckDB."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import Any

from axon_nb.core.tables import quoted
from axon_nb.prompt.frames.base import CHUNK, NUMBERS, ColumnStats, Table, combined, starts, type_name

_SORTED = "The query gives its rows in no set order, so they are sorted here."
_STEP = re.compile(
    r"^[^\w\n]*(?:(SORT BY|ORDER_BY|TOP_N)|AGGREGATE|UNIQUE|WINDOW|[A-Z_ ]*(?:GROUP_BY|JOIN))\b"
    r"|─ (?:(Order By|Top N)|[\w ]*(?:Group By|Join)|Window) ─",
    re.MULTILINE,
)


def _shuffles(plan: str) -> bool:
    """Return whether a query's rows may come in another order each run. A plan has its last step first."""
    step = _STEP.search(plan)
    return bool(step and not any(step.groups()))


class Polars(Table):
    """A polars frame, eager or lazy, or a series."""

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

    def stats(self, columns: Sequence[int]) -> list[ColumnStats]:
        import polars as pl

        def measures(at: int) -> Any:
            column = pl.nth(at).fill_nan(None) if self.types[at].startswith("float") else pl.nth(at)
            found = [column.count(), column.min(), column.max()]
            if self.types[at] in NUMBERS:
                found += [column.cast(pl.Float64).mean(), column.cast(pl.Float64).std()]
            fields = [measure.alias(name) for name, measure in zip(ColumnStats._fields, found, strict=False)]
            return pl.struct(fields).alias(str(at))

        return [ColumnStats(**found) for found in self._select(self.frame, map(measures, columns)).row(0)]

    def chunks(self) -> Iterator[Any]:
        import polars as pl

        frame = self.frame.lazy().collect()
        for column in frame:
            if isinstance(column.dtype, pl.Datetime | pl.Duration):
                yield [column.dtype.time_unit, getattr(column.dtype, "time_zone", None)]
            for start in starts(self.rows):
                part = column.slice(start, CHUNK)
                yield (part.to_physical() if part.dtype.is_temporal() else part).to_list()

    def quick_chunks(self) -> Iterator[Any]:
        for column in self.frame.lazy().collect():
            if column.dtype.is_float() or (column.dtype.is_integer() and "128" not in str(column.dtype)):
                yield from (column.is_null().to_numpy(), column.fill_null(0).to_numpy())
            else:
                yield from Polars(column).chunks()


class Arrow(Table):
    """An Arrow table, record batch or array."""

    def __init__(self, value: Any) -> None:
        self.names = list(getattr(value, "column_names", ["value"]))
        self.columns = getattr(value, "columns", [value])
        self.rows, self.types = len(value), [type_name(column.type) for column in self.columns]

    def take(self, columns: Sequence[int], rows: Sequence[int]) -> list[list[Any]]:
        if len(rows) == self.rows:
            return [self.columns[at].to_pylist() for at in columns]
        # Arrow's own `take` joins a column's chunks first.
        return [[self.columns[at][row].as_py() for row in rows] for at in columns]

    def stats(self, columns: Sequence[int]) -> list[ColumnStats]:
        pc = import_module("pyarrow.compute")

        def present(at: int) -> Iterator[Any]:
            for start in starts(self.rows):
                part = self.columns[at].slice(start, CHUNK)
                yield part.filter(pc.invert(part.is_null(nan_is_null=True)))

        def column_stats(at: int) -> ColumnStats:
            if self.types[at] in NUMBERS:
                return combined((part.to_numpy(zero_copy_only=False) for part in present(at)), True)
            column = self.columns[at]
            return ColumnStats(self.rows - column.null_count, pc.min(column).as_py(), pc.max(column).as_py())

        return [column_stats(at) for at in columns]

    def chunks(self) -> Iterator[Any]:
        for column in self.columns:
            if hasattr(column.type, "unit") and column.type.bit_width == 64:
                yield [str(column.type)]
                column = column.cast("int64")
            yield from (column.slice(start, CHUNK).to_pylist() for start in starts(self.rows))

    def quick_chunks(self) -> Iterator[Any]:
        for column, kind in zip(self.columns, self.types, strict=True):
            if kind in ("integer", "float", "float32", "text") and not column.null_count:
                parts = (column.slice(start, CHUNK) for start in starts(self.rows))
                yield from (part.to_numpy(zero_copy_only=False) for part in parts)
            else:
                yield from Arrow(column).chunks()


def relations_of(connection: Any) -> dict[tuple[str, str, str], Any]:
    """Return a DuckDB connection's permanent tables and views, by database, schema and name.

    Those that need no prefix come first. They are read on a cursor, which keeps the user's unfetched result.
    """
    import duckdb

    cursor = connection.cursor()
    paths = cursor.sql(
        "SELECT DISTINCT database_name, schema_name, table_name FROM duckdb_columns() WHERE NOT internal"
        " ORDER BY database_name != current_database(), schema_name != 'main', 1, 2, 3"
    ).fetchall()
    relations = {}
    for path in paths:
        with contextlib.suppress(duckdb.Error):  # a view of something that is gone
            relations[path] = cursor.sql(f"FROM {'.'.join(map(quoted, path))}")
    return relations


class DuckDB(Table):
    """A DuckDB relation. Each method runs its query."""

    def __init__(self, relation: Any) -> None:
        self.names, self.types = relation.columns, [type_name(dtype) for dtype in relation.types]
        # A time with a zone would be shown in the machine's own, so it is read as UTC.
        zoned = [str(dtype) == "TIMESTAMP WITH TIME ZONE" for dtype in relation.types]
        self.names = [f"{name} (UTC)" if z else name for name, z in zip(self.names, zoned, strict=True)]
        fields = [f"make_timestamp(epoch_us(#{at}))" if z else f"#{at}" for at, z in enumerate(zoned, 1)]
        self.relation = relation.project(", ".join(f"{field} AS c{at}" for at, field in enumerate(fields)))
        if _shuffles(relation.explain()):
            self.relation, self.note = self.relation.order(self._listed(range(len(fields)))), _SORTED
        [(self.rows,)] = relation.aggregate("count(*)").fetchall()

    @staticmethod
    def _listed(columns: Sequence[int]) -> str:
        return ", ".join(f"c{at}" for at in columns)

    def take(self, columns: Sequence[int], rows: Sequence[int]) -> list[list[Any]]:
        chosen = self.relation.project(f"row_number() OVER () - 1 AS n, {self._listed(columns)}")
        if len(rows) < self.rows:
            chosen = chosen.filter(f"n IN (SELECT unnest('{list(rows)}'::BIGINT[]))").order("n")
        found = chosen.fetchall()
        return [[row[at] for row in found] for at in range(1, len(columns) + 1)]

    def stats(self, columns: Sequence[int]) -> list[ColumnStats]:
        def measures(at: int) -> str:
            c = f"nullif(c{at}, 'nan')" if self.types[at].startswith("float") else f"c{at}"
            # stddev raises on an infinity.
            finite = f"CASE WHEN isfinite({c}::DOUBLE) THEN {c}::DOUBLE END"
            moments = f", avg({finite}), stddev_samp({finite})" if self.types[at] in NUMBERS else ""
            return f"row(count({c}), min({c}), max({c}){moments})"

        [row] = self.relation.aggregate(", ".join(map(measures, columns))).fetchall()
        return [ColumnStats(*found) for found in row]

    def chunks(self) -> Iterator[Any]:
        # DuckDB's own hash() changes between versions. Lengths keep neighbouring values apart.
        cells = ", ".join(f"'|', strlen(c{at}::TEXT), ':', c{at}::TEXT" for at in range(len(self.names)))
        numbered = self.relation.project("row_number() OVER () AS n, *")
        [(mark,)] = numbered.aggregate(f"bit_xor(md5_number(concat(n, {cells})))").fetchall()
        yield [mark]
