"""Projects, threads and search hits."""

from datetime import datetime

from axon_nb.core.turns import Json
from axon_nb.views import log, parts, words
from axon_nb.views.live.controls import Context, attributes, bar, button, empty, field, frame, text
from axon_nb.views.page import small

MAX_ITEMS = 200
MAX_HITS = 50
NO_THREADS = "No threads yet. Begin a cell with %%axon to ask something."


def item(key: str, go: Json, title: str, about: str, time: str, said: str = "") -> str:
    """One line of a list. `title` and `said` are markup."""
    about = words.line(about, words.when(datetime.fromisoformat(time)))
    return (
        f'<button type="button" class="ax-item" data-nav{attributes(data_key=key, data_go=go)}>'
        f'<span class="ax-asked" dir="auto">{title}</span>'
        f'<span class="ax-said" dir="auto">{said}</span>{small(about)}</button>'
    )


def projects(context: Context, state: Json) -> str:
    found = context.browser.projects()
    items = (
        item(
            p["locator"],
            {"view": "threads", "project": p["locator"], "title": p["name"]},
            log.marked(p["name"], ""),
            words.count(p["threads"], "thread"),
            p["updated"],
            log.marked(p["folder"] or "", ""),
        )
        for p in found
    )
    return frame("Projects", f"{len(found):,}", "", "".join(items) or empty(NO_THREADS))


def threads(context: Context, state: Json) -> str:
    query, project = text(state, "text"), text(state, "project")
    every = context.browser.threads(project or None)
    found = [thread for thread in every if query.lower() in thread["name"].lower()]
    body = "".join(
        item(
            t["id"],
            {"view": "timeline", "thread": t["id"]},
            log.marked(t["name"], query),
            words.line("" if project else t["project"], log.totals(t)),
            t["updated"],
        )
        for t in found[:MAX_ITEMS]
    )
    if len(found) > MAX_ITEMS:
        body += empty(f"{len(found) - MAX_ITEMS:,} older threads are not shown. Filter to find them.")
    return frame(
        text(state, "title") or "Threads",
        words.count(len(every), "thread"),
        bar(field(state, "text", "Filter threads")),
        body or empty("No thread has that name." if every else NO_THREADS),
        button("Projects", "projects", data_go={"view": "projects"}),
    )


def search(context: Context, state: Json) -> str:
    query = text(state, "text")
    hits = context.browser.search(query, MAX_HITS) if query.strip() else []
    body = "".join(
        item(
            f"hit{at}",
            {"view": "timeline", "thread": hit["thread_id"], "turn": hit["turn"], "open": hit["turn"]},
            log.marked(hit["thread"], query),
            words.line(hit["project"], parts.LABELS.get(hit["kind"], "Thread")),
            hit["time"],
            log.marked(hit["snippet"], query) if hit["turn"] else "",
        )
        for at, hit in enumerate(hits)
    )
    count = f"the latest {MAX_HITS} hits" if len(hits) == MAX_HITS else words.count(len(hits), "hit")
    nothing = "Nothing was found." if query.strip() else "Thread names and entries, in every project."
    return frame("Search", count if hits else "", bar(field(state, "text", "Search")), body or empty(nothing))
