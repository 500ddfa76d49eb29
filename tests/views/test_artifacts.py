import json
from dataclasses import replace
from pathlib import Path

import pytest

from axon_nb import axon, settings
from axon_nb.api.browser import Browser
from axon_nb.api.reviews import Evaluation, Score
from axon_nb.core import items
from axon_nb.core.errors import UsageError
from axon_nb.core.recordings import MAX_ARTIFACT
from axon_nb.core.turns import Entry
from axon_nb.library import skills, values
from axon_nb.views import diff as diff_view
from axon_nb.views import live
from axon_nb.views.turn import answer, calls
from tests.support.views import HOSTILE, diff, result, turn


def version(kind, text, **data):
    return Entry("artifact", text, data={"name": "it", "type": kind, "version": "1"} | data)


def output(entry):
    return answer(result(turn("Q", "A", entry)))["text/html"]


@pytest.mark.parametrize("kind", items.KINDS)
def test_content_stays_text_and_damage_is_a_message(kind):
    for text in (*HOSTILE, "[" * 100_000):
        markup = output(version(kind, text, description=text[:100], media_type=text[:100]))
        assert "<script" not in markup and "<img" not in markup
        assert ("is damaged" in markup) == (kind in ("table", "map", "image", "audio", "video"))


def test_an_output_shows_what_is_recorded_and_no_more():
    rows = json.dumps({"columns": {"n": "text"}, "rows": [[f"row{n}"] for n in range(500)]})
    assert "row499" in output(version("table", rows)) and output(version("table", rows)).count("<td") == 100
    assert "VALUE" not in output(version("document", "VALUE", participant="user"))
    large = output(version("document", "x" * (MAX_ARTIFACT + 1)))
    assert "not in this notebook" in large and "xxx" not in large
    review = replace(turn(), batch="b", position=0, meta={"purpose": "eval"})
    assert "map of" not in calls([result(review)])["text/html"]


def test_a_branch_diff_has_artifacts_and_scores():
    found = diff(*([turn("Q", "A", version("document", f"Open in {when}"))] for when in ("May", "June")))
    scores = [[], [Evaluation("main", "id", "clear", "judge", {"brief": Score("<b>why", 4)})]]
    text, html = diff_view.bundle(found, scores).values()
    assert "it:1 → it:1 (changed)\nOpen in [-May-]{+June+}" in text and "brief 4: <b>why" in text
    assert all(word in html for word in ("model-scored", "not scored", "&lt;b&gt;why", "it:1 → it:1"))


def test_the_views_act_on_a_project_that_is_not_the_current_one(store, monkeypatch):
    saved, context = axon.library.save("plan", "one", thread="t"), live.Context(Browser(settings.store()))
    project, about = axon.thread("t").project.locator, {"thread": saved.thread_id, "name": "plan"}
    monkeypatch.setenv("AXON_PROJECT", "another")

    def drawn(**state):
        return live.render(context, {"state": state | {"project": project}})["html"]

    live.act(context, about | {"action": "revise", "text": "second"})
    live.act(context, about | {"action": "pin", "project": project})
    live.act(context, {"action": "instruct", "project": project, "text": "Use metres."})
    assert all(word in drawn(view="library") for word in ("second", "Pinned: t/plan", "Use metres."))
    assert "No item matches" in drawn(view="library", kind="table")
    assert "Roll back" in drawn(view="item", version=1, **about)
    assert axon.library.list() == []


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_in_any_form_is_read_or_kept_whole_and_a_skill_read_or_refused(newline, encoding):
    text = "---\nname: audit\ndescription: Café sums.\n---\nMethod\n"
    Path("SKILL.md").write_bytes(data := text.replace("\n", newline).encode(encoding))
    kind, content, _ = values.content("it", Path("SKILL.md"))
    if encoding.startswith("utf-8"):
        assert (kind, content.splitlines()) == ("document", text.splitlines())
        assert skills.about(skills.read(Path("SKILL.md"))[0]) == ("audit", "Café sums.")
    else:
        assert (kind, content) == ("file", data)
        with pytest.raises(UsageError, match="UTF-8"):
            skills.read(Path("SKILL.md"))
