"""The owner process: its life, its privacy and its files."""

import json
import os
import random
import shutil
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Client
from pathlib import Path

import duckdb
import psutil
import pytest

from axon_nb.core.errors import StoreError, UsageError
from axon_nb.store import connect, queries
from axon_nb.store.duckdb import client, database, owner, wire
from axon_nb.store.ops import erase, threads
from tests.support.stores import kill_owner, owner_of, wait_until
from tests.support.writers import commit, open_thread, texts

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals and Unix sockets")

ENDLESS = "SELECT sum(hash(text, range)) FROM entries, range(1000000000000)"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "it's a störe" / ("long" * 30) / "axon.duckdb"


@pytest.fixture
def store(path):
    return connect(str(path))


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_the_owner_is_private_and_apart(store, path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    monkeypatch.setenv("PYTHONPATH", f".{os.pathsep}{Path.cwd()}")
    for name in ("duckdb", "json", "axon_nb"):
        Path(f"{name}.py").write_text("raise SystemExit('the user has a file of this name')")
    commit(store, open_thread(store))
    process = owner_of(path)
    assert "sk-secret" not in str(process.environ())
    assert os.getsid(process.pid) != os.getsid(0)
    assert process not in psutil.Process().children(recursive=True)
    for file in [path.parent, *path.parent.iterdir(), Path(wire.read_owner_file(path)["address"])]:
        assert file.stat().st_mode & 0o077 == 0, file
    if sys.platform == "linux":
        assert not [m.path for m in process.memory_maps() if "numpy" in m.path or "pyarrow" in m.path]


def test_close_leaves_one_whole_file_and_no_process(store, path):
    commit(store, open_thread(store))
    process, address = owner_of(path), wire.read_owner_file(path)["address"]
    store.close()
    wait_until(lambda: gone(process))
    assert {file.name for file in path.parent.iterdir()} <= {"axon.duckdb", "axon.duckdb.lock"}
    assert not Path(address).exists()
    assert texts(store) == ["hello"]


def test_the_owner_exits_when_its_folder_vanishes(store, path):
    commit(store, open_thread(store))
    process = owner_of(path)
    shutil.rmtree(path.parent)
    wait_until(lambda: gone(process))
    assert not path.parent.exists()
    assert texts(store) == []


def test_an_unused_owner_checkpoints_and_exits(store, path):
    code = f"import axon_nb.store.duckdb.owner as o, sys; o.EXIT_AFTER = 1; o.main({str(path)!r})"
    assert subprocess.check_output([sys.executable, "-c", code, path]) == b"ok\n"
    process = owner_of(path)
    commit(store, open_thread(store))
    wait_until(lambda: gone(process))
    assert not wire.beside(path, "wal").exists()
    assert texts(store) == ["hello"]


def test_plain_duckdb_reads_an_idle_store_and_is_named_while_it_holds_it(store, path):
    commit(store, thread := open_thread(store))

    def plain():
        try:
            return duckdb.connect(path, read_only=True)
        except duckdb.IOException:
            return None

    with wait_until(plain) as mine:
        assert mine.execute("SELECT thread, text FROM entries").fetchall() == [("t", "hello")]
        with pytest.raises(StoreError, match=f"connection of your own in process {os.getpid()}.*axon sql"):
            commit(store, thread, "refused")
    commit(store, thread, "again")
    assert texts(store) == ["hello", "again"]


def test_a_long_log_is_folded_in_at_a_pause(store, path):
    commit(store, thread := open_thread(store), text := os.urandom(300_000).hex())
    size = path.stat().st_size
    commit(store, thread, text[::-1])
    wait_until(lambda: path.stat().st_size > size)


def test_a_very_long_log_is_folded_in_with_no_pause(tmp_path, monkeypatch):
    engine = database.DuckStore(tmp_path / "axon.duckdb")
    engine.run(lambda db: db.insert("axon_blobs", [("key", os.urandom(2**20))]), "write", b"")
    engine.tidy(idle=0)
    assert engine.file.log_size() > 2**20
    monkeypatch.setattr(database, "_LONGEST_LOG", 2**20)
    engine.tidy(idle=0)
    assert engine.file.log_size() == 0
    engine.close()


def test_a_poll_is_remembered_until_a_write_uses_one_of_its_tables(tmp_path):
    engine, reads = database.DuckStore(tmp_path / "axon.duckdb"), []

    def count(db):
        reads.append(db.all("SELECT count(*) FROM axon_erased")[0][0])
        return b"%d" % reads[-1]

    def poll_after(table, access="write"):
        engine.run(lambda db: db.insert(table, [("a", "b")]), access, b"")
        return engine.run(count, "poll", b"count")

    assert poll_after("axon_erased") == poll_after("axon_blob_uses") == b"1"
    assert poll_after("axon_erased") == b"2"
    assert poll_after("axon_erased", "erase") == b"3"
    assert reads == [1, 2, 3]
    engine.close()


@pytest.mark.timeout(60)
def test_a_long_query_outlasts_the_silence_limit_stalls_no_commit_and_yields_to_erasure(store, monkeypatch):
    first = commit(store, thread := open_thread(store))
    monkeypatch.setattr(client, "SILENCE_SECONDS", 2)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(store.query, ENDLESS)
        with pytest.raises(TimeoutError):
            running.result(2.5)
        for _ in range(5):  # enough to need a checkpoint
            commit(store, thread, os.urandom(100_000).hex())
        time.sleep(2 * wire.HEARTBEAT_SECONDS)
        commit(store, thread)
        assert not running.done()
        store.run(erase.redact, thread, first, "ann")
        with pytest.raises(UsageError, match="stopped"):
            running.result()


def test_a_query_is_bounded_in_time(tmp_path, monkeypatch):
    monkeypatch.setattr(queries, "MAX_SECONDS", 0.2)
    engine = database.DuckStore(tmp_path / "axon.duckdb")
    with pytest.raises(UsageError, match="stopped"):
        engine.query("SELECT sum(range) FROM range(1000000000000)")
    engine.close()


def test_a_backup_taken_during_writes_is_a_consistent_store(store, tmp_path):
    commit(store, thread := open_thread(store))
    done = threading.Event()

    def write():
        while not done.is_set():
            commit(store, open_thread(store, os.urandom(1).hex()))

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write)
        try:
            for n in range(4):
                store.backup(f"../copy{n}.duckdb")
        finally:
            done.set()
        writer.result()
    commit(connect(str(tmp_path / "copy0.duckdb")), thread)
    connect(str(tmp_path / "copy0.duckdb")).close()
    for n in range(4):
        with duckdb.connect(tmp_path / f"copy{n}.duckdb", read_only=True) as copy:
            counts = [
                "sum(turns) FROM threads",
                "count(DISTINCT seq) FROM turns",
                "count(*) FROM axon_entries",
            ]
            assert len({copy.execute(f"SELECT {count}").fetchone() for count in counts}) == 1
    with pytest.raises(UsageError, match="already exists"):
        store.backup("../copy1.duckdb")
    with pytest.raises(StoreError, match="Cannot write"):
        store.backup("no/such/folder.duckdb")


