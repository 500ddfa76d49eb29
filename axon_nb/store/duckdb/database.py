"""A DuckDB store inside its owner: who may use the file when, and what its failures mean."""

import json
import re
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb

from axon_nb.core.errors import AxonError, StoreError, UsageError
from axon_nb.store import queries
from axon_nb.store.db import Access, Db
from axon_nb.store.duckdb.file import DuckFile, durable_move
from axon_nb.store.duckdb.wire import beside

CHECKPOINT_AFTER, DETACH_AFTER = 0.2, 2
"""Idle seconds before a checkpoint, and before the file is detached."""

_FILE_FAULTS = (
    *(OSError, duckdb.IOException, duckdb.SerializationException, duckdb.TransactionException),
    *(duckdb.FatalException, duckdb.InternalException),
)
_READ_ONLY = "TRANSACTION READ ONLY"
_LONG_LOG, _LONGEST_LOG = 2**19, 2**27
"""The log sizes, in bytes, that cause a checkpoint when the store is next idle, and at once."""
_MAX_POLL_BYTES, _MAX_POLLS = 10_000, 1_000
"""The largest poll (request and reply) that is cached, and how many are."""
_DAMAGE = re.compile(
    r"not a valid DuckDB|Corrupt|Could not read (enough|all) bytes|replaying WAL|deserialize"
)
_ALLOWED_TABLE_FUNCTIONS = re.compile(
    r"range|generate_series|unnest|json_each|json_tree|duckdb_(tables|views|columns)"
)


class DuckStore:
    """Runs requests on a DuckFile, from any thread.

    Reads run side by side, and writes one at a time beside them. An erasure has the file to itself.
    """

    def __init__(self, path: Path) -> None:
        self.file = DuckFile(path)
        self._gate = threading.Lock()  # held to enter, and throughout by whoever needs the file alone
        self._users_changed = threading.Condition()
        self._user_count = 0
        self._writing = threading.Lock()
        self._copying = threading.Lock()
        self._queries: dict[threading.Thread, duckdb.DuckDBPyConnection] = {}
        self._polls: dict[bytes, tuple[bytes, set[str]]] = {}  # by request: the reply and its tables
        self._failed = False
        self._damaged_at: int | None = None

    def run(self, op: Callable[[Db], bytes], access: Access, request: bytes) -> bytes:
        """Call `op` in a transaction that suits `access`, and return its encoded reply.

        The reply to a poll is cached under `request` until a write uses one of its tables.
        """
        if access == "write":
            return self._write(op)
        if access == "erase":
            return self._erase(op)
        # A write replaces the dict, so a reply that it overtakes goes into one that is no longer used.
        polls = self._polls if access == "poll" and self.file.is_current() and not self._failed else {}
        if request in polls:
            return polls[request][0]
        with self._shared_access(scans=access == "read"), self.file.transaction(_READ_ONLY) as db:
            reply = op(db)
            if len(request) + len(reply) < _MAX_POLL_BYTES and len(polls) < _MAX_POLLS:
                polls[request] = reply, db.tables
            return reply

    def _write(self, op: Callable[[Db], bytes]) -> bytes:
        """Run a write, and forget the cached polls that read a table which it used."""
        self._refuse_if_damaged()
        with self._writing, self._shared_access(scans=False):
            with self.file.transaction() as db:
                reply, used = op(db), db.tables
            self._polls = {key: poll for key, poll in self._polls.copy().items() if used.isdisjoint(poll[1])}
        return reply

    def _erase(self, op: Callable[[Db], bytes]) -> bytes:
        """Run a write alone, then rewrite the file so that nothing it deleted stays on disk."""
        self._refuse_if_damaged()
        with self._copying, self._gate, self._as_store_errors():
            self._wait_for_users()
            self._open()
            self.file.set_parallel(True)
            self._polls = {}
            with self.file.transaction() as db:
                reply = op(db)
                self.file.mark_for_rewrite()
            self.file.rewrite()
            return reply

    def backup(self, target: Path) -> None:
        """Write a snapshot of the store to the new file `target`."""
        if target.exists():
            raise UsageError(f"{target} already exists. Give the backup a new name.")
        with self._copying, self._shared_access(), self.file.snapshot() as copy:
            partial = beside(target, "partial")
            try:
                shutil.move(copy, partial)
                durable_move(partial, target)
            except OSError as error:
                with suppress(OSError):
                    partial.unlink()
                raise StoreError(f"Cannot write {target}: {error.strerror}. Choose another place.") from None

    def query(self, sql: str) -> tuple[list[str], list[list[Any]]]:
        """Run a user's query, read-only and time-limited. Returns its column names and rows."""
        thread = threading.current_thread()
        timer = threading.Timer(queries.MAX_SECONDS, self.interrupt, [thread])
        with self._shared_access(), closing(self.file.connect()) as db, db.transaction(_READ_ONLY):
            self._queries[thread] = db.cursor
            timer.start()
            try:
                return _select(db.cursor, sql)
            except duckdb.InterruptException:
                raise UsageError(queries.TOO_SLOW) from None
            except (duckdb.PermissionException, duckdb.TransactionException):
                raise UsageError(queries.READ_ONLY) from None
            except duckdb.Error as error:
                if _is_file_fault(error):
                    raise
                raise queries.failed(" ".join(str(error).split("\n\n")[0].split())) from None
            finally:
                timer.cancel()
                del self._queries[thread]

    def interrupt(self, thread: threading.Thread) -> None:
        """Stop the user's query that a thread is running, if it is."""
        with suppress(KeyError, duckdb.Error):
            self._queries[thread].interrupt()

    def tidy(self, idle: float) -> None:
        """Checkpoint a long log, which slows attaching, or detach a file that has been `idle` for long.

        Does nothing while the file is in use.
        """
        longest = _LONG_LOG if idle > CHECKPOINT_AFTER else _LONGEST_LOG
        with self._writing, self._gate, suppress(AxonError), self._as_store_errors():
            if self._user_count or not self.file.attached:
                return
            if self._failed:
                self.file.restart()
            elif self.file.log_size() > longest and not self._is_damaged():
                self.file.checkpoint()
            elif idle > DETACH_AFTER:
                self.file.detach()
            self.file.set_parallel(False)

    def close(self) -> None:
        """Checkpoint and detach the file. If that fails the log stays, and nothing is lost."""
        with self._gate, suppress(AxonError), self._as_store_errors():
            self._refuse_if_damaged()
            if not self._failed and self.file.wal.exists():
                self._open()
                self.file.checkpoint()
            self.file.detach()

    @contextmanager
    def _shared_access(self, scans: bool = True) -> Iterator[None]:
        """Keep the file open for a block, beside other users. With `scans`, DuckDB uses every core."""
        with self._gate, self._as_store_errors():
            self._open()
            if scans:
                self.file.set_parallel(True)
            with self._users_changed:
                self._user_count += 1
        try:
            with self._as_store_errors():
                yield
        finally:
            with self._users_changed:
                self._user_count -= 1
                self._users_changed.notify()

    def _wait_for_users(self) -> None:
        """Wait until nothing uses the file, interrupting users' queries. The caller holds `_gate`."""
        with self._users_changed:
            while self._user_count:
                for thread in list(self._queries):
                    self.interrupt(thread)
                self._users_changed.wait(0.1)

    def _open(self) -> None:
        """Open the file, if it is detached, was replaced or has failed. The caller holds `_gate`."""
        if self._failed or not self.file.is_current():
            self._wait_for_users()
            self._polls = {}
            if self._failed:
                self.file.restart()
            self._failed = True  # until it is open, and migrated
            self.file.open()
            self._failed = False

    @contextmanager
    def _as_store_errors(self) -> Iterator[None]:
        """Raise a block's DuckDB and OS errors as StoreError, and note a failed or damaged file."""
        try:
            yield
        except (duckdb.Error, OSError) as error:
            self._failed |= _is_file_fault(error)
            if _is_file_fault(error) and _DAMAGE.search(str(error)):
                self._damaged_at = self._change_time()
                self._refuse_if_damaged()
            raise StoreError(_explain(error, self.file.path)) from None

    def _refuse_if_damaged(self) -> None:
        """Raise if the file was found damaged, so that nothing is written until the user replaces it."""
        if self._is_damaged():
            raise StoreError(
                f"The store {self.file.path} is damaged or is not a store, and was left as it is."
                " Restore a backup, or set AXON_STORE to another path."
            )

    def _is_damaged(self) -> bool:
        return self._damaged_at is not None and self._damaged_at == self._change_time()

    def _change_time(self) -> int | None:
        return self.file.path.stat().st_ctime_ns if self.file.path.exists() else None


