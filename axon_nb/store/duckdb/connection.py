"""One connection to DuckDB, as the store's operations see it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import duckdb

from axon_nb.runtime import Part, Recent, runtime


class Statements(Part):
    """Parsed statements, by their SQL."""

    def __init__(self) -> None:
        self.parsed: Recent[str, duckdb.Statement] = Recent(1024)


@lru_cache(maxsize=1024)
def _tables_in(sql: str) -> list[str]:
    return re.findall(r"axon_\w+", sql)


class DuckDb:
    """The `Db` that operations are given on DuckDB. `tables` are those that the latest transaction named."""

    def __init__(self, cursor: duckdb.DuckDBPyConnection) -> None:
        self.cursor = cursor
        self.tables: set[str] = set()
        self._appenders: dict[str, duckdb.Appender] = {}

    def all(self, sql: str, *params: Any) -> list[tuple[Any, ...]]:
        return self._execute(sql, params).fetchall()

    def run(self, sql: str, *params: Any) -> None:
        self._execute(sql, params)

    def _execute(self, sql: str, params: Sequence[Any]) -> duckdb.DuckDBPyConnection:
        """Run a statement. Those with parameters are few and run often, so each is parsed once."""
        self.tables.update(_tables_in(sql))
        statement = runtime[Statements].parsed.get(sql, lambda: self._parse(sql)) if params else sql
        return self.cursor.execute(statement, params)

    def _parse(self, sql: str) -> duckdb.Statement:
        [statement] = self.cursor.extract_statements(sql)
        return statement

    def insert(self, table: str, rows: Sequence[Sequence[Any]]) -> None:
        if not rows:
            return
        self.tables.add(table)
        if table not in self._appenders:
            self._appenders[table] = self.cursor.appender(table)
        self._appenders[table].append_rows(rows)
        self._appenders[table].flush()

    @contextmanager
    def transaction(self, mode: str = "") -> Iterator[None]:
        """Run a block in a transaction and commit it. A failure closes the connection, which rolls back."""
        self.tables = set()
        try:
            self.cursor.execute(f"BEGIN {mode}")
            yield
            self.cursor.commit()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        for appender in self._appenders.values():
            appender.clear()  # or rows that a failure left there might be written outside the transaction
        self.cursor.close()
