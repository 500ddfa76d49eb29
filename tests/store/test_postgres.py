import secrets

import pytest

from axon_nb.core.errors import AxonError, StoreError, UsageError
from axon_nb.store import connect
from axon_nb.store.ops import erase
from tests.support.stores import wait_until
from tests.support.writers import SCALE, commit, open_thread, progress, texts, writing

pytest.importorskip("psycopg")


def test_32_processes_migrate_at_once_and_survive_a_server_crash(postgres, tmp_path):
    with writing(postgres.new_store(), tmp_path, processes=32, count=20 * SCALE) as writers:
        for n in range(SCALE):
            wait_until(lambda n=n: progress(writers) > (n + 0.4) / SCALE, 120)
            postgres.control("restart")


def test_calls_go_on_after_a_restart(postgres):
    store = connect(postgres.new_store())
    commit(store, open_thread(store))
    postgres.control("restart")
    assert texts(store) == ["hello"]


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://axon:SECRET@{}/postgres",
        "postgresql://axon:SECRET@{}/nowhere",
        "postgresql://axon:SECRET%zz@{}/postgres",
        "postgresql://axon:SECRET/SECRET@{}/postgres",
        "postgresql://axon:SECRET@SECRET@{}/postgres",
        "postgresql://axon@{}/postgres?password=SECRET",
        "postgresql://axon@{}/postgres?password=SECRET&SECRET",
        "postgresql://axon:SECRET@{}/postgres?nonsense=1",
    ],
)
def test_the_password_is_in_no_error(postgres, url):
    with pytest.raises(AxonError) as caught:
        open_thread(connect(url.format(f"127.0.0.1:{postgres.port}")))
    assert "SECRET" not in str(caught.value)
    assert str(postgres.port) in str(caught.value)
    assert caught.value.__cause__ is None
    assert str(caught.value).count("\n") <= 1


def test_a_server_that_is_not_there_is_reported(postgres, tmp_path):
    with pytest.raises(StoreError, match="Check AXON_STORE"):
        open_thread(connect(f"postgresql:///axon?host={tmp_path}"))


def test_a_store_that_a_newer_release_migrated_is_refused_on_an_open_link(postgres):
    store = connect(postgres.new_store())
    [[name]] = store.query("SELECT current_schema()")[1]
    thread = open_thread(store)
    postgres.admin(f"UPDATE {name}.axon_schema SET version = 99")
    for _ in range(2):
        with pytest.raises(StoreError, match="newer axon_nb"):
            commit(store, thread)
    assert postgres.admin(f"SELECT * FROM {name}.axon_turns") == []


def test_erased_text_leaves_the_tables_files_and_statistics(postgres):
    store, secret = connect(postgres.new_store()), secrets.token_hex(12)
    [[name]] = store.query("SELECT current_schema()")[1]
    thread = open_thread(store)
    for _ in range(3):
        commit(store, thread, secret)
    postgres.admin(f"ANALYZE {name}.axon_entries")

    def found():
        postgres.admin("CHECKPOINT")
        return any(secret.encode() in file.read_bytes() for file in postgres.data.glob("base/*/[0-9]*"))

    assert found()
    store.run(erase.delete, thread, "ann")
    assert not found()


def test_backup_points_to_pg_dump(postgres):
    with pytest.raises(UsageError, match="pg_dump"):
        connect(postgres.new_store()).backup("copy.duckdb")
