import pytest

from axon_nb import axon
from tests.support.kernels import cli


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
        cli("import", "all.jsonl")
    assert [item.text for item in axon.library.versions("plan")] == ["one", "two"]
    assert axon.library["raw.bin"].data == b"\x00\x01"
    assert [row["state"] for row in axon.library.list(kind="memory")] == ["approved"]
    assert axon.thread("t").notes == "- exact"
