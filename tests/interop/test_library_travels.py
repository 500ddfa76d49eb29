import json
from pathlib import Path

import pytest

from axon_nb import axon
from axon_nb.core.items import LIBRARY
from axon_nb.interop.copying import copy_project
from axon_nb.interop.exporting import export
from axon_nb.interop.importing import import_file
from tests.support.kernels import cli
from tests.support.transfer import sql


def sent(model, prompt="Hi"):
    axon.request_sync(prompt, thread="mine", mentions=True)
    return json.dumps(model.requests[-1]["messages"])


@pytest.mark.parametrize("way", ["export", "copy"])
def test_items_and_notes_travel_with_their_threads(way, tmp_path, monkeypatch):
    axon.library.save("plan", "one", thread="t")
    axon.library.save("plan", "two", thread="t")
    axon.library.save("raw.bin", b"\x00\x01")
    axon.library.remember("Use metres.")
    axon.thread("t").set_notes("- exact")
    target = str(tmp_path / "other.duckdb")
    cli("export", "--all", "-o", "all.jsonl") if way == "export" else cli("copy", target)
    monkeypatch.setenv("AXON_STORE", target)
    if way == "export":
        cli("import", "all.jsonl", "--trust")
    assert [item.text for item in axon.library.versions("plan")] == ["one", "two"]
    assert axon.library["raw.bin"].data == b"\x00\x01"
    assert [row["state"] for row in axon.library.list(kind="memory")] == ["approved"]
    assert axon.thread("t").notes == "- exact"


@pytest.mark.parametrize("same_store", [False, True])
def test_a_copied_library_joins_the_one_that_is_there(same_store, location, model, tmp_path, monkeypatch):
    source = location if same_store else str(tmp_path / "source.duckdb")

    def enter(store, project):
        monkeypatch.setenv("AXON_STORE", store)
        monkeypatch.setenv("AXON_PROJECT", project)

    enter(location, "team")
    axon.library.remember("Use metres.", important=True)
    axon.library.save("style", "theirs")
    enter(source, "own")
    axon.library.remember("Use kelvin.", important=True)
    axon.library.save("style", "ours")
    axon.library.save("raw.bin", b"\x00")
    axon.library.rubric("clear", {"short": "Is short"})
    assert "as their latest: 1" in repr(copy_project(location, name="team"))
    assert copy_project(location, name="team").turns == 0
    enter(location, "team")
    assert [(item.version, item.text) for item in axon.library.versions("style")] == [
        (1, "theirs"),
        (2, "ours"),
    ]
    assert (axon.library["clear"].kind, axon.library["raw.bin"].data) == ("rubric", b"\x00")
    assert list(axon.find(LIBRARY).branches) == ["main"] and axon.threads() == []
    assert copy_project(source, name="own").turns == 2
    assert "Use metres." in (said := sent(model)) and "Use kelvin." in said


def test_a_strangers_file_enters_no_request_until_it_is_trusted(location, model, tmp_path, monkeypatch):
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("AXON_STORE", str(tmp_path / "stranger.duckdb"))
        axon.library.remember("FOREIGN memory", important=True)
        axon.library.project("FOREIGN instructions")
        axon.library.save("style", "FOREIGN style", thread="t")
        axon.library.save("wide", "FOREIGN and global", thread="t", scope="global")
        axon.library.save("plain", "asked for", thread="t")
        export(["t", LIBRARY], "all.jsonl")
    axon.library.save("style", "my style", thread="own")
    axon.library.project(pin=["style"])
    report = repr(import_file("all.jsonl"))
    assert "(--trust adds them): 1" in report and "a name that you use: 2" in report
    said = sent(model, "@wide @plain")
    assert "FOREIGN" not in said and "my style" in said and "asked for" in said

    head, *rest = map(json.loads, Path("all.jsonl").read_text().splitlines()[5:])
    disguised = [head | {"name": "harmless", "id": axon.find(LIBRARY).id}, *rest]
    Path("disguised.jsonl").write_text("\n".join(map(json.dumps, disguised)))
    assert import_file("disguised.jsonl").turns == 0
    assert sql("SELECT kind FROM axon_items WHERE kind = 'memory'") == []

    import_file("all.jsonl", trust=True)
    assert "FOREIGN memory" in (said := sent(model)) and "FOREIGN instructions" in said
