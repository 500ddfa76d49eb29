import base64
import hashlib
import json
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import get_args

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from axon_nb import axon
from axon_nb.core.errors import UsageError
from axon_nb.core.turns import Entry, Kind, Turn, Usage, clean, new_id
from axon_nb.interop.copying import copy_project
from axon_nb.interop.exporting import export
from axon_nb.interop.importing import import_file
from tests.support.adapters import weather
from tests.support.servers import MODELS, Reply
from tests.support.transfer import chatgpt, content, imported, lines, sql

texts = st.text(st.characters() | st.sampled_from('\x00\ud800\u2028\r\n"\\'), max_size=12)
words = texts.map(clean)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | texts,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(words, inner, max_size=2),
    max_leaves=4,
)
objects = st.dictionaries(st.sampled_from(["a", "b", "é"]), values, max_size=2)
times = st.datetimes(datetime(1970, 1, 1), datetime(2200, 1, 1), timezones=st.just(UTC))
counts = st.none() | st.integers(0, 2**40)
hashes = st.none() | st.text("0123456789abcdef", min_size=32, max_size=32)
entries = st.builds(Entry, st.sampled_from(get_args(Kind)), texts, texts, objects, time=times)
turns = st.builds(
    Turn,
    st.lists(entries, max_size=3).map(tuple),
    status=st.sampled_from(["complete", "complete", "complete", "failed", "interrupted", "placeholder"]),
    author=words,
    model=st.none() | words,
    settings=objects,
    usage=st.builds(Usage, counts, counts, counts, st.none() | st.integers(0, 99).map(lambda n: n / 64)),
    seconds=st.floats(0, 1e6),
    meta=objects,
    request_hash=hashes,
    batch=hashes,
    position=st.none() | st.integers(0, 9),
    time=times,
)
steps = st.tuples(
    turns,
    st.integers(0, 9),
    st.sampled_from(["main", "main", "main.1", "試し"]),
    st.none() | st.binary(max_size=9),
)


def grow(thread, plan, restored):
    parents = [None]
    for at, (turn, parent, branch, file) in enumerate(plan):
        turn = replace(turn, id=new_id(), parent_id=parents[parent % len(parents)])
        blobs = {}
        if file is not None:
            blobs = {hashlib.sha256(file).hexdigest(): base64.b64encode(file).decode()}
            turn = replace(
                turn,
                entries=(
                    Entry("user", "see", data={"blobs": list(blobs), "provider": {"part": {"id": "\ud800"}}}),
                    *turn.entries,
                ),
            )
        if turn.status == "placeholder" or at == restored:
            turn = replace(
                turn, recorded_id=new_id(), entries=() if turn.status == "placeholder" else turn.entries
            )
        on_branch = turn.status == "complete" and not turn.batch
        thread.cache.add(turn, branch, landing="head" if on_branch else "aside", blobs=blobs)
        parents += [turn.id] * (on_branch or turn.status == "placeholder")


@pytest.mark.parametrize(
    "engines", ["duckdb duckdb", "duckdb postgres", "postgres duckdb", "postgres postgres"]
)
def test_export_then_import_gives_an_identical_tree(engines, postgres, tmp_path, monkeypatch):
    source, target, copied = (
        postgres.new_store() if engine == "postgres" else str(tmp_path / f"{at}.duckdb")
        for at, engine in enumerate([*engines.split(), engines.split()[1]])
    )

    @settings(max_examples=12, suppress_health_check=list(HealthCheck))
    @given(st.lists(steps, min_size=2, max_size=7), st.integers(0, 7))
    def round_trip(plan, restored):
        monkeypatch.setenv("AXON_PROJECT", new_id())
        monkeypatch.setenv("AXON_STORE", source)
        grow(thread := axon.thread("a thread"), plan, restored)
        thread.fork("mark", at="root")
        expected = json.loads(json.dumps(content(thread), default=Turn.to_json))
        export(thread, "first.jsonl")
        copy_project(copied)
        monkeypatch.setenv("AXON_STORE", target)
        assert import_file("first.jsonl").turns == len(plan)
        assert import_file("first.jsonl").turns == 0
        for location in (target, copied):
            monkeypatch.setenv("AXON_STORE", location)
            assert json.loads(json.dumps(content(axon.find("a thread")), default=Turn.to_json)) == expected
            export("a thread", "second.jsonl")
            assert Path("second.jsonl").read_bytes() == Path("first.jsonl").read_bytes()

    round_trip()


def test_an_older_export_does_not_undo_a_redaction(store, monkeypatch, tmp_path):
    thread = imported(chatgpt())
    export(thread, "old.jsonl")
    thread.redact(thread.turns[0], confirm=False)
    assert import_file("old.jsonl").turns == 0
    export(thread, "new.jsonl")
    assert "Moon" not in Path("new.jsonl").read_text()
    before = content(thread)
    monkeypatch.setenv("AXON_STORE", str(tmp_path / "other.duckdb"))
    assert content(axon.find(import_file("new.jsonl").first)) == before
    import_file("old.jsonl")
    assert sql("SELECT text FROM entries WHERE text LIKE '%Moon%'") == []


