import shutil
from pathlib import Path

import pytest

from axon_nb import axon, settings
from axon_nb.core.errors import ErasedError, StoreError
from axon_nb.store import connect
from tests.support.kernels import ask, cli, recordings_of

SECRET = "the-code-is-8675309"


def stored_bytes():
    connect(settings.store()).close()
    return b"".join(path.read_bytes() for path in Path(settings.store()).parent.iterdir() if path.is_file())


@pytest.fixture
def uncompressed(monkeypatch):
    monkeypatch.setenv("AXON_STORE_UNCOMPRESSED", "1")


def test_a_redacted_turn_keeps_its_place_and_leaves_the_context(model, store):
    thread = axon.thread("t")
    model.default = "ok"
    first, secret, last = (
        thread.request_sync(text, system=SECRET * (text == SECRET) or None) for text in ("A", SECRET, "C")
    )
    report = thread.redact(secret)
    assert report.replies == [last.turn.id]
    assert [(turn.id, turn.status) for turn in thread.turns[:2]] == [
        (first.turn.id, "complete"),
        (secret.turn.id, "redacted"),
    ]
    assert SECRET not in repr(thread.turns)
    thread.request_sync("D")
    assert [text for role, text in model.said() if role == "user"] == ["A", "C", "D"]


def test_delete_retires_the_id_and_frees_the_name(store):
    old = axon.thread("t")
    old.append("A")
    old.delete()
    assert "already" in repr(old.delete())
    for use in (lambda: old.entries, lambda: old.append("B"), lambda: old.fork("x")):
        with pytest.raises(ErasedError, match="was deleted"):
            use()
    assert axon.append("C", thread="t").thread_id != old.id
    assert [entry.text for entry in axon.thread("t").entries] == ["C"]


def test_redaction_reaches_every_file_and_sticks(uncompressed, model, notebook):
    model.script("fine", f"I heard {SECRET}", "fine")
    book = notebook(ask("A"), ask(SECRET), ask("C"))
    book.run_all()
    recorded = recordings_of(book.cells[2])[0]
    Path("copy.ipynb").write_bytes(book.save().read_bytes())
    traces = [text.encode() for text in (SECRET, recorded["source"], recorded["reply"]["request"])]
    assert all(trace in stored_bytes() for trace in traces)

    book.answers = ["n"]
    assert "Nothing was erased" in book.fails(f"%axon redact t {recorded['turn'][:8]}")
    book.answers = ["y"]
    assert "notebook.ipynb" in book.add(f"%axon redact t {recorded['turn'][:8]}")
    assert "cannot be undone" in book.asked
    del book.cells[-1]

    assert "was redacted" in book.run_all()[2]
    assert "was redacted" in notebook(path="copy.ipynb").run_all()[2]
    book.save()
    book.restart()
    assert "was redacted" in book.run_all()[2]
    assert len(model.requests) == 3
    assert not any(trace in stored_bytes() for trace in traces)

    book.cells[2].source = ask(SECRET, "thread=t --fresh")
    assert "live" in book.run(2)
    book.cells[2].source = ask(SECRET)
    assert "replayed" in book.run(2)


def test_deletion_sticks_until_a_cell_is_edited(uncompressed, model, notebook):
    book = notebook(ask(SECRET), "r = axon.request_sync('B', thread='t')")
    book.run_all()
    Path("copy.ipynb").write_bytes(book.save().read_bytes())
    assert "notebook.ipynb" in cli("delete", "t").stdout
    assert "Nothing was deleted" in cli("delete", "t").stdout
    assert "was deleted" in book.run(1)
    assert "was deleted" in book.run(2, check=False)
    assert "was deleted" in notebook(path="copy.ipynb").run(1)
    assert len(model.requests) == 2
    assert SECRET.encode() not in stored_bytes()
    book.cells[1].source = ask("new")
    book.run(1)
    assert model.said() == [("user", "new")]


