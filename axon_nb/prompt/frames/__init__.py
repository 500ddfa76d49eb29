"""pandas, numpy, polars, Arrow and DuckDB behind one interface. Describing one copies none of it."""

from typing import Any

from axon_nb.prompt.content import is_a
from axon_nb.prompt.frames.arrays import Numpy, Pandas
from axon_nb.prompt.frames.base import Table
from axon_nb.prompt.frames.engines import Arrow, DuckDB, Polars


def table(value: Any) -> Table | None:
    """Return a frame, column, array or relation as a Table, and None for any other value."""
    if is_a(value, "pandas.io.formats.style", "Styler"):
        value = value.data
    is_column = is_a(value, "pandas.api.extensions", "ExtensionArray")
    if is_column or is_a(value, "pandas", "DataFrame", "Series", "Index"):
        return Pandas(value)
    if is_a(value, "numpy", "ndarray") and value.ndim:
        return Numpy(value)
    if is_a(value, "polars", "DataFrame", "LazyFrame", "Series"):
        return Polars(value)
    if is_a(value, "pyarrow", "Table", "RecordBatch", "Array", "ChunkedArray"):
        return Arrow(value)
    if is_a(value, "duckdb", "DuckDBPyRelation"):
        return DuckDB(value)
    return None
