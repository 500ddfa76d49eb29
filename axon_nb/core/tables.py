"""A table with typed columns. It is stored as JSON with one row a line, so that versions diff by row."""

import csv
import io
import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import TYPE_CHECKING, Any

from axon_nb.core.errors import UsageError
from axon_nb.core.turns import Json, clean

if TYPE_CHECKING:
    import pandas as pd


def _integer(value: Any) -> int:
    number = int(value)
    if (not isinstance(value, str) and number != value) or not -(2**63) <= number < 2**63:
        raise ValueError
    return number


def _number(value: Any) -> float:
    if not math.isfinite(number := float(value)):
        raise ValueError
    return number


def _naive_datetime(value: Any) -> str:
    if (time := datetime.fromisoformat(str(value))).tzinfo:
        raise ValueError
    return time.isoformat()


def _zoned_datetime(value: Any) -> str:
    if not (time := datetime.fromisoformat(str(value))).tzinfo:
        raise ValueError
    return time.isoformat()


# For each type: how a value is checked, and what pandas and SQL call it.
TYPES: dict[str, tuple[Callable[[Any], Any], str, str]] = {
    "text": (lambda value: clean(str(value)), "string", "TEXT"),
    "integer": (_integer, "Int64", "BIGINT"),
    "number": (_number, "Float64", "FLOAT8"),
    "boolean": (lambda value: {"true": True, "false": False}[str(value).lower()], "boolean", "BOOLEAN"),
    "date": (lambda value: date.fromisoformat(str(value)).isoformat(), "datetime64[s]", "DATE"),
    "datetime": (_naive_datetime, "datetime64[us]", "TIMESTAMP"),
    "zoned datetime": (_zoned_datetime, "datetime64[us, UTC]", "TIMESTAMPTZ"),
}
_INFERRED = {
    "integer": "integer",
    "floating": "number",
    "mixed-integer-float": "number",
    "decimal": "number",
    "boolean": "boolean",
    "date": "date",
    "datetime": "datetime",
    "datetime64": "datetime",
}


@dataclass(frozen=True)
class Table:
    """`columns` maps each column's name to one of TYPES, and `rows` hold JSON values.

    Build it with `make`.
    """

    columns: dict[str, str]
    rows: list[list[Any]]

    def dumps(self) -> str:
        """Return the stored form, which `parse` reads."""
        rows = ",\n".join(json.dumps(row, ensure_ascii=False) for row in self.rows)
        return f'{{"columns": {json.dumps(self.columns, ensure_ascii=False)}, "rows": [\n{rows}\n]}}'

    def records(self) -> list[Json]:
        """Return each row as a dict by column name."""
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]

    def to_dataframe(self) -> "pd.DataFrame":
        import pandas as pd

        frame = pd.DataFrame(self.rows, columns=list(self.columns), dtype=object)
        for name in (name for name, kind in self.columns.items() if kind == "zoned datetime"):
            frame[name] = pd.to_datetime(frame[name], utc=True, format="ISO8601")
        return frame.astype({name: TYPES[kind][1] for name, kind in self.columns.items()})

    def to_csv(self, guarded: bool = True) -> str:
        """Return the table as CSV. `guarded` puts a `'` before text that a spreadsheet would run."""

        def cell(value: Any) -> Any:
            is_formula = isinstance(value, str) and (
                value[:1] in ("\t", "\r") or value.lstrip()[:1] in tuple("=+-@＝＋－＠")
            )
            return f"'{value}" if guarded and is_formula else value

        text = io.StringIO()
        # Quoted text stays one cell in a spreadsheet that splits on semicolons.
        writer = csv.writer(
            text, quoting=csv.QUOTE_NONNUMERIC if guarded else csv.QUOTE_MINIMAL, lineterminator="\n"
        )
        writer.writerows(map(cell, row) for row in (self.columns, *self.rows))
        return text.getvalue()

    def to_sql(self) -> str:
        """Return a SELECT that gives this table, on DuckDB or PostgreSQL."""
        rows = ", ".join(
            f"({', '.join(map(_sql_literal, row))})" for row in self.rows or [[None] * len(self.columns)]
        )
        names = ", ".join(f"c{at}" for at in range(len(self.columns)))
        casts = (
            f"CAST(c{at} AS {TYPES[kind][2]}) AS {quoted(name)}"
            for at, (name, kind) in enumerate(self.columns.items())
        )
        return f"SELECT {', '.join(casts)} FROM (VALUES {rows}) AS v({names}) WHERE {bool(self.rows)}"


def quoted(name: str) -> str:
    """Quote a name as an SQL identifier."""
    return '"' + name.replace('"', '""') + '"'


def _sql_literal(value: Any) -> str:
    return "NULL" if value is None else "'" + str(value).replace("'", "''") + "'"


def make(columns: Mapping[str, str], rows: Sequence[Sequence[Any]]) -> Table:
    """Build a Table, converting each value to its column's type. Raises UsageError if one does not fit."""
    if not columns or not all(name and kind in TYPES for name, kind in columns.items()):
        raise UsageError(f"A table needs named columns, each of one of the types {', '.join(TYPES)}.")
    checked = []
    for number, row in enumerate(rows, 1):
        if isinstance(row, str | Mapping) or len(row) != len(columns):
            raise UsageError(f"Row {number} must be a list of {len(columns)} values, one for each column.")
        checked.append(
            [
                _checked_value(value, *column, number)
                for value, column in zip(row, columns.items(), strict=True)
            ]
        )
    return Table({clean(name): kind for name, kind in columns.items()}, checked)


def _checked_value(value: Any, column: str, kind: str, row: int) -> Any:
    try:
        return None if value is None else TYPES[kind][0](value)
    except (ValueError, TypeError, KeyError, OverflowError):
        raise UsageError(
            f"Row {row} has {value!r:.40} in {column!r}, which is no {kind}. Correct it."
        ) from None


def parse(text: str) -> Table:
    """Read a table from its stored JSON form."""
    try:
        data = json.loads(text)
        return make(data["columns"], data["rows"])
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise UsageError(
            'A table is JSON such as {"columns": {"city": "text"}, "rows": [["Oslo"]]}.'
        ) from None


def from_frame(frame: "pd.DataFrame") -> Table:
    """Build a Table from a pandas DataFrame. An index other than 0, 1, 2, ... becomes columns."""
    import pandas as pd

    if any(frame.index.names) or not frame.index.equals(pd.RangeIndex(len(frame))):
        frame = frame.reset_index(allow_duplicates=True)
    columns = {}
    for name, column in frame.items():
        values = column.dropna().astype(object)
        kind = _INFERRED.get(pd.api.types.infer_dtype(values), "text")
        columns[str(name)] = "zoned datetime" if kind == "datetime" and values.iloc[0].tzinfo else kind
    if len(columns) != len(frame.columns):
        raise UsageError("The table has two columns of one name. Rename one.")
    return make(columns, frame.astype(object).where(frame.notna(), None).to_numpy().tolist())
