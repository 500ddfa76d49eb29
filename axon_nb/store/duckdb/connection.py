"""One connection to DuckDB, as the store's operations see it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import duckdb

_parsed: dict[str, duckdb.Statement] = {}


@lru_cache(maxsize=1024)
def _tables_in(sql: str) -> list[str]:
    return re.findall(r"axon_\w+", sql)


class DuckDb:
    """`tables` are those that the latest transaction has named."""

    def __init__(self, cursor: duckdb.DuckDBPyConnection) -> None:
        self.cursor = cursor
        self.tables: set[str] = set()
        self._appenders: dict[str, duckdb.Appender] = {}

    def all(self, sql: str, *params: Any) -> list[tuple[Any, ...]]:
        return self._execute(sql, params).fetchall()

    def run(self, sql: str, *params: Any) -> None:
        self._execute(sql, params)

    def _execute(self, sql: str, params: Sequence[Any]) -> duckdb.DuckDBPyConnection:
        """The statements with parameters are few and run often, so each is parsed once."""
        self.tables.update(_tables_in(sql))
        if params and sql not in _parsed:
            [_parsed[sql]] = self.cursor.extract_statements(sql)
        return self.cursor.execute(_parsed.get(sql, sql), params)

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
        """After a failure the connection is closed, which rolls back."""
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