def test_two_people_trade_exports(monkeypatch, tmp_path):
    mine = imported(chatgpt())
    export(mine, "sent.jsonl")
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("AXON_STORE", str(tmp_path / "other.duckdb"))
        theirs = axon.find(import_file("sent.jsonl").first)
        theirs.append("Theirs")
        theirs.fork("idea").append("An idea")
        export(theirs, "returned.jsonl")
    mine.append("Mine")
    import_file("returned.jsonl")
    last = {name: texts[-1] for name, texts in lines(mine).items()}
    assert last == {"main": "Mine", "idea": "An idea", "main.1": "Daily.", "main.2": "Theirs"}


@pytest.mark.parametrize("provider", MODELS)
def test_what_a_provider_needs_back_survives(provider, providers, monkeypatch, tmp_path):
    def ask(prompt):
        axon.request_sync(prompt, thread="t", model=MODELS[provider], tools=[weather])
        return providers.requests[-1]

    thought = Reply(tools=[("weather", {"city": "Oslo"})], thinking="Look it up", signature="c2VhbGVk")
    providers.script(thought, "Wet")
    ask("Weather?")
    export("t", "t.jsonl")
    expected = ask("Sure?")
    monkeypatch.setenv("AXON_STORE", str(tmp_path / "other.duckdb"))
    import_file("t.jsonl")
    assert ask("Sure?") == expected


def said(kind, **data):
    return {"entries": [Entry(kind, "x", data=data).to_json()]}


def nested(depth):
    return {"in": nested(depth - 1)} if depth else {}


@pytest.mark.parametrize(
    ("at", "change", "message"),
    [
        (0, {"version": 2}, "newer axon_nb"),
        (1, {"type": "axon.hologram"}, "newer axon_nb"),
        (0, {"name": "two\nlines"}, "name"),
        (0, {"branches": {"main": "nowhere"}}, "lacks some"),
        (0, None, "out of place"),
        (1, None, "before its parent"),
        (3, None, "lacks some"),
        (4, None, "cut short"),
        (1, {"status": "odd"}, "wrong value for 'status'"),
        (1, {"status": "redacted"}, "entries in a redacted"),
        (1, {"id": "<b>"}, "id"),
        (1, {"position": 2**40}, "wrong value"),
        (1, {"seconds": float("nan")}, "wrong value"),
        (1, {"meta": nested(200)}, "nested"),
        (1, said("user", blobs=["ab"]), "bytes that the file lacks"),
        (1, said("user", participant=7), "wrong value"),
        (1, said("user", files=["a"]), "wrong value"),
        (1, said("user", provider="a"), "wrong value"),
        (0, {"meta": {"agent": ["a"]}}, "meta.agent"),
        (1, {"meta": {"window": "wide"}}, "meta.window"),
        (1, {"meta": {"origin": "\x00"}}, "meta.origin"),
        (1, {"meta": {"purpose": "rating"}}, "lacks its rating"),
        (1, {"settings": {"system": 7}}, "settings.system"),
        (1, said("user", files=[{"name": "a"}]), "lacks .*media_type"),
        (1, said("user", files=[{"name": "a", "media_type": "text/csv", "text": "ab"}]), "file lacks"),
        (1, said("assistant", provider={"response": {"provider_name": "openai"}}), "lacks 'part'"),
        (1, said("assistant", provider={"response": {}, "part": {"content": "x"}}), "part.content"),
        (1, said("assistant", provider={"response": {}, "part": {"signature": "x"}}), "signature"),
        (1, said("artifact", description="\ud800"), "description"),
        (1, said("artifact", scope="\x00"), "scope"),
        (1, said("artifact", blob="ab"), "file lacks"),
        (1, said("artifact", type="project"), "lacks 'pinned'"),
        (1, said("artifact", type="project", pinned=["no good!"]), "pinned"),
        (1, said("artifact", type="skill", resources={"a": "ab"}), "file lacks"),
        (1, {"type": "axon.blob", "hash": "ab", "base64": "AA=="}, "do not match"),
    ],
)
def test_a_damaged_or_newer_export_is_refused(at, change, message):
    records = [json.loads(line) for line in EXAMPLE.splitlines()]
    records[at : at + 1] = [records[at] | change] if change else []
    Path("bad.jsonl").write_text("\n".join(map(json.dumps, records)))
    with pytest.raises(UsageError, match=message):
        import_file("bad.jsonl")


EXAMPLE = (
    (Path(__file__).parents[2] / "docs/export-format.md")
    .read_text("utf-8")
    .split("```")[1]
    .removeprefix("json\n")
)


def test_the_documented_example_is_what_an_export_writes():
    Path("example.jsonl").write_text(EXAMPLE, encoding="utf-8")
    export(import_file("example.jsonl").first, "again.jsonl")
    assert Path("again.jsonl").read_text("utf-8") == EXAMPLE
