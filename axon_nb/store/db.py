"""The two interfaces of a store: `Db`, which an operation is given, and `Store`, which runs it.

An operation is a function in `store.ops` that takes a Db and is registered with `@operation`.
"""

from collections.abc import Callable, Sequence
from typing import Any, Concatenate, Literal, ParamSpec, Protocol, TypeVar

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])
Access = Literal["read", "poll", "write", "erase"]


class Db(Protocol):
    """One transaction. SQL is the part that DuckDB and PostgreSQL share, with `?` for parameters."""

    def all(self, sql: str, *params: Any) -> list[tuple[Any, ...]]:
        """Run a query and return its rows. A list parameter is an array, as in `id = ANY(?)`."""

    def run(self, sql: str, *params: Any) -> None:
        """Run a statement."""

    def insert(self, table: str, rows: Sequence[Sequence[Any]]) -> None:
        """Add rows that have a value for each column, in the table's order. Quick for one row or many."""


class Store(Protocol):
    """A place where threads are kept. `duckdb.client.Client` and `postgres.Postgres` implement it."""

    def run(self, op: Callable[Concatenate[Db, P], R], *args: P.args, **kwargs: P.kwargs) -> R:
        """Run an operation in one transaction, from any thread. A write is durable when this returns.

        Arguments and results are JSON. After a lost connection the operation is sent again, so each
        must be safe to repeat. An AxonError that it raises reaches the caller as the same class.
        """
        return self.prepare(op, *args, **kwargs)()

    def prepare(
        self, op: Callable[Concatenate[Db, P], R], *args: P.args, **kwargs: P.kwargs
    ) -> Callable[[], R]:
        """Encode an operation's arguments now, and return a function that runs it as `run` does."""

    def query(self, sql: str) -> tuple[list[str], list[list[Any]]]:
        """Run a user's read-only query, and return its column names and rows."""

    def backup(self, path: str) -> None:
        """Write a consistent snapshot to a new DuckDB file, itself a store, while others go on writing."""

    def close(self) -> None:
        """Let go of the store, and have its owner process exit if it has one."""


OPERATIONS: dict[str, tuple[Callable[..., Any], Access]] = {}


def name_of(op: Callable[..., Any]) -> str:
    """Return the name under which an operation is registered and sent, such as `turns.blob`."""
    return f"{op.__module__.rpartition('.')[2]}.{op.__name__}"


def operation(access: Access) -> Callable[[F], F]:
    """Register a function in a module of `store.ops`.

    Reads see one snapshot and run beside anything. Writes run one at a time. An erase is a write after
    which no trace of what it removed may stay in the store's files. A poll is a small read that clients
    repeat, whose answer an engine may remember until a write uses one of its tables.
    """

    def register(op: F) -> F:
        OPERATIONS[name_of(op)] = op, access
        return op

    return register
