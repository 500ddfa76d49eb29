import json

import pytest

from axon_nb.core.errors import UsageError
from axon_nb.core.turns import Entry, Turn, Usage
from axon_nb.store import queries, views
from axon_nb.store.ops import erase, turns
from tests.support.writers import commit, open_thread, texts


def test_views_join_names_and_hide_deleted_threads_and_provider_data(store):
    entries = Entry("user", "why?", "ann"), Entry("assistant", "because", data={"provider": "signature"})
    turn = Turn(entries, model="m", usage=Usage(3, 4, 0, 0.5))
    store.run(turns.commit, open_thread(store, "kept"), [{"turn": turn.to_json()}])
    commit(store, gone := open_thread(store, "gone"))
    store.run(erase.delete, gone, "ann")

    def rows(sql):
        return store.query(sql)[1]

    assert store.query("SELECT name, folder FROM projects;") == (["name", "folder"], [["demo", "/demo"]])
    assert rows("SELECT project, name, turns, cost FROM threads") == [["demo", "kept", 1, 0.5]]
    assert rows("SELECT thread, name, tip FROM branches") == [["kept", "main", turn.id]]
    assert rows("SELECT thread, landed, model, output_tokens FROM turns") == [["kept", "main", "m", 4]]
    assert rows("SELECT text, turn_id FROM entries ORDER BY pos") == [["why?", turn.id], ["because", turn.id]]
    recent = "SELECT created_at FROM turns WHERE created_at > now() - INTERVAL '10 minutes'"
    assert rows(recent) == [[turn.time.replace(tzinfo=None).isoformat()]]
    everything = json.dumps([rows(f"SELECT * FROM {view}") for view in views.VIEWS])
    assert "signature" not in everything
    assert "gone" not in everything


def test_values_are_json(store):
    columns, [row] = store.query(
        "SELECT 1.50 AS a, 'NaN'::float8 AS a, 'hi'::bytea, ARRAY[DATE '2026-01-02'], NULL, '100%?',"
        " TIMESTAMPTZ '2026-01-02 03:00:00+01', INTERVAL '90 minutes'; -- the end"
    )
    assert columns[:2] == ["a", "a"]
    assert row == [1.5, "nan", "6869", ["2026-01-02"], None, "100%?", "2026-01-02T02:00:00", "1:30:00"]


def test_nothing_can_be_changed_and_no_file_used(store, location, tmp_path):
    commit(store, thread := open_thread(store), "one")
    (secret := tmp_path / "secret.csv").write_text("a\n1\n")
    out = tmp_path / "out"
    for sql in [
        "",
        "DELETE FROM axon_entries",
        "DROP VIEW entries",
        "CREATE TEMP TABLE x (a INT)",
        "SELECT 1; DELETE FROM axon_entries",
        "SELECT 1; COMMIT; DELETE FROM axon_entries",
        "WITH d AS (DELETE FROM axon_entries RETURNING 1) SELECT * FROM d",
        "EXPLAIN ANALYZE DELETE FROM axon_entries",
        "SELECT * INTO x FROM entries",
        "SELECT nextval('axon_seq')",
        "SET threads = 1",
        "PRAGMA enable_profiling",
        "CHECKPOINT",
        "SELECT * FROM checkpoint()",
        "SELECT (SELECT 1 FROM query('FROM checkpoint()'))",
        f"COPY entries TO '{out}'",
        f"ATTACH '{out}'",
        f"SELECT * FROM '{secret}'",
        f"SELECT * FROM read_text('{secret}')",
        f"SELECT * FROM read_blob('{location}')",
        "SELECT pg_read_file('PG_VERSION')",
    ]:
        with pytest.raises(UsageError):
            store.query(sql)
    commit(store, thread, "two")
    assert texts(store) == ["one", "two"]
    assert store.query("SELECT max(seq) - min(seq) FROM turns")[1] == [[1]]
    assert not out.exists()


@pytest.mark.parametrize("sql", ["SELECT nope FROM turns", "SELECT FROM FROM", "SELECT 'corrupt'::int"])
def test_a_mistake_is_explained_in_two_lines(store, sql):
    with pytest.raises(UsageError, match=r"\AThe query failed: .+\nThe views are .+\Z"):
        store.query(sql)


def test_a_result_over_the_limit_is_refused_rather_than_cut(store):
    assert len(store.query(f"SELECT * FROM generate_series(1, {queries.MAX_ROWS})")[1]) == queries.MAX_ROWS
    with pytest.raises(UsageError, match="100,000 rows"):
        store.query("SELECT * FROM generate_series(1, 100000) a, generate_series(1, 100000) b")
