"""What both engines promise to operations and to callers."""

import base64
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from axon_nb.core.errors import ErasedError, StoreError, UsageError
from axon_nb.core.turns import Entry, Turn
from axon_nb.store import connect, db, shown
from axon_nb.store.duckdb import wire
from axon_nb.store.duckdb.database import DuckStore
from axon_nb.store.ops import threads, turns
from tests.support.writers import commit, open_thread, texts

posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and fork")


@pytest.fixture
def transact(location, monkeypatch):
    """Run a function of the test as an operation. For DuckDB, this process plays the owner."""
    if "://" in location:

        def run(op, access="write"):
            monkeypatch.setitem(db.OPERATIONS, db.name_of(op), (op, access))
            return connect(location).run(op)

        yield run
    else:
        Path(location).parent.mkdir()
        engine = DuckStore(Path(location))
        yield lambda op, access="write": json.loads(engine.run(lambda db: wire.encode(op(db)), access, b""))
        engine.close()


@pytest.mark.parametrize("count", [0, 1, 8, 9, 20_000])
def test_insert_keeps_every_value(transact, count):
    words = ["", "NULL", "\\N", "it's ? %s $1", "a\tb\r\n\\", "007", "[1, 2]", "漢字 🙂", None]
    rows = [
        (2**62 + n, words[n % 9], [0, None, 0.1][n % 3], n % 2 == 0, bytes([n % 256, 0, 92]), None)
        for n in range(count)
    ]

    def op(db):
        db.run("CREATE TABLE t (a BIGINT, b TEXT, c FLOAT8, d BOOLEAN, e BYTEA, f TEXT)")
        db.insert("t", rows)
        return db.all("SELECT * FROM t ORDER BY a") == rows

    assert transact(op)


def test_parameters(transact):
    sql = "SELECT '?%', 'a' = ANY(?), 'a' = ANY(?), 2 = ANY(?), ? || '!'"
    assert transact(lambda db: list(db.all(sql, ["a"], [], [1, 2], "?")[0])) == [
        "?%",
        True,
        False,
        True,
        "?!",
    ]


def test_a_failed_operation_changes_nothing(transact):
    def op(db):
        db.insert("axon_blob_uses", [("a", "b")])
        raise UsageError("no")

    with pytest.raises(UsageError):
        transact(op)
    assert transact(lambda db: db.all("SELECT count(*) FROM axon_blob_uses")[0][0]) == 0


def test_a_read_cannot_write(transact):
    with pytest.raises(StoreError, match="read-only"):
        transact(lambda db: db.run("INSERT INTO axon_blob_uses VALUES ('a', 'b')"), "read")


def test_a_read_keeps_its_snapshot_while_a_write_commits(transact):
    def write(db):
        db.insert("axon_blob_uses", [("a", "b")])

    def count(db):
        return db.all("SELECT count(*) FROM axon_blob_uses")[0][0]

    def read(db):
        before = count(db)
        with ThreadPoolExecutor() as pool:
            pool.submit(transact, write).result(20)
        return [before, count(db)]

    assert transact(read, "read") == [0, 0]
    assert transact(count, "read") == 1


def test_errors_keep_their_class(store):
    with pytest.raises(ErasedError, match="deleted"):
        store.run(turns.read, "no such thread", [])


def test_text_that_cannot_be_stored_is_refused(store):
    with pytest.raises(StoreError, match="surrogate"):
        open_thread(store, "\ud800")
    assert open_thread(store)


def test_large_bytes(store):
    encoded = base64.b64encode(os.urandom(5_000_000)).decode()
    turn = Turn((Entry("user", "see", data={"blobs": ["h"]}),))
    store.run(turns.commit, open_thread(store), [{"turn": turn.to_json()}], blobs={"h": encoded})
    assert store.run(turns.blob, "h") == encoded


def test_threads_race_for_one_head_on_a_new_store(store):
    with ThreadPoolExecutor(20) as pool:
        list(pool.map(lambda n: commit(store, open_thread(store), str(n)), range(20)))
    [thread] = store.run(threads.listing, None)
    assert (thread["turns"], thread["branches"]) == (20, 20)


def _in_child(location, thread, name):
    for n in range(10):
        commit(connect(location), thread, f"{name} {n}")


@posix
def test_forked_children_and_their_parent_write_at_once(store, location):
    thread = open_thread(store)
    fork = multiprocessing.get_context("fork")
    children = [fork.Process(target=_in_child, args=(location, thread, n)) for n in range(3)]
    for child in children:
        child.start()
    _in_child(location, thread, "parent")
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0, 0, 0]
    commit(store, thread)
    store.close()
    assert len(set(texts(store))) == 41


@posix
def test_an_interrupt_ends_a_query_and_leaves_later_calls_right(store):
    thread = open_thread(store)
    threading.Timer(0.3, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        store.query(
            "SELECT sum(a * b) FROM generate_series(1::int8, 300000) x(a), generate_series(1, 300000) y(b)"
        )
    commit(store, thread, "after")
    assert texts(store) == ["after"]
    store.close()  # would wait for the query if it were still running


def test_a_client_imports_nothing_heavy(tmp_path):
    code = (
        "import sys; from axon_nb.store import connect; connect(sys.argv[1]).query('SELECT 1');"
        "print({'duckdb', 'asyncio', 'psycopg', 'filelock'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path / "s.duckdb"]).strip() == b"set()"


def test_another_kind_of_url_is_refused():
    with pytest.raises(UsageError, match=r"mysql://ann:\*\*\*@db/x is not a store"):
        connect("mysql://ann:secret@db/x")


@pytest.mark.parametrize(
    "location", ["/data/axon.duckdb", "postgresql://ann@db:5432/axon", "postgresql:///a"]
)
def test_a_location_with_no_password_is_shown_whole(location):
    assert shown(location) == location


def test_a_repeated_poll_sees_every_write(store):
    from axon_nb.store.ops import threads

    thread = open_thread(store)
    for count in range(3):
        assert [len(store.run(threads.changes, thread, 0, 0)["nodes"]) for _ in range(3)] == [count] * 3
        commit(store, thread, "more")
