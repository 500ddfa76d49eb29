import io
import json
from datetime import date
from decimal import Decimal
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from PIL import Image

from axon_nb import Agent, axon
from axon_nb.core import items, mentions, tables
from axon_nb.core.errors import UsageError
from axon_nb.library import skills
from tests.support.kernels import ask, cli
from tests.support.servers import Reply

TABLE = {"name": "sales", "columns": {"city": "text", "n": "integer"}, "rows": [["=Oslo", 3], ["It's", None]]}


def calls(*tools):
    return Reply(tools=list(tools)), "Done."


def write(name, content):
    return calls(("write_artifact", {"name": name, "content": content}))


def sent(model):
    return "\n".join(text for _, text in model.said())


def test_versions_belong_to_their_branch(model, store):
    thread, library = axon.thread("t"), axon.library
    model.script(*write("plan", "one two"))
    first = thread.request_sync("Write", tools="artifacts")
    fork = thread.fork("alt")
    model.script(*calls(("edit_artifact", {"name": "plan", "old": "two", "new": "three"})))
    thread.request_sync("Edit", tools="artifacts")
    assert first.artifacts[0].turn_id == first.turn.id
    assert (thread.artifacts["plan"].text, fork.artifacts["plan"].text) == ("one three", "one two")
    assert "three" in str(library.diff("plan").to_json())
    assert (library.rollback("plan", 1).version, library["plan"].text) == (3, "one two")
    assert library["t/plan:2"].text == "one three"
    assert [(row["name"], row["version"]) for row in library.list("ONE tw")] == [("plan", 3)]


def test_tables_keep_their_types_and_never_become_formulas(model, store):
    model.script(*calls(("write_table", TABLE)))
    (table,) = axon.request_sync("Make", thread="t", tools="artifacts").artifacts
    assert str(table.to_dataframe().n.dtype) == "Int64" and table.to_dataframe().city[0] == "=Oslo"
    cli("library", "export", "sales", "-o", "sales.csv")
    assert Path("sales.csv").read_text().splitlines()[1] == '"\'=Oslo",3'
    query = "WITH x AS (SELECT 1) SELECT city, n + 1 AS m, '@sales' AS s FROM @sales ORDER BY city DESC"
    assert json.loads(cli("sql", query, "--json").stdout) in (
        rows := [{"city": "It's", "m": None, "s": "@sales"}, {"city": "=Oslo", "m": 4, "s": "@sales"}],
        rows[::-1],
    )
    frame = pd.DataFrame(
        {"d": [date(2027, 1, 2), None], "x": [0.5, None], "b": [True, False]}, index=["r", "s"]
    )
    saved = axon.library.save("frame", frame)
    assert json.loads(saved.to_json())[0] == {"index": "r", "d": "2027-01-02", "x": 0.5, "b": True}
    assert axon.library.save("frame", frame).version == 1


def test_files_are_saved_by_kind_and_big_ones_refused(store):
    Image.new("RGB", (2, 2)).save(picture := io.BytesIO(), "PNG")
    Path("a.png").write_bytes(picture.getvalue())
    cli("library", "save", "picture", "a.png")
    assert (axon.library["picture"].kind, axon.library["picture"].data) == ("image", picture.getvalue())
    assert axon.library.save("place", {"type": "Point", "coordinates": [1, 2]}).kind == "map"
    with Path("big.bin").open("wb") as big:
        big.truncate(100 * items.MAX_BYTES)
    with pytest.raises(UsageError, match="over the limit of 25 MB"):
        axon.library.save("big", Path("big.bin"))
    assert axon.threads() == []


