"""Writes tables and arrays as text: whole when small, else as statistics and sample rows."""

import math
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, chain, repeat
from typing import Any, NamedTuple

from axon_nb.core.errors import UsageError
from axon_nb.prompt.content import MAX_TEXT, clipped, csv_line, csv_lines, is_a
from axon_nb.prompt.frames import table
from axon_nb.prompt.frames.arrays import array_stats, array_type, plain_array
from axon_nb.prompt.frames.base import ORDERED, ColumnStats, Table

COUNTED = 10_000
PROBED = 10_000
SAMPLE_ROWS = 20
CELL = 120
MAX_CELLS = 2_000_000
MIN_BUDGET = 500

_NESTED = "nested values, not counted"


CellText = Callable[[Any, str], str]
"""Turns one value, and the type of its column, into text."""


class Summary(NamedTuple):
    """The text of a table or array that leaves values out. `rows` is (rows shown, rows in all).

    `whole(limit, cell)` returns the text with every value, or None if that is over `limit` characters.
    """

    text: str
    rows: tuple[int, int]
    whole: Callable[[int, CellText], str | None]


def describe(value: Any, budget: int, cell: CellText) -> str | Summary | None:
    """Return a table or array as text if it fits in `budget` characters, else a summary of that size.

    Return None for any other value.
    """
    budget = max(budget, MIN_BUDGET)
    if is_a(value, "duckdb", "DuckDBPyConnection"):
        return clipped(_catalog(value), budget - 50)
    if is_a(value, "numpy", "ndarray") and not (value.dtype.names and value.ndim == 1):
        return _array(plain_array(value), budget, cell)
    if not (found := table(value)):
        return None
    head = (
        f"Table of {_many(found.rows, 'row')} and {_many(len(found.names), 'column')}. {found.note}".strip()
    )
    return _whole_table(found, head, budget, cell) or _sampled(found, head, budget, cell)


