import base64
import json
from pathlib import Path

import duckdb
import nbformat
import pytest
from bs4 import BeautifulSoup
from markdown_it import MarkdownIt

from axon_nb import axon
from axon_nb.core import items, notes
from axon_nb.core.errors import UsageError
from axon_nb.core.turns import Entry, Turn, Usage
from axon_nb.interop.exporting import FORMATS, export
from axon_nb.interop.importing import import_file
from tests.support.adapters import PNG
from tests.support.kernels import cli
from tests.support.transfer import chat, chatgpt, content, imported, lines

HOSTILE = [
    "<script>alert(1)</script>",
    "a <img src=x onerror=alert(1)> b",
    "![x](http://127.0.0.1:9/x.png)",
    "[x](javascript:alert(1)) <javascript:alert(1)>",
    "\\`<b onclick=x>`",
    "[r]: http://127.0.0.1:9/r.png",
    "![r]",
    "```\nnever closed",
    "> " * 40 + "<script>deep</script>",
]


def with_tools():
    thread = axon.thread("tools")
    call = {"name": "add", "call_id": "c1"}
    entries = (
        Entry("user", "Add"),
        Entry("thinking", "hm", data={"provider": {"part": {"signature": "SIGNED"}}}),
        Entry("tool_call", '{"x": 1}', data=call),
        Entry("tool_result", "2", data=call),
        Entry("assistant", "Two"),
    )
    thread.cache.add(Turn(entries, model="m", settings={"system": "S"}, usage=Usage(7, 3, 0, 0.5)), "main")
    return thread


def test_only_the_lossless_form_has_provider_data():
    thread = with_tools()
    for form in FORMATS:
        path = export(thread, f"out.{form}").path
        text = str(duckdb.sql(f"FROM '{path}'").fetchall()) if form == "parquet" else path.read_text("utf-8")
        assert "Two" in text and ("SIGNED" in text) == (form == "jsonl"), form