def test_a_map_is_read_from_any_file_and_a_broken_one_is_reported():
    Path("a.json").write_text('{"type": "Point", "coordinates": [1, 2]}')
    assert axon.library.save("a", Path("a.json"), kind="map").kind == "map"
    Path("b.geojson").write_text('{"type": "Point", "coordinates": [1, 2],}')
    with pytest.raises(UsageError, match="A map is GeoJSON"):
        axon.library.save("b", Path("b.geojson"))
    assert axon.library.save("b", Path("b.geojson"), kind="file").data == Path("b.geojson").read_bytes()


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_table_may_fill_the_limit_and_a_far_larger_one_is_not_converted(frame, monkeypatch):
    columns = {
        "n": [1, None] * 500,
        "x": [0.25] * 1000,
        "s": ["ab", ""] * 500,
        "d": [date(2027, 1, 2)] * 1000,
    }
    monkeypatch.setattr(items, "MAX_BYTES", len(axon.library.save("a", frame(columns)).text))
    assert axon.library.save("b", frame(columns)).kind == "table"
    monkeypatch.setattr(tables, "from_frame", lambda frame: pytest.fail("It was converted"))
    with pytest.raises(UsageError, match="over the limit"):
        axon.library.save("c", frame(columns | {"s": ["ab" * 20] * 1000}))


def test_limits_of_a_name_and_of_a_skills_files():
    assert axon.library.save("a" * 100, "text").version == 1
    with pytest.raises(UsageError, match="up to 100"):
        axon.library.save("a" * 101, "text")
    Path("s").mkdir()
    Path("s/SKILL.md").write_text("---\nname: s\ndescription: d\n---\n")
    for number in range(500):
        Path(f"s/{number}").touch()
    assert len(axon.library.add_skill("s").entry.data["resources"]) == 500
    Path("s/more").touch()
    with pytest.raises(UsageError, match="over 500 files"):
        axon.library.add_skill("s")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "must start with"),
        ("---\nname: a\ndescription: Use when: asked\n---\n", "on line 3: mapping values"),
        ("---\nname: a\ndescription: \x1b[32mGreen\n---\n", "unacceptable character"),
        ("---\nname: a\n---\n", "`description:`"),
        (f"---\nname: a\ndescription: {'d' * 1025}\n---\n", "over 1,024 characters"),
    ],
    ids=["empty", "colon", "colour", "missing", "long"],
)
def test_a_skills_error_names_its_cause(text, cause):
    with pytest.raises(UsageError, match=cause):
        skills.about(text)


def test_a_skill_that_was_pasted_from_a_page():
    assert skills.about("---\r\nname:\xa0a\r\ndescription:\xa0Adds up.\r\n---\r\n") == ("a", "Adds up.")


def test_what_counts_as_a_mention():
    text = (
        'See @plan, (@a.csv:2) @"my notes" @t/x.\nme@plan.org `@code`\n@cache\n@app.get("/")\ndef f(): a @ b'
    )
    assert [str(ref) for ref in mentions.find(text)] == ["plan", "a.csv:2", "my notes", "t/x"]


def test_scopes_hold(model, store, tmp_path, monkeypatch):
    library = axon.library
    library.save("shared", "SHARED", thread="t")
    library.save("mine", "PRIVATE", thread="t", scope="thread")
    library.save("everywhere", "GLOBAL", scope="global")
    axon.append("SAID", thread="talk")
    result = axon.request_sync(
        "@shared @mine @t/mine @everywhere @talk @t @nobody", thread="other", mentions=True
    )
    assert all(word in sent(model) for word in ("SHARED", "GLOBAL", "SAID")) and "PRIVATE" not in sent(model)
    assert result.notices[0] == "@shared brought the document shared:1."
    assert "@mine was sent as plain text" in result.notices[1]
    axon.request_sync("@mine", thread="t", mentions=True)
    assert "PRIVATE" in sent(model)
    axon.request_sync("@shared", thread="raw")
    axon.map_sync("{{row}}", ["@shared"], thread="rows", mentions=True)
    assert model.said(-1) == model.said(-2) == [("user", "@shared")]
    library.save("shared", "SECOND", thread="u")
    with pytest.raises(UsageError, match="Say which"):
        axon.request_sync("@shared", thread="third", mentions=True)
    monkeypatch.setenv("AXON_PROJECT", "another")
    axon.request_sync("@shared @t/shared @everywhere @talk", thread="t", mentions=True)
    assert [word in sent(model) for word in ("SHARED", "SAID", "GLOBAL")] == [False, False, True]


