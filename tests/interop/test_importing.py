import json
import os
import random
import signal
import subprocess
import sys
import threading
import time

import pytest

from axon_nb import axon
from axon_nb.core.errors import UsageError
from axon_nb.interop import loading
from axon_nb.interop.importing import import_file
from tests.support.stores import kill_owner, wait_until
from tests.support.transfer import chat, chatgpt, content, imported, lines, node, saved, sql
from tests.support.writers import SCALE, SEED

MORE = {"q3": node("a2", "user", "Where?"), "a3": node("q3", "assistant", "Fundy.")}


def test_a_repeat_adds_only_what_is_new(store):
    thread = imported(chatgpt())
    before = content(thread)
    assert import_file("conversations.json").unchanged_threads == 1
    assert content(thread) == before
    report = import_file(saved(chatgpt(title="Renamed", current="a3", **MORE), chatgpt("c2", "Other")))
    assert (report.grown_threads, report.new_threads, report.turns) == (1, 1, 4)
    assert [texts[-1] for texts in lines(thread).values()] == ["Fundy.", "Daily."]
    assert content(thread)["listed"]["turns"] == 4


def test_a_line_that_went_on_here_stays_selected(store):
    thread = imported(chatgpt())
    thread.append("Mine")
    imported(chatgpt(current="a3", **MORE, q4=node("a2-old", "user", "Sure?")))
    last = {name: texts[-1] for name, texts in lines(thread).items()}
    assert last == {"main": "Mine", "main.1": "Sure?", "main.2": "Fundy."}


def test_main_follows_the_source_to_an_edit_and_to_a_late_answer():
    thread = imported(chatgpt(current="q3", q3=MORE["q3"]))
    imported(chatgpt(current="a3", **MORE))
    assert lines(thread)["main"][-2:] == ["Where?", "Fundy."]
    imported(chatgpt(current="edit", **MORE, edit=node("a1", "user", "How high?")))
    assert [texts[-1] for texts in lines(thread).values()] == ["How high?", "Daily.", "Where?", "Fundy."]


def test_records_without_ids_stay_apart_and_grow():
    thread = imported(chat("Hi", "Hello", "a", "A"), chat("Hi", "Hello", "b", "B"), name="one.jsonl")
    grown = chat("Hi", "Hello", "a", "A", "c", "C")
    report = import_file(saved(chat("New"), grown, chat("Hi", "Hello", "b", "B"), name="renamed.jsonl"))
    assert (report.new_threads, report.grown_threads, report.unchanged_threads, report.turns) == (1, 1, 1, 2)
    assert lines(thread) == {"main": ["Hi", "Hello", "a", "A", "c", "C"]}


def test_one_conversation_twice_in_a_file():
    assert lines(imported(chatgpt(), chatgpt(current="a3", **MORE)))["main"][-1] == "Fundy."
    assert len(axon.threads()) == 1


def test_a_redacted_turn_does_not_come_back(store, monkeypatch):
    thread = imported(chatgpt())
    thread.redact(thread.turns[0], confirm=False)
    again = chatgpt(**{"a1-new": node("q1", "assistant", "Gravity.")})
    assert "redacted here: 2" in repr(import_file(saved(again)))
    monkeypatch.setenv("AXON_PROJECT", "second")
    assert [turn.status for turn in imported(chatgpt()).turns] == ["redacted", "complete"]
    assert sql("SELECT text FROM entries WHERE text LIKE '%tides%' OR text LIKE '%Moon%'") == []


def test_a_deleted_thread_comes_back_only_when_asked_for(store):
    thread = imported(chatgpt())
    before = lines(thread)
    thread.delete(confirm=False)
    grown = saved(chatgpt(**MORE), name="grown.json")
    assert "deleted here (--restore brings them back): 1" in repr(import_file(grown))
    assert axon.threads() == []
    assert lines(axon.find(import_file("conversations.json", restore=True).first)) == before
    assert import_file("conversations.json").unchanged_threads == 1