def _whole_table(found: Table, head: str, limit: int, cell: CellText) -> str | None:
    """Return every row, or None if they take over `limit` characters. A large table is not read."""
    width = len(found.names)
    if found.rows * width > limit:
        return None
    if found.rows * width > PROBED:  # a few rows may show that the rest need not be copied
        first = range(max(1, PROBED // 2 // width))
        values = chain.from_iterable(_cells(found, range(width), first, cell))
        if _within(limit - found.rows * width, values) is None:
            return None
    start = f"{head}\nTypes: {', '.join(map(_shown_type, found.types))}\n"
    text = _within(limit, chain([start], as_csv("The table", found, cell)))
    return text and text.rstrip("\n")


def _within(limit: int, pieces: Iterable[str]) -> str | None:
    """Join `pieces`, or return None as soon as they pass `limit` characters."""
    kept = []
    for piece in pieces:
        if (limit := limit - len(piece)) < 0:
            return None
        kept.append(piece)
    return "".join(kept)


def as_csv(name: str, found: Table, cell: CellText) -> Iterator[str]:
    """Yield the header and every row as lines of CSV."""
    if found.rows * len(found.names) > MAX_CELLS:
        raise UsageError(f"{name} has over {MAX_CELLS:,} values. Attach a part, or give it to the sql tool.")
    yield csv_line(found.names)
    yield from csv_lines(zip(*_cells(found, range(len(found.names)), range(found.rows), cell), strict=True))


def _cells(found: Table, columns: Sequence[int], rows: Sequence[int], cell: CellText) -> list[Iterator[str]]:
    taken = found.take(columns, rows) if columns else []
    return [map(cell, values, repeat(found.types[at])) for at, values in zip(columns, taken, strict=True)]


def _sampled(found: Table, head: str, budget: int, cell: CellText) -> Summary:
    total = len(found.names)
    room = budget - len(head) - 200
    lines = _column_lines(found, range(min(total, budget // 60)), cell)
    kept = _fitting(lines, room * 2 // 3)
    room -= sum(len(line) + 1 for line in kept)
    columns = range(len(kept))
    if others := [clipped(name, CELL) for name in found.names[len(kept) : len(kept) + budget]]:
        named = _fitting([f" {name}" for name in others], room // 2)
        rest = total - len(kept) - len(named)
        kept.append(f"Columns left out:{','.join(named)}" + (f" and {rest:,} more" if rest else ""))
        room -= len(kept[-1])
    # The ends come first, so that they are the last to go when room is short.
    ends = [row for step in range(3) for row in (step, found.rows - 1 - step) if 0 <= row < found.rows]
    wanted = list(dict.fromkeys([*ends, *_scattered(found.rows, SAMPLE_ROWS - 6)]))
    rows = sorted(wanted)
    cells = zip(rows, *_cells(found, columns, rows, cell), strict=True)
    text = {row: csv_line([str(row), *(clipped(v, CELL) for v in values)]) for row, *values in cells}
    header = csv_line(["row", *(clipped(found.names[at], CELL) for at in columns)])
    shown = sorted(wanted[: len(_fitting([text[row] for row in wanted], room - len(header)))])
    sample = f"{_many(len(shown), 'sample row')}; {found.rows - len(shown):,} left out."
    body = header + "".join(text[row] for row in shown) if shown else ""
    summary = "\n".join([head, *kept, sample, body]).rstrip("\n")
    return Summary(summary, (len(shown), found.rows), partial(_whole_table, found, head))


def _column_lines(found: Table, columns: range, cell: CellText) -> list[str]:
    ordered = [at for at in columns if found.types[at] in ORDERED]
    others = [at for at in columns if at not in ordered and found.types[at] not in ("list", "record")]
    stats = found.stats(ordered) if ordered else []
    facts = {
        at: _stats_text(s, found.rows, found.types[at], cell) for at, s in zip(ordered, stats, strict=True)
    }
    counted = found.take(others, _scattered(found.rows, COUNTED)) if others else []
    facts |= {at: _counts_text(values, found.rows, cell) for at, values in zip(others, counted, strict=True)}
    labels = (f"- {clipped(found.names[at], CELL)} ({_shown_type(found.types[at])})" for at in columns)
    return [f"{label}: {facts.get(at, _NESTED)}" for at, label in zip(columns, labels, strict=True)]


def _stats_text(stats: ColumnStats, rows: int, kind: str, cell: CellText) -> str:
    facts = []
    if stats.present:
        facts = [f"min {cell(stats.low, kind)}", f"max {cell(stats.high, kind)}"]
    if stats.deviation is not None and stats.low != stats.high:
        size = max(abs(float(stats.low)), abs(float(stats.high)))
        if math.isfinite(size + stats.deviation):
            step = max(stats.deviation, size * 1e-6)
            facts += [
                f"mean {_stable_number(stats.mean, step)}",
                f"sd {_stable_number(stats.deviation, step)}",
            ]
    return ", ".join([*facts, f"{rows - stats.present:,} missing"])


def _stable_number(number: float, scale: float) -> str:
    """Round at the fifth digit of `scale`, so that the order of summation does not show.

    The nudges move the rounding points off the round numbers that real data lands on.
    """
    places = 4 - math.floor(math.log10(max(scale, 1e-300)) + 1e-7)
    return f"{round(float(number) + 1.37e-3 * 10.0**-places, places) + 0.0:.12g}"


def _counts_text(values: list[Any], rows: int, cell: CellText) -> str:
    if any(kind.__hash__ is None for kind in set(map(type, values))):
        return _NESTED
    counts = Counter(map(cell, values, repeat("")))
    missing = counts.pop("", 0)
    common = sorted(counts, key=lambda text: (-counts[text], text))[: 8 if len(counts) <= 8 else 3]
    listed = ", ".join(f"{clipped(text, 40)!r} {counts[text]:,}" for text in common if counts[text] > 1)
    where = f"in a sample of {len(values):,} rows, " if len(values) < rows else ""
    counted = f"{where}{len(counts):,} distinct, {missing:,} missing or empty"
    return f"{counted}; most often {listed}" if listed else counted


def _scattered(rows: int, count: int) -> Sequence[int]:
    """Pick one row from each of `count` equal stretches. A fixed stride would miss values that alternate."""
    if rows <= count:
        return range(rows)
    edges = [rows * at // count for at in range(count + 1)]
    return [edges[at] + zlib.crc32(b"%d" % at) % (edges[at + 1] - edges[at]) for at in range(count)]


def _fitting(lines: list[str], room: int) -> list[str]:
    """Return the first lines, as many as there is room for."""
    sizes = accumulate(len(line) + 1 for line in lines)
    return [line for line, size in zip(lines, sizes, strict=True) if size <= room]


def _array(array: Any, budget: int, cell: CellText) -> str | Summary:
    if text := _whole_array(array, budget, cell):
        return text
    kind, head = array_type(array), _array_head(array)
    if kind in ORDERED:
        head += f" {_stats_text(array_stats(array), array.size, kind, cell)}."
    head += "\nValues at ... are left out.\n"
    whole = partial(_whole_array, array)
    for edge in (10, 5, 3, 2, 1):
        fits = math.prod(min(n, 2 * edge) for n in array.shape) <= budget
        if fits and (text := _within(budget, chain([head], _nested(array, kind, edge, cell, CELL)))):
            return Summary(text, (min(len(array), 2 * edge), len(array)), whole)
    return Summary(f"{head}[...]", (0, len(array)), whole)


def _array_head(array: Any) -> str:
    return f"Array of shape {array.shape}, {_shown_type(array_type(array))}."


def _whole_array(array: Any, limit: int, cell: CellText) -> str | None:
    """Return every value, or None if they take over `limit` characters."""
    if 3 * array.size > limit:  # a digit, a comma and a space
        return None
    values = _nested(array, array_type(array), array.size, cell, MAX_TEXT)
    return _within(limit, chain([_array_head(array), "\n"], values))


def _nested(array: Any, kind: str, edge: int, cell: CellText, longest: int) -> Iterator[str]:
    """Yield the first and last `edge` items along each axis, each cut to `longest` characters."""
    size = len(array)
    places = range(size) if size <= 2 * edge else [*range(edge), None, *range(size - edge, size)]
    yield "["
    for count, at in enumerate(places):
        if count:
            yield ",\n" if array.ndim > 1 else ", "
        if at is None:
            yield "..."
        elif array.ndim > 1:
            yield from _nested(array[at], kind, edge, cell, longest)
        else:
            text = clipped(cell(array[at], kind), longest)
            yield repr(text) if isinstance(array[at], str) else text or "None"
    yield "]"


def _catalog(connection: Any) -> str:
    """List a DuckDB connection's tables. This uses a cursor, so that the user's unfetched result is kept."""
    with connection.cursor() as cursor:
        tables = cursor.sql(
            "SELECT schema_name, table_name, string_agg(column_name || ' ' || data_type, ', '"
            " ORDER BY column_index) FROM duckdb_columns() WHERE NOT internal"
            " GROUP BY database_name, schema_name, table_name ORDER BY ALL"
        ).fetchall()
    lines = [f"- {schema}.{name}: {columns}" for schema, name, columns in tables]
    return "\n".join([f"DuckDB database of {_many(len(lines), 'table')}; rows are left out.", *lines])


def _shown_type(kind: str) -> str:
    return kind.removesuffix("32")


def _many(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
