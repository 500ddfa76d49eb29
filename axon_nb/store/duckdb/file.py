"""A DuckDB store's files: attaching, checking, creating and rewriting them. One thread at a time."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import duckdb

from axon_nb.core.errors import StoreError
from axon_nb.store import schema, views
from axon_nb.store.duckdb.connection import DuckDb
from axon_nb.store.duckdb.wire import UNCOMPRESSED, beside

_NEW_FILE_OPTIONS = "(STORAGE_VERSION 'v1.4.0')"  # which DuckDB 1.x can read too
_FILE_SUFFIXES = ("", ".wal", ".wal.checkpoint", ".wal.recovery")
_HEADER_BYTES = 3 * 4096


class DuckFile:
    """A store's file, attached to an in-memory DuckDB instance so that it can be detached and replaced."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.wal = beside(path, "wal")
        self.rewrite_marker = beside(path, "erasing")
        self.scratch = beside(path, "axon-copy")
        self.attached: os.stat_result | None = None
        self.is_checked = False
        self._idle: list[DuckDb] = []
        self._discard_scratch()
        shutil.rmtree(beside(path, "axon-spill"), ignore_errors=True)
        self.engine = self._new_engine()

    def _new_engine(self) -> duckdb.DuckDBPyConnection:
        """Return an in-memory instance that can touch no file but the store's own."""
        engine = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "python_enable_replacements": False,
                "checkpoint_threshold": "1TB",  # at a commit it would wait for readers; see DuckStore.tidy
                "temp_directory": str(beside(self.path, "axon-spill")),
                "force_compression": "uncompressed" if os.environ.get(UNCOMPRESSED) else "auto",
            }
        )
        files = ", ".join(
            _quoted(f"{file}{suffix}") for file in (self.path, self.scratch) for suffix in _FILE_SUFFIXES
        )
        self._parallel = True
        engine.execute(
            f"PRAGMA disable_checkpoint_on_shutdown; SET allowed_paths = [{files}];"
            " SET enable_external_access = false"
        )
        return engine

    def restart(self) -> None:
        """Begin again from what is on disk. After a failed write DuckDB refuses all further work."""
        self.engine.close()
        self.attached, self.is_checked, self._idle = None, False, []
        self.engine = self._new_engine()

    def set_parallel(self, parallel: bool) -> None:
        """Let DuckDB use every core, or only one.

        Scans and checkpoints need them all, but waking them makes a small statement about 25% slower.
        """
        if parallel != self._parallel:
            self.engine.execute("RESET threads" if parallel else "SET threads = 1")
            self._parallel = parallel

    def connect(self, database: str = "store") -> DuckDb:
        return DuckDb(self.engine.cursor().execute(f"USE {database}"))

    @contextmanager
    def transaction(self, mode: str = "") -> Iterator[DuckDb]:
        """Run a block in a transaction, on a connection that is reused unless the block fails."""
        try:
            db = self._idle.pop()
        except IndexError:
            db = self.connect()
        with db.transaction(mode):
            yield db
        self._idle.append(db)

    def is_current(self) -> bool:
        """Whether the file is attached, and has not been deleted or replaced since."""
        try:
            return self.attached is not None and os.path.samestat(self.attached, self.path.stat())
        except FileNotFoundError:
            return False

    def open(self) -> None:
        """Attach the file, creating or migrating it if need be, and finish any interrupted erasure."""
        self.detach()
        if not self.path.exists():
            self._create()
        elif self.wal.exists() and not self.is_checked:
            # Opening for writing may repair the log, so first see that this store is ours to change.
            self._attach("(TYPE duckdb, READ_ONLY)")
            self.detach()
        if self._attach() < schema.VERSION:
            with self.transaction() as db:
                views.upgrade(db)
            self.checkpoint()
        self.is_checked = True
        if self.rewrite_marker.exists():
            try:
                self.rewrite()
            except (duckdb.Error, OSError):  # no room yet: stay usable, and try again at the next opening
                self.restart()
                self._attach()

    def _attach(self, options: str = "(TYPE duckdb, ROW_GROUP_SIZE 16384)") -> int:
        """Attach the file, check that it is a whole store, and return its schema version.

        Small row groups bound the memory that a checkpoint takes.
        """
        self.engine.execute(f"ATTACH {_quoted(self.path)} AS store {options}")
        self.attached = self.path.stat()
        try:
            with self.transaction() as db:
                _check_length(db, self.attached.st_size)
                version = schema.version(db)
            if not version:
                raise StoreError(
                    f"{self.path} is a DuckDB file but not an axon_nb store, and was left untouched."
                    " Set AXON_STORE to another path."
                )
        except BaseException:
            self.detach()
            raise
        return version

    def detach(self) -> None:
        if self.attached:
            self.attached, self._idle = None, []
            self.engine.execute("DETACH store")

    def log_size(self) -> int:
        return self.wal.stat().st_size if self.wal.exists() else 0

    def checkpoint(self) -> None:
        """Write the log's changes into the file."""
        self.set_parallel(True)
        self.engine.execute("CHECKPOINT store")

    def _create(self) -> None:
        """Create an empty store. It is built in the scratch file, and gets its name only when whole."""
        if self.wal.exists():
            raise StoreError(
                f"The store {self.path} is missing, but its log is there."
                f" Put the store back, or remove {self.wal.name} to start an empty one."
            )
        with self.scratch_file():
            with closing(self.connect("scratch")) as db, db.transaction():
                views.upgrade(db)
            self.finish_scratch()
            durable_move(self.scratch, self.path)

    @contextmanager
    def scratch_file(self) -> Iterator[None]:
        """Attach an empty database as `scratch`. Whatever is not moved away is removed afterwards."""
        with self.engine.cursor() as cursor:
            try:
                cursor.execute(f"ATTACH {_quoted(self.scratch)} AS scratch {_NEW_FILE_OPTIONS}")
                yield
            finally:
                with suppress(duckdb.Error):
                    cursor.execute("DETACH DATABASE IF EXISTS scratch")
                self._discard_scratch()

    def finish_scratch(self) -> None:
        """Write out and detach the scratch file, so that it can be moved."""
        with self.engine.cursor() as cursor:
            cursor.execute("CHECKPOINT scratch; DETACH scratch")

    def _discard_scratch(self) -> None:
        for suffix in _FILE_SUFFIXES:
            Path(f"{self.scratch}{suffix}").unlink(missing_ok=True)

    @contextmanager
    def snapshot(self) -> Iterator[Path]:
        """Copy the live rows to the scratch file, and yield its path for the caller to move."""
        with self.scratch_file():
            with self.transaction() as db:
                db.run("COPY FROM DATABASE store TO scratch")
            self.finish_scratch()
            yield self.scratch

    def mark_for_rewrite(self) -> None:
        """Leave a marker on disk, so that whoever opens the store after a crash finishes the erasure."""
        self.rewrite_marker.touch()
        _sync_folder(self.path)

    def rewrite(self) -> None:
        """Replace the file with a copy of its live rows. Deleted ones stay in DuckDB's blocks and log."""
        self.checkpoint()  # the old file's log would not fit the new file
        with self.snapshot() as copy:
            self.detach()
            self.wal.unlink(missing_ok=True)
            durable_move(copy, self.path)
        self.rewrite_marker.unlink()
        self._attach()