def test_a_second_project_gets_its_own_turns(store, monkeypatch):
    first = imported(chatgpt())
    monkeypatch.setenv("AXON_PROJECT", "second")
    second = imported(chatgpt())
    assert lines(second) == lines(first)
    assert [turn.recorded_id for turn in second.turns] == [turn.id for turn in first.turns]
    assert import_file(saved(chatgpt(current="a3", **MORE))).turns == 1
    assert (len(first.turns), len(second.turns)) == (2, 3)


def test_a_fault_after_many_batches_changes_nothing(store, monkeypatch):
    monkeypatch.setattr(loading, "BATCH_ROWS", 1)
    with pytest.raises(UsageError, match="line 4"):
        import_file(saved(chat("a"), chat("b"), chat("c"), {"messages": [7]}, name="late.jsonl"))
    assert sql("SELECT count(*) FROM axon_threads") == [[0]]


def test_a_long_import_goes_on_across_restarts_of_the_store(store, monkeypatch):
    monkeypatch.setattr(loading, "BATCH_ROWS", 1)
    monkeypatch.setattr(loading, "RESTART_AFTER", 2)
    live = axon.thread("Tides")
    assert "have a suffix: 3" in repr(import_file(saved(*(chatgpt(f"c{n}") for n in range(3)))))
    assert live.append("still here").commit.status == "committed"


def test_an_interrupt_stops_an_import_that_waits_for_the_store(postgres, monkeypatch):
    import psycopg

    from axon_nb.store.postgres import _WRITE

    monkeypatch.setenv("AXON_STORE", url := postgres.new_store())
    axon.thread("t").append("Hello")

    def interrupt():
        wait_until(lambda: postgres.admin("SELECT 1 FROM pg_locks WHERE NOT granted"))
        os.kill(os.getpid(), signal.SIGINT)

    with psycopg.connect(url, autocommit=True) as other:
        other.execute(_WRITE)
        threading.Thread(target=interrupt).start()
        with pytest.raises(KeyboardInterrupt):
            import_file(saved(chatgpt()))
    assert sql("SELECT name FROM threads") == [["t"]]


def test_random_kills_leave_whole_threads_and_a_repeat_finishes(store, location):
    rng, kills = random.Random(SEED), 3 * SCALE
    total = 60 * (kills + 1)
    path = saved(*(chat(*(f"{n} {m}" for m in range(10))) for n in range(total)), name="many.jsonl")
    script = (
        "from axon_nb.interop import importing, loading; loading.BATCH_ROWS = 40; importing.import_file(%r)"
    )
    sizes = (
        "SELECT t.turns, (SELECT count(*) FROM entries WHERE thread_id = t.id),"
        " (SELECT count(tip) FROM branches WHERE thread_id = t.id) FROM threads t WHERE name <> 'live'"
    )
    stored = 0
    for kill in range(kills):
        goal = stored + rng.randint(1, 20)
        with subprocess.Popen([sys.executable, "-c", script % str(path)]) as child:
            wait_until(lambda goal=goal: len(sql(sizes)) >= goal, 120)
            time.sleep(rng.random() / 50)
            if kill % 3 and "://" not in location:
                kill_owner(location)
                if kill % 3 == 2:  # the importer goes on by itself, and so does another writer
                    axon.thread("live").append("written meanwhile")
                    wait_until(lambda goal=goal: len(sql(sizes)) > goal + 5, 120)
            child.kill()
        stored = len(found := sql(sizes))
        assert stored < total and found == [[5, 10, 1]] * stored
    report = import_file(path)
    assert (report.new_threads + report.unchanged_threads, report.grown_threads) == (total, 0)
    assert sql(sizes) == [[5, 10, 1]] * total
    assert sql("SELECT count(DISTINCT text) FROM entries WHERE thread <> 'live'") == [[10 * total]]


def test_the_commands_run_in_a_kernel(notebook):
    saved(chatgpt())
    book = notebook()
    assert json.loads(book.add("%axon import conversations.json --json"))["turns"] == 3
    book.add("%axon config temperature=0.5 model=openai:gpt-5")
    assert "(ipynb)" in book.add("%axon export Tides -o tides.ipynb")
    assert "3 turns added" in book.add("%axon copy other.duckdb")
    assert "is a store" in book.add("%axon backup snapshot.duckdb")
    book.stop()
    assert "Twice a day." in notebook(path="tides.ipynb").run_all()[2]