def test_openai_form_and_back():
    thread = with_tools()
    thread.append("Thanks", author="second reader")
    assert "thinking entries: 1" in repr(export(thread, "out.jsonl", format="openai"))
    call = {"id": "c1", "type": "function", "function": {"name": "add", "arguments": '{"x": 1}'}}
    assert json.loads(Path("out.jsonl").read_text())["messages"] == [
        {"role": "system", "content": "S"},
        {"role": "user", "content": "Add"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": "2"},
        {"role": "assistant", "content": "Two"},
        {"role": "user", "content": "Thanks", "name": "second_reader"},
    ]
    assert lines(axon.find(import_file("out.jsonl").first)) == {
        "main": ["Add", '{"x": 1}', "2", "Two", "Thanks"]
    }


def test_parquet_has_a_row_for_each_entry_and_counts_usage_once():
    with_tools()
    imported(chatgpt())
    cli("export", "--all", "-o", "it's.parquet")
    query = "SELECT thread, branch, count(*), sum(cost) FROM read_parquet(?) GROUP BY ALL ORDER BY ALL"
    rows = [("Tides", "main", 4, None), ("Tides", "main.1", 2, None), ("tools", "main", 5, 0.5)]
    assert duckdb.execute(query, ["it's.parquet"]).fetchall() == rows


def test_pages_show_every_branch_or_the_chosen_one():
    thread = imported(chatgpt())
    page = BeautifulSoup(export(thread, "t.html").path.read_text("utf-8"), "html.parser")
    assert [h.text for h in page.select("h2")] == ["main", "main.1"]
    assert len({card["data-turn"] for card in page.select("[data-turn]")}) == 3
    assert "Daily" in page.select_one("del").text and "Twice" in page.select_one("ins").text
    text = export(thread, "t.md", branches=["main.1"]).path.read_text("utf-8")
    assert "The Moon." in text and "Daily." in text and "Twice" not in text


@pytest.mark.parametrize("form", ["html", "md"])
def test_nothing_in_a_page_runs_or_loads(form):
    record = chat(*(text for text in HOSTILE for _ in "qa"), "last", "**bold** `<i>`")
    text = export(imported(record | {"title": HOSTILE[1]}), f"t.{form}").path.read_text("utf-8")
    viewer = MarkdownIt("commonmark", {"maxNesting": 200})
    viewer.validateLink = lambda url: True
    page = BeautifulSoup(viewer.render(text) if form == "md" else text, "html.parser")
    assert not page.select("script, img, iframe, link, [src], [onclick], [href^=javascript]")
    assert HOSTILE[0] in page.text and "bold" in [each.text for each in page.select("strong")]


def test_an_exported_notebook_replays_on_an_empty_store(model):
    thread = with_tools()
    thread.request_sync("Fill {{x}} and @y", system='Say "hi" # $x', temperature=0.5, stop_sequences=["a b"])
    fork = thread.request_sync("%time 1\n>>> 2?", model="test-model")
    thread.append("A remark", author="reviewer")
    thread.append("Noted", kind="assistant")
    secret = thread.request_sync("SECRET")
    thread.request_sync("\n edges\r\n\u2028 ", system="two\nlines\\", n=2)
    thread.request_sync("%%axon --fresh\nagain", system="")
    idea = thread.fork("my idea", at=fork)
    idea.request_sync("%time 1\n>>> 2?")
    idea.request_sync("and on")
    thread.fork("mark", at=fork)
    thread.request_sync("From nothing", branch="new", after="root")
    thread.redact(secret, confirm=False)
    assert "redacted turns: 1" in repr(export(thread, "t.ipynb"))
    book = nbformat.read("t.ipynb", 4)
    nbformat.validate(book)
    assert sum(cell.source.startswith("%%axon") for cell in book.cells) == 7
    assert "SECRET" not in Path("t.ipynb").read_text("utf-8")
    asked, before = model.count, lines(thread)
    assert "11 replayed, 0 asked" in (done := cli("run", "--check", "t.ipynb")).stdout + done.stderr
    cli("run", "t.ipynb")
    assert lines(thread) == before
    assert lines(axon.find("t")) == before
    assert model.count == asked


@pytest.fixture
def rich(model):
    """A thread with an agent's artifacts, notes, a mention, and turns beside the line."""
    thread = axon.thread("rich")
    axon.library.save("plan", "MENTIONED", thread="rich")
    thread.set_notes("- exact")
    first = thread.request_sync("Read @plan\n")
    report, _ = items.written("report", "document", "word " * 900 + "THE END", "m")
    page, _ = items.written("app", "page", HOSTILE[0], "m")
    image, blobs = items.written("sky", "image", PNG, "m", media_type="image/png")
    entries = (
        Entry("user", "Draw"),
        report,
        page,
        image,
        notes.note("addition", "- drawn", "m"),
        Entry("assistant", "Done"),
    )
    named = {
        "agent": "painter",
        "instructions": "Paint well",
        "tools": ["artifacts"],
        "schema": {"type": "string"},
    }
    encoded = {key: base64.b64encode(data).decode() for key, data in blobs.items()}
    thread.cache.add(turn := Turn(entries, first.turn.id, model="m", settings=named), "main", blobs=encoded)
    summary = Turn((notes.note("summary", "In short", "m"),), turn.id, request_hash=notes.SUMMARY, batch="b")
    thread.cache.add(summary, "", landing="aside")
    thread.rate(turn, 4, "Lovely")
    side = thread.fork("side", at=first)
    side.add_note("- aside")
    side.set_notes("")
    side.append("Seen")
    return thread


@pytest.mark.parametrize("form", ["md", "html"])
def test_pages_show_artifacts_notes_settings_and_reviews(rich, form):
    text = export(rich, f"t.{form}", branches=["main"]).path.read_text("utf-8")
    page = BeautifulSoup(MarkdownIt().render(text) if form == "md" else text, "html.parser")
    for part in (
        "THE END",
        "exact",
        "Paint well",
        "painter",
        "Rating (4)",
        "Lovely",
        "Summary, at",
        "In short",
    ):
        assert part in page.text
    assert not page.select("script, iframe") and len(page.select("img")) == (form == "html")


def test_tables_and_the_lossless_form_keep_what_they_can(rich, monkeypatch, tmp_path):
    assert "artifact entries: 4" in repr(export(rich, "t.jsonl", format="openai"))
    assert {"role": "system", "content": "Paint well"} in json.loads(Path("t.jsonl").read_text())["messages"]
    export(rich, "t.parquet")
    assert duckdb.sql("SELECT meta, text FROM 't.parquet' WHERE type = 'rating'").fetchall() == [
        ('{"purpose": "rating", "rating": 4}', "Lovely")
    ]
    export(rich, "t.jsonl")
    before = content(rich)
    monkeypatch.setenv("AXON_STORE", str(tmp_path / "other.duckdb"))
    assert content(axon.find(import_file("t.jsonl").first)) == before


def test_a_notebook_keeps_notes_and_artifacts_and_sends_mentions_literally(rich, model):
    assert "saved from outside a reply: 1" in repr(export(rich, "t.ipynb"))
    assert "THE END" in str(
        [
            out.data["text/html"]
            for cell in nbformat.read("t.ipynb", 4).cells
            for out in cell.get("outputs", ())
        ]
    )
    axon.library.project("Later instructions")
    cli("run", "--check", "t.ipynb")
    axon.library.project("")
    cli("run", "t.ipynb")
    copy = axon.find("t")
    assert (model.count, copy.notes, copy.artifacts["sky"].data) == (1, "- exact\n- drawn", PNG)
    assert [entry.text for entry in copy.on("side").entries][-3:] == ["- aside", "", "Seen"]
    assert "files" not in copy.turns[1].entries[0].data


def test_a_refused_or_failed_export_leaves_files_alone():
    thread, other = imported(chatgpt()), with_tools()
    for name in ("old.md", "mine.ipynb"):
        Path(name).write_text("kept")
    for threads, path, options, message in [
        (thread, "mine.ipynb", {}, "no export made"),
        (thread, thread.location, {"format": "jsonl"}, "is the store"),
        (thread, "old.txt", {}, "not a format"),
        (thread, "old.md", {"branches": ["mian"]}, "Did you mean 'main'"),
        (thread, "old.jsonl", {"branches": ["main"]}, "every branch"),
        ([thread, other], "old.md", {}, "one thread"),
        (thread, "no/such.md", {}, "Cannot write"),
        (thread, "no/such.parquet", {}, "Cannot write"),
    ]:
        with pytest.raises(UsageError, match=message):
            export(threads, path, **options)
    assert Path("old.md").read_text() == Path("mine.ipynb").read_text() == "kept"
