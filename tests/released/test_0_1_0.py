"""What release 0.1.0 itself wrote opens whole, and replays with no call. `make.py` describes the files."""

import json
import tarfile
from pathlib import Path

import nbformat
import pytest

from tests.released.listing import answers, select, store_listing
from tests.support.kernels import cli

FILES = Path(__file__).with_name("0.1.0")
NOTEBOOKS = ("branching.ipynb", "data.ipynb", "library.ipynb", "first.ipynb", "second.ipynb")


@pytest.fixture
def expected(location, model, tmp_path, monkeypatch):
    """The old project's files are in the test's project, and its store is empty. No model may be asked."""
    with tarfile.open(FILES / f"{'postgres' if '://' in location else 'duckdb'}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.setenv("AXON_AUTHOR", "ada")
    yield json.loads((tmp_path / "expected.json").read_text())
    assert [request.said[-1] for request in model.requests] == []


@pytest.fixture
def fill_store(expected, location, tmp_path):
    """A function that makes the test's store the `old` one, or has the export `imported` into it."""

    def fill(state):
        if state == "imported":
            cli("import", "../exports/project.jsonl", "--trust")
        elif state == "old":
            if "://" in location:
                import psycopg

                with psycopg.connect(location) as link:
                    link.execute((tmp_path / "store.sql").read_text(encoding="utf-8"))
            else:
                Path(location).parent.mkdir()
                for file in tmp_path.glob("axon.duckdb*"):
                    file.rename(Path(location).with_name(file.name))
            cli("relink", expected["folder"])

    return fill


@pytest.fixture(params=["lab", pytest.param("run", marks=pytest.mark.slow)])
def run_all(request, notebook):
    """A function that runs a notebook in a new kernel, and returns its answers."""

    def in_lab(path):
        book = notebook(path=path)
        book.run_all()
        book.stop()
        return answers(book.cells)

    return in_lab if request.param == "lab" else headless


def headless(path, *options):
    cli("run", path, "-o", "out.ipynb", *options)
    return answers(nbformat.read("out.ipynb", 4).cells)


def clear_outputs(path):
    document = nbformat.read(path, 4)
    for cell in document.cells:
        cell.outputs, cell.execution_count = [], None
    nbformat.write(document, path)


@pytest.mark.parametrize("state", ["old", "imported"])
def test_the_store_holds_all_that_the_release_listed(expected, fill_store, state):
    fill_store(state)
    listing = store_listing()
    for part, listed in expected["store"].items():
        assert listing[part] == listed, part
    assert "swordfish" not in json.dumps(listing)


@pytest.mark.parametrize(
    ("state", "outputs"),
    [
        ("old", "kept"),
        pytest.param("old", "cleared", marks=pytest.mark.slow),
        pytest.param("empty", "kept", marks=pytest.mark.slow),
        pytest.param("imported", "kept", marks=pytest.mark.slow),
    ],
)
def test_notebooks_replay(expected, fill_store, run_all, model, state, outputs):
    fill_store(state)
    for name in NOTEBOOKS:
        if outputs == "cleared":
            clear_outputs(name)
        assert run_all(name) == expected["answers"][name], name
        assert not model.requests, name
    if state == "old":
        tips = select("SELECT thread, name, tip FROM branches")
        named = ("story", "tree", "data", "loop", "coding", "review", "shared")
        mains = [
            tip for tip in expected["store"]["branches"] if tip["name"] == "main" and tip["thread"] in named
        ]
        assert len(mains) == len(named) and [tip for tip in mains if tip not in tips] == []


@pytest.mark.slow
@pytest.mark.parametrize("state", ["old", "empty"])
def test_the_side_file_replays_each_parameter_set(expected, fill_store, state):
    fill_store(state)
    for client, shown in expected["report"].items():
        assert headless("report.ipynb", "-p", "client", client) == shown


def test_the_exported_notebook_replays(expected, run_all):
    assert run_all("../exports/story.ipynb") == expected["answers"]["story.ipynb"]
