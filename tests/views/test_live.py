import json
import os
from pathlib import Path

import pytest
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st

from axon_nb import axon, settings
from axon_nb.api.browser import PAGE, Browser
from axon_nb.core.errors import UsageError
from axon_nb.core.graph import Lanes
from axon_nb.core.turns import Entry, new_id
from axon_nb.notebook import lines
from axon_nb.views import live
from tests.support.browsing import beside, grow, research
from tests.support.kernels import ask
from tests.support.views import HOSTILE, turn


def context():
    return live.Context(Browser(settings.store()), lambda path: path.name)


def shown(view, **state):
    return BeautifulSoup(live.render(context(), {"state": {"view": view, **state}})["html"], "html.parser")


def follow(control):
    return shown(**json.loads(control["data-go"]))


def texts(soup, selector):
    return [found.get_text() for found in soup.select(selector)]


def test_each_sort_of_turn_is_shown_for_what_it_is(location):
    thread, ids = research()
    for rating, comment in (("2", "Thin"), (4, "Better on reflection")):
        rate = {"action": "rate", "thread": thread.id, "turn": ids["last"], "comment": comment}
        live.act(context(), rate | {"rating": rating})
    for rating in ("", "6", None, [1], 2.5):
        with pytest.raises(UsageError, match="1 to 5"):
            live.act(context(), rate | {"rating": rating})

    soup = shown("timeline", thread=thread.id, open=ids["last"])
    assert texts(soup, ".ax-asked")[:7] == [
        *("Rated 4 of 5", "Rated 2 of 5", "mainSum up", "Model-scored by the rubric style"),
        *("Summary of the turns up to here", "map of 3 rows", "failed And then?"),
    ]
    assert texts(soup, ".ax-mark") == ["failed", "redacted"] and "123" not in "".join(
        texts(soup, ".ax-asked")
    )
    assert texts(soup, ".ax-open .ax-chip") == ["2 memories", "★ 4"]
    notes = soup.select_one(".ax-notes")
    assert "Better" in notes.text and "Thin" not in notes.text and "memory-gone:1 is not in" in notes.text
    assert "by quarter" in follow(notes.button).text
    assert "clarity 3" in shown("timeline", thread=thread.id, open=ids["plan"]).select_one(".ax-notes").text
    assert len(shown("timeline", thread=thread.id, turn=ids["row"]).select(".ax-row")) == 3
    assert len(shown("timeline", thread=thread.id, turn=ids["summary"]).select(".ax-row")) == 13
    assert texts(shown("timeline", thread=thread.id, branch="cheaper"), ".ax-said")[0] == "It is dear."
    assert "clarity" in shown("diff", thread=thread.id, a="cheaper", b=ids["plan"]).text


def test_pages_hold_each_turn_once_and_a_hit_opens_its_page(location):
    thread = axon.thread("t")
    ids = grow(thread, *((f"{n} {'odd' if n % 2 else 'even'}", "") for n in range(PAGE + 3)))
    browser = context().browser
    for text, expected in (("", ids[::-1]), ("ODD", ids[:0:-2])):
        pages = [browser.timeline(thread.id, {"text": text}, 6)]
        while pages[-1]["older"]:
            pages.append(browser.timeline(thread.id, {"text": text, "start": pages[-1]["older"]}, 6))
        assert [row["id"] for page in pages for row in page["rows"]] == expected
        assert browser.timeline(thread.id, {"text": text, "start": pages[-1]["newer"]}, 6) == pages[-2]
    assert texts(follow(shown("search", text="0 even").select("[data-nav]")[-1]), ".ax-open bdi") == [
        "0 even"
    ]


def test_search_finds_threads_agents_items_and_entries(location):
    thread = axon.thread("Été <i>")
    grow(thread, ("un ÉTÉ à 100%", "it's 語"))
    axon.thread("other").cache.add(turn(settings={"agent": "Été bot"}), "main")
    Path("axon.toml").write_text('[agents."Été bot"]\n[agents."été spare"]\n[agents.winter]', "utf-8")
    axon.library.save("plan", "old été")
    axon.library.save("plan", "new été")
    search = context().browser.search
    assert [(hit["kind"], hit["name"], hit["snippet"]) for hit in search("éTé")] == [
        *(("thread", "Été <i>", ""), ("agent", "Été bot", ""), ("agent", "été spare", "")),
        *(("item", "plan", "new été"), ("user", None, "un ÉTÉ à 100%")),
    ]
    assert [hit["kind"] for hit in search("été", 2)] == ["thread", "user"]
    assert [len(search(text)) for text in ("0%", "u_", "'s 語", "BOT", "axon:lib")] == [1, 0, 1, 1, 0]
    _, agent, spare, item, _ = shown("search", text="été").select("[data-nav]")
    assert texts(follow(agent), ".ax-asked") == ["other"] and "no threads yet" in follow(spare).text
    assert "new été" in follow(item).text

    [project] = shown("projects").select("[data-nav]")
    assert "2 threads" in project.text and texts(follow(project), ".ax-asked") == ["other", "Été <i>"]
    assert texts(follow(follow(project).select_one("[data-key=library]")), ".ax-asked") == ["plan"]
    Path("axon.toml").write_text("[")
    thread.delete(confirm=False)
    assert [hit["kind"] for hit in search("été")] == ["agent", "item"]


