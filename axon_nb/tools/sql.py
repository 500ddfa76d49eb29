"""The `sql` tool: read-only DuckDB over the tables that a cell names."""

import asyncio
import csv
import io
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from typing import Any

import duckdb

from axon_nb.core.errors import UsageError
from axon_nb.prompt.content import is_a
from axon_nb.prompt.frames.engines import relations_of
from axon_nb.tools.base import Action, TurnRequest, in_thread
from axon_nb.tools.functions import action

ROWS = 200
COLUMNS = 100
_CLOSED: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_persistent_secrets": False,
    "temp_directory": "",
}


def sql_action(request: TurnRequest) -> Action:
    """Return the `sql` tool for the tables among a request's variables."""
    tables = _tables(request.variables)

    async def sql(query: str) -> str:
        """Run one DuckDB SELECT query, and get its rows as CSV."""
        connection = duckdb.connect(config=_CLOSED)
        work = asyncio.ensure_future(in_thread(lambda: _query(connection, tables, query)))
        try:
            return await asyncio.shield(work)
        finally:
            _stop(connection, work)

    listed = "; ".join(f"{name} ({_columns(tables[name])})" for name in sorted(tables))
    return action(sql, f"The tables are: {listed or 'none. The user must name a frame in this message'}.")


def _tables(variables: Mapping[str, Any]) -> dict[str, Any]:
    """Return the tables among the variables. A connection's keep their own names where those are free."""
    tables = {name: value for name, value in variables.items() if _is_table(value)}
    taken = {name.casefold() for name in tables}
    for variable in sorted(variables):
        if isinstance(connection := variables[variable], duckdb.DuckDBPyConnection):
            for (database, schema, table), relation in relations_of(connection).items():
                names = (table, f"{schema}_{table}", f"{database}_{schema}_{table}")
                free = (name for name in names if name.casefold() not in taken)
                name = next(free, f"{variable}_{database}_{schema}_{table}")
                taken.add(name.casefold())
                tables[name] = relation
    return tables


def _stop(connection: duckdb.DuckDBPyConnection, work: asyncio.Future[str]) -> None:
    """Interrupt a query until it ends, since DuckDB forgets an interrupt that comes before it has begun."""
    if not work.done():
        connection.interrupt()
        work.get_loop().call_later(0.05, _stop, connection, work)
    elif not work.cancelled():
        work.exception()  # so that asyncio does not report it


class _Stream:
    """A table that DuckDB reads a batch at a time, without pyarrow."""

    def __init__(self, table: Callable[[], Any]) -> None:
        self._table = table

    def __arrow_c_stream__(self, requested_schema: object = None) -> Any:
        return self._table().__arrow_c_stream__()


def _readable(table: Any) -> Any:
    if isinstance(table, duckdb.DuckDBPyRelation):  # it is another connection's, and streams only once
        return _Stream(lambda: table.project("*"))
    if is_a(table, "pandas", "DataFrame") and any(table.index.names):
        return table.reset_index(allow_duplicates=True)  # DuckDB would drop it
    if is_a(table, "polars", "DataFrame", "LazyFrame") and not find_spec("pyarrow"):
        frame = table.lazy().collect()
        return _Stream(lambda: frame)
    return table


def _columns(table: Any) -> str:
    if is_a(table, "polars", "LazyFrame"):
        names = table.collect_schema().names()
    elif is_a(table, "pandas", "DataFrame"):
        names = [*filter(None, table.index.names), *table.columns]
    else:
        names = getattr(table, "column_names", None) or table.columns
    listed = ", ".join(map(str, names[:COLUMNS]))
    return f"{listed}, ..." if len(names) > COLUMNS else listed


def _is_table(value: object) -> bool:
    return (
        isinstance(value, duckdb.DuckDBPyRelation)
        or is_a(value, "pandas", "DataFrame")
        or is_a(value, "polars", "DataFrame", "LazyFrame")
        or is_a(value, "pyarrow", "Table", "RecordBatch")
    )


def _query(connection: duckdb.DuckDBPyConnection, tables: Mapping[str, Any], query: str) -> str:
    connection.execute("SET python_enable_replacements = false; SET enable_progress_bar = false")
    connection.execute("SET lock_configuration = true")
    statements = connection.extract_statements(query)
    if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
        raise UsageError("Give exactly one SELECT query: the tables are read-only.")
    used = {name: table for name, table in tables.items() if name.casefold() in query.casefold()}
    relations = [name for name, table in used.items() if isinstance(table, duckdb.DuckDBPyRelation)]
    for name, table in used.items():
        connection.register(name, _readable(table))
    try:
        return _rows(connection, query)
    except duckdb.Error as error:
        if "ResourceInUse" not in str(error).replace(" ", ""):  # DuckDB spells it both ways
            raise
    for number, name in enumerate(relations):  # a connection gives one stream at a time, and this needs two
        connection.view(name).create(copy := f"_copy_{number}")
        connection.unregister(name)
        connection.table(copy).create_view(name)
    return _rows(connection, query)


def _rows(connection: duckdb.DuckDBPyConnection, query: str) -> str:
    found = connection.sql(query)
    rows = found.limit(ROWS + 1).project("COLUMNS(*)::VARCHAR").fetchall()
    text = io.StringIO()
    shown = (["NULL" if value is None else value for value in row] for row in rows[:ROWS])
    csv.writer(text, lineterminator="\n").writerows([found.columns, *shown])
    return text.getvalue() + (f"[Only the first {ROWS} rows are shown.]" if len(rows) > ROWS else "")
