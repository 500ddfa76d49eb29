"""Faults of a DuckDB store. FAULT_SCALE multiplies the random kills, and FAULT_SEED changes them."""

import os
import random
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import duckdb
import psutil
import pytest

from axon_nb.core.errors import StoreError
from axon_nb.store import connect, schema
from axon_nb.store.duckdb import client, wire
from axon_nb.store.duckdb.database import DuckStore
from axon_nb.store.ops import erase
from tests.support.stores import kill_owner, owner_of, wait_until
from tests.support.writers import SCALE, SEED, commit, open_thread, progress, texts, writing

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and limits")

SECRET = "the-password-is-swordfish"


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv(wire.UNCOMPRESSED, "1")
    (tmp_path / "store").mkdir()
    return tmp_path / "store" / "axon.duckdb"


@pytest.fixture
def store(path):
    return connect(str(path))


def holding(path, text):
    return [
        file.name for file in path.parent.rglob("*") if file.is_file() and text.encode() in file.read_bytes()
    ]


def contents(path):
    return [file.read_bytes() for file in (path, wire.beside(path, "wal")) if file.exists()]


def test_random_kills_lose_no_acknowledged_turn_and_duplicate_none(path, tmp_path):
    rng = random.Random(SEED)
    with writing(str(path), tmp_path, processes=8, count=200) as writers:
        for n, share in enumerate(sorted(rng.random() for _ in range(12 * SCALE))):
            wait_until(lambda share=share: progress(writers) >= share, 120)
            time.sleep(rng.random() / 100)
            if n % 2:
                kill_owner(path)
            else:
                rng.choice(writers).restart()


def test_erased_text_is_in_no_file(store, path):
    thread = open_thread(store)
    old = commit(store, thread, SECRET + " checkpointed")
    store.close()
    new = commit(store, thread, SECRET + " in the log")
    commit(store, thread, "kept")
    assert sorted(holding(path, SECRET)) == ["axon.duckdb", "axon.duckdb.wal"]
    for turn in (old, new):
        store.run(erase.redact, thread, turn, "ann")
    assert holding(path, SECRET) == []
    assert path.stat().st_mode & 0o077 == 0
    commit(store, thread, "later")
    assert texts(store) == ["kept", "later"]


def test_random_kills_during_erasure(store, path):
    rng, thread = random.Random(SEED), open_thread(store)
    commit(store, thread, "kept")
    for _ in range(2 * SCALE):
        turn = commit(store, thread, SECRET)
        with ThreadPoolExecutor() as pool:
            call = pool.submit(store.run, erase.redact, thread, turn, "ann")
            while not (call.done() or wire.beside(path, "erasing").exists()):
                time.sleep(0.001)
            time.sleep(rng.random() / 20)
            kill_owner(path)
            call.result()
        assert (texts(store), holding(path, SECRET)) == (["kept"], [])


# Plays the owner, and for each step in turn leaves a copy of the files as a kill there would.
def at_each_step(path, action):
    copies = []

    def trace(frame, event, arg):
        if not frame.f_code.co_filename.endswith(("duckdb/file.py", "schema.py", "views.py")):
            return None
        state = sorted((f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in path.parent.iterdir())
        if state not in states:
            states.append(state)
            copies.append(
                shutil.copytree(path.parent, path.parent.with_name(f"step{len(copies)}")) / path.name
            )
        return trace

    states, previous = [], sys.gettrace()
    engine = DuckStore(path)
    sys.settrace(trace)
    try:
        action(engine)
    finally:
        sys.settrace(previous)
        engine.close()
    return copies


def reopened(path, sql):
    engine = DuckStore(path)
    rows = engine.query(sql)[1]
    engine.close()
    return rows


def test_an_erasure_cut_short_at_any_step_is_undone_or_finished(store, path):
    thread = open_thread(store)
    commit(store, thread, "kept")
    turn = commit(store, thread, SECRET)
    kill_owner(path)
    redact = partial(erase.redact, thread_id=thread, turn_id=turn, author="ann")
    copies = at_each_step(path, lambda engine: engine.run(redact, "erase", b""))
    outcomes = []
    for copy in copies:
        rows = reopened(copy, "SELECT text FROM entries ORDER BY seq")
        outcomes.append(len(rows))
        assert rows == [["kept"], [SECRET]] or (rows, holding(copy, SECRET)) == ([["kept"]], [])
    assert outcomes[0] == 2
    assert outcomes.count(1) >= 5
    assert outcomes == sorted(outcomes, reverse=True)


def test_creation_cut_short_at_any_step_leaves_a_store_that_opens(path):
    copies = at_each_step(path, lambda engine: engine.query("SELECT 1"))
    assert len(copies) >= 4
    assert all(reopened(copy, "SELECT * FROM entries") == [] for copy in copies)


def test_a_migration_cut_short_at_any_step_is_applied_once(store, path, monkeypatch):
    commit(store, open_thread(store))
    kill_owner(path)
    script = "CREATE TABLE axon_new (a INTEGER); UPDATE axon_entries SET text = text || '!'"
    monkeypatch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, script])
    monkeypatch.setattr(schema, "VERSION", schema.VERSION + 1)
    copies = at_each_step(path, lambda engine: engine.query("SELECT 1"))
    assert len(copies) >= 3
    assert all(reopened(copy, "SELECT text FROM entries") == [["hello!"]] for copy in copies)


