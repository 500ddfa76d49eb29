from bs4 import BeautifulSoup

from axon_nb import axon
from axon_nb.threads.browsing import Browser
from axon_nb.views import live, log


def test_views_and_actions(location):
    thread = axon.thread("<i>notes")
    first = thread.append("Été <script>100%").turn.id
    thread.append("second")
    context = live.Context(Browser(location))

    def shown(**state):
        soup = BeautifulSoup(live.render(context, {"state": state})["html"], "html.parser")
        assert not soup.select("script, i")
        return soup

    live.act(context, {"action": "fork", "thread": thread.id, "at": first, "name": "side"})
    thread.on("side").append("other")
    timeline = shown(view="timeline", thread=thread.id, open=first, branches=True)
    assert len(timeline.select(".ax-row")) == 3 and "Été" in timeline.select_one(".ax-whole").text
    assert len(shown(view="timeline", thread=thread.id, text="SECOND").select(".ax-row")) == 1
    assert "(side)" in log.bundle(context.browser.timeline(thread.id, {}))["text/plain"]
    assert shown(view="diff", thread=thread.id).select("[data-change]")
    assert "<i>notes" in shown(view="threads").text and "1 thread" in shown(view="projects").text
    assert shown(view="search", text="éTÉ").mark.text == "Été"
    assert len(context.browser.search("0%")) == 1 and not context.browser.search("s%d")
    live.act(context, {"action": "select", "thread": thread.id, "branch": "side"})
    assert thread.turns[-1].prompt == "other"