def test_a_redacted_row_is_not_sent_again(model):
    thread = axon.thread("t")
    thread.map_sync("{{row}}", ["a", SECRET], concurrency=1)
    thread.redact(list(thread.cache.refresh().nodes)[1])
    assert "redacted" in thread.map_sync("{{row}}", ["a", SECRET]).error[1]
    assert len(model.requests) == 2


@pytest.mark.parametrize("during", ["a summary", "an answer"])
def test_nothing_is_stored_that_rests_on_a_turn_redacted_meanwhile(model, store, monkeypatch, during):
    thread = axon.thread("t")
    secret = thread.append(f"{SECRET} " + "filler " * 300)
    for _ in range(3):
        thread.append("filler " * 300)
    if during == "a summary":
        monkeypatch.setenv("AXON_CONTEXT_WINDOW", "3000")
    model.script(lambda request: thread.redact(secret) and f"- {SECRET}")
    with pytest.raises(StoreError, match="erased meanwhile"):
        thread.request_sync("Next")
    assert SECRET not in thread.notes
    assert not store.query(f"SELECT 1 FROM entries WHERE text LIKE '%{SECRET}%'")[1]


def test_earlier_wordings_of_a_cell_are_named_and_offered(model, store, notebook):
    model.default = "ok"
    book = notebook(
        f"secret = {SECRET!r}", ask("Other"), ask("Unrelated {{secret}}", "thread=t branch=x"), ask("")
    )
    for wording in ("Is {{secret}} safe?", "Rate {{secret}}", "Check {{secret}} now"):
        book.cells[4].source = ask(wording)
        book.run_all()
    book.answers = ["y", "y"]
    book.add("%axon redact t main")
    others = [turn for turn in axon.thread("t").branches.values() if turn != axon.thread("t").find()]
    assert len(others) == 3 and all(turn[:8] in book.asked for turn in others)
    assert not store.query(f"SELECT 1 FROM entries WHERE text LIKE '%{SECRET}%'")[1]


@pytest.mark.parametrize("outputs", ["as they were", "after a run", "cleared"])
def test_erasure_outlasts_an_edit_above_and_a_copied_folder(model, notebook, tmp_path, monkeypatch, outputs):
    rows = f"out = axon.map_sync('{{{{row}}}}', ['a', {SECRET!r}], thread='t', concurrency=1)"
    book = notebook(ask("A"), rows, ask(f"Q {SECRET}"), ask("C"))
    book.run_all()
    thread = axon.thread("t")
    for turn in thread.cache.turns(list(thread.cache.refresh().nodes)):
        if SECRET in turn.prompt:
            thread.redact(turn)
    asked = len(model.requests)
    if outputs != "as they were":
        book.cells[1].source = ask("A edited")
        book.run_all()
    for cell in book.cells * (outputs == "cleared"):
        cell.outputs, cell.execution_count = [], None
    book.save()
    monkeypatch.chdir(shutil.copytree(Path.cwd(), tmp_path / "copy"))
    copy = notebook(path="notebook.ipynb")
    assert "redacted" in copy.run_all()[3] and "redacted" in copy.value("out.error[1]")
    assert SECRET not in str(model.requests[asked:])
    assert not connect(settings.store()).query(f"SELECT 1 FROM entries WHERE text LIKE '%{SECRET}%'")[1]


def test_deleting_one_clients_thread_does_not_stop_the_next_client(model, notebook):
    books = [notebook(f"client = {c!r}", ask("Write to {{client}}", ""), path=f"{c}.ipynb") for c in "AG"]
    books[0].run_all()
    axon.find("A").delete()
    assert "answer 2 to Write to G" in books[1].run_all()[2]
    books[0].cells[1].metadata.tags = ["parameters"]
    assert "1 asked" in cli("run", books[0].save(), "-p", "client", "X").stdout
    assert "0 asked" in cli("run", books[0].path, "-p", "client", "A").stdout


def test_turns_that_mentioned_the_thread_are_named(model, store):
    secret = axon.append(SECRET, thread="t")
    reader = axon.request_sync("Sum up @t", thread="u", mentions=True)
    assert f"by a mention: u {reader.turn.id[:8]}" in repr(axon.thread("t").redact(secret))
