from pathlib import Path

import pytest

from axon_nb import axon, settings
from axon_nb.core.errors import ErasedError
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