def test_a_project_has_instructions_and_pins_and_can_move(model, tmp_path, monkeypatch):
    axon.library.save("style", "PINNED")
    cli("project", "--instructions", "Use metres.", "--pin", "style")
    axon.request_sync("Q", thread="t")
    assert model.said()[0] == ("system", "Use metres.") and "PINNED" in sent(model)
    axon.library.save("style", "ANOTHER", thread="u")
    axon.request_sync("Q", thread="u")
    assert "PINNED" in sent(model) and "ANOTHER" not in sent(model)
    monkeypatch.chdir((tmp_path / "project").rename(tmp_path / "moved"))
    axon.append("meanwhile", thread="t")
    assert "t-2" in cli("relink", tmp_path / "project").stdout
    assert "answer 1" in cli("read", "t").stdout and "Use metres." in cli("project").stdout


def test_memories_need_approval_stay_with_their_agent_and_are_erased_with_their_source(model, store):
    Agent("keeper")
    model.default = "ok"
    source = axon.request_sync("Chat", thread="t", agent="keeper")
    model.script(
        json.dumps({"memories": ["Invoices go to Oslo.", "The user likes tea.", "Budgets are in euros."]})
    )
    invoices, tea, euros = axon.thread("t").learn()
    assert axon.thread("t").learn() == [invoices, tea, euros] and len(model.requests) == 2
    axon.library.approve(invoices.name)
    axon.library.approve(euros.name, important=True)

    def asked(prompt, **options):
        used = axon.request_sync(prompt, thread=f"new{len(model.requests)}", **options).turn.meta.get(
            "memories", []
        )
        return [word for word in ("Oslo", "likes tea", "euros") if word in sent(model)], len(used)

    assert asked(f"Which invoice? Tea? @{tea.name}", agent="keeper", mentions=True) == (["Oslo", "euros"], 2)
    assert asked("Hello", agent="keeper") == (["euros"], 1)
    assert asked("Which invoice?") == ([], 0)
    axon.library.edit(invoices.name, "Invoices go to Bergen.")
    axon.library.archive(euros.name)
    assert asked("Which invoice?", agent="keeper") == ([], 1) and "Bergen" in sent(model)
    axon.thread("t").redact(source)
    assert axon.library.list() == []
    assert not store.query(
        "SELECT 1 FROM axon_entries WHERE text LIKE '%Invoices go%' OR data LIKE '%euros%'"
    )[1]


def test_erasure_covers_artifacts_and_their_later_versions(model, store):
    thread = axon.thread("t")
    thread.append("start")
    axon.library.save("kept", "KEPT", thread="t")
    model.script(*write("doc", "SECRET"))
    made = thread.request_sync("Write", tools="artifacts")
    axon.library.edit("doc", "SECRET, edited")
    axon.library.save("copy", made)
    thread.redact(made)
    assert [row["name"] for row in axon.library.list()] == ["kept"]
    assert not store.query("SELECT 1 FROM axon_entries WHERE text LIKE '%SECRET%'")[1]
    thread.delete()
    assert axon.library.list() == []


def test_skills_are_listed_loaded_on_demand_and_drafted(model):
    Path("audit/references").mkdir(parents=True)
    Path("audit/SKILL.md").write_bytes(
        b"\xef\xbb\xbf---\r\nname: audit\r\ndescription: Checks sums.\r\n---\r\nMETHOD\r\n"
    )
    Path("audit/references/more.md").write_text("DETAIL")
    cli("skill", "add", "audit")
    model.script(
        *calls(
            ("load_skill", {"name": "audit"}), ("load_skill", {"name": "audit", "file": "references/more.md"})
        )
    )
    axon.request_sync("Go", thread="t", tools="skills")
    assert "Checks sums." in str(model.requests[0]) and "METHOD" not in str(model.requests[0])
    assert "METHOD" in sent(model) and "DETAIL" in sent(model)
    model.script(json.dumps({"name": "My Way", "description": "When: always", "instructions": "1. Do."}))
    assert "name: my-way" in cli("skill", "draft", "t").stdout
    axon.request_sync("Again", thread="u", tools="skills")
    assert "my-way" not in str(model.requests[-1])
    cli("library", "export", "audit", "-o", "out/audit")
    assert Path("out/audit/references/more.md").read_text() == "DETAIL"


