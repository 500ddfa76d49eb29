"""Read-only DuckDB over the tables that a cell names."""

import csv
import io
from collections.abc import Mapping
from typing import Any

import duckdb

from axon_nb.agent.request import Request
from axon_nb.agent.tools.base import Action, off_loop
from axon_nb.agent.tools.functions import action
from axon_nb.context.files import is_a
from axon_nb.core.errors import UsageError

ROWS = 200
_CLOSED: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "temp_directory": "",
}


def sql_action(request: Request) -> Action:
    tables = {name: value for name, value in request.variables.items() if _is_table(value)}

    async def sql(query: str) -> str:
        """Run one DuckDB SELECT query, and get its rows as CSV."""
        connection = duckdb.connect(config=_CLOSED)
        try:
            return await off_loop(lambda: _query(connection, tables, query))
        finally:
            connection.interrupt()

    return action(sql, f"The tables are: {', '.join(sorted(tables)) or 'none'}.")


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
    for name, table in tables.items():
        if isinstance(table, duckdb.DuckDBPyRelation):  # it belongs to another connection
            table = table.df()
        elif is_a(table, "pandas", "DataFrame") and any(table.index.names):
            table = table.reset_index(allow_duplicates=True)  # DuckDB would drop it
        connection.register(name, table)
    found = connection.sql(query)
    rows = found.limit(ROWS + 1).project("COLUMNS(*)::VARCHAR").fetchall()
    text = io.StringIO()
    shown = (["NULL" if value is None else value for value in row] for row in rows[:ROWS])
    csv.writer(text, lineterminator="\n").writerows([found.columns, *shown])
    return text.getvalue() + (f"[Only the first {ROWS} rows are shown.]" if len(rows) > ROWS else "")
