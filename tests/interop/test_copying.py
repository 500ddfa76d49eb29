import shutil
import threading

import pytest

from axon_nb import axon
from axon_nb.core.errors import AxonError, UsageError
from axon_nb.interop.copying import backup, copy_project
from axon_nb.interop.importing import import_file
from tests.support.kernels import ask, cli
from tests.support.stores import wait_until
from tests.support.transfer import chatgpt, content, imported, lines, sql

TABLES = ("threads", "branches", "turns", "entries", "notebooks", "calls", "recordings", "erased")


def counts():
    return sql("SELECT " + ", ".join(f"(SELECT count(*) FROM axon_{table})" for table in TABLES))


def test_a_notebook_with_no_outputs_replays_from_a_copy(location, notebook, model, monkeypatch):
    monkeypatch.delenv("AXON_STORE")
    book = notebook(ask("one"), ask("two"), ask("own", ""))
    book.run_all()
    axon.thread("t").append("from a script")
    book.add(ask("three"))
    expected, rows = content(axon.find("t")), counts()
    assert copy_project(location).turns == 5
    assert copy_project(location).turns == 0
    monkeypatch.setenv("AXON_STORE", location)
    assert (content(axon.find("t")), counts()) == (expected, rows)
    for cell in book.cells:
        cell.outputs = []
    book.save()
    book.restart()
    book.run_all()
    assert (model.count, content(axon.find("t")), counts()) == (4, expected, rows)

    copy_project(location, name="team")
    monkeypatch.setenv("AXON_PROJECT", "team")
    assert lines(axon.find("t"))["main"][-2] == "three"
    known = "SELECT count(*) FROM axon_calls c JOIN axon_turns t ON t.id = c.turn_id"
    assert sql(f"{known} AND t.thread_id = c.thread_id AND t.notebook_id = c.notebook_id") == [[8]]


def test_erasures_travel_with_a_copy(location, tmp_path, monkeypatch):
    other = str(tmp_path / "other.duckdb")
    kept, gone = imported(chatgpt("c2", "Kept")), imported(chatgpt())
    gone.delete(confirm=False)
    copy_project(other)
    kept.redact(kept.turns[0], confirm=False)
    assert "redact or delete here too): 1" in repr(copy_project(other))
    monkeypatch.setenv("AXON_STORE", other)
    assert import_file("conversations.json").turns == 0
    assert copy_project(location).turns == 0
    assert kept.turns[0].status == "redacted"


def test_no_password_is_shown(postgres):
    imported(chatgpt())
    url = postgres.new_store()
    wrong = url.replace(postgres.password, f"{postgres.password}x")
    runs = [["copy", url], ["copy", url, "back.duckdb", "--json"], ["copy", wrong], ["copy", url, url]]
    runs += [["copy", "a", "b", url], ["backup", url], ["import", url]]
    done = [cli(*args, check=False) for args in runs]
    assert [each.returncode == 0 for each in done] == [True, True] + [False] * 5
    assert [
        args for args, each in zip(runs, done, strict=True) if postgres.password in each.stdout + each.stderr
    ] == []


def test_nothing_to_copy_makes_no_store(tmp_path):
    with pytest.raises(UsageError, match="no store at"):
        copy_project(tmp_path / "to.duckdb", source=tmp_path / "typo.duckdb")
    assert not list(tmp_path.glob("*.duckdb"))


def test_a_copy_in_a_file_is_whole_as_soon_as_it_is_reported(tmp_path, monkeypatch):
    axon.thread("t").append("kept")
    copy_project(tmp_path / "copy.duckdb")
    monkeypatch.setenv("AXON_STORE", str(shutil.copy(tmp_path / "copy.duckdb", tmp_path / "sent.duckdb")))
    assert lines(axon.find("t")) == {"main": ["kept"]}


def test_a_backup_is_consistent_while_others_write(monkeypatch):
    stop, written = threading.Event(), []

    def write(thread):
        while not stop.is_set():
            written.append(thread.append(f"message {len(written)}").turn.id)

    writer = threading.Thread(target=write, args=[axon.thread("busy")])
    writer.start()
    try:
        wait_until(lambda: len(written) > 5)
        before = list(written)
        path = backup("snapshot.duckdb")
        wait_until(lambda: len(written) > len(before) + 5)
    finally:
        stop.set()
        writer.join()
    with pytest.raises(AxonError, match="already exists"):
        backup(path)
    monkeypatch.setenv("AXON_STORE", str(path))
    found = [turn.id for turn in axon.find("busy").turns]
    assert found == written[: len(found)] and len(found) >= len(before)
    assert sql("SELECT count(*) FROM entries") == sql("SELECT turns FROM threads") == [[len(found)]]


def test_a_thread_whose_name_is_taken_does_not_disturb_the_cells(notebook, model, tmp_path, monkeypatch):
    book = notebook(ask("one"), ask("two"))
    book.run_all()
    book.save()
    source = axon.find("t").location
    monkeypatch.setenv("AXON_STORE", other := str(tmp_path / "other.duckdb"))
    axon.thread("t")
    assert "have a suffix: 1" in repr(copy_project(other, source=source))
    book.restart()
    book.run_all()
    assert (model.count, len(axon.find("t").turns)) == (2, 2)


def test_recordings_that_wait_in_the_store_are_copied(location, notebook, model, monkeypatch, tmp_path):
    monkeypatch.setenv("AXON_STORE", str(tmp_path / "author.duckdb"))
    book = notebook(ask("one"), ask("two"))
    book.run_all()
    book.save()
    monkeypatch.setenv("AXON_STORE", str(tmp_path / "reader.duckdb"))
    book.restart()
    book.run(1)
    copy_project(location)
    copy_project(location)
    monkeypatch.setenv("AXON_STORE", location)
    assert sql("SELECT count(*) FROM axon_recordings") == [[1]]
    for cell in book.cells:
        cell.outputs = []
    book.save()
    book.restart()
    book.run_all()
    assert (model.count, len(axon.find("t").turns)) == (2, 2)