def test_ratings_and_model_scores(model, store):
    thread = axon.thread("t")
    old = thread.request_sync("A")
    new = thread.edit_sync(old, "B")
    cli("rubric", "clear", "brief=Says it in a line", "plain words=No jargon")
    scores = [{name: {"reason": "why", "score": n} for name in ("brief", "plain words")} for n in (2, 5)]
    model.script(*map(json.dumps, scores))
    assert [each.mean for each in thread.evaluate("clear", "main.1", "main")] == [2, 5]
    assert "model-scored" in cli("eval", "clear", "t", "main.1", "main").stdout and len(model.requests) == 4
    cli("rate", "t", new.turn.id[:8], "4", "good", "enough")
    found = thread.feedback(new)
    assert (found["ratings"][0]["comment"], found["evaluations"][0].scores["brief"].score) == (
        "good enough",
        5,
    )
    assert len(thread.turns) == 1


def test_a_notebook_with_a_library_replays_here_and_on_an_empty_store(model, notebook):
    memories = json.dumps({"memories": ["Reports go to Oslo.", "Reports are secret."]})
    model.script(*calls(("write_table", TABLE)), *write("doc", "v1"), "seen", *write("doc", "v2"), memories)
    book = notebook(
        ask("Table", "thread=t tools=artifacts"),
        ask("Write", "thread=t tools=artifacts"),
        ask("Read @doc and @t", "thread=early"),
        ask("Revise", "thread=t tools=artifacts"),
        "first, second = axon.thread('t').learn(); _ = axon.library.approve(first.name)",
        "%axon library rollback doc 1",
        ask("Reports: @doc @doc:2 @sales", "thread=late"),
        "assert [item.text for item in axon.library.versions('doc')] == ['v1', 'v2', 'v1']",
    )
    book.run_all()
    assert all(
        word in sent(model) for word in ("v1", "v2", "=Oslo,3", "go to Oslo")
    ) and "secret" not in sent(model)
    asked = len(model.requests)
    book.run_all()
    assert "0 asked" in cli("run", book.save(), "--check").stdout and len(model.requests) == asked


def test_a_saved_frame_keeps_its_index_numbers_and_zones(store):
    moments = pd.to_datetime(["2027-01-01 00:30", None]).tz_localize("Europe/Oslo")
    frame = pd.DataFrame(
        {"x": [Decimal("-1.50"), None], "c": pd.Categorical([1, 2]), "at": moments}, index=[2020, 2021]
    )
    saved = axon.library.save("gdp", frame)
    assert json.loads(saved.to_json())[0] == {
        "index": 2020,
        "x": -1.5,
        "c": 1,
        "at": "2027-01-01T00:30:00+01:00",
    }
    assert saved.to_dataframe()["at"][0] == moments[0]


def test_erasure_reaches_the_calls_that_read_an_artifact(model, store):
    thread = axon.thread("t")
    model.script(
        *write("doc", "SECRET"), *calls(("read_artifact", {"name": "doc"})), *write("doc", "SECRET 2")
    )
    first, *_ = (thread.request_sync("Go", tools="artifacts") for _ in range(3))
    thread.redact(first)
    thread.request_sync("Next", tools="artifacts")
    assert "SECRET" not in str(model.requests[-1])


def test_a_global_item_stays_with_its_owner_and_an_archived_memory_stays_archived(store, monkeypatch):
    def as_in(author, project):
        monkeypatch.setenv("AXON_AUTHOR", author)
        monkeypatch.setenv("AXON_PROJECT", project)
        return axon.library

    as_in("first", "shared").save("guide", "one", scope="global")
    as_in("second", "shared").edit("guide", "two")
    assert as_in("second", "own").list() == [] and as_in("first", "other")["guide"].text == "two"
    axon.library.archive(axon.library.remember("Use metres.").name)
    assert axon.library.remember("Use metres.").entry.data["state"] == "archived"


def test_an_item_that_main_lacks_is_changed_on_its_own_branch():
    axon.append("start", thread="t")
    for text in ("one", "two"):
        axon.library.save("d", text, thread="t", branch="alt")
    assert (axon.library["d:1"].text, axon.library.edit("d", "three").version) == ("one", 3)
    assert axon.thread("t").artifacts == {}
