"""What a `%%axon` cell shows when the store or the model server fails, and that it works again afterwards."""

import json
import os
import sys

import duckdb
import psutil
import pytest

from axon_nb.store import connect
from tests.support.kernels import ask, recordings_of, text_of
from tests.support.servers import Reply
from tests.support.stores import owner_of


def fails(book, source, *words):
    """Add a cell that must fail with one short error, and return it."""
    book.add(source, check=False)
    cell = book.cells[-1]
    (error,) = ("\n".join(output.traceback) for output in cell.outputs if output.output_type == "error")
    assert all(word in error for word in words) and error.count("\n") <= 1 and len(error) < 600, error
    assert not recordings_of(cell)
    return cell


def recovers(book, model, *earlier):
    """Run the last cell again: the model must see the earlier turns, and nothing of the failure."""
    assert "answer" in book.run(len(book.cells) - 1)
    assert [text for role, text in model.said()[:-1] if role == "user"] == list(earlier)
    assert len(model.said()) == 2 * len(earlier) + 1


def test_a_locked_or_truncated_store(book, model, path):
    book.add(ask("first"))
    connect(str(path)).close()
    with duckdb.connect(path):
        fails(book, ask("second"), "StoreError", str(os.getpid()))
    assert model.count == 1
    recovers(book, model, "first")

    connect(str(path)).close()
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 3])
    fails(book, ask("third"), "StoreError", "damaged")
    assert model.count == 2
    path.write_bytes(whole)
    recovers(book, model, "first", "second")


def test_a_read_only_store(path, model, notebook, tmp_path, monkeypatch):
    if os.geteuid() == 0:  # root may write anywhere, so its kernel gives that up
        kernel = [sys.executable, "-m", "ipykernel", "-f", "{connection_file}"]
        (spec := tmp_path / "kernels" / "python3").mkdir(parents=True)
        argv = ["setpriv", "--bounding-set=-dac_override", *kernel]
        (spec / "kernel.json").write_text(json.dumps({"argv": argv}))
        monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))
    book = notebook()
    book.add(ask("first"))
    connect(str(path)).close()
    path.parent.chmod(0o500)
    fails(book, ask("second"), "StoreError", "AXON_STORE")
    assert model.count == 1
    path.parent.chmod(0o700)
    recovers(book, model, "first")


@pytest.mark.parametrize("fault", ["full", "stopped"])
def test_an_answer_is_shown_when_only_its_commit_fails(book, model, path, fault):
    book.add(ask("first"))
    book.add("from axon_nb.store.duckdb import client; client.SILENCE_SECONDS = 2")
    owner = owner_of(path)
    limits = owner.rlimit(psutil.RLIMIT_FSIZE)

    def reply(request):
        owner.suspend() if fault == "stopped" else owner.rlimit(psutil.RLIMIT_FSIZE, (1, limits[1]))
        return "A paid reply."

    model.script(reply)
    cell = fails(book, ask("second"), "StoreError", str(owner.pid) if fault == "stopped" else "is full")
    assert "A paid reply." in text_of(cell)
    owner.resume()
    owner.rlimit(psutil.RLIMIT_FSIZE, limits)
    book.value("setattr(client, 'SILENCE_SECONDS', 10) or 1")
    book.run(len(book.cells) - 1)
    book.add(ask("third"))
    assert [text for role, text in model.said() if role == "user"] == ["first", "second", "third"]


def test_a_model_server_that_hangs_drops_or_sends_garbage(book, model):
    book.add(ask("first"))
    for reply, word in [
        (Reply(wait=60), "timeout="),
        (Reply("so far", fault="hang"), "timeout="),
        (Reply("so far", fault="drop"), "ended early"),
        (Reply(raw=b"data: {nope\n\n"), "could not be read"),
        (Reply(raw=b"data: " + b"[" * 100_000 + b"\n\n"), "could not be read"),
    ]:
        model.script(reply)
        cell = fails(book, ask("second", "thread=t timeout=1"), "ModelError", word)
        assert (reply.text or "") in text_of(cell)
        book.cells.pop()
    book.insert(ask("second"))
    recovers(book, model, "first")