def test_hooks_name_the_cell_and_a_line_that_continues_from_it(model, notebook):
    name = 'my "notes" \\ x'
    book = notebook(ask("A", f"thread='{name}'"), ask("B", f"thread='{name}'"))
    book.run_all()
    thread = axon.thread(name)
    soup = shown("timeline", thread=thread.id, open=thread.turns[0].id)
    jump, go_on = (json.loads(each["data-arg"]) for each in soup.select("[data-hook]"))
    assert jump == {"path": "notebook.ipynb", "cell": book.cells[1].id}
    assert lines.options(go_on["source"].removeprefix("%%axon"))["thread"] == name
    book.add(go_on["source"] + "C")
    assert [text for role, text in model.said() if role == "user"] == ["A", "C"]


def test_a_poll_sends_a_page_only_after_a_change_and_lets_an_idle_store_rest():
    thread = axon.thread("t")
    thread.append("one")
    request = {"state": {"view": "timeline", "thread": thread.id}}
    request["seen"] = live.render(context(), request)["seen"]
    axon.thread("other").append("elsewhere")
    assert "html" not in live.render(context(), request)

    thread.cache.store.close()
    os.utime(thread.location, (1, 1))
    request["seen"]["stamp"] = context().browser.stamp()
    assert "html" not in live.render(context(), request) and not Path(f"{thread.location}.owner").exists()
    thread.append("two")
    assert "two" in live.render(context(), request)["html"]


def test_a_page_of_huge_turns_is_small_until_the_rest_is_asked_for():
    thread, huge = axon.thread("t"), '"<語' * 20_000 + "the end"
    *_, last = grow(thread, *[(huge, huge, *[Entry("tool_result", huge[:3_000])] * 5)] * PAGE)
    soup = shown("timeline", thread=thread.id, open=last)
    assert len(str(soup).encode()) < 150_000 and "the end" not in soup.text
    rest = json.loads(soup.select_one("[data-key=rest]")["data-set"])
    assert shown("timeline", thread=thread.id, open=last, **rest).text.count("the end") == 2


def test_markup_stays_text_in_every_view():
    text = "".join(HOSTILE[:4])[:190]
    thread = axon.thread(text)
    result = Entry("tool_result", text, text, {"name": text, "thread": text, "thread_id": text})
    fields = {"author": text, "model": text, "settings": {"agent": text}, "meta": {"memories": [text]}}
    at = thread.cache.add(turn(text, text, result, **fields), "main")[0].turn_id
    thread.fork(text, "root")
    thread.rate(at, 1, text)
    scores = json.dumps({text: {"reason": text, "score": 1}})
    beside(thread, turn(text, scores, parent_id=at, batch=new_id(), meta={"purpose": "eval", "rubric": text}))
    timeline = {"thread": thread.id, "open": at, "branches": True, "picks": [text]}
    for soup in (
        *(shown("timeline", **timeline, edit=edit) for edit in (f"rate {at}", f"rename {text}")),
        shown("timeline", **timeline, text=text),
        shown("diff", thread=thread.id, a=text),
        shown("search", text="<script>"),
        shown("threads", agent=text),
    ):
        assert "<script>" in soup.text and len(soup.select("style")) == 1
        assert not soup.select("script, img, iframe, [onload], [onerror], [src], [href]")


@given(st.lists(st.integers(0, 50), min_size=1, max_size=30), st.integers(0, 50))
def test_following_a_lane_down_leads_to_the_parent(choices, tip):
    parents = {f"t{at}": f"t{n % at}" if at and n % 7 else None for at, n in enumerate(choices)}
    lanes, coming = Lanes(f"t{tip % len(choices)}"), {}
    for name, parent in reversed(parents.items()):
        row = lanes.place(name, parent)
        assert sorted(coming) == sorted(row.above + row.through) and row.lane not in row.through
        assert all(coming.pop(lane) == name for lane in row.above) and name not in coming.values()
        assert row.below is None if parent is None else coming.setdefault(row.below, parent) == parent
    assert not coming