@pytest.mark.parametrize("size", [1, 5_000_000])
def test_a_stopped_owner_is_named(store, path, monkeypatch, size):
    thread = open_thread(store)
    monkeypatch.setattr(client, "SILENCE_SECONDS", 1)
    other = client.Client(str(path))
    commit(other, thread)
    (process := owner_of(path)).suspend()
    with pytest.raises(StoreError, match=f"process {process.pid}.*resume or end it"):
        commit(other, thread, "x" * size)
    process.resume()
    assert texts(store)[0] == "hello"


def test_a_full_disk_is_reported_and_recovered_from(store, path):
    commit(store, thread := open_thread(store), "before")
    secret = commit(store, thread, SECRET)
    process = owner_of(path)
    unlimited = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (50_000, unlimited[1]))
    for size in (100_000, 2_000_000):
        with pytest.raises(StoreError, match="is full"):
            commit(store, thread, "x" * size)
        assert texts(store)[:2] == ["before", SECRET]
    with pytest.raises(StoreError, match="is full"):
        store.run(erase.redact, thread, secret, "ann")
    assert texts(store)[0] == "before"
    process.rlimit(psutil.RLIMIT_FSIZE, unlimited)
    store.run(erase.redact, thread, secret, "ann")
    commit(store, thread, "after")
    kill_owner(path)
    assert [text for text in texts(store) if text[0] != "x"] == ["before", "after"]
    assert holding(path, SECRET) == []


@pytest.mark.parametrize("locked", ["new folder", "folder", "file"])
def test_a_read_only_store_is_reported(store, path, locked):
    if locked != "new folder":
        commit(store, open_thread(store))
        store.close()
    (target := path if locked == "file" else path.parent).chmod(0o500)
    code = "import sys; from axon_nb.store import connect; connect(sys.argv[1]).query('SELECT 1')"
    as_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    done = subprocess.run([*as_user, sys.executable, "-c", code, path], capture_output=True, text=True)
    target.chmod(0o700)
    error = done.stderr.splitlines()[-1]
    assert "StoreError" in error
    assert "AXON_STORE" in error


def test_a_damaged_store_is_refused_untouched_until_it_is_replaced(store, path):
    thread = open_thread(store)
    for _ in range(8):
        commit(store, thread, os.urandom(100_000).hex())
    store.run(erase.redact, thread, commit(store, thread), "ann")  # so that no block is free
    store.close()
    whole = path.read_bytes()
    for damaged in [
        b"a,b\n" * 9000,
        *(whole[: int(len(whole) * part)] for part in (0, 0.001, 0.3, 0.6, 0.99)),
    ]:
        path.write_bytes(damaged)
        with pytest.raises(StoreError, match=r"damaged.*Restore a backup"):
            open_thread(store, "new")
        assert contents(path) == [damaged]
    path.write_bytes(whole)
    commit(store, thread)
    assert len(texts(store)) == 9


def test_no_write_follows_the_discovery_of_a_bad_block(store, path):
    commit(store, thread := open_thread(store), SECRET * 1000)
    store.close()
    path.write_bytes(damaged := path.read_bytes().replace(SECRET.encode(), SECRET.upper().encode()))
    for call in (lambda: texts(store), lambda: commit(store, thread)):
        with pytest.raises(StoreError, match="damaged"):
            call()
    store.close()
    assert contents(path) == [damaged]


def test_a_store_deleted_under_its_owner_takes_no_more_writes(store, path):
    commit(store, thread := open_thread(store))
    path.unlink()
    with pytest.raises(StoreError, match=r"missing.*remove axon\.duckdb\.wal"):
        commit(store, thread)
    wire.beside(path, "wal").unlink()
    assert texts(store) == []


def test_someone_elses_database_is_refused_untouched(store, path):
    with duckdb.connect(path) as theirs:
        theirs.execute("CREATE TABLE sales AS SELECT 1")
    before = contents(path)
    with pytest.raises(StoreError, match="not an axon_nb store"):
        open_thread(store)
    store.close()
    assert contents(path) == before


def another_version(folder, migration=None):
    package = shutil.copytree(wire.PACKAGE, folder / "axon_nb", ignore=shutil.ignore_patterns("labextension"))
    with (package / "core" / "version.py").open("a") as file:
        file.write('__version__ = "99"\n')
    if migration:
        with (package / "store" / "schema.py").open("a") as file:
            file.write(f"MIGRATIONS.append({migration!r})\nVERSION += 1\n")
    return folder


def test_two_versions_take_turns(path, tmp_path):
    with writing(str(path), tmp_path, 4, 100, packages=[None, another_version(tmp_path / "other")]):
        pass


def test_a_newer_store_is_refused_untouched(store, path, tmp_path):
    commit(store, thread := open_thread(store))
    newer = another_version(tmp_path / "newer", "CREATE TABLE axon_new (a INTEGER)")
    code = "from tests.support.writers import *; s = connect(sys.argv[1]); commit(s, open_thread(s))"
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(newer), str(wire.PACKAGE.parent)])}
    subprocess.run([sys.executable, "-c", code, path], env=env, check=True)
    kill_owner(path)
    with wire.beside(path, "wal").open("ab") as log:
        log.write(b"torn")
    before = contents(path)
    with pytest.raises(StoreError, match="newer axon_nb"):
        commit(store, thread)
    store.close()
    assert contents(path) == before
