"""The interactive lists of projects, threads and search hits."""

from axon_nb.core.turns import Json
from axon_nb.views import hits, log, words
from axon_nb.views.live.controls import Context, attributes, bar, button, empty, facts, field, frame, text
from axon_nb.views.page import escape

MAX_ITEMS = 200
MAX_HITS = 50
NO_THREADS = "No threads yet. Begin a cell with %%axon to ask something."


def _list_row(key: str, go: Json, title: str, about: list[str], excerpt: str = "") -> str:
    """Render one row, which opens the state `go` when clicked. `title` and `excerpt` are markup."""
    return (
        f'<button type="button" class="ax-item" data-nav{attributes(data_key=key, data_go=go)}>'
        f'<span class="ax-asked" dir="auto">{title}</span>'
        f'<span class="ax-said" dir="auto">{excerpt}</span>{facts(about)}</button>'
    )


def projects(context: Context, state: Json) -> str:
    found = context.browser.projects()
    items = (
        _list_row(
            p["locator"],
            {"view": "threads", "project": p["locator"], "title": p["name"]},
            escape(p["name"]),
            [words.count(p["threads"], "thread"), log.when(p["updated"])],
            escape(p["folder"] or ""),
        )
        for p in found
    )
    return frame("Projects", words.count(len(found), "project"), "", "".join(items) or empty(NO_THREADS))


def threads(context: Context, state: Json) -> str:
    query, project, agent = (text(state, key) for key in ("text", "project", "agent"))
    every = [t for t in context.browser.threads(project or None) if agent in ("", t.get("agent"))]
    found = [thread for thread in every if query.lower() in thread["name"].lower()]
    body = "".join(
        _list_row(
            t["id"],
            {"view": "timeline", "thread": t["id"]},
            log.marked(t["name"], query),
            [
                "" if project else t["project"],
                str(t.get("agent", "")),
                *log.totals(t),
                log.when(t["updated"]),
            ],
        )
        for t in found[:MAX_ITEMS]
    )
    if len(found) > MAX_ITEMS:
        body += empty(f"{len(found) - MAX_ITEMS:,} older threads are not shown. Filter to find them.")
    nothing = "This agent has no threads yet." if agent else NO_THREADS
    library = button("Library", "library", data_go={"view": "library", "project": project}) if project else ""
    return frame(
        f"Agent {agent}" if agent else text(state, "title") or "Threads",
        words.count(len(every), "thread"),
        bar(field(state, "text", "Filter threads")),
        body or empty("No thread has that name." if every else nothing),
        library + button("Projects", "projects", data_go={"view": "projects"}),
    )


def _target(hit: Json) -> Json:
    """Return the state of the view that a hit opens."""
    if hit["kind"] == "agent":
        return {"view": "threads", "project": hit["locator"], "agent": hit["name"]}
    if hit["kind"] == "item":
        return {"view": "item", "thread": hit["thread_id"], "name": hit["name"], "version": hit["version"]}
    return {"view": "timeline", "thread": hit["thread_id"], "turn": hit["turn"], "open": hit["turn"]}


def search(context: Context, state: Json) -> str:
    query, body = text(state, "text"), ""
    found = context.browser.search(query, MAX_HITS) if query.strip() else []
    for at, hit in enumerate(found):
        title, excerpt = log.marked(hits.title(hit), query), log.marked(hit["snippet"], query)
        body += _list_row(f"hit{at}", _target(hit), title, hits.facts(hit), excerpt)
    count = f"the latest {MAX_HITS} hits" if len(found) == MAX_HITS else words.count(len(found), "hit")
    nothing = (
        "Nothing was found." if query.strip() else "Threads, entries, agents and items, in every project."
    )
    return frame(
        "Search", count if found else "", bar(field(state, "text", "Search")), body or empty(nothing)
    )
