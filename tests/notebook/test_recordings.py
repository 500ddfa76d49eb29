"""A notebook that is handed to someone with an empty store, no key and no model."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest

from axon_nb import axon
from axon_nb.core.recordings import MIME
from tests.support.kernels import ask, cli, recordings_of, text_of

SOURCES = (
    "value = ''.join(reversed('neddih'))",
    ask("A {{value}}", "thread=t into=a"),
    ask("B", "thread=t n=2"),
    "t = axon.thread('t')\nt.append(value)\nc = t.fork('alt').request_sync(f'C {value}')\n"
    "rows = t.map_sync('row {{row}}', [value, 'z'])",
    ask("D", ""),
    "print(a, c, *rows.reply)",
)


@pytest.fixture
def published(model, notebook):
    model.default = lambda request: f"reply-{len(model.requests)}"
    axon.append("an-outside-turn", thread="t")
    book = notebook(*SOURCES, path="report.ipynb")
    book.cells[1].metadata.tags = ["parameters"]
    book.run_all()
    book.save()
    book.stop()
    return book


@pytest.fixture
def elsewhere(published, tmp_path, monkeypatch):
    """The notebook alone, in another folder. Returns the settings that would reach a model."""
    (folder := tmp_path / "reader").mkdir()
    shutil.copy(published.path, folder)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("AXON_HOME", str(tmp_path / "readers-home"))
    settings = {name: os.environ[name] for name in ("AXON_BASE_URL", "AXON_MODEL")}
    for name in settings:
        monkeypatch.delenv(name)
    return f"%axon config base_url={settings['AXON_BASE_URL']} model_override=readers-model"


def answers(path):
    notebook = nbformat.read(path, 4)
    calls = [call | {"stale": None} for cell in notebook.cells for call in recordings_of(cell)]
    return text_of(notebook.cells[-1]), calls


def tool(*args, **env):
    subprocess.run([sys.executable, "-m", *args], check=True, capture_output=True, env=os.environ | env)


def test_it_replays_and_goes_on_live(published, elsewhere, model, notebook):
    assert "hidden" not in published.path.read_text() and "an-outside-turn" not in published.path.read_text()
    asked = len(model.requests)
    book = notebook(path="report.ipynb")
    assert "run the cells above" in book.run(3, check=False)
    for cell in book.cells:  # Run All, and then autosave
        cell.outputs = []
    book.save()
    book.restart()
    book.run_all()
    assert answers(book.save()) == answers(published.path)
    assert len(model.requests) == asked

    book.cells[2].source = ask("A, edited")
    assert "model_override=test-model" in book.run(2, check=False)
    book.cells[2].source = SOURCES[1]
    book.add(elsewhere)
    assert "not from your model, readers-model" in book.run(2)
    assert "without that context" in book.add(ask("E"))
    assert [text for role, text in model.said() if role == "user"] == ["A hidden", "B", "hidden\n\nE"]


@pytest.mark.parametrize(
    "command",
    [
        ("axon_nb", "run", "report.ipynb", "--mode", "replay", "-o", "out.ipynb"),
        ("nbconvert", "--execute", "--to=notebook", "--output=out.ipynb", "report.ipynb"),
        ("jupyter", "execute", "--output=out.ipynb", "report.ipynb"),
        ("papermill", "report.ipynb", "out.ipynb", "--inject-paths"),
    ],
    ids=lambda command: command[0],
)
def test_every_runner_replays(published, elsewhere, command):
    tool(*command, **({"AXON_NOTEBOOK": "report.ipynb"} if command[0] == "jupyter" else {}))
    assert answers("out.ipynb") == answers(published.path)


def test_a_stripped_notebook_replays_from_its_side_file(published, model, tmp_path, monkeypatch):
    before = published.path.read_bytes()
    assert "0 asked" in cli("record", "report.ipynb").stdout
    assert "6 asked" in cli("record", "report.ipynb", "-p", "value", "other").stdout
    assert published.path.read_bytes() == before
    side = Path("report.axon.jsonl").read_text()
    cli("record", "report.ipynb")
    assert Path("report.axon.jsonl").read_text() == side and "hidden" not in side
    expected = answers(published.path)
    tool("nbstripout", "report.ipynb")
    monkeypatch.setenv("AXON_HOME", str(tmp_path / "readers-home"))
    monkeypatch.setenv("AXON_MODE", "replay")
    assert (
        "0 asked"
        in cli("run", "report.ipynb", "-p", "value", "other", "-o", "other.html", "--no-input").stdout
    )
    assert "reversed" not in Path("other.html").read_text() and "reply-8" in Path("other.html").read_text()
    cli("run", "report.ipynb")
    assert answers("report.ipynb") == expected


def test_a_miss_names_the_cell_and_frozen_keeps_the_answers(published, elsewhere):
    before = Path("report.ipynb").read_bytes()
    missed = cli(
        "run", "report.ipynb", "--mode=replay", "-p", "value", "new", "-o", "report.ipynb", check=False
    )
    assert missed.returncode == 1 and "Cell 3 has no recorded answer" in missed.stderr
    assert "its data" in missed.stderr and Path("report.ipynb").read_bytes() == before
    assert (
        "(7 stale)"
        in cli("run", "report.ipynb", "--mode=frozen", "-p", "value", "new", "-o", "out.ipynb").stdout
    )
    assert answers("out.ipynb") == answers(published.path)
    assert [thread["name"] for thread in axon.threads()] == ["report"]  # only D, which matched


def test_check_ignores_the_personal_store_and_changes_nothing(published, model):
    assert "0 asked" in cli("run", "report.ipynb", "--check").stdout
    published.cells[5].outputs = []
    published.cells[0].source += "\n%axon config mode=auto"
    before, threads, asked = published.save().read_bytes(), axon.threads(), len(model.requests)
    checked = cli("run", "report.ipynb", "--check", check=False)
    assert checked.returncode == 1 and "Cell 6 has no recorded answer" in checked.stderr
    assert (published.path.read_bytes(), axon.threads(), len(model.requests)) == (before, threads, asked)


def test_bad_recordings_get_a_clear_message(published, elsewhere, notebook):
    document = json.loads(Path("report.ipynb").read_text())
    document["cells"][2]["outputs"][0]["data"][MIME]["calls"][0]["reply"]["entries"] = [{"kind": "user"}]
    document["cells"][5]["outputs"][0]["data"][MIME]["version"] = 3
    Path("report.ipynb").write_text(json.dumps(document))
    book = notebook(path="report.ipynb")
    book.run(1)
    assert "The recording in cell 3 of report.ipynb is malformed" in book.run(2, check=False)
    assert "Upgrade axon_nb" in book.run(5, check=False)