def test_only_registered_operations_run(store):
    for op in (threads.next_seq, os.getcwd, owner.main):
        with pytest.raises(StoreError, match="no operation"):
            store.run(op)


def test_garbage_on_the_socket_harms_nothing(store, path):
    commit(store, open_thread(store))
    card, rng = wire.read_owner_file(path), random.Random(0)
    for _ in range(50):
        with socket.socket(socket.AF_UNIX) as raw:
            raw.connect(card["address"])
            raw.sendall(rng.randbytes(rng.randrange(200)))
    hello = {"token": card["token"], "build": wire.build_id(), "stop": False}
    for bad in (hello | {"token": "0" * 32, "stop": True}, hello | {"token": "é"}, [], None, "x" * 2000):
        with Client(card["address"]) as link:
            link.send_bytes(wire.encode(bad))
            with pytest.raises((EOFError, ConnectionResetError)):
                link.recv_bytes()
    parts = ["run", "query", "threads.listing", "turns.commit", "../x.y", "", 1, None, [], [[]], {}]
    requests = [wire.encode(["run", *rng.choices(parts, k=3)]) for _ in range(200)]
    with Client(card["address"]) as link:
        link.send_bytes(wire.encode(hello))
        link.recv_bytes()
        for request in [b"", b"\xff", b"[" * 100_000, b'["query",1]', *requests]:
            link.send_bytes(request)
            assert json.loads(wait_until(link.recv_bytes))["error"]
    assert texts(store) == ["hello"]
    assert owner_of(path).pid == card["pid"]


def test_the_next_owner_removes_a_dead_owners_socket(store, path):
    commit(store, open_thread(store))
    address = Path(wire.read_owner_file(path)["address"])
    kill_owner(path)
    assert address.exists()
    assert texts(store) == ["hello"]
    assert not address.exists()


def test_an_upgrade_under_a_running_kernel_asks_for_a_restart(store, monkeypatch):
    monkeypatch.setattr(client, "__version__", "0.0.1")
    with pytest.raises(StoreError, match="Restart the kernel"):
        open_thread(store)


def test_a_damaged_file_with_a_long_log_is_let_go_unchanged(tmp_path):
    engine = database.DuckStore(path := tmp_path / "axon.duckdb")
    engine.run(lambda db: db.insert("axon_blobs", [("key", os.urandom(2**20))]), "write", b"")
    engine._damaged_at, before = path.stat().st_ctime_ns, path.read_bytes()
    engine.tidy(idle=60)
    assert not engine.file.attached and path.read_bytes() == before