def _check_length(db: DuckDb, size: int) -> None:
    """Raise if the file of `size` bytes was cut short. DuckDB would open it, and write to it."""
    [(block, total, used)] = db.all(
        "SELECT block_size, total_blocks, used_blocks FROM pragma_database_size()"
        " WHERE database_name = 'store'"
    )
    if (present := (size - _HEADER_BYTES) // block) >= total:
        return
    # A sound file is short too if its last blocks were free.
    for (table,) in db.all("SELECT table_name FROM duckdb_tables() WHERE starts_with(table_name, 'axon_')"):
        last = "max(list_max(list_append(additional_block_ids, block_id)))"
        used = max(used, (db.all(f"SELECT {last} FROM pragma_storage_info(?)", table)[0][0] or 0) + 1)
    if present < used:
        raise duckdb.IOException("Corrupt database file: it was cut short")


def durable_move(source: Path, target: Path) -> None:
    """Rename a file within a folder, so that it survives a power cut."""
    with source.open("rb+") as file:
        os.fsync(file.fileno())
    source.replace(target)
    _sync_folder(target)


def _sync_folder(file: Path) -> None:
    if sys.platform != "win32":
        folder = os.open(file.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _quoted(path: Path | str) -> str:
    return "'" + str(path).replace("'", "''") + "'"