def _is_file_fault(error: Exception) -> bool:
    """Whether an error is about the file, not one statement. A bad checksum has no class of its own."""
    return isinstance(error, _FILE_FAULTS) or str(error).startswith(
        ("Corrupt", "Failure while replaying WAL")
    )


def _explain(error: Exception, path: Path) -> str:
    """Return a message that tells the user what went wrong with the file, and what to do."""
    text = str(error).partition("\n")[0]
    if re.search("Could not set lock|being used by another process", text):
        holder = re.search(r"\(PID (\d+)\)", str(error))
        return (
            f"The store {path} is held by a DuckDB connection of your own"
            f"{f' in process {holder[1]}' if holder else ''}. Close that connection;"
            " `axon sql` and a snapshot from `axon backup` need no lock."
        )
    if re.search("No space left|quota exceeded|File too large|not enough space", text):
        return f"The disk that holds {path} is full. Free some space and try again; saved turns are safe."
    if re.search("Permission denied|Read-only file system|Access is denied|not permitted", text):
        return f"The store {path} is read-only. Make it and its folder writable, or set AXON_STORE elsewhere."
    return f"The store {path} failed: {text}"


def _select(cursor: duckdb.DuckDBPyConnection, sql: str) -> tuple[list[str], list[list[Any]]]:
    """Check that `sql` is one SELECT with no side effects, and return its column names and rows."""

    def check(node: dict[str, Any]) -> dict[str, Any]:
        # Table functions can checkpoint, log to files or reopen the store, even in a read-only transaction.
        if node.get("type") == "TABLE_FUNCTION" and not _ALLOWED_TABLE_FUNCTIONS.fullmatch(
            str(node["function"].get("function_name")).lower()
        ):
            raise UsageError(queries.READ_ONLY)
        return node

    [(serialized,)] = cursor.execute("SELECT json_serialize_sql(?)", [sql]).fetchall()
    tree = json.loads(serialized, object_hook=check)
    if tree.get("error_type") == "parser":
        raise queries.failed(tree["error_message"].partition("\n")[0])
    if len(tree.get("statements", ())) != 1:
        raise UsageError(queries.READ_ONLY)
    cursor.execute("SET TimeZone = 'UTC'")
    described = cursor.execute(sql).description
    kinds = [str(column[1]) for column in described]
    if any("WITH TIME ZONE" in kind for kind in kinds):  # fetching those would need pytz
        casts = (f"CAST(#{n} AS {kind.replace(' WITH TIME ZONE', '')})" for n, kind in enumerate(kinds, 1))
        cursor.execute(f"SELECT {', '.join(casts)} FROM query(?)", [sql])
    return [column[0] for column in described], queries.collect(iter(cursor.fetchone, None))
